//! A real Redis that holds revocations and gains more, and the claims that both sides carry.

use std::time::Duration;

use http::HeaderValue;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tower_revocation::{Authority, Builder, Grant, KeyRing, ScopeKind};

use crate::{calls::bearer, support::RedisServer};

pub const USUAL_REVOCATIONS: usize = 100_000;
pub const USUAL_RATE: u32 = 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Roles {
    pub roles: Vec<String>,
}

impl Roles {
    pub fn two() -> Self {
        Self { roles: vec!["reader".into(), "editor".into()] }
    }

    /// About this many bytes of JSON, in roles of 32.
    pub fn of_size(bytes: usize) -> Self {
        Self { roles: (0..bytes / 35).map(|role| format!("{role:032}")).collect() }
    }
}

pub struct World {
    pub redis: RedisServer,
    keys: KeyRing,
    _revoker: Revoker,
}

/// Revokes token ids at a steady rate, from a thread of its own, until it is dropped.
pub struct Revoker(#[expect(dead_code)] oneshot::Sender<()>);

impl World {
    pub async fn usual() -> Self {
        Self::new(USUAL_REVOCATIONS, USUAL_RATE).await
    }

    pub async fn new(revocations: usize, rate: u32) -> Self {
        let (redis, keys) = (RedisServer::start(), KeyRing::random());
        let builder = Authority::<()>::builder().keys(keys.clone()).redis(redis.url());
        let first = builder.without_lease().build().await.unwrap();
        // Also outlasts a new store's first second, in which every revocation waits a whole lease.
        first.revoke_all(ScopeKind::Token, random_ids(revocations + 1)).await.unwrap();
        Self { _revoker: Revoker::start(&redis, rate), redis, keys }
    }

    pub fn builder(&self) -> Builder<Roles> {
        Authority::builder().keys(self.keys.clone()).redis(self.redis.url())
    }

    /// An instance with default settings.
    pub async fn instance(&self) -> Authority<Roles> {
        self.builder().build().await.unwrap()
    }

    /// A number from `INFO`.
    pub fn info(&self, field: &str) -> f64 {
        self.redis.info(field).parse().unwrap()
    }
}

impl Revoker {
    pub fn start(redis: &RedisServer, rate: u32) -> Self {
        let (stop, stopped) = oneshot::channel();
        let builder =
            Authority::<()>::builder().redis(redis.url()).without_lease().existing_store_only();
        let revoke = async move {
            let Some(pause) = Duration::from_secs(1).checked_div(rate) else { return };
            let Ok(tool) = builder.build().await else { return };
            let mut ticks = tokio::time::interval(pause);
            loop {
                ticks.tick().await;
                tokio::spawn(tool.revoke_all(ScopeKind::Token, random_ids(1)).into_future());
            }
        };
        std::thread::spawn(move || {
            runtime().block_on(async {
                tokio::select! { () = revoke => {}, _ = stopped => {} }
            });
        });
        Self(stop)
    }
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// As long as a UUID.
pub fn random_ids(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|_| format!("{:036x}", rand::random::<u128>()))
}

pub fn grant(user: usize, claims: &Roles) -> Grant<Roles> {
    Grant::new(format!("user-{user}")).claims(claims.clone())
}

/// `Authorization` headers with new access tokens, each of another subject.
pub async fn issue(issuer: &Authority<Roles>, count: usize, claims: &Roles) -> Vec<HeaderValue> {
    let mut headers = Vec::with_capacity(count);
    for user in 0..count {
        headers.push(bearer(&issuer.issue(grant(user, claims)).await.unwrap()));
        crate::calls::breathe(user).await;
    }
    headers
}
