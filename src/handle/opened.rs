//! Remembers the opened form of tokens that come again. It remembers nothing of their revocation.

use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use constant_time_eq::constant_time_eq;
use quick_cache::{Weighter, sync::Cache};

use super::verified::Opened;
use crate::token::Reuse;

const CACHE_BYTES: u64 = 16 << 20;
const TYPICAL_TOKENS: usize = 16_384;
const SIGHTINGS: usize = 4096;
/// Every format ends in a tag or a signature, so this much of the end tells tokens apart.
const HASHED_BYTES: usize = 48;

pub(super) struct OpenedTokens<C> {
    cache: Cache<u64, Arc<Entry<C>>, BySize, foldhash::fast::RandomState>,
    /// The tokens seen last. Remembering one costs more than opening it, so it must come twice.
    sightings: Box<[AtomicU32]>,
    hasher: foldhash::quality::RandomState,
}

struct Entry<C> {
    text: Box<[u8]>,
    /// Of the keys, from before it was opened.
    generation: u64,
    opened: Arc<Opened<C>>,
}

#[derive(Clone)]
struct BySize;

impl<C> Weighter<u64, Arc<Entry<C>>> for BySize {
    fn weight(&self, _: &u64, entry: &Arc<Entry<C>>) -> u64 {
        // The text, and the claims that were parsed from it.
        (128 + size_of::<Opened<C>>() + 3 * entry.text.len()) as u64
    }
}

impl<C> OpenedTokens<C> {
    pub(super) fn new() -> Self {
        Self {
            cache: Cache::with(
                TYPICAL_TOKENS,
                CACHE_BYTES,
                BySize,
                Default::default(),
                Default::default(),
            ),
            sightings: (0..SIGHTINGS).map(|_| AtomicU32::new(0)).collect(),
            hasher: Default::default(),
        }
    }

    #[inline]
    pub(super) fn get(&self, text: &[u8], generation: u64) -> Option<Arc<Opened<C>>> {
        let entry = self.cache.get(&self.hash(text))?;
        (entry.generation == generation && constant_time_eq(&entry.text, text))
            .then(|| entry.opened.clone())
    }

    /// Offers a token that was just found good.
    #[inline]
    pub(super) fn offer(
        &self,
        text: &[u8],
        generation: u64,
        opened: &Arc<Opened<C>>,
        reuse: Reuse,
    ) {
        if reuse == Reuse::Never {
            return;
        }
        let hash = self.hash(text);
        let (sighting, mark) = (&self.sightings[hash as usize % SIGHTINGS], (hash >> 32) as u32);
        if reuse == Reuse::AtOnce || sighting.load(Ordering::Relaxed) == mark {
            self.cache.insert(
                hash,
                Arc::new(Entry { text: text.into(), generation, opened: opened.clone() }),
            );
        } else {
            sighting.store(mark, Ordering::Relaxed);
        }
    }

    #[inline]
    fn hash(&self, text: &[u8]) -> u64 {
        self.hasher.hash_one(&text[text.len().saturating_sub(HASHED_BYTES)..])
    }
}
