//! An issuer's published keys, kept up to date by one background task.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use jsonwebtoken::AlgorithmFamily;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{JwtKey, compact::Compact, fetch::Source, jwk};
use crate::{
    error::{ConfigError, Reason, Refusal},
    token::{Authentic, foreign::Envelope},
};

/// Anyone can present an unknown `kid`, so that leads to a fetch at most this often.
const DEMAND_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);
/// How long keys serve while their issuer cannot say whether it has withdrawn them.
const LONGEST_STALENESS: Duration = Duration::from_secs(24 * 3600);

pub(in crate::token) struct RemoteKeys {
    shared: Arc<Shared>,
    /// Dropping it ends the task.
    task: Mutex<JoinSet<()>>,
}

struct Shared {
    source: Source,
    keys: ArcSwap<Vec<JwtKey>>,
    progress: watch::Sender<Progress>,
    wake: Notify,
    /// The generations of the authorities that remember tokens under these keys.
    generations: Mutex<Vec<Arc<AtomicU64>>>,
}

/// Fetches are numbered from one.
#[derive(Default)]
struct Progress {
    started: u64,
    finished: u64,
    /// The fetch that the last unknown key asked for, and when.
    demanded: Option<(u64, Instant)>,
    /// Why the last fetch failed, if it did.
    failure: Option<String>,
}

impl RemoteKeys {
    pub(super) fn new(source: Source) -> Self {
        let shared = Shared {
            source,
            keys: ArcSwap::default(),
            progress: watch::Sender::default(),
            wake: Notify::new(),
            generations: Mutex::default(),
        };
        Self { shared: Arc::new(shared), task: Mutex::default() }
    }

    pub(in crate::token) fn name(&self) -> String {
        self.shared.source.name()
    }

    /// Starts the task, which goes on after an error, and waits for its first fetch.
    pub(in crate::token) async fn start(
        &self,
        generation: Arc<AtomicU64>,
    ) -> Result<(), ConfigError> {
        self.shared.generations.lock().push(generation);
        {
            let mut task = self.task.lock();
            if task.is_empty() {
                task.spawn(self.shared.clone().keep_fresh());
            }
        }
        let mut outcome = self.shared.outcome_of(1).await;
        if outcome.is_ok() && self.shared.keys.load().is_empty() {
            outcome = Err(jwk::no_usable_key());
        }
        outcome.map_err(|why| ConfigError::new(self.cannot_fetch(&why)))
    }

    /// The payload, which is not authenticated, of a token that a new key might verify.
    pub(in crate::token) fn payload_under_unknown_key(&self, token: &str) -> Option<Vec<u8>> {
        let token = Compact::parse(token).ok()?;
        let is_known = token.key_id.is_some()
            && token.candidates(&self.shared.keys.load()).any(|key| key.has_id);
        let could_be_published = token.algorithm.family() != AlgorithmFamily::Hmac;
        (could_be_published && !is_known).then(|| token.payload().ok())?
    }

    /// Waits for a new fetch, or within the rate limit for the last one that was asked for.
    pub(in crate::token) async fn demand(&self, patience: Duration) -> Result<(), Refusal> {
        let mut awaited = 0;
        self.shared.progress.send_if_modified(|progress| {
            let recent = progress.demanded.filter(|(_, at)| at.elapsed() < DEMAND_INTERVAL);
            let demanded = recent.unwrap_or_else(|| {
                self.shared.wake.notify_one();
                (progress.started + 1, Instant::now())
            });
            (progress.demanded, awaited) = (Some(demanded), demanded.0);
            false
        });
        let outcome = timeout(patience, self.shared.outcome_of(awaited)).await;
        outcome
            .unwrap_or_else(|_| Err("the issuer did not answer in time".into()))
            .map_err(|why| Refusal::new(Reason::Unavailable, self.cannot_fetch(&why)))
    }

    fn cannot_fetch(&self, why: &str) -> String {
        format!("cannot get the keys from {}: {why}", self.name())
    }
}

impl Envelope for RemoteKeys {
    fn open<'a>(&'a self, token: &'a str) -> Result<Authentic<'a>, Refusal> {
        let token = Compact::parse(token)?;
        let key_id = token.verify(&self.shared.keys.load())?.name.clone();
        token.verified_by(key_id.into())
    }

    fn remote(&self) -> Option<&RemoteKeys> {
        Some(self)
    }
}

impl Shared {
    async fn keep_fresh(self: Arc<Self>) {
        let (client, mut fetched_at) = (self.source.client(), Instant::now());
        let mut retry_pause = Duration::ZERO;
        loop {
            self.progress.send_modify(|progress| progress.started += 1);
            let fetched = match &client {
                Ok(client) => self.source.fetch(client).await,
                Err(why) => Err(why.clone()),
            };
            let failure = fetched.map(|keys| self.replace(keys)).err();
            let pause = if let Some(why) = &failure {
                tracing::warn!(url = self.source.name(), ?why, "cannot get an issuer's keys");
                if fetched_at.elapsed() > LONGEST_STALENESS {
                    self.replace(Vec::new());
                }
                retry_pause = (retry_pause * 2).clamp(Duration::from_secs(1), LONGEST_RETRY_PAUSE);
                retry_pause.min(self.source.interval)
            } else {
                (fetched_at, retry_pause) = (Instant::now(), Duration::ZERO);
                self.source.interval
            };
            self.progress.send_modify(|progress| {
                (progress.finished, progress.failure) = (progress.started, failure);
            });
            // Either the pause or a demand.
            let _ = timeout(pause, self.wake.notified()).await;
        }
    }

    fn replace(&self, keys: Vec<JwtKey>) {
        let new = Arc::new(keys);
        let old = self.keys.swap(new.clone());
        // After the swap, so that whoever reads the new generation opens with the new keys.
        if old.iter().any(|old| !new.iter().any(|new| new.is_same(old))) {
            for generation in &*self.generations.lock() {
                generation.fetch_add(1, Ordering::Release);
            }
        }
    }

    /// How the latest fetch went, once fetch `number` has finished.
    async fn outcome_of(&self, number: u64) -> Result<(), String> {
        let mut progress = self.progress.subscribe();
        let progress = progress.wait_for(|progress| progress.finished >= number).await;
        progress.map_err(|closed| closed.to_string())?.failure.clone().map_or(Ok(()), Err)
    }
}
