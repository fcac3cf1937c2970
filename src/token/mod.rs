//! Text to authenticated facts, and back.

mod binding;
mod keys;
pub(crate) mod payload;
mod sealed;
mod text;

pub use binding::Binding;
pub use keys::KeyRing;
pub use text::Token;

use self::sealed::Sealer;
use crate::{
    error::{Error, Reason, Refusal},
    model::{Facts, Scope},
};

/// The longest token that is read or issued.
pub(crate) const MAX_TOKEN_BYTES: usize = 8 * 1024;

/// All the formats and keys of one instance.
pub(crate) struct Codec {
    sealer: Sealer,
}

impl Codec {
    pub(crate) fn new(keys: Option<&KeyRing>) -> Self {
        Self { sealer: Sealer::new(keys) }
    }

    /// Authenticates `text` and gives its claims, as JSON, to `read`. It judges no time.
    #[inline]
    pub(crate) fn open<T>(
        &self,
        text: &[u8],
        read: impl FnOnce(Facts, &[u8]) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        if text.len() > MAX_TOKEN_BYTES {
            return Err(Reason::TooLarge.into());
        }
        self.sealer.open(text, read)
    }

    /// The first key of the ring that is not among `revoked`.
    pub(crate) fn sealing_key(&self, revoked: &[Scope]) -> Result<Scope, Error> {
        self.sealer.sealing_key(revoked)
    }

    /// Seals under `facts.key`. `claims` is JSON.
    pub(crate) fn seal(&self, facts: &Facts, claims: &[u8]) -> Result<Token, Error> {
        let text = self.sealer.seal(facts, claims)?;
        if text.len() > MAX_TOKEN_BYTES {
            return Err(Error::Invalid(format!(
                "the token would have {} bytes, and the limit is {MAX_TOKEN_BYTES}: use smaller claims",
                text.len()
            )));
        }
        Ok(Token::new(text))
    }
}
