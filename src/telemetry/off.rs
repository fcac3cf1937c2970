use std::time::Duration;

use tokio::time::Instant;

use super::Source;
use crate::{
    error::Refusal,
    model::{Header, Position, ScopeKind},
};

pub(crate) struct Meters;

impl Meters {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn checked(&self, _: Source, _: Option<&Refusal>, _: Instant) {}
    pub(crate) fn revoked(&self, _: ScopeKind, _: usize, _: bool, _: Duration) {}
    pub(crate) fn renewed(&self, _: &Header, _: Position) {}
    pub(crate) fn lease(&self, _: bool) {}
    pub(crate) fn refresh_reused(&self) {}
    pub(crate) fn repaired_event(&self) {}
    pub(crate) fn repaired_by_cutoff(&self) {}
}
