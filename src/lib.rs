//! Sessions and token revocation for tower.

mod check;
mod clock;
mod error;
mod handle;
mod layer;
mod model;
mod store;
mod sync;
mod telemetry;
mod token;
mod view;

pub use clock::TestClock;
pub use error::{BoxError, ConfigError, Error, Reason, Refusal};
pub use handle::{
    Authority, Builder, Claims, Ended, Event, Events, Grant, Health, InstanceStatus, OutagePolicy,
    Presented, Receipt, Refresh, Revoking, Session, Status, TokenPair, Verified, VersionSource,
};
pub use layer::{ResponseBody, ResponseFuture, Revocation, RevocationLayer, SessionCookies};
pub use model::ScopeKind;
#[cfg(feature = "redis")]
pub use store::Redis;
pub use store::{Finding, MemoryStore};
pub use token::{Binding, KeyRing, Token};
