//! What was asked of the fleet, when, and what it answered.

use std::{ops::Range, time::Duration};

/// Since the scene began, on the driver's monotonic clock.
pub type Time = Duration;

#[derive(Default)]
pub struct History {
    pub tokens: Vec<Token>,
    pub checks: Vec<Check>,
    pub revocations: Vec<Revocation>,
    pub losses: Vec<(Loss, Range<Time>)>,
    /// How long after its login a token may have expired, if that is within the scene.
    pub token_life: Option<Duration>,
    pub logins: usize,
    /// How many calls of any kind were answered "unavailable".
    pub unavailable: usize,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub subject: u64,
    /// The index of the first token of its session.
    pub session: usize,
    /// The call that began its session.
    pub login: Range<Time>,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub token: usize,
    /// Whether the refresh token that came with `token` was presented, and not `token` itself.
    pub is_refresh: bool,
    pub instance: u32,
    pub during: Range<Time>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Outcome {
    Accepted,
    /// With the reason.
    Refused(String),
    Unavailable,
    /// The deadline passed with no answer.
    Late,
    /// The test ended the instance.
    Unanswered,
}

#[derive(Clone, Debug)]
pub struct Revocation {
    pub target: Target,
    pub during: Range<Time>,
    /// One that was not confirmed may take effect at any later time, or never.
    pub confirmed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Token(usize),
    Session(usize),
    Subject(u64),
}

/// A fault under which the promises state a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The store may be wiped, which refuses every older token.
    Store,
    /// Session records may be lost, which refuses their next refresh.
    Sessions,
    /// Two primaries take writes, and a revocation holds only among instances on the same one.
    SinglePrimary,
}
