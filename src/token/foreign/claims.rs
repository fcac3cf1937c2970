//! Picks the claims that matter out of a payload, in one pass and without copying.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use super::value::Value;
use crate::error::{Reason, Refusal};

/// The members of the payload that any claim is read from.
#[derive(Default)]
pub(super) struct Wanted(Vec<String>);

/// Where one claim is found.
pub(super) struct Claim {
    name: String,
    member: usize,
    /// The steps from the member down to a nested claim.
    steps: Vec<String>,
}

pub(super) struct Found<'a>(Members<'a>);

type Members<'a> = SmallVec<[Option<&'a RawValue>; 24]>;

impl Wanted {
    /// `name` is a member's name, or a JSON pointer.
    pub(super) fn claim(&mut self, name: &str) -> Claim {
        let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
        let mut steps: Vec<String> = match name.strip_prefix('/') {
            Some(pointer) => pointer.split('/').map(unescape).collect(),
            None => vec![name.into()],
        };
        let top = steps.remove(0);
        let member = self.0.iter().position(|known| *known == top).unwrap_or_else(|| {
            self.0.push(top);
            self.0.len() - 1
        });
        Claim { name: name.into(), member, steps }
    }

    pub(super) fn find_in<'a>(&self, payload: &'a [u8]) -> Result<Found<'a>, Refusal> {
        let members = str::from_utf8(payload).ok().and_then(|json| members(json, &self.0));
        members.map(Found).ok_or_else(|| {
            let problem = "the token's payload is not a JSON object, or has a claim twice";
            Refusal::new(Reason::InvalidClaims, problem)
        })
    }
}

impl<'a> Found<'a> {
    /// `null` and `""` count as absent.
    #[inline]
    pub(super) fn get<'c>(&self, claim: &'c Claim) -> Option<Value<'a, 'c>> {
        let mut raw = self.0[claim.member]?;
        for step in &claim.steps {
            raw = members(raw.get(), std::slice::from_ref(step))?[0]?;
        }
        let json = raw.get();
        (json != "null" && json != "\"\"").then_some(Value { json, claim: &claim.name })
    }

    /// The first of several spellings that is present.
    #[inline]
    pub(super) fn first<'c>(&self, claims: &'c [Claim]) -> Option<Value<'a, 'c>> {
        claims.iter().find_map(|claim| self.get(claim))
    }
}

fn members<'a>(json: &'a str, names: &[String]) -> Option<Members<'a>> {
    let mut parser = serde_json::Deserializer::from_str(json);
    let members = parser.deserialize_map(Picker(names)).ok()?;
    parser.end().ok().map(|()| members)
}

struct Picker<'n>(&'n [String]);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Picker<'_> {
    type Value = Members<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut members: Members<'a> = smallvec![None; self.0.len()];
        while let Some(Name(name)) = map.next_key()? {
            let Some(index) = self.0.iter().position(|wanted| *wanted == name) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            // Parsers differ on which of two counts, so another service could read another subject.
            if members[index].replace(map.next_value()?).is_some() {
                return Err(M::Error::custom("a claim is given twice"));
            }
        }
        Ok(members)
    }
}
