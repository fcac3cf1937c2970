//! The sessions of the memory store.

use std::collections::HashMap;

use compact_str::CompactString;

use crate::{
    model::Millis,
    store::{Rotated, Rotation, SessionRecord},
};

#[derive(Clone, Default)]
pub(super) struct Sessions {
    by_subject: HashMap<CompactString, HashMap<CompactString, Entry>>,
    created: u64,
    /// The value of `created` at which expired sessions are next dropped.
    next_sweep: u64,
}

#[derive(Clone)]
struct Entry {
    record: SessionRecord,
    order: u64,
    last_operation: CompactString,
}

impl Sessions {
    pub(super) fn create(&mut self, subject: &str, session: &SessionRecord) -> u64 {
        self.created += 1;
        if self.created >= self.next_sweep {
            self.sweep(session.refreshed_at);
        }
        let sessions = self.by_subject.entry(subject.into()).or_default();
        sessions.entry(session.id.clone()).or_insert_with(|| Entry {
            record: session.clone(),
            order: self.created,
            last_operation: CompactString::default(),
        });
        sessions.len() as u64
    }

    /// Sweeps again once as many have been created as are left, so each login pays a constant share.
    fn sweep(&mut self, now: Millis) {
        let mut left = 0;
        self.by_subject.retain(|_, sessions| {
            sessions.retain(|_, entry| entry.record.expires_at > now);
            left += sessions.len() as u64;
            !sessions.is_empty()
        });
        self.next_sweep = self.created + left;
    }

    pub(super) fn rotate(&mut self, subject: &str, rotation: &Rotation) -> Rotated {
        let entry = self.by_subject.get_mut(subject).and_then(|all| all.get_mut(&rotation.id));
        let Some(Entry { record, last_operation, .. }) = entry else { return Rotated::Missing };

        // A generation ahead of the record is authentic, so the record was rolled back.
        if rotation.generation >= record.generation {
            record.generation = rotation.generation + 1;
            record.refreshed_at = rotation.now;
            record.expires_at = rotation.expires_at;
            record.details.clone_from(&rotation.details);
            last_operation.clone_from(&rotation.operation);
            return Rotated::Advanced;
        }
        let in_grace = rotation.now.saturating_sub(record.refreshed_at) < rotation.grace;
        let repeated = in_grace || *last_operation == rotation.operation;
        if rotation.generation + 1 == record.generation && repeated {
            return Rotated::Advanced;
        }
        Rotated::Reused
    }

    pub(super) fn list(&self, subject: &str) -> Vec<SessionRecord> {
        let mut entries: Vec<&Entry> =
            self.by_subject.get(subject).into_iter().flat_map(HashMap::values).collect();
        entries.sort_unstable_by_key(|entry| entry.order);
        entries.into_iter().map(|entry| entry.record.clone()).collect()
    }

    pub(super) fn remove(&mut self, subject: &str, ids: &[&str]) {
        let Some(sessions) = self.by_subject.get_mut(subject) else { return };
        for id in ids {
            sessions.remove(*id);
        }
        if sessions.is_empty() {
            self.by_subject.remove(subject);
        }
    }
}
