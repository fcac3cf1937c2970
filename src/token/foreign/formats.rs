//! The formats that an instance accepts, and which issuer each stands for.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use super::{Envelope, Format, issue, reader::Reader};
use crate::{
    error::{ConfigError, Error, Reason, Refusal},
    model::{Facts, Kind, Millis, Retention, Scope, ScopeKind},
    token::Reuse,
};

#[derive(Default)]
pub(crate) struct Formats {
    /// The one that we issue in, if any, is first.
    accepted: Vec<Accepted>,
    generation: Arc<AtomicU64>,
}

pub(in crate::token) struct Accepted {
    envelope: Arc<dyn Envelope>,
    reader: Reader,
    /// Keeps its key ids apart from those of other issuers in its realm.
    key_prefix: String,
}

/// An authentic token in one of the formats.
pub(in crate::token) struct Foreign {
    pub facts: Facts,
    pub payload: Vec<u8>,
    pub admission: Result<(), Refusal>,
    pub reuse: Reuse,
}

impl Formats {
    pub(crate) fn new(
        issuing: Option<Format>,
        accepted: Vec<Format>,
        has_key_ring: bool,
        audience: Option<&str>,
    ) -> Result<Self, ConfigError> {
        if let Some(format) = &issuing {
            check_issuing(format, audience).map_err(ConfigError::new)?;
        }
        let (issues, own_name) =
            (issuing.is_some(), issuing.as_ref().and_then(|format| format.rules.issuer.clone()));
        // The issuer of each realm, where `None` is the application itself.
        let mut owners = HashMap::new();
        if has_key_ring || issues {
            owners.insert(String::new(), None);
        }

        let mut formats = Self::default();
        for Format { envelope, rules } in issuing.into_iter().chain(accepted) {
            rules.validate().and_then(|()| envelope.validate()).map_err(ConfigError::new)?;
            let url = remote_url(&*envelope);
            let issuer = match &url {
                Some(url) => Some(rules.issuer.as_ref().unwrap_or(url).clone()),
                None => rules.issuer.clone().filter(|name| Some(name) != own_name.as_ref()),
            };
            let mut key_prefix = String::new();
            if rules.same_subjects {
                key_prefix.extend(issuer.map(|issuer| issuer + "#"));
            } else {
                let owner = owners.entry(rules.realm().to_owned()).or_insert(issuer.clone());
                if *owner != issuer {
                    return Err(shared_realm(owner.as_deref(), issuer.as_deref()));
                }
            }
            let mut reader = Reader::new(rules, url.is_some(), audience);
            reader.is_ours = issues && formats.accepted.is_empty();
            formats.accepted.push(Accepted { envelope, reader, key_prefix });
        }
        Ok(formats)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.accepted.is_empty()
    }

    /// What the store must keep for the tokens of these formats.
    pub(crate) fn retention(&self) -> Retention {
        let each = self.accepted.iter().map(|format| format.reader.rules.retention());
        each.fold(Retention::default(), Retention::join)
    }

    /// Changes after a key has been withdrawn. Read it before opening a token that is remembered.
    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(in crate::token) fn open(&self, text: &[u8], now: Millis) -> Result<Foreign, Refusal> {
        let text = str::from_utf8(text).map_err(|_| Reason::Malformed)?;
        let (mut for_another_audience, mut closest) = (None, None::<Refusal>);
        for format in &self.accepted {
            match format.open(text, now) {
                Ok(token) if token.is_for_another_audience() => {
                    for_another_audience.get_or_insert(token);
                }
                Ok(token) => return Ok(token),
                Err(refusal) => {
                    if closest.as_ref().is_none_or(|other| progress(&refusal) > progress(other)) {
                        closest = Some(refusal);
                    }
                }
            }
        }
        for_another_audience.ok_or_else(|| closest.unwrap_or(Reason::Malformed.into()))
    }

    #[inline]
    pub(in crate::token) fn issuing(&self, kind: &Kind) -> Option<&Accepted> {
        self.accepted.first().filter(|format| format.reader.is_ours && *kind == Kind::Access)
    }
}

#[cfg(feature = "jwks")]
impl Formats {
    /// Fetches each issuer's keys, and goes on doing so in the background.
    pub(crate) async fn start(&self) -> Result<(), ConfigError> {
        let remotes = self.accepted.iter().filter_map(|format| format.envelope.remote());
        let starts = remotes.map(|remote| remote.start(self.generation.clone()));
        futures_util::future::join_all(starts).await.into_iter().collect()
    }

    pub(in crate::token) fn may_lack_key(&self, text: &[u8]) -> bool {
        self.lacking(text).next().is_some()
    }

    /// Asks those issuers, as often as their rate limit allows. An error means "unavailable".
    pub(crate) async fn fetch_keys(&self, text: &[u8], patience: Duration) -> Result<(), Refusal> {
        let fetches: Vec<_> = self.lacking(text).map(|remote| remote.demand(patience)).collect();
        futures_util::future::join_all(fetches).await.into_iter().collect()
    }

    fn lacking(&self, text: &[u8]) -> impl Iterator<Item = &crate::token::jwt::RemoteKeys> {
        self.accepted.iter().filter_map(move |format| {
            let remote = format.envelope.remote()?;
            let payload = remote.payload_under_unknown_key(str::from_utf8(text).ok()?)?;
            format.reader.may_have_issued(&payload).then_some(remote)
        })
    }
}

#[cfg(not(feature = "jwks"))]
impl Formats {
    pub(crate) async fn start(&self) -> Result<(), ConfigError> {
        Ok(())
    }

    pub(in crate::token) fn may_lack_key(&self, _: &[u8]) -> bool {
        false
    }

    pub(crate) async fn fetch_keys(&self, _: &[u8], _: Duration) -> Result<(), Refusal> {
        Ok(())
    }
}

impl Accepted {
    pub(in crate::token) fn issuing_key(&self, revoked: &[Scope]) -> Result<Scope, Error> {
        let mut keys = self.envelope.issuing_keys().into_iter().map(|id| self.key(id));
        keys.find(|key| !revoked.contains(key)).ok_or_else(|| {
            Error::Unavailable("every key of `issue_as` is revoked: deploy a new one".into())
        })
    }

    pub(in crate::token) fn issue(&self, facts: &Facts, claims: &[u8]) -> Result<String, Error> {
        let payload = issue::write(facts, &self.reader.rules, claims)?;
        self.envelope.close(facts.key.name(), &payload, facts.expires_at)
    }

    fn open(&self, text: &str, now: Millis) -> Result<Foreign, Refusal> {
        let token = self.envelope.open(text)?;
        let (facts, admission) = self.reader.read(&token, self.key(&token.key_id), now)?;
        Ok(Foreign { facts, payload: token.payload, admission, reuse: self.envelope.reuse() })
    }

    fn key(&self, id: &str) -> Scope {
        let realm = self.reader.rules.realm();
        match self.key_prefix.as_str() {
            "" => Scope::new(ScopeKind::Key, realm, id),
            prefix => Scope::new(ScopeKind::Key, realm, &[prefix, id].concat()),
        }
    }
}

impl Foreign {
    fn is_for_another_audience(&self) -> bool {
        self.admission.as_ref().is_err_and(|refusal| refusal.reason() == Reason::WrongAudience)
    }
}

/// How far a format got with a token. The one that got furthest is most likely the token's own.
fn progress(refusal: &Refusal) -> u8 {
    match refusal.reason() {
        Reason::Malformed => 0,
        Reason::UnknownKey => 1,
        Reason::Forged => 2,
        Reason::WrongIssuer => 3,
        Reason::Unavailable => 5,
        _ => 4,
    }
}

fn check_issuing(format: &Format, audience: Option<&str>) -> Result<(), &'static str> {
    let audiences = &format.rules.audiences;
    if format.envelope.issuing_keys().is_empty() {
        return Err("`issue_as` needs a JWT secret or private key, or an Iron password");
    }
    if format.rules.realm.is_some() {
        return Err("`issue_as` is for the application's own subjects, and takes no `realm`");
    }
    if !audiences.is_empty() && !audiences.iter().any(|name| Some(name.as_str()) == audience) {
        return Err("the format of `issue_as` has an audience, but issued tokens name the \
                    authority's: give the same to `Builder::audience`");
    }
    Ok(())
}

#[cfg(feature = "jwks")]
fn remote_url(envelope: &dyn Envelope) -> Option<String> {
    envelope.remote().map(|remote| remote.name())
}

#[cfg(not(feature = "jwks"))]
fn remote_url(_: &dyn Envelope) -> Option<String> {
    None
}

fn shared_realm(first: Option<&str>, second: Option<&str>) -> ConfigError {
    let [first, second] = [first, second]
        .map(|name| name.map_or("this application".into(), |name| format!("{name:?}")));
    ConfigError::new(format!(
        "{first} and {second} both issue tokens, and either could pose as the other's subjects: give \
         one's format a `.realm(..)`, or `.same_subjects()` if they name the same people"
    ))
}
