//! Text to authenticated facts, and back.

mod binding;
mod codec;
mod foreign;
#[cfg(feature = "iron")]
mod iron;
#[cfg(feature = "jwt")]
mod jwt;
mod keys;
pub(crate) mod payload;
mod sealed;
mod text;

pub use binding::Binding;
pub(crate) use codec::{Codec, Reuse, is_sealed};
pub(crate) use foreign::Formats;
pub use foreign::{Authentic, Authenticator, Format};
#[cfg(feature = "iron")]
pub use iron::{Iron, IronKey};
#[cfg(feature = "jwt")]
pub use jwt::{Jwt, JwtKey};
pub use keys::KeyRing;
pub use text::Token;

/// The longest token that is read or issued.
pub(crate) const MAX_TOKEN_BYTES: usize = 8 * 1024;
