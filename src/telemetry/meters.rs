use std::{cell::Cell, time::Duration};

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use tokio::time::Instant;

use super::Source;
use crate::{
    error::{Reason, Refusal},
    model::{Header, Position, ScopeKind},
};

/// Timing a check from memory costs a tenth of the check, so one in this many is timed.
const MEMORY_SAMPLE: u8 = 64;

/// Handles are made once, from the recorder that is installed then. With none, they do nothing.
pub(crate) struct Meters {
    checks: [Checks; 3],
    records: Gauge,
    instances: Gauge,
    lag: Gauge,
    lease: Gauge,
    refresh_reuses: Counter,
    repaired_events: Counter,
    repair_cutoffs: Counter,
}

struct Checks {
    accepted: Counter,
    refused: Vec<Counter>,
    seconds: Histogram,
}

impl Meters {
    pub(crate) fn new() -> Self {
        Self {
            checks: ["memory", "store", "policy"].map(Checks::new),
            records: gauge!("tower_revocation_records"),
            instances: gauge!("tower_revocation_instances"),
            lag: gauge!("tower_revocation_log_lag"),
            lease: gauge!("tower_revocation_lease_held"),
            refresh_reuses: counter!("tower_revocation_refresh_reuses_total"),
            repaired_events: counter!("tower_revocation_repairs_total", "by" => "rewrite"),
            repair_cutoffs: counter!("tower_revocation_repairs_total", "by" => "cutoff"),
        }
    }

    #[inline]
    pub(crate) fn checked(&self, source: Source, refusal: Option<&Refusal>, started: Instant) {
        thread_local!(static TURN: Cell<u8> = const { Cell::new(0) });

        let checks = &self.checks[source as usize];
        refusal.map_or(&checks.accepted, |r| &checks.refused[r.reason() as usize]).increment(1);
        if !matches!(source, Source::Memory) || TURN.replace((TURN.get() + 1) % MEMORY_SAMPLE) == 0
        {
            checks.seconds.record(started.elapsed());
        }
    }

    pub(crate) fn revoked(&self, kind: ScopeKind, scopes: usize, confirmed: bool, took: Duration) {
        let outcome = if confirmed { "confirmed" } else { "failed" };
        counter!("tower_revocation_revocations_total", "scope" => kind.as_str(), "outcome" => outcome)
            .increment(scopes as u64);
        histogram!("tower_revocation_revocation_seconds", "outcome" => outcome).record(took);
    }

    /// `applied` is how far this instance was when it asked.
    pub(crate) fn renewed(&self, header: &Header, applied: Position) {
        self.records.set(header.records as f64);
        self.instances.set(header.instances as f64);
        self.lag.set(header.lag_of(applied) as f64);
    }

    pub(crate) fn lease(&self, held: bool) {
        self.lease.set(u8::from(held));
    }

    pub(crate) fn refresh_reused(&self) {
        self.refresh_reuses.increment(1);
    }

    pub(crate) fn repaired_event(&self) {
        self.repaired_events.increment(1);
    }

    pub(crate) fn repaired_by_cutoff(&self) {
        self.repair_cutoffs.increment(1);
    }
}

impl Checks {
    fn new(source: &'static str) -> Self {
        let count = |outcome: &'static str| counter!("tower_revocation_checks_total", "source" => source, "outcome" => outcome);
        Self {
            accepted: count("accepted"),
            refused: Reason::ALL.iter().map(|reason| count(reason.as_str())).collect(),
            seconds: histogram!("tower_revocation_check_seconds", "source" => source),
        }
    }
}
