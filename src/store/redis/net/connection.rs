//! One connection to one server. It never reconnects: a spent one is replaced.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    time::{Duration, Instant},
};

use fred::{
    clients::Client,
    error::{Error, ErrorKind},
    interfaces::ClientLike,
    socket2::TcpKeepalive,
    types::{
        ClusterHash, CustomCommand, Value,
        config::{Config, ConnectionConfig, Options, PerformanceConfig, Server, TcpConfig},
    },
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::{
    errors::{explain, unreadable},
    message::{Items, Request},
};
use crate::{model::millis, store::StoreError};

/// Short enough for a second attempt within a check's deadline.
const TIMEOUT: Duration = Duration::from_millis(700);
/// For each of two stages: DNS, TCP and TLS; then the password and fred's opening questions.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const REPLICA_TIMEOUT: Duration = Duration::from_secs(1);
/// Keeps an idle connection known to NATs and load balancers.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(crate) struct Connection {
    pub(super) server: Server,
    pub(super) opened: Instant,
    pub(super) client: Client,
    task: AbortHandle,
    /// Why fred's task ended. Commands that it had not taken by then get no answer from fred.
    ended: Shared<BoxFuture<'static, Error>>,
    /// When the first command since the last reply times out, even if its caller has left.
    due: Mutex<Option<Instant>>,
    retired: AtomicBool,
    /// How many callers have asked to wait for a replica.
    tickets: AtomicU64,
    /// The last ticket that a `WAIT` covered, and whether a replica confirmed.
    last_wait: tokio::sync::Mutex<(u64, bool)>,
}

impl Connection {
    /// Returns at once; commands wait until it is connected. Up to `backlog` Pub/Sub messages are kept.
    pub(super) fn open(config: Config, server: Server, backlog: usize) -> Self {
        let keepalive = Some(TcpKeepalive::new().with_time(KEEPALIVE));
        let connection = ConnectionConfig {
            connection_timeout: CONNECT_TIMEOUT,
            internal_command_timeout: CONNECT_TIMEOUT,
            max_command_attempts: 1,
            tcp: TcpConfig { nodelay: Some(true), keepalive, ..TcpConfig::default() },
            ..ConnectionConfig::default()
        };
        let performance =
            PerformanceConfig { broadcast_channel_capacity: backlog, ..Default::default() };
        let client = Client::new(config, Some(performance), Some(connection), None);
        let task = client.connect();
        Self {
            server,
            opened: Instant::now(),
            client,
            task: task.abort_handle(),
            ended: task
                .map(|end| end.ok().and_then(Result::err))
                .map(|error| {
                    error.unwrap_or(Error::new(ErrorKind::IO, "the connection was closed"))
                })
                .boxed()
                .shared(),
            due: Mutex::default(),
            retired: AtomicBool::new(false),
            tickets: AtomicU64::new(0),
            last_wait: Default::default(),
        }
    }

    /// Sends a command to this very server.
    pub(crate) async fn ask(&self, request: Request) -> Result<Items, StoreError> {
        let reply = self.send(&request, false).await.map_err(|error| self.blame(&error))?;
        request.accept(reply).ok_or_else(unreadable)
    }

    /// Returns once a replica has all the writes that this connection has had answers to.
    ///
    /// `WAIT` blocks the connection, so callers that come together share one.
    pub(crate) async fn wait_for_replica(&self) -> Result<(), StoreError> {
        let ticket = self.tickets.fetch_add(1, Ordering::SeqCst) + 1;
        let mut last_wait = self.last_wait.lock().await;
        if last_wait.0 < ticket {
            let covered = self.tickets.load(Ordering::SeqCst);
            let request = Request::new("WAIT", [1, millis(REPLICA_TIMEOUT) as i64]);
            let replicas = self.ask(request).await?.number().ok_or_else(unreadable)?;
            *last_wait = (covered, replicas > 0);
        }
        if last_wait.1 {
            return Ok(());
        }
        Err(StoreError::Failed(format!(
            "Redis at {} has the write, but no replica confirmed it within {REPLICA_TIMEOUT:?}",
            self.server
        )))
    }

    /// `asking` says that an `ASK` redirection led here.
    pub(super) async fn send(&self, request: &Request, asking: bool) -> Result<Value, Error> {
        let mut timeout = TIMEOUT + request.blocks_for;
        if !self.client.is_connected() {
            timeout += CONNECT_TIMEOUT;
        }
        // It is a `WAIT`, or behind one.
        if self.last_wait.try_lock().is_err() {
            timeout += REPLICA_TIMEOUT;
        }
        self.due.lock().get_or_insert_with(|| Instant::now() + timeout);

        let reply = tokio::select! {
            biased;
            reply = self.exchange(request, asking, timeout) => reply,
            error = self.ended.clone() => Err(error),
        };
        match reply {
            Err(error) if *error.kind() == ErrorKind::Timeout => Err(error),
            // fred drops its commands before its task ends with the cause.
            Err(error) if error.is_canceled() => {
                Err(tokio::time::timeout(TIMEOUT, self.ended.clone()).await.unwrap_or(error))
            }
            answered => {
                *self.due.lock() = None;
                answered
            }
        }
    }

    /// Explains `error`, and retires the connection if a new one could fare better: fred does not
    /// recover from a frozen server, and a host name may lead to a new primary by now.
    pub(super) fn blame(&self, error: &Error) -> StoreError {
        let explained = explain(error, &self.server);
        let passes = error.details().starts_with("TRYAGAIN");
        if matches!(explained, StoreError::Unreachable(_)) && !passes {
            self.retire();
        }
        explained
    }

    /// Lets the commands in flight finish, but has it replaced.
    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_spent(&self) -> bool {
        self.retired.load(Ordering::Relaxed)
            || self.task.is_finished()
            || self.due.lock().is_some_and(|due| due < Instant::now())
    }

    /// Dropping fred's client would leave the socket open, and `QUIT` needs a server that answers.
    pub(super) fn close(&self) {
        self.task.abort();
    }

    async fn exchange(
        &self,
        request: &Request,
        asking: bool,
        timeout: Duration,
    ) -> Result<Value, Error> {
        // With fred's own timeout, a command that is still queued when it strikes is never sent.
        let options = Options { timeout: Some(timeout), ..Options::default() };
        let command = |name| CustomCommand::new_static(name, ClusterHash::Random, false);
        let arguments = request.arguments.clone();
        if !asking {
            return self
                .client
                .with_options(&options)
                .custom(command(request.name), arguments)
                .await;
        }
        // No other caller's command may come between the two.
        let pipeline = self.client.pipeline();
        let queue = pipeline.with_options(&options);
        queue.custom::<Value, Value>(command("ASKING"), Vec::new()).await?;
        queue.custom::<Value, Value>(command(request.name), arguments).await?;
        pipeline.try_all().await.pop().unwrap_or_else(|| Err(Error::new_canceled()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}
