//! Signed JSON Web Tokens, in the compact form.

mod compact;
#[cfg(feature = "jwks")]
mod fetch;
mod jwk;
mod key;
#[cfg(feature = "jwks")]
mod remote;

use std::{fmt, sync::Arc};

use self::compact::FixedKeys;
pub use self::key::JwtKey;
#[cfg(feature = "jwks")]
pub(super) use self::remote::RemoteKeys;
use super::foreign::{Format, Rules, rule_methods, secret::refuse_line_break};
use crate::error::ConfigError;

/// JWTs, for [`Builder::accept`](crate::Builder::accept) and
/// [`Builder::issue_as`](crate::Builder::issue_as).
///
/// Each key works with one algorithm. A token with a `crit` header is refused, and keys or URLs in a
/// token's header are never used.
///
/// ```
/// use tower_revocation::{Authority, Jwt};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let secret = "vJ3n8Qw1Zr6Tb0Ky5Hs9Dm2Xf7Lc4PgA";
/// let tokens = Jwt::secret(secret)?.issuer("https://login.example.com").audience("orders");
/// let authority: Authority = Authority::builder().accept(tokens).build().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Jwt {
    keys: Keys,
    rules: Rules,
}

#[derive(Clone, Debug)]
enum Keys {
    Fixed(Vec<JwtKey>),
    #[cfg(feature = "jwks")]
    Remote(fetch::Source),
}

impl Jwt {
    /// HS256 under a text secret of at least 32 bytes.
    pub fn secret(secret: impl AsRef<str>) -> Result<Self, ConfigError> {
        refuse_line_break(secret.as_ref(), "JwtKey::secret")?;
        Ok(Self::keys([JwtKey::secret("HS256", secret.as_ref())?]))
    }

    /// One public or private key. See [`JwtKey::pem`].
    pub fn pem(algorithm: &str, pem: impl AsRef<[u8]>) -> Result<Self, ConfigError> {
        Ok(Self::keys([JwtKey::pem(algorithm, pem)?]))
    }

    /// The JSON of one JWK, or of a set of them. See [`JwtKey::jwk`].
    pub fn jwk(json: impl AsRef<str>) -> Result<Self, ConfigError> {
        Ok(Self::keys(jwk::key_or_set(json.as_ref()).map_err(ConfigError::new)?))
    }

    /// Several keys, among which a token's `kid` and `alg` choose. The first that can sign, signs.
    pub fn keys(keys: impl IntoIterator<Item = JwtKey>) -> Self {
        Self { keys: Keys::Fixed(keys.into_iter().collect()), rules: Rules::default() }
    }

    /// The keys that an issuer publishes at this `https` URL.
    ///
    /// They are fetched at the start, every five minutes, and at most every five seconds for an
    /// unknown `kid`. While the issuer cannot be reached, the known keys serve for a day, and a token
    /// under any other is "unavailable".
    #[cfg(feature = "jwks")]
    pub fn jwks(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        let source = fetch::Source::key_set(url.as_ref()).map_err(ConfigError::new)?;
        Ok(Self { keys: Keys::Remote(source), rules: Rules::default() })
    }

    /// As [`jwks`](Self::jwks), at the URL that an OpenID Connect issuer's discovery document gives.
    /// Tokens must name that issuer.
    #[cfg(feature = "jwks")]
    pub fn discover(issuer: impl AsRef<str>) -> Result<Self, ConfigError> {
        let source = fetch::Source::discovery(issuer.as_ref()).map_err(ConfigError::new)?;
        Ok(Self { keys: Keys::Remote(source), rules: Rules::default() }.issuer(issuer))
    }

    /// How often fetched keys are fetched again, and so how long a withdrawn one still works.
    /// It is held between a second and an hour.
    #[cfg(feature = "jwks")]
    pub fn refresh_keys_every(mut self, interval: std::time::Duration) -> Self {
        if let Keys::Remote(source) = &mut self.keys {
            source.set_interval(interval);
        }
        self
    }

    rule_methods!();
}

impl From<Jwt> for Format {
    fn from(Jwt { keys, rules }: Jwt) -> Self {
        match keys {
            Keys::Fixed(keys) => Self { envelope: Arc::new(FixedKeys(keys)), rules },
            #[cfg(feature = "jwks")]
            Keys::Remote(source) => Self { envelope: Arc::new(RemoteKeys::new(source)), rules },
        }
    }
}

impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jwt").field("keys", &self.keys).field("rules", &self.rules).finish()
    }
}
