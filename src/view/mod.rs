//! What this instance knows of the store. Synchronous, with no I/O and no clock of its own.

mod judge;
mod lru;
mod marks;
mod recall;
mod state;

use std::{cell::RefCell, sync::Arc};

use arc_swap::{ArcSwap, Guard};
use thread_local::ThreadLocal;

pub(crate) use self::{
    judge::Verdict,
    lru::{Lru, lru},
    state::{Memo, Stamp, State},
};
use self::{lru::most_entries, marks::Marks};
use crate::{
    clock::Now,
    model::{Event, Header, LEASE, Phase, Position, Record, Scope},
};

type Held = arc_swap::Cache<Arc<ArcSwap<State>>, Arc<State>>;

/// Cached entries are judged when read and never invalidated, so no fill can race a revocation.
pub(crate) struct View {
    state: Arc<ArcSwap<State>>,
    /// Each thread's hold on the state, which it renews only when the state has changed.
    held: ThreadLocal<RefCell<Held>>,
    marks: Marks,
    /// What the store said of a scope. An entry that nothing has happened since decides alone.
    answers: Lru<Answer>,
    /// What events said of a scope. It may not be all, so it can only refuse.
    heard: Lru<Heard>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub cells: usize,
    pub cache_bytes: u64,
    /// For the events that are kept beside the view, to repair a rollback.
    pub tail_bytes: usize,
}

impl Default for Capacity {
    fn default() -> Self {
        // The tail holds about 20,000 single revocations, or 150,000 ids in bulk.
        Self { cells: 1 << 20, cache_bytes: 36 << 20, tail_bytes: 10 << 20 }
    }
}

#[derive(Clone)]
struct Answer {
    store: u64,
    read_at: Stamp,
    record: Option<Arc<Record>>,
}

#[derive(Clone)]
struct Heard {
    store: u64,
    record: Arc<Record>,
}

/// What a page of the log did to the view.
pub(crate) struct Applied {
    /// Events up to here may have been missed, so any token may have been revoked.
    pub skipped_to: Option<Position>,
}

impl View {
    pub(crate) fn new(capacity: Capacity) -> Self {
        Self {
            state: Arc::default(),
            held: ThreadLocal::new(),
            marks: Marks::new(capacity.cells),
            answers: lru(capacity.cache_bytes / 3 * 2),
            heard: lru(capacity.cache_bytes / 3),
        }
    }

    #[inline]
    pub(crate) fn state(&self) -> Guard<Arc<State>> {
        self.state.load()
    }

    /// As [`Self::state`], but with no atomic write. `read` must not call this again.
    #[inline(always)]
    pub(crate) fn with_state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(self.held.get_or(|| RefCell::new(Held::new(self.state.clone()))).borrow_mut().load())
    }

    /// Caches what the store said of `scopes` when its state was `header`.
    pub(crate) fn learn(&self, header: &Header, scopes: &[Scope], records: &[Record]) {
        let state = self.state();
        if !state.follows(header) || header.phase == Phase::Hold {
            return;
        }
        let (store, read_at) = (header.store, state.stamp_of(header.head));
        for (scope, record) in scopes.iter().zip(records) {
            let record = (!record.is_empty()).then(|| Arc::new(record.clone()));
            self.answers.insert(scope.clone(), Answer { store, read_at, record });
        }
    }

    /// Keeps what an event revoked, for refusing it without the store.
    pub(crate) fn hear(&self, store: u64, event: &Event) {
        if event.record.is_empty() {
            return;
        }
        let heard = Heard { store, record: Arc::new(event.record.clone()) };
        for scope in &event.scopes {
            if event.record.denied {
                self.heard.insert(scope.clone(), heard.clone());
                continue;
            }
            self.heard.entry_by_ref(scope).and_upsert_with(|earlier| {
                let mut merged = heard.clone();
                if let Some(earlier) = earlier.filter(|earlier| earlier.value().store == store) {
                    Arc::make_mut(&mut merged.record).merge(&earlier.value().record);
                }
                merged
            });
        }
    }

    /// Applies the reply to a renewal that was sent at `sent`. Only one task may call this.
    pub(crate) fn apply(&self, header: Header, events: &[Event], sent: Now) -> Applied {
        let mut state = State::clone(&self.state());
        let mut skipped_to = None;
        if !state.follows(&header) {
            state.epoch += 1;
            state.applied = Position { term: header.head.term, seq: 0 };
            state.floor = state.stamp();
            state.lease_end = None;
            skipped_to = Some(state.applied);
        }
        // Far behind the head, as at a start, later events would only evict these again.
        let audible = most_entries(&self.heard);
        for event in events {
            skipped_to = state.skip_to(event.previous()).or(skipped_to);
            for scope in &event.scopes {
                self.marks.raise(scope, state.stamp_of(event.position));
            }
            if header.lag_of(event.position) < audible {
                self.hear(header.store, event);
            }
            state.applied = state.applied.max(event.position);
        }
        if events.is_empty() {
            skipped_to = state.skip_to(header.head).or(skipped_to);
        }
        if state.applied == header.head && header.phase != Phase::Hold {
            // Others count the lease from some later time, so it ends here first.
            state.lease_end = Some(sent.plus(LEASE));
        }
        state.header = header;
        self.state.store(Arc::new(state));
        Applied { skipped_to }
    }

    /// Ends the lease. Only the task that calls [`Self::apply`] may call this.
    pub(crate) fn give_up_lease(&self) {
        self.state.store(Arc::new(State { lease_end: None, ..State::clone(&self.state()) }));
    }
}
