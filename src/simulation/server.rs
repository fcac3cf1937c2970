//! A simulated Redis: the memory store, its accidents, and the truth about what it holds.

use std::collections::BTreeSet;

use futures_util::FutureExt;

use super::history::{History, Loss, Time};
use crate::{
    MemoryStore,
    model::{Header, Millis, Phase, Scope},
    store::{Caller, Change, Commit, Reply, Store, StoreError, Write},
};

/// The wall clocks at the start of a run.
pub(super) const EPOCH: Millis = 1_800_000_000_000;

#[derive(Default)]
pub(super) struct Server {
    pub store: MemoryStore,
    pub down: bool,
    /// Whether its next caller begins a term, as after a change of `master_replid`.
    pub changed: bool,
    /// The tags of the revocations that its data enforces, and of all that it ever did.
    holds: BTreeSet<String>,
    ever_held: BTreeSet<String>,
    latest: Header,
}

pub(super) struct Snapshot {
    store: MemoryStore,
    holds: BTreeSet<String>,
}

impl Server {
    pub(super) fn store(&self) -> Result<&MemoryStore, StoreError> {
        let refused = || StoreError::Unreachable("connection refused".into());
        Some(&self.store).filter(|_| !self.down).ok_or_else(refused)
    }

    /// Takes one step on the ledger, by the server's own clock.
    pub(super) fn step<T>(
        &mut self,
        history: &mut History,
        caller: Caller,
        step: impl AsyncFnOnce(&MemoryStore, &Caller) -> Reply<T>,
    ) -> Reply<T> {
        let (store, now) = (self.store()?.clone(), history.now());
        let new_store = caller.new_store.map(|_| rand::random_range(1..=u64::MAX));
        let caller = Caller { now: EPOCH + now.ms, new_store, ..caller };
        let before = store.peek();
        if std::mem::take(&mut self.changed) {
            store.begin_term(&caller);
        }
        if before.is_none() && caller.seen.is_none() {
            store.create_young(&caller);
        }
        let (header, result) = at_once(step(&store, &caller))?;

        if before.is_none_or(|before| before.store != header.store) {
            let replaces_backup = self.latest.store != 0;
            history.wipes.extend(replaces_backup.then_some(now));
            self.enforce(history, self.ever_held.clone());
        }
        if header.phase == Phase::Hold {
            history.upset();
        } else {
            let held = history.losses.iter_mut().rev().take_while(|l| l.served == Time::NEVER);
            held.for_each(|loss| loss.served = now);
        }
        self.latest = header.clone();
        Ok((header, result))
    }

    pub(super) fn commit(
        &mut self,
        history: &mut History,
        caller: Caller,
        write: &Write,
    ) -> Reply<Commit> {
        let commit = async |store: &MemoryStore, caller: &Caller| store.commit(caller, write).await;
        let (header, commit) = self.step(history, caller, commit)?;
        if let Commit::Done { record, .. } = &commit {
            self.enforce(history, [write.note.reason.clone()].into());
            let is_repair = matches!(write.change, Change::Repair(_));
            let cutoff = record.cutoff.position;
            if is_repair && write.scopes == [Scope::EVERYONE] && cutoff.seq == 0 {
                let now = history.now();
                history.mass_logouts.push(now);
            }
        }
        Ok((header, commit))
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot { store: self.store.snapshot(), holds: self.holds.clone() }
    }

    /// A restart, a failover or a restored backup.
    pub(super) fn restore(&mut self, history: &mut History, snapshot: &Snapshot) {
        self.store.restore(&snapshot.store);
        self.holds.clone_from(&snapshot.holds);
        self.changed = true;
        let (at, header) = (history.now(), self.store.peek().unwrap_or_default());
        history.upset();
        history.session_losses.push(at);
        history.wipes.extend((header.store != self.latest.store).then_some(at));
        // The log is emptied at each term, so some instance may have missed an older one's end.
        history.tails_may_be_outrun |= header.head.term != self.latest.head.term;

        for tag in self.ever_held.difference(&self.holds) {
            let witnesses = history.witnesses.iter().filter(|(_, witness)| {
                witness.tags.contains(tag) || witness.first_term > header.first_term
            });
            let witnesses = witnesses.map(|(&node, _)| node).collect();
            let (served, restored) = (Time::NEVER, Time::NEVER);
            history.losses.push(Loss { tag: tag.clone(), at, witnesses, served, restored });
        }
    }

    pub(super) fn flush(&mut self, history: &mut History) {
        self.evict_sessions(history);
        self.evict_records(history);
    }

    pub(super) fn evict_records(&mut self, history: &mut History) {
        self.store.evict_records();
        let now = history.now();
        history.wipes.push(now);
        history.upset();
    }

    pub(super) fn evict_registry(&mut self) {
        self.store.evict_registry();
        self.changed = true;
    }

    pub(super) fn evict_sessions(&mut self, history: &mut History) {
        self.store.evict_sessions();
        let now = history.now();
        history.session_losses.push(now);
    }

    pub(super) fn trim_log(&mut self, history: &mut History, kept: usize) {
        self.store.trim_log(kept);
        history.tails_may_be_outrun = true;
    }

    fn enforce(&mut self, history: &mut History, tags: BTreeSet<String>) {
        let now = history.now();
        for loss in history.losses.iter_mut().filter(|loss| tags.contains(&loss.tag)) {
            loss.restored = loss.restored.min(now);
        }
        self.ever_held.extend(tags.iter().cloned());
        self.holds.extend(tags);
    }
}

pub(super) fn at_once<T>(step: impl Future<Output = T>) -> T {
    step.now_or_never().expect("the memory store never waits")
}
