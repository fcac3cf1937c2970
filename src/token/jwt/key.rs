//! One key, pinned to one algorithm.
//!
//! jsonwebtoken's provider is named outright: its process-wide default panics where an application
//! enables both of its backends.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind, EncodingKey,
    crypto::aws_lc::DEFAULT_PROVIDER as PROVIDER,
};
use sha2::{Sha256, Sha384, Sha512};

use super::jwk;
use crate::{error::ConfigError, token::foreign::secret::fingerprint};

const LEAST_SECRET_BYTES: usize = 32;

/// One key of [`Jwt::keys`](crate::Jwt::keys).
///
/// The algorithms are `HS256`, `HS384`, `HS512`, `RS256`, `RS384`, `RS512`, `PS256`, `PS384`, `PS512`,
/// `ES256`, `ES384` and `EdDSA` (Ed25519).
///
/// ```
/// use tower_revocation::{Jwt, JwtKey};
///
/// # let (new, old) = ("vJ3n8Qw1Zr6Tb0Ky5Hs9Dm2Xf7Lc4PgA", "q8Wd2Ns6Ye0Uh4Bk7Rt1Mv5Cx9Gz3FaL");
/// let tokens = Jwt::keys([
///     JwtKey::secret("HS256", new)?.id("key-2027-02"),
///     JwtKey::secret("HS256", old)?.id("key-2027-01"),
/// ]);
/// # Ok::<(), tower_revocation::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct JwtKey {
    /// Its id, or else a fingerprint.
    pub(super) name: String,
    pub(super) has_id: bool,
    pub(super) algorithm: Algorithm,
    material: Material,
}

/// The HMACs are already keyed, which jsonwebtoken would do for every token.
#[derive(Clone)]
enum Material {
    Hs256(Hmac<Sha256>),
    Hs384(Hmac<Sha384>),
    Hs512(Hmac<Sha512>),
    Pair(DecodingKey, Option<EncodingKey>),
}

impl JwtKey {
    /// A shared secret of at least 32 bytes, exactly as given.
    pub fn secret(algorithm: &str, secret: impl AsRef<[u8]>) -> Result<Self, ConfigError> {
        if secret.as_ref().len() < LEAST_SECRET_BYTES {
            return Err(ConfigError::new(format!(
                "a JWT secret needs at least {LEAST_SECRET_BYTES} bytes; make one with \
                 `openssl rand -base64 32`, or see `JwtKey::dangerously_short_secret`"
            )));
        }
        Self::dangerously_short_secret(algorithm, secret)
    }

    /// A secret of any length, for tokens already in circulation. Anyone who holds one token can
    /// guess a short secret offline, and then forge any other.
    pub fn dangerously_short_secret(
        algorithm: &str,
        secret: impl AsRef<[u8]>,
    ) -> Result<Self, ConfigError> {
        let (algorithm, secret) = (parse_algorithm(algorithm)?, secret.as_ref());
        if secret.is_empty() || contains(secret, "-----BEGIN ") {
            return Err(ConfigError::new("the JWT secret is empty, or is PEM: see `Jwt::pem`"));
        }
        let material = match algorithm {
            Algorithm::HS256 => Hmac::new_from_slice(secret).ok().map(Material::Hs256),
            Algorithm::HS384 => Hmac::new_from_slice(secret).ok().map(Material::Hs384),
            Algorithm::HS512 => Hmac::new_from_slice(secret).ok().map(Material::Hs512),
            _ => None,
        };
        let material = material
            .ok_or_else(|| ConfigError::new(format!("{algorithm:?} takes a key, not a secret")))?;
        Ok(Self { name: fingerprint("jwt", secret), has_id: false, algorithm, material })
    }

    /// A public key, or a private one, which can issue too: SPKI, PKCS #8, or PKCS #1 for RSA.
    pub fn pem(algorithm: &str, pem: impl AsRef<[u8]>) -> Result<Self, ConfigError> {
        let (algorithm, pem) = (parse_algorithm(algorithm)?, pem.as_ref());
        let pair = match contains(pem, "PRIVATE KEY-----") {
            true => read_private(algorithm, pem).map(|(public, private)| (public, Some(private))),
            false => read_public(algorithm, pem).map(|public| (public, None)),
        };
        let (public, private) = pair.ok_or_else(|| {
            ConfigError::new(format!(
                "the PEM text is not an unencrypted key for {algorithm:?} (RSA needs 2048 bits); \
                 `openssl pkey` converts other layouts to `PUBLIC KEY` or `PRIVATE KEY`"
            ))
        })?;
        Self::pair(algorithm, public, private).map_err(ConfigError::new)
    }

    /// The JSON of one JWK, with its `kid`. Of a key pair, only the public half is read.
    ///
    /// With no `alg`, the curve decides; an RSA key is for `RS256`, and a secret for `HS256`.
    pub fn jwk(json: impl AsRef<str>) -> Result<Self, ConfigError> {
        jwk::key(json.as_ref()).map_err(ConfigError::new)
    }

    /// The `kid` by which tokens name it. A key with none is tried whatever a token names.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        (self.name, self.has_id) = (id.into(), true);
        self
    }

    pub(super) fn pair(
        algorithm: Algorithm,
        public: DecodingKey,
        private: Option<EncodingKey>,
    ) -> Result<Self, String> {
        let bytes = public_bytes(&public);
        let (lengths, expected) = match algorithm {
            Algorithm::ES256 => (65..=65, "a P-256 key"),
            Algorithm::ES384 => (97..=97, "a P-384 key"),
            Algorithm::EdDSA => (32..=32, "an Ed25519 key"),
            _ => (256..=1024, "an RSA key of 2048 to 8192 bits"),
        };
        if public.family() != algorithm.family() || !lengths.contains(&bytes.len()) {
            return Err(format!("{algorithm:?} needs {expected}"));
        }
        let name = fingerprint("jwt", bytes);
        Ok(Self { name, has_id: false, algorithm, material: Material::Pair(public, private) })
    }

    /// Whether both are the same public key, under the same id and algorithm.
    #[cfg(feature = "jwks")]
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let (Material::Pair(own, _), Material::Pair(others, _)) = (&self.material, &other.material)
        else {
            return false;
        };
        (&self.name, self.algorithm, public_bytes(own))
            == (&other.name, other.algorithm, public_bytes(others))
    }

    pub(super) fn can_sign(&self) -> bool {
        !matches!(self.material, Material::Pair(_, None))
    }

    pub(super) fn verify(&self, signed: &[u8], signature: &Vec<u8>) -> bool {
        match &self.material {
            Material::Hs256(mac) => {
                mac.clone().chain_update(signed).verify_slice(signature).is_ok()
            }
            Material::Hs384(mac) => {
                mac.clone().chain_update(signed).verify_slice(signature).is_ok()
            }
            Material::Hs512(mac) => {
                mac.clone().chain_update(signed).verify_slice(signature).is_ok()
            }
            Material::Pair(public, _) => (PROVIDER.verifier_factory)(&self.algorithm, public)
                .is_ok_and(|verifier| verifier.verify(signed, signature).is_ok()),
        }
    }

    pub(super) fn sign(&self, signed: &[u8]) -> Option<Vec<u8>> {
        fn tag(mac: &(impl Mac + Clone), signed: &[u8]) -> Option<Vec<u8>> {
            Some(mac.clone().chain_update(signed).finalize().as_bytes().to_vec())
        }
        match &self.material {
            Material::Hs256(mac) => tag(mac, signed),
            Material::Hs384(mac) => tag(mac, signed),
            Material::Hs512(mac) => tag(mac, signed),
            Material::Pair(_, private) => {
                let signer = (PROVIDER.signer_factory)(&self.algorithm, private.as_ref()?).ok()?;
                signer.try_sign(signed).ok()
            }
        }
    }
}

impl fmt::Debug for JwtKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JwtKey").field(&self.algorithm).field(&self.name).finish()
    }
}

pub(super) fn algorithm_named(name: &str) -> Option<Algorithm> {
    // RFC 9864 names EdDSA by its curve.
    if name == "Ed25519" { Some(Algorithm::EdDSA) } else { name.parse().ok() }
}

fn parse_algorithm(name: &str) -> Result<Algorithm, ConfigError> {
    let name = name.trim().to_ascii_uppercase();
    let name = if ["EDDSA", "ED25519"].contains(&name.as_str()) { "EdDSA" } else { &name };
    // The name is not repeated: with the arguments swapped, it is the secret.
    algorithm_named(name).ok_or_else(|| {
        ConfigError::new(
            "a JWT algorithm is HS, RS or PS with 256, 384 or 512, ES256, ES384 or EdDSA",
        )
    })
}

fn read_public(algorithm: Algorithm, pem: &[u8]) -> Option<DecodingKey> {
    match algorithm.family() {
        AlgorithmFamily::Rsa => {
            let der = DecodingKey::from_rsa_pem(pem).ok()?;
            let components = PROVIDER.key_utils.rsa_pub_components_from_public_key;
            let (n, e) = components(der.try_get_as_bytes().ok()?).ok()?;
            Some(DecodingKey::from_rsa_raw_components(&n, &e))
        }
        AlgorithmFamily::Ec => DecodingKey::from_ec_pem(pem).ok(),
        AlgorithmFamily::Ed => DecodingKey::from_ed_pem(pem).ok(),
        _ => None,
    }
}

fn read_private(algorithm: Algorithm, pem: &[u8]) -> Option<(DecodingKey, EncodingKey)> {
    let utils = &PROVIDER.key_utils;
    match algorithm.family() {
        AlgorithmFamily::Rsa => {
            let key = EncodingKey::from_rsa_pem(pem).ok()?;
            let (n, e) = (utils.rsa_pub_components_from_private_key)(key.as_bytes()).ok()?;
            Some((DecodingKey::from_rsa_raw_components(&n, &e), key))
        }
        AlgorithmFamily::Ec => {
            let key = EncodingKey::from_ec_pem(pem).ok()?;
            let (_, x, y) =
                (utils.ec_pub_components_from_private_key)(key.as_bytes(), algorithm).ok()?;
            Some((ec_point(&x, &y), key))
        }
        AlgorithmFamily::Ed => {
            let key = EncodingKey::from_ed_pem(pem).ok()?;
            let curve = jsonwebtoken::jwk::EllipticCurve::Ed25519;
            let x = (utils.ed_pub_components_from_private_key)(key.as_bytes(), &curve).ok()?;
            Some((DecodingKey::from_ed_der(&x), key))
        }
        _ => None,
    }
}

/// Despite its name, `from_ec_der` takes an uncompressed point.
pub(super) fn ec_point(x: &[u8], y: &[u8]) -> DecodingKey {
    DecodingKey::from_ec_der(&[&[4], x, y].concat())
}

fn public_bytes(key: &DecodingKey) -> &[u8] {
    match key.kind() {
        DecodingKeyKind::SecretOrDer(bytes) => bytes,
        DecodingKeyKind::RsaModulusExponent { n, .. } => n,
    }
}

fn contains(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}
