//! Reads `Cookie` headers as bytes: another cookie that is not UTF-8 must not hide ours.

use http::{HeaderMap, header::COOKIE};

use crate::{Refusal, layer::header::at_most_one};

/// The value of the cookie `name`. An empty one is a cleared cookie that a client has kept.
#[inline]
pub(super) fn token<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a [u8]>, Refusal> {
    let values = pairs(headers).filter_map(|pair| value_of(pair, name));
    at_most_one(values.filter(|value| !value.is_empty()))
}

/// Every `name=value`. HTTP/2 splits them over several headers.
#[inline]
pub(super) fn pairs(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let mut lines = headers.get_all(COOKIE).into_iter();
    let mut rest: &[u8] = &[];
    std::iter::from_fn(move || {
        while rest.is_empty() {
            rest = lines.next()?.as_bytes();
        }
        let (pair, after) = rest.split_at(memchr::memchr(b';', rest).unwrap_or(rest.len()));
        rest = after.get(1..).unwrap_or_default();
        Some(pair.trim_ascii())
    })
}

#[inline]
pub(super) fn value_of<'a>(pair: &'a [u8], name: &str) -> Option<&'a [u8]> {
    pair.strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}
