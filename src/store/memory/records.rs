//! The records of the memory store, and their pruning.

use std::{collections::BTreeMap, ops::Bound};

use crate::{
    model::{Header, Record, Scope, ScopeKind},
    store::PRUNE_SLACK,
};

#[derive(Clone, Default)]
pub(super) struct Records {
    by_scope: BTreeMap<Scope, Record>,
    /// Where pruning goes on.
    cursor: Option<Scope>,
}

impl Records {
    pub(super) fn len(&self) -> usize {
        self.by_scope.len()
    }

    pub(super) fn get(&self, scope: &Scope) -> Record {
        self.by_scope.get(scope).cloned().unwrap_or_default()
    }

    pub(super) fn merge(&mut self, scope: &Scope, record: &Record) {
        self.by_scope.entry(scope.clone()).or_default().merge(record);
    }

    /// Looks at the next `budget` records, and drops those that no living token can match.
    pub(super) fn prune(&mut self, header: &mut Header, budget: usize) {
        let start = self.cursor.take().map_or(Bound::Unbounded, Bound::Included);
        let mut next = self.by_scope.range((start, Bound::Unbounded));
        let spent =
            next.by_ref().take(budget).filter(|(scope, record)| is_spent(header, scope, record));
        let spent: Vec<Scope> = spent.map(|(scope, _)| scope.clone()).collect();
        self.cursor = next.next().map(|(scope, _)| scope.clone());

        for record in spent.iter().filter_map(|scope| self.by_scope.remove(scope)) {
            header.horizon.expired = header.horizon.expired.max(record.expires);
            header.horizon.issued = header.horizon.issued.max(record.written);
        }
    }
}

fn is_spent(header: &Header, scope: &Scope, record: &Record) -> bool {
    let retention = header.retention;
    let life = match scope.kind() {
        ScopeKind::Token => retention.token_life,
        _ => retention.token_life.max(retention.session_life),
    };
    let last_expiry = match record.written {
        0 => record.expires,
        written => record.expires.max(written + life),
    };
    record.version == 0 && last_expiry + retention.leeway + PRUNE_SLACK < header.now
}
