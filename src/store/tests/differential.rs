//! The scripts against the memory store, on the same random calls.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{support::RedisServer, *};
use crate::model::{MAX_HOLD, MAX_VERSION, Moment, Sparing};

#[tokio::test]
async fn both_stores_give_the_same_answers() {
    let server = RedisServer::start();
    for seed in 0..8 {
        let redis = Tester::redis(Redis::url(server.url()).namespace(seed.to_string()));
        let (memory, random) = (MemoryStore::new(), StdRng::seed_from_u64(seed));
        let mut run = Run { redis, memory, random, writes: Vec::new(), heads: Vec::new() };
        // So that neither starts young, and no record is spent however slow the test is.
        let head = Position { term: 1, seq: 0 };
        run.redis.caller.seen = Some(Seen { store: 1, first_term: 1, head });
        run.redis.caller.retention.leeway = 2 * run.redis.caller.now;
        run.heads.push(head);
        for step in 0..500 {
            run.step(&format!("seed {seed}, step {step}")).await;
        }
    }
}

struct Run {
    redis: Tester,
    memory: MemoryStore,
    random: StdRng,
    writes: Vec<Write>,
    heads: Vec<Position>,
}

/// Makes the call on Redis, and then on the memory store with Redis's time.
macro_rules! both {
    ($run:ident, $context:ident, $method:ident($caller:ident, $argument:expr)) => {{
        let found = $run.redis.store.$method(&$caller, $argument).await.unwrap();
        let caller = Caller { now: found.0.now, ..$caller };
        let expected = $run.memory.$method(&caller, $argument).await.unwrap();
        assert_eq!(found, expected, "{}: {:?}", $context, $argument);
        found.0
    }};
}

impl Run {
    async fn step(&mut self, context: &str) {
        let caller = self.caller();
        let Header { store, first_term, head, .. } = match self.random.random_range(0..10) {
            0..5 => {
                let write = self.write();
                both!(self, context, commit(caller, &write))
            }
            5..7 => {
                let scopes = self.scopes(8);
                both!(self, context, lookup(caller, &scopes))
            }
            7..9 => {
                let instance = self.pick(&[None, Some(1), Some(2)]);
                let renewal = Renewal { instance, applied: self.recent_head() };
                both!(self, context, renew(caller, renewal))
            }
            _ => {
                let departure = Departure { instance: self.random.random_range(1..4), beat: None };
                // Beats are only compared with one another, and each store counts its own way.
                let (header, found) = self.redis.store.fleet(&caller, &[departure]).await.unwrap();
                let caller = Caller { now: header.now, ..caller };
                let (expected_header, expected) =
                    self.memory.fleet(&caller, &[departure]).await.unwrap();
                let brief = |m: Member| (m.instance, m.applied, m.beat.term);
                assert!(
                    found.into_iter().map(brief).eq(expected.into_iter().map(brief)),
                    "{context}"
                );
                assert_eq!(header, expected_header, "{context}");
                header
            }
        };
        self.redis.caller.seen = Some(Seen { store, first_term, head });
        self.heads.push(head);
    }

    fn caller(&mut self) -> Caller {
        let mut caller = self.redis.caller;
        caller.timed = self.pick(&[Duration::ZERO, Duration::ZERO, FULL_LEASE, MAX_HOLD]);
        caller.new_store = Some(self.random.random_range(2..u64::MAX));
        let seen = caller.seen.as_mut().unwrap();
        match self.random.random_range(0..400) {
            0 => seen.store = 1,
            1..4 => seen.head.term += MINUTE,
            4..40 => seen.head.seq += 1,
            40..42 => caller.retention.foreign = true,
            42..50 => caller.retention.token_life += self.random.random_range(0..MINUTE),
            50..90 if self.heads.len() > 1 => caller.seen = None,
            _ => {}
        }
        caller
    }

    fn write(&mut self) -> Write {
        if !self.writes.is_empty() && self.random.random_bool(0.15) {
            return self.writes[self.writes.len().saturating_sub(5)..]
                .choose(&mut self.random)
                .unwrap()
                .clone();
        }
        let expires = self.redis.caller.now + self.random.random_range(0..2 * MINUTE) - MINUTE;
        let version = self.pick(&[0, 0, 1, 2, 5, 1_700_000_000_000_001, MAX_VERSION]);
        let (change, most) = match self.random.random_range(0..9) {
            0 => (Change::Deny { expires: self.pick(&[None, Some(expires)]) }, 4),
            1 => (Change::Claim { expires }, 1),
            2 => (Change::Cutoff { spare: None, version }, 4),
            3 => (Change::Cutoff { spare: Some(self.name().into()), version }, 1),
            4 => (Change::RaiseVersion(version), 1),
            5 => (Change::NextVersion, 1),
            6 => (Change::Announce, 4),
            _ => (Change::Repair(self.record()), 4),
        };
        let note = Note { by: self.name().into(), reason: self.name().into() };
        let (base, scopes) = (self.recent_head(), self.scopes(most));
        let write = Write { operation: random_id(), base, scopes, change, note };
        self.writes.push(write.clone());
        write
    }

    fn record(&mut self) -> Record {
        let sparing =
            Sparing { cutoff: self.moment(), session: self.pick(&["", "a", "1,2"]).into() };
        Record {
            denied: self.random.random_bool(0.1),
            cutoff: self.moment(),
            sparing: self.random.random_bool(0.6).then_some(sparing),
            version: self.pick(&[0, 0, 3]),
            version_since: self.moment(),
            expires: self.moment().time,
            written: self.moment().time,
        }
    }

    fn moment(&mut self) -> Moment {
        let time = self.redis.caller.now - self.random.random_range(0..MINUTE);
        let position = *self.heads.choose(&mut self.random).unwrap();
        self.pick(&[Moment::default(), Moment { position, time }])
    }

    fn scopes(&mut self, most: usize) -> Vec<Scope> {
        use ScopeKind::*;
        let kinds =
            [Token, Token, Session, Subject, Subject, Group, Key, Everyone, Reload, Adoption];
        let count = self.random.random_range(1..=most);
        let mut scope = || match self.pick(&kinds) {
            Everyone => Scope::EVERYONE,
            Adoption => Scope::ADOPTION,
            kind => Scope::new(kind, "", self.name()),
        };
        let scopes: std::collections::BTreeSet<Scope> = (0..count).map(|_| scope()).collect();
        scopes.into_iter().collect()
    }

    fn recent_head(&mut self) -> Position {
        *self.heads[self.heads.len().saturating_sub(4)..].choose(&mut self.random).unwrap()
    }

    fn name(&mut self) -> &'static str {
        self.pick(&AWKWARD)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }
}
