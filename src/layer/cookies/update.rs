//! A change that the layer makes to a browser's cookies.

use http::{
    HeaderMap, HeaderValue,
    header::{CACHE_CONTROL, COOKIE, SET_COOKIE},
};

use super::{SessionCookies, read};
use crate::{Error, TokenPair};

/// A CDN that finds one of these ignores `Cache-Control`.
const CDN_CACHE_HEADERS: [&str; 2] = ["cdn-cache-control", "surrogate-control"];

pub(in crate::layer) struct CookieUpdate {
    cookies: SessionCookies,
    headers: HeaderMap,
}

impl CookieUpdate {
    pub(super) fn renew(cookies: &SessionCookies, tokens: &TokenPair) -> Result<Self, Error> {
        Ok(Self { cookies: cookies.clone(), headers: cookies.set(tokens)? })
    }

    pub(super) fn clear(cookies: &SessionCookies) -> Self {
        Self { cookies: cookies.clone(), headers: cookies.clear() }
    }

    /// Puts the new cookies in the request. An inner layer or a proxied service would otherwise use
    /// the spent refresh token again, which counts as theft.
    pub(in crate::layer) fn tell_handler(&self, request: &mut HeaderMap) {
        let others = read::pairs(request).filter(|pair| !self.is_ours(pair));
        let set_cookies = self.headers.get_all(SET_COOKIE).into_iter();
        let ours =
            set_cookies.filter_map(|line| line.as_bytes().split(|&byte| byte == b';').next());
        let line = others.chain(ours).collect::<Vec<_>>().join(&b"; "[..]);
        if let Ok(mut line) = HeaderValue::try_from(line) {
            line.set_sensitive(true);
            request.insert(COOKIE, line);
        }
    }

    /// Sets the cookies, unless the handler has logged the user in or out with cookies of its own.
    pub(in crate::layer) fn tell_browser(&self, response: &mut HeaderMap) {
        if response.get_all(SET_COOKIE).iter().any(|line| self.is_ours(line.as_bytes())) {
            return;
        }
        // The handler may have meant this response for everyone, and it now holds a session.
        response.remove(CACHE_CONTROL);
        for name in CDN_CACHE_HEADERS {
            response.remove(name);
        }
        for (name, value) in &self.headers {
            response.append(name, value.clone());
        }
    }

    fn is_ours(&self, pair: &[u8]) -> bool {
        let SessionCookies { access, refresh, .. } = &self.cookies;
        read::value_of(pair, access).or(read::value_of(pair, refresh)).is_some()
    }
}
