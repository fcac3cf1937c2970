//! Sessions and token revocation for tower.

mod clock;
mod error;
mod model;
mod store;

pub use clock::TestClock;
pub use error::{BoxError, ConfigError, Error, Reason, Refusal};
pub use model::ScopeKind;
#[cfg(feature = "redis")]
pub use store::Redis;
pub use store::{Finding, MemoryStore};
