//! The arguments and results of calls on records, log and registry.

use std::time::Duration;

use compact_str::CompactString;

use crate::model::{Millis, Note, Position, Record, Retention, Scope};

/// What the calling process knows, which the store holds against its own state.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Caller {
    pub seen: Option<Seen>,
    /// How long ago it first saw the term of `seen`, on its own monotonic clock.
    pub timed: Duration,
    /// Its wall clock. Pruning goes by the earlier of this and the store's.
    pub now: Millis,
    /// The id for a new store, if it may create one.
    pub new_store: Option<u64>,
    pub retention: Retention,
}

/// The furthest that a process has seen any store's log go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seen {
    pub store: u64,
    pub first_term: u64,
    pub head: Position,
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    /// The same for every attempt, so that the write takes effect once.
    pub operation: CompactString,
    /// A head from before the first attempt. If the store has forgotten operation ids since then,
    /// it cannot tell this write from a late duplicate, and answers [`Commit::Stale`].
    pub base: Position,
    /// At least one, and no two alike.
    pub scopes: Vec<Scope>,
    pub change: Change,
    pub note: Note,
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// Refuse the scopes' tokens, the last of which expires at `expires` if that is known.
    Deny { expires: Option<Millis> },
    /// Deny one scope, unless it is denied already.
    Claim { expires: Millis },
    /// Refuse tokens born before now, but for one session's, and raise the version if it is lower.
    Cutoff { spare: Option<CompactString>, version: u64 },
    /// Raise one scope's version to this, if it is lower.
    RaiseVersion(u64),
    /// Raise one scope's version by one.
    NextVersion,
    /// Append an event and keep no record.
    Announce,
    /// Merge a record that was lost. Doing so twice is harmless, so `base` is not checked.
    Repair(Record),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Commit {
    /// This attempt or an earlier one appended the event at `position`, with `record`.
    Done { position: Position, record: Record },
    /// Nothing was written: see [`Write::base`].
    Stale,
    /// Nothing was written: the change depends on a record, and the store is on hold.
    Held,
    /// Nothing was written: another operation has claimed or denied the scope.
    Taken,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Renewal {
    /// `None` only reads the log.
    pub instance: Option<u64>,
    /// A position in the current term is also the instance's report that it has repaired all it can.
    pub applied: Position,
}

/// A registered instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub instance: u64,
    pub applied: Position,
    /// The term of its last renewal, and a count that no other renewal in that term has had.
    pub beat: Position,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Departure {
    pub instance: u64,
    /// Drop it only if its beat is still this. An instance that leaves by itself gives none.
    pub beat: Option<Position>,
}
