//! Sessions and token revocation for tower.

mod check;
mod clock;
mod endpoints;
mod error;
mod handle;
mod layer;
mod model;
#[cfg(test)]
mod simulation;
mod store;
mod sync;
mod telemetry;
mod testing;
mod token;
mod view;

pub use clock::TestClock;
pub use endpoints::{Endpoint, Endpoints};
pub use error::{BoxError, ConfigError, Error, Reason, Refusal};
pub use handle::{
    Authority, Builder, Claims, Ended, Event, Events, Grant, Health, Inspection, InstanceStatus,
    OutagePolicy, Presented, Receipt, Refresh, Revoking, Session, Status, TokenKind, TokenPair,
    Verified, VersionSource,
};
pub use layer::{ResponseBody, ResponseFuture, Revocation, RevocationLayer, SessionCookies};
pub use model::ScopeKind;
#[cfg(feature = "redis")]
pub use store::Redis;
pub use store::{Finding, MemoryStore};
pub use testing::TestAuthority;
pub use token::{Authentic, Authenticator, Binding, Format, KeyRing, Token};
#[cfg(feature = "iron")]
pub use token::{Iron, IronKey};
#[cfg(feature = "jwt")]
pub use token::{Jwt, JwtKey};
