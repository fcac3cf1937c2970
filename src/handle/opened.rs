//! Remembers the opened form of tokens that come again. It remembers nothing of their revocation.

use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use constant_time_eq::constant_time_eq;
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};

use super::verified::Opened;
use crate::token::{Reuse, is_sealed};

const CACHE_BYTES: u64 = 16 << 20;
const MOST_LANES: usize = 16;
/// Each lane recalls about this many sets of four tokens that it has seen once.
const SIGHTINGS: usize = 1024;
/// Every format ends in a tag or a signature, so this much of the end tells tokens apart.
const HASHED_BYTES: usize = 24;

/// Sharing a sealed token between cores costs a good part of a check, so each thread keeps its own
/// in its lane. Other formats cost more to open, and have one lane for all threads.
pub(super) struct OpenedTokens<C> {
    lanes: Box<[Lane<C>]>,
    hasher: foldhash::quality::RandomState,
}

/// Where a token is, or would be, remembered.
pub(super) struct Place<'a, C> {
    lane: &'a Mutex<Remembered<C>>,
    hash: u64,
    pub text: &'a [u8],
    /// Of the keys, from before the token is opened.
    generation: u64,
}

#[repr(align(128))]
struct Lane<C>(Mutex<Remembered<C>>);

struct Remembered<C> {
    cache: Cache<u64, Entry<C>, BySize, foldhash::fast::RandomState>,
    sightings: Box<[[u16; 4]; SIGHTINGS]>,
    turn: usize,
}

struct Entry<C> {
    text: Box<[u8]>,
    generation: u64,
    opened: Arc<Opened<C>>,
}

struct BySize;

impl<C> OpenedTokens<C> {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let lanes = cores.min(MOST_LANES).next_power_of_two();
        let lane = |_| Lane(Mutex::new(Remembered::new(CACHE_BYTES / lanes as u64)));
        Self { lanes: (0..lanes).map(lane).collect(), hasher: Default::default() }
    }

    #[inline]
    pub(super) fn place<'a>(&'a self, text: &'a [u8], generation: u64) -> Place<'a, C> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));

        let hash = self.hasher.hash_one(text.last_chunk::<HASHED_BYTES>());
        let lane =
            if is_sealed(text) { THREAD.with(|thread| *thread) } else { (hash >> 32) as usize };
        Place { lane: &self.lanes[lane & (self.lanes.len() - 1)].0, hash, text, generation }
    }
}

impl<C> Place<'_, C> {
    #[inline]
    pub(super) fn get(&self) -> Option<Arc<Opened<C>>> {
        let lane = self.lane.lock();
        let entry = lane.cache.get(&self.hash)?;
        let is_same =
            entry.generation == self.generation && constant_time_eq(&entry.text, self.text);
        is_same.then(|| entry.opened.clone())
    }

    /// Offers the token, which has been found authentic and unexpired.
    #[inline]
    pub(super) fn offer(&self, opened: &Arc<Opened<C>>, reuse: Reuse) {
        let mut lane = self.lane.lock();
        if reuse == Reuse::AtOnce || (reuse == Reuse::OnceSeenAgain && lane.sight(self.hash)) {
            let (text, generation, opened) = (self.text.into(), self.generation, opened.clone());
            lane.cache.insert(self.hash, Entry { text, generation, opened });
        }
    }
}

impl<C> Remembered<C> {
    fn new(bytes: u64) -> Self {
        let cache = Cache::with(bytes, BySize, Default::default(), Default::default());
        Self { cache, sightings: Box::new([[0; 4]; SIGHTINGS]), turn: 0 }
    }

    /// Notes a token, and says whether it was seen lately.
    #[inline]
    fn sight(&mut self, hash: u64) -> bool {
        let (set, mark) = (&mut self.sightings[hash as usize % SIGHTINGS], (hash >> 48) as u16);
        let seen = set.contains(&mark);
        if !seen {
            // Not the oldest: five tokens that come in turn would push each other out for ever.
            self.turn = self.turn.wrapping_mul(5).wrapping_add(hash as usize >> 16);
            set[(self.turn >> 8) % 4] = mark;
        }
        seen
    }
}

impl<C> Weighter<u64, Entry<C>> for BySize {
    fn weight(&self, _: &u64, entry: &Entry<C>) -> u64 {
        // The text, and the claims that were parsed from it.
        (128 + size_of::<Opened<C>>() + 3 * entry.text.len()) as u64
    }
}
