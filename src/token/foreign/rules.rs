//! The settings that every format has.

use std::time::Duration;

use crate::model::{Millis, NEVER, Retention, check_name, check_realm, millis};

#[derive(Clone, Debug)]
pub(in crate::token) struct Rules {
    pub realm: Option<String>,
    pub same_subjects: bool,
    pub issuer: Option<String>,
    pub audiences: Vec<String>,
    pub leeway: Duration,
    pub max_lifetime: Duration,
    pub ttl: Option<Duration>,
    pub allows_no_expiry: bool,
    pub allows_no_subject: bool,
    pub allows_undated: bool,
    pub subject_claim: Option<String>,
    pub id_claim: Option<String>,
    pub session_claim: Option<String>,
    pub version_claim: Option<String>,
    pub issued_at_claim: Option<String>,
    pub expiry_claim: Option<String>,
    pub binding_claim: Option<String>,
    /// Each claim, with the prefix of its groups.
    pub group_claims: Vec<(String, String)>,
    /// Each claim, with its value.
    pub required_claims: Vec<(String, String)>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            realm: None,
            same_subjects: false,
            issuer: None,
            audiences: Vec::new(),
            leeway: Duration::from_secs(60),
            max_lifetime: Duration::from_secs(30 * 24 * 3600),
            ttl: None,
            allows_no_expiry: false,
            allows_no_subject: false,
            allows_undated: false,
            subject_claim: None,
            id_claim: None,
            session_claim: None,
            version_claim: None,
            issued_at_claim: None,
            expiry_claim: None,
            binding_claim: None,
            group_claims: Vec::new(),
            required_claims: Vec::new(),
        }
    }
}

impl Rules {
    pub(super) fn validate(&self) -> Result<(), String> {
        self.realm.iter().try_for_each(|realm| check_realm(realm))?;
        self.issuer.iter().try_for_each(|issuer| check_name("issuer", issuer))?;
        self.audiences.iter().try_for_each(|audience| check_name("audience", audience))?;
        if self.leeway > Duration::from_secs(24 * 3600) {
            return Err("`leeway` must be at most a day".into());
        }
        if self.max_lifetime < Duration::from_secs(1) {
            return Err("`max_lifetime` must be at least a second".into());
        }
        if self.ttl.is_some_and(|ttl| !(1..=self.longest_life()).contains(&millis(ttl))) {
            return Err("`ttl` must be between a millisecond and `max_lifetime`".into());
        }
        Ok(())
    }

    pub(super) fn realm(&self) -> &str {
        self.realm.as_deref().unwrap_or("")
    }

    pub(super) fn longest_life(&self) -> Millis {
        if self.allows_no_expiry { NEVER } else { millis(self.max_lifetime) }
    }

    pub(super) fn retention(&self) -> Retention {
        Retention {
            token_life: (self.longest_life() + ROUNDING).min(NEVER),
            session_life: 0,
            leeway: millis(self.leeway),
            foreign: true,
        }
    }
}

/// An issuer may read its clock twice, or round `iat` and `exp` in different directions.
pub(super) const ROUNDING: Millis = 1000;

/// The methods that set `self.rules`, for each public type that has them.
macro_rules! rule_methods {
    () => {
        /// Requires `iss` to be exactly this. By default, `iss` is not read.
        pub fn issuer(mut self, issuer: impl AsRef<str>) -> Self {
            self.rules.issuer = Some(issuer.as_ref().trim().into());
            self
        }

        /// Requires `aud` to name this audience, or any one of them if it is called several times.
        ///
        /// By default, a token has no `aud` or names the authority's own audience.
        pub fn audience(mut self, audience: impl AsRef<str>) -> Self {
            self.rules.audiences.push(audience.as_ref().trim().into());
            self
        }

        /// Keeps this issuer's subjects, sessions, ids, groups and keys apart from all others.
        ///
        /// Revoke them by name with [`Revoking::in_realm`](crate::Revoking::in_realm).
        pub fn realm(mut self, realm: impl AsRef<str>) -> Self {
            self.rules.realm = Some(realm.as_ref().trim().into());
            self
        }

        /// Lets this issuer share its realm with another: a subject, session, id or group of one
        /// name is the same in both. Its keys stay apart, with the ids `<issuer>#<key id>`.
        pub fn same_subjects(mut self) -> Self {
            self.rules.same_subjects = true;
            self
        }

        /// How far the issuer's clock may be from ours. By default, 60 seconds.
        pub fn leeway(mut self, leeway: std::time::Duration) -> Self {
            self.rules.leeway = leeway;
            self
        }

        /// Refuses tokens that live longer. The store keeps revocations for this long. By default,
        /// 30 days.
        pub fn max_lifetime(mut self, lifetime: std::time::Duration) -> Self {
            self.rules.max_lifetime = lifetime;
            self
        }

        /// The life that the issuer gives every token, such as iron-session's `ttl`. It dates a
        /// token that states only its expiry, and ends one that states only its issue time.
        ///
        /// A value below the issuer's makes tokens look newer than a logout that came after them.
        pub fn ttl(mut self, ttl: std::time::Duration) -> Self {
            self.rules.ttl = Some(ttl);
            self
        }

        /// The claim that holds the subject, in place of `sub`, `userId` and `user_id`.
        ///
        /// Here and below, a name that starts with `/` is a JSON pointer, such as `/user/id`.
        pub fn subject_claim(mut self, claim: impl Into<String>) -> Self {
            self.rules.subject_claim = Some(claim.into());
            self
        }

        /// The claim that holds the token's id, in place of `jti`.
        pub fn id_claim(mut self, claim: impl Into<String>) -> Self {
            self.rules.id_claim = Some(claim.into());
            self
        }

        /// The claim that holds the session's id, in place of `sid`, `sessionId` and `session_id`.
        pub fn session_claim(mut self, claim: impl Into<String>) -> Self {
            self.rules.session_claim = Some(claim.into());
            self
        }

        /// The claim that holds the subject's version, such as a `nonce` counter, in place of `ver`,
        /// `tokenVersion`, `token_version` and `sessionEpoch`.
        pub fn version_claim(mut self, claim: impl Into<String>) -> Self {
            self.rules.version_claim = Some(claim.into());
            self
        }

        /// The claim that holds the issue time, in place of `iat`.
        pub fn issued_at_claim(mut self, claim: impl Into<String>) -> Self {
            self.rules.issued_at_claim = Some(claim.into());
            self
        }

        /// A claim that holds an expiry, beside `exp`. The earliest counts.
        pub fn expiry_claim(mut self, claim: impl Into<String>) -> Self {
            self.rules.expiry_claim = Some(claim.into());
            self
        }

        /// Binds a token that has this claim, such as `deviceHash`, to
        /// [`Binding::new`](crate::Binding::new) of the claim's text.
        pub fn binding_claim(mut self, claim: impl Into<String>) -> Self {
            self.rules.binding_claim = Some(claim.into());
            self
        }

        /// Makes the claim's value, or each in its array, a group named `<prefix><value>`.
        pub fn group_claim(mut self, claim: impl Into<String>, prefix: impl Into<String>) -> Self {
            self.rules.group_claims.push((claim.into(), prefix.into()));
            self
        }

        /// Requires a claim to be this text, as where the issuer's refresh tokens have the same key.
        pub fn require_claim(mut self, claim: impl Into<String>, text: impl Into<String>) -> Self {
            self.rules.required_claims.push((claim.into(), text.into()));
            self
        }

        /// Accepts tokens with any life or no expiry. The store then keeps every revocation by
        /// name for ever, even after this is turned off.
        pub fn dangerously_allow_no_expiry(mut self) -> Self {
            self.rules.allows_no_expiry = true;
            self
        }

        /// Accepts tokens with no subject, which no subject's logout can end.
        pub fn dangerously_allow_no_subject(mut self) -> Self {
            self.rules.allows_no_subject = true;
            self
        }

        /// Accepts tokens with neither an issue time nor a version. A subject's logout then also
        /// refuses its later tokens, for up to `max_lifetime`.
        pub fn dangerously_allow_undated(mut self) -> Self {
            self.rules.allows_undated = true;
            self
        }
    };
}

pub(in crate::token) use rule_methods;
