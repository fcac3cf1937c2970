//! The embedded store.

#[cfg(test)]
mod faults;
mod ledger;
mod records;
mod sessions;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::{ledger::Ledger, sessions::Sessions};
use super::{
    Caller, Commit, Departure, Member, Renewal, Reply, Rotated, Rotation, SessionRecord, Store,
    StoreError, Write,
};
use crate::model::{Event, Position, Record, Scope};

/// A store inside this process: the default, for one instance and for tests.
///
/// It is new at each start, so a restart logs everyone out. Clones share one store, which lets a
/// test run several instances.
///
/// ```
/// # use tower_revocation::{Authority, KeyRing, MemoryStore};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (store, keys) = (MemoryStore::new(), KeyRing::random());
/// let a: Authority = Authority::builder().keys(keys.clone()).memory(&store).build().await?;
/// let b: Authority = Authority::builder().keys(keys).memory(&store).build().await?;
///
/// let token = a.issue("alice").await?;
/// b.revoke_token(&token).await?;
/// assert!(a.verify(&token).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Shared>);

#[derive(Default)]
struct Shared {
    ledger: Mutex<Option<Ledger>>,
    sessions: Mutex<Sessions>,
    head: watch::Sender<Position>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn step<T>(&self, caller: &Caller, step: impl FnOnce(&mut Ledger) -> T) -> Reply<T> {
        let mut slot = self.0.ledger.lock();
        let ledger = Ledger::settle(&mut slot, caller)?;
        let result = step(ledger);
        let header = ledger.header();
        self.0.head.send_if_modified(|head| std::mem::replace(head, header.head) != header.head);
        Ok((header, result))
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn lookup(&self, caller: &Caller, scopes: &[Scope]) -> Reply<Vec<Record>> {
        self.step(caller, |ledger| scopes.iter().map(|scope| ledger.record(scope)).collect())
    }

    async fn commit(&self, caller: &Caller, write: &Write) -> Reply<Commit> {
        self.step(caller, |ledger| ledger.commit(write))
    }

    async fn renew(&self, caller: &Caller, renewal: Renewal) -> Reply<Vec<Event>> {
        self.step(caller, |ledger| ledger.renew(renewal))
    }

    async fn fleet(&self, caller: &Caller, departures: &[Departure]) -> Reply<Vec<Member>> {
        self.step(caller, |ledger| ledger.fleet(departures))
    }

    async fn changed(&self, position: Position, patience: Duration) -> Result<(), StoreError> {
        let mut head = self.0.head.subscribe();
        let _ = tokio::time::timeout(patience, head.wait_for(|head| *head > position)).await;
        Ok(())
    }

    async fn create_session(
        &self,
        subject: &str,
        session: &SessionRecord,
    ) -> Result<u64, StoreError> {
        Ok(self.0.sessions.lock().create(subject, session))
    }

    async fn rotate_session(
        &self,
        subject: &str,
        rotation: &Rotation,
    ) -> Result<Rotated, StoreError> {
        Ok(self.0.sessions.lock().rotate(subject, rotation))
    }

    async fn sessions(&self, subject: &str) -> Result<Vec<SessionRecord>, StoreError> {
        Ok(self.0.sessions.lock().list(subject))
    }

    async fn remove_sessions(&self, subject: &str, ids: &[&str]) -> Result<(), StoreError> {
        self.0.sessions.lock().remove(subject, ids);
        Ok(())
    }
}
