//! A fixed table that proves that nothing has happened to a scope since some point.

use std::{
    hash::BuildHasher,
    sync::atomic::{AtomicU64, Ordering},
};

use super::Stamp;
use crate::model::Scope;

/// Each event raises two cells for its scope. Cells only rise, so one low cell is proof enough.
pub(super) struct Marks {
    cells: Box<[AtomicU64]>,
    /// Keyed per process, so that nobody can choose names that collide on every instance.
    hasher: foldhash::quality::RandomState,
}

impl Marks {
    pub(super) fn new(cells: usize) -> Self {
        let cells = (0..cells.next_power_of_two()).map(|_| AtomicU64::new(0)).collect();
        Self { cells, hasher: Default::default() }
    }

    // Relaxed is enough: readers rely only on the marks of a state that was published after them.
    pub(super) fn raise(&self, scope: &Scope, stamp: Stamp) {
        for cell in self.cells_of(scope) {
            cell.fetch_max(stamp.0, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(super) fn is_quiet_since(&self, scope: &Scope, stamp: Stamp) -> bool {
        let [first, second] = self.cells_of(scope);
        first.load(Ordering::Relaxed) <= stamp.0 || second.load(Ordering::Relaxed) <= stamp.0
    }

    #[inline]
    fn cells_of(&self, scope: &Scope) -> [&AtomicU64; 2] {
        let hash = self.hasher.hash_one(scope);
        let cell = |bits: u64| &self.cells[bits as usize & (self.cells.len() - 1)];
        [cell(hash), cell(hash >> 32)]
    }
}
