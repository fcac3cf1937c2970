//! Remembers the opened form of tokens that come again. It remembers nothing of their revocation.

use std::{
    any::Any,
    cell::RefCell,
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use constant_time_eq::constant_time_eq;
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};
use thread_local::ThreadLocal;

use super::{Claims, verified::Opened};
use crate::token::{Reuse, is_sealed};

/// For the threads' own lanes together, and again for the shared ones.
const CACHE_BYTES: u64 = 12 << 20;
const SHARED_LANES: usize = 4;
/// Each lane recalls about this many sets of four tokens that it has seen once.
const SIGHTINGS: usize = 1024;
/// Every format ends in a tag or a signature, so this much of the end tells tokens apart.
const HASHED_BYTES: usize = 24;

/// A lock, or a count that cores share, costs a good part of a sealed token's check, so each thread
/// keeps its own. Other formats cost more to open, and are kept once for all threads.
pub(super) struct OpenedTokens {
    /// `None` for a thread that came after every core had a lane.
    own: ThreadLocal<Option<RefCell<Lane>>>,
    threads: AtomicU64,
    most_threads: u64,
    shared: [Mutex<Lane>; SHARED_LANES],
    hasher: foldhash::quality::RandomState,
}

/// Where a token is, or would be, remembered.
pub(super) struct Place<'a> {
    tokens: &'a OpenedTokens,
    hash: u64,
    pub text: &'a [u8],
    /// Of the keys, from before the token is opened.
    generation: u64,
}

#[repr(align(128))]
struct Lane {
    cache: Cache<u64, Entry, BySize, foldhash::fast::RandomState>,
    sightings: Box<[[u16; 4]; SIGHTINGS]>,
    turn: usize,
}

struct Entry {
    text: Box<[u8]>,
    generation: u64,
    /// An `Opened<C>`. Naming `C` here would put bounds on every type that holds an authority.
    opened: Arc<dyn Any + Send + Sync>,
}

struct BySize;

impl OpenedTokens {
    pub(super) fn new() -> Self {
        Self {
            own: ThreadLocal::new(),
            threads: AtomicU64::new(0),
            most_threads: std::thread::available_parallelism().map_or(1, usize::from) as u64 + 1,
            shared: std::array::from_fn(|_| {
                Mutex::new(Lane::new(CACHE_BYTES / SHARED_LANES as u64))
            }),
            hasher: Default::default(),
        }
    }

    #[inline]
    pub(super) fn place<'a>(&'a self, text: &'a [u8], generation: u64) -> Place<'a> {
        let hash = self.hasher.hash_one(text.last_chunk::<HASHED_BYTES>());
        Place { tokens: self, hash, text, generation }
    }

    #[cold]
    fn lane_for_a_thread(&self) -> Option<RefCell<Lane>> {
        let has_room = self.threads.fetch_add(1, Ordering::Relaxed) < self.most_threads;
        has_room.then(|| RefCell::new(Lane::new(CACHE_BYTES / self.most_threads)))
    }
}

impl Place<'_> {
    #[inline]
    pub(super) fn get<C: Claims>(&self) -> Option<Arc<Opened<C>>> {
        self.with_lane(|lane| {
            let entry = lane.cache.get(&self.hash)?;
            let is_same =
                entry.generation == self.generation && constant_time_eq(&entry.text, self.text);
            is_same.then(|| entry.opened.clone())?.downcast().ok()
        })
    }

    /// Offers the token, which has been found authentic and unexpired.
    #[inline]
    pub(super) fn offer<C: Claims>(&self, opened: &Arc<Opened<C>>, reuse: Reuse) {
        self.with_lane(|lane| {
            if reuse == Reuse::AtOnce || (reuse == Reuse::OnceSeenAgain && lane.sight(self.hash)) {
                let (text, generation, opened) =
                    (self.text.into(), self.generation, opened.clone());
                lane.cache.insert(self.hash, Entry { text, generation, opened });
            }
        });
    }

    #[inline]
    fn with_lane<T>(&self, apply: impl FnOnce(&mut Lane) -> T) -> T {
        let tokens = self.tokens;
        if is_sealed(self.text)
            && let Some(lane) = tokens.own.get_or(|| tokens.lane_for_a_thread())
        {
            return apply(&mut lane.borrow_mut());
        }
        apply(&mut tokens.shared[(self.hash >> 32) as usize % SHARED_LANES].lock())
    }
}

impl Lane {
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

impl Weighter<u64, Entry> for BySize {
    fn weight(&self, _: &u64, entry: &Entry) -> u64 {
        // The text, and the claims that were parsed from it.
        (128 + size_of_val(&*entry.opened) + 3 * entry.text.len()) as u64
    }
}
