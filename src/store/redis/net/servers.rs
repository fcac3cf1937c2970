//! All the servers of one Redis deployment.

use std::sync::Arc;

use fred::types::config::{Config, Server, ServerConfig};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::JoinHandle,
};

use super::{
    connection::Connection,
    discovery::{Discovery, Known, Routes, announced},
    errors::{closed, unreadable},
    message::{Items, Request},
    pool::{Lane, Pool},
};
use crate::store::StoreError;

/// A `MOVED`, an `ASK` and an unknown script on the way, and then the answer.
const MAX_HOPS: usize = 4;

pub(crate) struct Servers {
    pool: Arc<Pool>,
    config: ServerConfig,
    known: watch::Sender<Known>,
    doubt: Arc<Notify>,
    discovery: Mutex<Option<JoinHandle<()>>>,
}

impl Servers {
    pub(crate) fn new(config: Config) -> Arc<Self> {
        let known = match config.server.hosts().pop() {
            Some(only) if !is_discovered(&config.server) => Ok(Arc::new(Routes::single(only, 0))),
            _ => Err(closed()),
        };
        Arc::new(Self {
            config: config.server.clone(),
            pool: Arc::new(Pool::new(config)),
            known: watch::Sender::new(known),
            doubt: Arc::default(),
            discovery: Mutex::default(),
        })
    }

    pub(crate) async fn send(&self, request: Request) -> Result<Items, StoreError> {
        Ok(self.send_on(Lane::Calls, request).await?.1)
    }

    /// Returns the connection that answered too. The request is sent again only when a server says
    /// that it did not run it.
    pub(crate) async fn send_on(
        &self,
        lane: Lane,
        mut request: Request,
    ) -> Result<(Arc<Connection>, Items), StoreError> {
        let (mut server, mut asking) = (self.primary(&request.key).await?, false);
        for _ in 0..MAX_HOPS {
            let connection = self.pool.shared(&server, lane)?;
            let error = match connection.send(&request, asking).await {
                Ok(reply) => {
                    let Some(items) = request.accept(reply) else {
                        connection.retire();
                        return Err(unreadable());
                    };
                    return Ok((connection, items));
                }
                Err(error) => error,
            };
            match error.details().split(' ').collect::<Vec<_>>()[..] {
                ["NOSCRIPT", ..] => request.spell_out(),
                [kind @ ("MOVED" | "ASK"), _slot, address] if self.is_cluster() => {
                    let (host, port) = address.rsplit_once(':').ok_or_else(unreadable)?;
                    server =
                        announced(host.into(), port.parse().map_err(|_| unreadable())?, &server);
                    asking = kind == "ASK";
                    self.doubt.notify_one();
                }
                _ => {
                    let error = connection.blame(&error);
                    if matches!(error, StoreError::Unreachable(_)) {
                        self.doubt.notify_one();
                    }
                    return Err(error);
                }
            }
        }
        Err(StoreError::Unreachable("the Cluster's nodes disagree on who has the key".into()))
    }

    /// A connection of the caller's own to the primary of `key`.
    pub(crate) async fn dedicated(&self, key: &str) -> Result<Arc<Connection>, StoreError> {
        self.pool.dedicated(&self.primary(key).await?)
    }

    pub(crate) async fn each_primary(&self) -> Result<Vec<Arc<Connection>>, StoreError> {
        let routes = self.routes().await?;
        let mut primaries: Vec<&Server> = routes.primaries().collect();
        primaries.sort_unstable();
        primaries.dedup();
        primaries.into_iter().map(|primary| self.pool.shared(primary, Lane::Calls)).collect()
    }

    /// One script may take keys of the same slot. Only a Cluster has more than one.
    pub(crate) fn slot(&self, key: &str) -> u16 {
        if self.is_cluster() { fred::util::redis_keyslot(key.as_bytes()) } else { 0 }
    }

    pub(crate) fn is_cluster(&self) -> bool {
        self.config.is_clustered()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.pool.is_closed()
    }

    pub(crate) fn close(&self) {
        self.pool.close();
        self.discovery.lock().take().inspect(|task| task.abort());
        self.known.send_modify(|known| *known = Err(closed()));
    }

    async fn primary(&self, key: &str) -> Result<Server, StoreError> {
        let slot = self.slot(key);
        self.routes().await?.primary(slot).cloned().ok_or_else(|| {
            self.doubt.notify_one();
            StoreError::Unreachable(format!("no node of the Cluster serves slot {slot}"))
        })
    }

    async fn routes(&self) -> Known {
        if !is_discovered(&self.config) {
            return self.known.borrow().clone();
        }
        let mut known = self.known.subscribe();
        if self.is_closed() {
            return Err(closed());
        }
        self.keep_discovering();
        if known.borrow_and_update().is_err() {
            self.doubt.notify_one();
            known.changed().await.map_err(|_| closed())?;
        }
        known.borrow().clone()
    }

    /// Starts the task at first use, and again if its runtime has ended.
    fn keep_discovering(&self) {
        let mut task = self.discovery.lock();
        if task.as_ref().is_none_or(JoinHandle::is_finished) {
            let discovery = Discovery {
                pool: self.pool.clone(),
                config: self.config.clone(),
                known: self.known.clone(),
                doubt: self.doubt.clone(),
            };
            *task = Some(tokio::spawn(discovery.run()));
        }
    }
}

fn is_discovered(config: &ServerConfig) -> bool {
    config.is_clustered() || config.is_sentinel()
}
