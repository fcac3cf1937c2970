//! Passwords, and the keys that a seal's salts derive from them.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::{error::ConfigError, token::foreign::secret::fingerprint};

/// Iron counts as JavaScript does, in UTF-16 units.
const LEAST_PASSWORD_UNITS: usize = 32;
const SHA1_BYTES: usize = 20;

/// One password of [`Iron::keys`](crate::Iron::keys).
///
/// ```
/// use tower_revocation::{Iron, IronKey};
///
/// # let (new, old) = ("vJ3n8Qw1Zr6Tb0Ky5Hs9Dm2Xf7Lc4PgA", "q8Wd2Ns6Ye0Uh4Bk7Rt1Mv5Cx9Gz3FaL");
/// let seals = Iron::keys([IronKey::password(new)?.id("2"), IronKey::password(old)?.id("1")]);
/// # Ok::<(), tower_revocation::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct IronKey {
    /// Its id, or else a fingerprint.
    pub(super) name: String,
    pub(super) has_id: bool,
    pub(super) encryption: Secret,
    pub(super) integrity: Secret,
}

#[derive(Clone)]
pub(super) enum Secret {
    /// Already keyed with the password, which saves two blocks of SHA-1 for each derived key.
    Password(Hmac<Sha1>),
    Raw(Zeroizing<Vec<u8>>),
}

impl IronKey {
    /// A text password of at least 32 characters, exactly as given.
    pub fn password(password: impl AsRef<str>) -> Result<Self, ConfigError> {
        let password = password.as_ref();
        let keyed = Hmac::new_from_slice(password.as_bytes()).ok();
        let keyed = keyed.filter(|_| password.encode_utf16().count() >= LEAST_PASSWORD_UNITS);
        let keyed = keyed.ok_or_else(|| {
            ConfigError::new(
                "an Iron password needs at least 32 characters; make one with `openssl rand -base64 32`",
            )
        })?;
        Ok(Self::new(Secret::Password(keyed), password.as_bytes()))
    }

    /// The key itself, as where Node passes a `Buffer`: 32 bytes, or 16 to encrypt with
    /// `aes-128-ctr`. An integrity key may be longer.
    pub fn raw(key: impl AsRef<[u8]>) -> Self {
        Self::new(Secret::Raw(key.as_ref().to_vec().into()), key.as_ref())
    }

    /// The id by which seals name it: letters, digits and `_`.
    pub fn id(mut self, id: impl AsRef<str>) -> Self {
        (self.name, self.has_id) = (id.as_ref().trim().into(), true);
        self
    }

    /// Takes the integrity password from `key`, and keeps this one for encryption.
    pub fn integrity(mut self, key: IronKey) -> Self {
        self.integrity = key.integrity;
        self
    }

    /// Its entry in a map of passwords.
    pub(super) fn entry(&self) -> &str {
        if self.has_id { &self.name } else { "default" }
    }

    fn new(secret: Secret, bytes: &[u8]) -> Self {
        let name = fingerprint("iron", bytes);
        Self { name, has_id: false, encryption: secret.clone(), integrity: secret }
    }
}

impl fmt::Debug for IronKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IronKey").field(&self.name).finish()
    }
}

impl Secret {
    pub(super) fn raw_length(&self) -> Option<usize> {
        match self {
            Self::Password(_) => None,
            Self::Raw(key) => Some(key.len()),
        }
    }

    pub(super) fn new_salt(&self) -> String {
        match self {
            Self::Password(_) => {
                format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
            }
            Self::Raw(_) => String::new(),
        }
    }

    pub(super) fn mac(&self, salt: &str, iterations: u32, text: &str) -> Option<Hmac<Sha256>> {
        let mac = self.with_key(salt, iterations, 32, Hmac::<Sha256>::new_from_slice);
        Some(mac.ok()?.chain_update(text))
    }

    /// Gives `apply` the key for `salt`, which has `length` bytes (at most 32) unless it is raw.
    #[inline]
    pub(super) fn with_key<T>(
        &self,
        salt: &str,
        iterations: u32,
        length: usize,
        apply: impl FnOnce(&[u8]) -> T,
    ) -> T {
        match self {
            Self::Raw(key) => apply(key),
            Self::Password(keyed) => {
                let mut key = Zeroizing::new([0; 32]);
                pbkdf2(keyed, salt, iterations, &mut key[..length]);
                apply(&key[..length])
            }
        }
    }
}

/// RFC 8018, section 5.2. The `pbkdf2` crate would key the HMAC again for every seal.
fn pbkdf2(keyed: &Hmac<Sha1>, salt: &str, iterations: u32, zeroed: &mut [u8]) {
    let salted = keyed.clone().chain_update(salt);
    for (block, number) in zeroed.chunks_mut(SHA1_BYTES).zip(1_u32..) {
        let mut round = salted.clone().chain_update(number.to_be_bytes()).finalize();
        for iteration in 1..=iterations {
            block.iter_mut().zip(round.as_bytes()).for_each(|(sum, byte)| *sum ^= byte);
            if iteration < iterations {
                round = keyed.clone().chain_update(round.as_bytes()).finalize();
            }
        }
    }
}
