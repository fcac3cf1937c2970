//! The header, log and registry of the memory store.

use std::collections::{BTreeMap, HashMap, VecDeque};

use compact_str::CompactString;

use super::records::Records;
use crate::{
    model::{
        Event, FULL_LEASE, Header, MAX_HOLD, MAX_VERSION, Moment, Phase, Position, Record, Scope,
        ScopeKind, Sparing, next_second,
    },
    store::{
        Caller, Change, Commit, Departure, ENDS_KEPT, LOG_RETAINED, Member, OPERATIONS_KEPT,
        RENEWAL_PAGE, Renewal, StoreError, Write,
    },
};

/// How many records a renewal looks at for pruning.
const PRUNED_PER_RENEWAL: usize = 256;

#[derive(Clone, Default)]
pub(super) struct Ledger {
    pub header: Header,
    records: Records,
    /// The events of the current term.
    pub log: VecDeque<Event>,
    pub registry: BTreeMap<u64, Member>,
    beats: u64,
    operations: HashMap<CompactString, (Position, Record)>,
    /// The head when `operations` was last emptied.
    operations_since: Position,
}

impl Ledger {
    /// Holds the store against what `caller` has seen. Every step starts with this.
    pub(super) fn settle<'a>(
        slot: &'a mut Option<Self>,
        caller: &Caller,
    ) -> Result<&'a mut Self, StoreError> {
        let replaced = |ledger: &Self| {
            let header = &ledger.header;
            caller
                .seen
                .is_some_and(|s| s.store != header.store && s.first_term >= header.first_term)
        };
        if slot.as_ref().is_none_or(replaced) {
            let known_term = slot.as_ref().map_or(0, |ledger| ledger.header.head.term);
            *slot = Some(Self::create(caller, known_term)?);
        }
        let ledger = slot.as_mut().ok_or(StoreError::Absent)?;
        ledger.header.now = caller.now;
        ledger.header.retention = ledger.header.retention.join(caller.retention);

        let Some(seen) = caller.seen else { return Ok(ledger) };
        if seen.head > ledger.header.head {
            ledger.begin_term(seen.head.term);
        } else if seen.head.term == ledger.header.head.term && caller.timed >= FULL_LEASE {
            let reported = |member: &Member| member.applied.term == seen.head.term;
            if ledger.header.phase != Phase::Hold
                || caller.timed >= MAX_HOLD
                || ledger.registry.values().all(reported)
            {
                ledger.header.phase = Phase::Settled;
            }
        }
        Ok(ledger)
    }

    fn create(caller: &Caller, known_term: u64) -> Result<Self, StoreError> {
        let known_term = known_term.max(caller.seen.map_or(0, |seen| seen.head.term));
        let head = Position { term: caller.now.max(known_term + 1), seq: 0 };
        let header = Header {
            store: caller.new_store.ok_or(StoreError::Absent)?,
            first_term: head.term,
            created: next_second(caller.now),
            head,
            // After a wipe, instances have revoked keys to write back. Redis starts `Young` for a
            // caller that has seen nothing; here no earlier store can have given out leases.
            phase: if caller.seen.is_some() { Phase::Hold } else { Phase::Settled },
            ..Header::default()
        };
        Ok(Self { header, operations_since: head, ..Self::default() })
    }

    pub(super) fn begin_term(&mut self, known_term: u64) {
        let header = &mut self.header;
        header.ends.push(header.head);
        header.ends.drain(..header.ends.len().saturating_sub(ENDS_KEPT));
        let term = header.now.max(known_term.max(header.head.term) + 1);
        header.head = Position { term, seq: 0 };
        header.phase = Phase::Hold;
        self.log.clear();
        self.forget_operations();
    }

    fn forget_operations(&mut self) {
        self.operations.clear();
        self.operations_since = self.header.head;
    }

    pub(super) fn header(&self) -> Header {
        let (instances, records) = (self.registry.len() as u64, self.records.len() as u64);
        Header { instances, records, ..self.header.clone() }
    }

    pub(super) fn record(&self, scope: &Scope) -> Record {
        self.records.get(scope)
    }

    pub(super) fn commit(&mut self, write: &Write) -> Commit {
        if let Some((position, record)) = self.operations.get(&write.operation).cloned() {
            return Commit::Done { position, record };
        }
        let repair = matches!(write.change, Change::Repair(_));
        if !repair && write.base < self.operations_since {
            return Commit::Stale;
        }
        let current = write.scopes.first().map(|scope| self.record(scope)).unwrap_or_default();
        match write.change {
            Change::Claim { .. } | Change::NextVersion if self.header.phase == Phase::Hold => {
                return Commit::Held;
            }
            Change::Claim { .. } if current.denied => return Commit::Taken,
            _ => {}
        }

        let head = self.header.head;
        let position = Position { seq: head.seq + write.scopes.len() as u64, ..head };
        let record = self.record_for(&write.change, &current, position);
        for scope in &write.scopes {
            self.merge(scope, &record);
        }
        if self.operations.len() >= OPERATIONS_KEPT {
            self.forget_operations();
        }
        self.operations.insert(write.operation.clone(), (position, record.clone()));
        self.header.head = position;
        self.log.push_back(Event {
            position,
            scopes: write.scopes.clone(),
            record: record.clone(),
            at: self.header.now,
            note: write.note.clone(),
            repair,
        });
        while self.log.front().is_some_and(|e| e.position.seq + LOG_RETAINED <= position.seq) {
            self.log.pop_front();
        }
        // More than it wrote, so that pruning keeps up with any rate of writes.
        self.records.prune(&mut self.header, 2 * write.scopes.len());
        Commit::Done { position, record }
    }

    fn record_for(&self, change: &Change, current: &Record, position: Position) -> Record {
        let now = self.header.now;
        let time = if self.header.retention.foreign { next_second(now) } else { now + 1 };
        let moment = Moment { position, time };
        let version = |version: u64| match version {
            0 => Record::default(),
            _ if version > current.version => {
                Record { version, version_since: moment, ..Record::default() }
            }
            _ => Record {
                version: current.version,
                version_since: current.version_since,
                ..Record::default()
            },
        };
        match *change {
            Change::Deny { expires: Some(expires) } | Change::Claim { expires } => {
                Record { denied: true, expires: expires.max(now), ..Record::default() }
            }
            Change::Deny { expires: None } => {
                Record { denied: true, written: now, ..Record::default() }
            }
            Change::Cutoff { spare: None, version: least } => {
                Record { cutoff: moment, written: time, ..version(least) }
            }
            Change::Cutoff { spare: Some(ref session), version: least } => {
                let sparing = Some(Sparing { cutoff: moment, session: session.clone() });
                Record { sparing, written: time, ..version(least) }
            }
            Change::RaiseVersion(least) => version(least),
            Change::NextVersion => version((current.version + 1).min(MAX_VERSION)),
            Change::Announce => Record::default(),
            Change::Repair(ref record) => record.clone(),
        }
    }

    fn merge(&mut self, scope: &Scope, record: &Record) {
        match scope.kind() {
            ScopeKind::Everyone => self.header.everyone.merge(record),
            ScopeKind::Adoption => self.header.adopted = true,
            ScopeKind::Key if self.header.revoked_keys.contains(scope) => {}
            ScopeKind::Key => self.header.revoked_keys.push(scope.clone()),
            _ if record.is_empty() => {}
            _ => self.records.merge(scope, record),
        }
    }

    pub(super) fn renew(&mut self, Renewal { instance, applied }: Renewal) -> Vec<Event> {
        if let Some(instance) = instance {
            self.beats += 1;
            let beat = Position { term: self.header.head.term, seq: self.beats };
            self.registry.insert(instance, Member { instance, applied, beat });
            self.records.prune(&mut self.header, PRUNED_PER_RENEWAL);
        }

        let first = self.log.partition_point(|event| event.position <= applied);
        let mut scopes = 0;
        let page = self.log.range(first..).take_while(|event| {
            let has_room = scopes < RENEWAL_PAGE;
            scopes += event.scopes.len();
            has_room
        });
        page.cloned().collect()
    }

    pub(super) fn fleet(&mut self, departures: &[Departure]) -> Vec<Member> {
        for Departure { instance, beat } in departures {
            // A hold waits for silent instances, so only they themselves may leave during one.
            let silent = |beat| {
                self.header.phase != Phase::Hold
                    && self.registry.get(instance).is_some_and(|member| member.beat == beat)
            };
            if beat.is_none_or(silent) {
                self.registry.remove(instance);
            }
        }
        self.registry.values().copied().collect()
    }
}
