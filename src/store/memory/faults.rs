//! What happens to Redis and never to the memory store, for the simulation.

use super::MemoryStore;
use crate::{
    model::{Header, Phase},
    store::Caller,
};

impl MemoryStore {
    /// A store of its own with the same data.
    pub(crate) fn snapshot(&self) -> Self {
        let copy = Self::new();
        copy.restore(self);
        copy
    }

    pub(crate) fn restore(&self, snapshot: &Self) {
        self.0.ledger.lock().clone_from(&snapshot.0.ledger.lock());
        self.0.sessions.lock().clone_from(&snapshot.0.sessions.lock());
    }

    /// The header, without the side effects of a call.
    pub(crate) fn peek(&self) -> Option<Header> {
        self.0.ledger.lock().as_ref().map(|ledger| ledger.header())
    }

    /// What Redis does for the first caller after its process has changed, or a key has gone.
    pub(crate) fn begin_term(&self, caller: &Caller) {
        if let Some(ledger) = &mut *self.0.ledger.lock() {
            ledger.header.now = caller.now;
            ledger.begin_term(caller.seen.map_or(0, |seen| seen.head.term));
        }
    }

    /// Creates the store as Redis does, which cannot know that no earlier one gave out leases.
    pub(crate) fn create_young(&self, caller: &Caller) {
        let _ = self.step(caller, |ledger| ledger.header.phase = Phase::Young);
    }

    pub(crate) fn trim_log(&self, kept: usize) {
        if let Some(ledger) = &mut *self.0.ledger.lock() {
            ledger.log.drain(..ledger.log.len().saturating_sub(kept));
        }
    }

    pub(crate) fn evict_records(&self) {
        *self.0.ledger.lock() = None;
    }

    pub(crate) fn evict_registry(&self) {
        if let Some(ledger) = &mut *self.0.ledger.lock() {
            ledger.registry.clear();
        }
    }

    pub(crate) fn evict_sessions(&self) {
        *self.0.sessions.lock() = Default::default();
    }
}
