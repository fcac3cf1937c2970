//! Records, log, registry and sessions, behind one trait.
//!
//! The memory store is the reference: the Redis scripts do the same, step by step.

mod call;
mod memory;
#[cfg(feature = "redis")]
mod redis;
mod session;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::BoxStream;

pub(crate) use call::{Caller, Change, Commit, Departure, Member, Renewal, Seen, Write};
pub use memory::MemoryStore;
#[cfg(feature = "redis")]
pub use redis::Redis;
#[cfg(all(fuzzing, feature = "redis"))]
pub use redis::fuzzing::read as fuzz_redis;
pub(crate) use session::{Rotated, Rotation, SessionRecord};

use crate::{
    error::{ConfigError, Error, Reason, Refusal},
    model::{Event, Header, Millis, Position, Record, Scope},
};

/// How many sequence numbers of the log are kept, at least.
pub(crate) const LOG_RETAINED: u64 = 100_000;
/// A renewal returns events until they hold this many scopes.
pub(crate) const RENEWAL_PAGE: usize = 4096;
/// The most scopes in one write or lookup.
pub(crate) const MAX_BATCH: usize = 1000;
/// How many operation ids are kept before all are forgotten.
pub(crate) const OPERATIONS_KEPT: usize = 16_384;
/// How many ends of terms the header lists.
pub(crate) const ENDS_KEPT: usize = 32;
/// How long a record outlives the leeway, for clocks that differ and streams that look it up.
pub(crate) const PRUNE_SLACK: Millis = 5000;

pub(crate) type Reply<T> = Result<(Header, T), StoreError>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StoreError {
    /// No answer, or none from the primary. The call may still take effect.
    #[error("{0}")]
    Unreachable(String),
    /// The store answered that it cannot do this now: it is out of memory, say.
    #[error("{0}")]
    Failed(String),
    /// Trying again will not help: a wrong password, certificate, permission or format.
    #[error("{0}")]
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Misconfigured(String),
    /// There is no store, and the caller may not create one.
    #[error("no revocation store was found: check the URL and the namespace")]
    Absent,
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::new(Reason::Unavailable, error.to_string())
    }
}

impl From<StoreError> for ConfigError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unreachable(cause) | StoreError::Failed(cause) => Self::unavailable(cause),
            mistake => Self::new(mistake.to_string()),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// Each method is one atomic step and one attempt. Callers retry, so a step may run twice, or late.
///
/// A method that takes a [`Caller`] first settles the store's identity, term and phase with it.
#[async_trait]
pub(crate) trait Store: Send + Sync + 'static {
    /// Finds the mistakes in the configuration that the other methods would meet only later.
    async fn preflight(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// The record of each scope, in order. An error must never read as an empty record.
    async fn lookup(&self, caller: &Caller, scopes: &[Scope]) -> Reply<Vec<Record>>;

    /// Merges records and appends an event. Where there are replicas, one has it on `Done`.
    async fn commit(&self, caller: &Caller, write: &Write) -> Reply<Commit>;

    /// Registers an instance, and returns a page of the events after those it has applied.
    async fn renew(&self, caller: &Caller, renewal: Renewal) -> Reply<Vec<Event>>;

    /// Drops the registrations in `departures` that match, and returns the others.
    async fn fleet(&self, caller: &Caller, departures: &[Departure]) -> Reply<Vec<Member>>;

    /// Returns soon after the log has passed `position`, or after about `patience`. Only a hint.
    async fn changed(&self, position: Position, patience: Duration) -> Result<(), StoreError>;

    /// Saves a new session, unless it exists, and returns how many its subject has.
    async fn create_session(
        &self,
        subject: &str,
        session: &SessionRecord,
    ) -> Result<u64, StoreError>;

    /// Advances a session's generation.
    async fn rotate_session(
        &self,
        subject: &str,
        rotation: &Rotation,
    ) -> Result<Rotated, StoreError>;

    /// A subject's sessions, in order of creation. Some may have expired or been revoked.
    async fn sessions(&self, subject: &str) -> Result<Vec<SessionRecord>, StoreError>;

    async fn remove_sessions(&self, subject: &str, ids: &[&str]) -> Result<(), StoreError>;

    /// The denylist that other services write too, if one is configured.
    fn shared_denylist(&self) -> Option<&dyn SharedDenylist> {
        None
    }

    /// What in the store's set-up puts revocations at risk.
    async fn audit(&self) -> Result<Vec<Finding>, StoreError> {
        Ok(Vec::new())
    }

    /// Closes connections. A later call fails.
    async fn close(&self) {}
}

/// Token ids that services in other languages revoke and check with plain keys.
#[async_trait]
pub(crate) trait SharedDenylist: Send + Sync {
    /// Whether each id is listed, in order.
    async fn contains(&self, ids: &[&str]) -> Result<Vec<bool>, StoreError>;

    /// Lists and announces each id, for at least `life`. An entry that lasts longer stays.
    async fn add(&self, ids: &[&str], life: Duration) -> Result<(), StoreError>;

    /// The ids that are announced, across reconnections. Some may be missed.
    fn announcements(&self) -> BoxStream<'_, String>;
}

/// Something in the store's set-up that puts revocations at risk.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub problem: String,
    /// What to do about it.
    pub remedy: String,
}
