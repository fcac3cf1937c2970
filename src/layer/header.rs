//! Finds the token in a header.

use http::{HeaderMap, HeaderName, header::AUTHORIZATION};

use crate::{Reason, Refusal};

const SCHEME: [u8; 6] = *b"bearer";

/// An `Authorization` of another scheme, such as a staging site's `Basic`, holds no token.
#[inline(always)]
pub(super) fn token<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> Result<Option<&'a [u8]>, Refusal> {
    let Some(value) = at_most_one(headers.get_all(name).iter())? else { return Ok(None) };
    let value = value.as_bytes().trim_ascii_start();
    Ok(match value.split_first_chunk() {
        // `eq_ignore_ascii_case` would be a call and a loop on every request.
        Some((scheme, token @ ([] | [b' ' | b'\t', ..])))
            if scheme.map(|byte| byte.to_ascii_lowercase()) == SCHEME =>
        {
            Some(token)
        }
        _ if name == AUTHORIZATION => None,
        _ => Some(value),
    })
}

/// With two tokens, a proxy in front and this layer might each believe a different one.
#[inline]
pub(super) fn at_most_one<T>(mut tokens: impl Iterator<Item = T>) -> Result<Option<T>, Refusal> {
    let Some(first) = tokens.next() else { return Ok(None) };
    match tokens.next() {
        None => Ok(Some(first)),
        Some(_) => Err(Reason::Ambiguous.into()),
    }
}
