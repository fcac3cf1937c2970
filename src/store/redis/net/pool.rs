//! The open connections, by server and use.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use fred::types::{
    RespVersion,
    config::{Blocking, Config, Server, ServerConfig},
};
use parking_lot::Mutex;

use super::{connection::Connection, errors::closed};
use crate::store::StoreError;

/// A spent connection is kept this long from its opening, so that an outage causes no storm.
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

const PUBSUB_BACKLOG: usize = 1024;

/// `WAIT` and `XREAD` block their connection, so each has its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Calls,
    Commits,
    Log,
    Sentinel,
}

pub(super) struct Pool {
    config: Config,
    /// `None` once closed.
    open: Mutex<Option<Open>>,
}

#[derive(Default)]
struct Open {
    shared: HashMap<Server, [Option<Arc<Connection>>; 4]>,
    dedicated: Vec<Weak<Connection>>,
}

impl Pool {
    pub(super) fn new(config: Config) -> Self {
        Self { config, open: Mutex::new(Some(Open::default())) }
    }

    pub(super) fn shared(
        &self,
        server: &Server,
        lane: Lane,
    ) -> Result<Arc<Connection>, StoreError> {
        let mut open = self.open.lock();
        let lanes = open.as_mut().ok_or_else(closed)?.shared.entry(server.clone()).or_default();
        let is_due =
            |old: &mut Arc<Connection>| old.is_spent() && old.opened.elapsed() > RECONNECT_PAUSE;
        if lanes[lane as usize].take_if(is_due).is_some() && lane == Lane::Calls {
            // An idle connection would find out only by losing a revocation's time.
            lanes[Lane::Commits as usize] = None;
        }
        let connect =
            || Arc::new(Connection::open(self.config_for(server, lane), server.clone(), 1));
        Ok(lanes[lane as usize].get_or_insert_with(connect).clone())
    }

    /// A new connection that nobody else uses.
    pub(super) fn dedicated(&self, server: &Server) -> Result<Arc<Connection>, StoreError> {
        let mut open = self.open.lock();
        let dedicated = &mut open.as_mut().ok_or_else(closed)?.dedicated;
        let config = self.config_for(server, Lane::Calls);
        let connection = Arc::new(Connection::open(config, server.clone(), PUBSUB_BACKLOG));
        dedicated.retain(|connection| connection.strong_count() > 0);
        dedicated.push(Arc::downgrade(&connection));
        Ok(connection)
    }

    /// Lets go of the servers that are no longer `wanted`.
    pub(super) fn retain(&self, wanted: impl Fn(&Server) -> bool) {
        let mut open = self.open.lock();
        let Some(open) = open.as_mut() else { return };
        open.shared.retain(|server, _| wanted(server));
        let dedicated = open.dedicated.iter().filter_map(Weak::upgrade);
        dedicated.filter(|connection| !wanted(&connection.server)).for_each(|old| old.retire());
    }

    pub(super) fn is_closed(&self) -> bool {
        self.open.lock().is_none()
    }

    pub(super) fn close(&self) {
        let Some(open) = self.open.lock().take() else { return };
        let dedicated = open.dedicated.iter().filter_map(Weak::upgrade);
        let shared = open.shared.into_values().flatten().flatten();
        shared.chain(dedicated).for_each(|connection| connection.close());
    }

    fn config_for(&self, server: &Server, lane: Lane) -> Config {
        let mut config = Config {
            fail_fast: true,
            blocking: Blocking::Block,
            version: RespVersion::RESP2,
            ..self.config.clone()
        };
        if let (Lane::Sentinel, ServerConfig::Sentinel { username, password, .. }) =
            (lane, &self.config.server)
        {
            (config.username, config.password) = (username.clone(), password.clone());
            config.database = None;
        }
        if config.server.is_clustered() {
            config.database = None;
        }
        if config.server.is_clustered() || config.server.is_sentinel() {
            config.server =
                ServerConfig::Centralized { server: self.with_tls_name(server.clone()) };
        }
        config
    }

    /// Servers announce addresses, and fred's configuration may say which name to expect there.
    #[cfg(feature = "tls")]
    fn with_tls_name(&self, mut server: Server) -> Server {
        use fred::types::config::TlsHostMapping;

        let seeds = self.config.server.hosts();
        if let (Some(tls), Ok(address), Some(seed), None) =
            (&self.config.tls, server.host.parse(), seeds.last(), &server.tls_server_name)
        {
            server.tls_server_name = match &tls.hostnames {
                TlsHostMapping::None => None,
                TlsHostMapping::DefaultHost => Some(seed.host.clone()),
                TlsHostMapping::Custom(names) => names.map(&address, &seed.host).map(Into::into),
            };
        }
        server
    }

    #[cfg(not(feature = "tls"))]
    fn with_tls_name(&self, server: Server) -> Server {
        server
    }
}
