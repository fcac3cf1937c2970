//! The arguments and results of calls on sessions.
//!
//! Times here come from the caller's clock. A session record that is lost only forces a login.

use compact_str::CompactString;

use crate::model::Millis;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SessionRecord {
    pub id: CompactString,
    pub generation: u64,
    /// When it was created or last rotated.
    pub refreshed_at: Millis,
    /// When the store may forget it.
    pub expires_at: Millis,
    /// Set at creation, and opaque to the store.
    pub label: String,
    /// Replaced at each rotation, and opaque to the store.
    pub details: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Rotation {
    /// The same for every attempt, so that a retry is not taken for reuse.
    pub operation: CompactString,
    pub id: CompactString,
    /// The generation of the refresh token that was presented.
    pub generation: u64,
    pub now: Millis,
    pub grace: Millis,
    pub expires_at: Millis,
    pub details: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rotated {
    /// The session's generation is now the presented one plus one.
    Advanced,
    Reused,
    Missing,
}
