//! Writes again what the store has lost.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Instance, Intent};
use crate::{
    model::{Event, Header, Moment, Note, Position, Record, Scope, next_second},
    store::{Change, MAX_BATCH, StoreError},
};

const REPAIRS_IN_FLIGHT: usize = 64;

impl Instance {
    /// Brings the store at `header` back to all that this instance knows. It can be run again.
    ///
    /// Returns whether anything was missing.
    pub(super) async fn repair(&self, header: &Header) -> Result<bool, StoreError> {
        let lost_keys = self.restore_keys(header).await?;

        let outrun = self.tail.lock().is_outrun(header);
        if outrun {
            tracing::error!(
                "the store lost more revocations than are kept here; logging everyone out"
            );
            let note = Note { reason: "the store lost revocations".into(), ..Note::default() };
            // Whatever was lost came before this term, so a token born in it can stay.
            let (term, time) = (header.head.term, next_second(header.now));
            let cutoff = Moment { position: Position { term, seq: 0 }, time };
            let change = Change::Repair(Record { cutoff, ..Record::default() });
            let intent = Intent { scopes: vec![Scope::EVERYONE], change, note };
            self.write_as(format!("repair-{term}").into(), intent).await?;
            self.tail.lock().cover_forgotten(header);
            self.meters.repaired_by_cutoff();
        }

        let lost = self.tail.lock().lost(header);
        if lost.is_empty() {
            return Ok(lost_keys || outrun);
        }
        tracing::warn!(
            events = lost.len(),
            "the store was rolled back; writing again what it lost"
        );
        let repairs = stream::iter(lost).map(|event| self.restore(event));
        repairs.buffer_unordered(REPAIRS_IN_FLIGHT).try_collect::<()>().await?;
        Ok(true)
    }

    async fn restore(&self, event: Event) -> Result<(), StoreError> {
        // Named after the lost event, so that of all the instances that saw it, one writes it.
        let Position { term, seq } = event.position;
        let change = Change::Repair(event.record);
        let intent = Intent { scopes: event.scopes, change, note: event.note };
        self.write_as(format!("repair-{term}-{seq}").into(), intent).await?;
        self.tail.lock().discard(event.position);
        self.meters.repaired_event();
        Ok(())
    }

    /// A key stays revoked through a wipe: whoever holds it can seal tokens for the new store.
    async fn restore_keys(&self, header: &Header) -> Result<bool, StoreError> {
        let mut lost = self.view.state().header.revoked_keys.clone();
        lost.retain(|key| !header.revoked_keys.contains(key));
        for keys in lost.chunks(MAX_BATCH) {
            let change = Change::Repair(Record { denied: true, ..Record::default() });
            self.write(Intent { scopes: keys.to_vec(), change, note: Note::default() }).await?;
            self.meters.repaired_event();
        }
        Ok(!lost.is_empty())
    }
}
