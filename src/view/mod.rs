//! What this instance knows of the store. Synchronous, with no I/O and no clock of its own.

mod judge;
mod lru;
mod marks;
mod state;

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};

use self::marks::Marks;
pub(crate) use self::{
    judge::Verdict,
    lru::{Lru, lru},
    state::{Memo, Stamp, State},
};
use crate::{
    clock::Now,
    model::{Event, Header, LEASE, Phase, Position, Record, Scope},
};

/// Cached entries are judged when read and never invalidated, so no fill can race a revocation.
pub(crate) struct View {
    state: ArcSwap<State>,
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
}

impl Default for Capacity {
    fn default() -> Self {
        Self { cells: 1 << 20, cache_bytes: 36 << 20 }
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
    /// Whether events were missed, so that any token may have been revoked.
    pub gap: bool,
}

impl View {
    pub(crate) fn new(capacity: Capacity) -> Self {
        Self {
            state: ArcSwap::default(),
            marks: Marks::new(capacity.cells),
            answers: lru(capacity.cache_bytes / 3 * 2),
            heard: lru(capacity.cache_bytes / 3),
        }
    }

    #[inline]
    pub(crate) fn state(&self) -> Guard<Arc<State>> {
        self.state.load()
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
        let mut gap = !state.follows(&header);
        if gap {
            state.epoch += 1;
            state.applied = Position { term: header.head.term, seq: 0 };
            state.floor = state.stamp();
            state.lease_end = None;
        }
        for event in events {
            gap |= state.skip_to(event.previous());
            for scope in &event.scopes {
                self.marks.raise(scope, state.stamp_of(event.position));
            }
            self.hear(header.store, event);
            state.applied = state.applied.max(event.position);
        }
        if events.is_empty() {
            gap |= state.skip_to(header.head);
        }
        if state.applied == header.head && header.phase != Phase::Hold {
            // Others count the lease from some later time, so it ends here first.
            state.lease_end = Some(sent.plus(LEASE));
        }
        state.header = header;
        self.state.store(Arc::new(state));
        Applied { gap }
    }

    /// Ends the lease. Only the task that calls [`Self::apply`] may call this.
    pub(crate) fn give_up_lease(&self) {
        self.state.store(Arc::new(State { lease_end: None, ..State::clone(&self.state()) }));
    }
}
