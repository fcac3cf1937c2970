//! Sessions in cookies: their attributes, and the helpers that set and clear them.

mod origin;
mod read;
mod renewal;
mod update;

use std::{fmt, sync::Arc};

use cookie::{Cookie, SameSite, time::Duration};
use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CACHE_CONTROL, SET_COOKIE},
};
use tower_http::csrf::CsrfLayer;

pub(super) use self::update::CookieUpdate;
use crate::{ConfigError, Error, TokenPair};

/// Browsers drop a cookie whose name and value are longer together.
const MAX_COOKIE_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 256;

/// Keeps a session's two tokens in cookies: `Secure`, `HttpOnly`, `SameSite=Lax`, for the whole host.
///
/// Give it to [`RevocationLayer::cookies`](crate::RevocationLayer::cookies), and return
/// [`set`](Self::set) from the login handler and [`clear`](Self::clear) from the logout handler.
/// The layer does the rest:
///
/// - When the access cookie is missing or has expired, it refreshes the session and sets new cookies.
/// - When the session has ended, it clears them. In an outage, it leaves them.
/// - It refuses what another site makes a browser send, except GET, HEAD and OPTIONS, and it
///   refuses another site's WebSocket handshakes.
///
/// ```
/// use http::HeaderMap;
/// use tower_revocation::{Authority, Error, SessionCookies, Verified};
///
/// async fn login(authority: &Authority, name: &str) -> Result<HeaderMap, Error> {
///     SessionCookies::new().set(&authority.login(name).await?)
/// }
///
/// async fn logout(user: Verified) -> Result<HeaderMap, Error> {
///     user.logout().await?;
///     Ok(SessionCookies::new().clear())
/// }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let authority: Authority = Authority::builder().keys(tower_revocation::KeyRing::random()).build().await?;
///
/// let layer = authority.layer().cookies(&SessionCookies::new());
/// assert!(login(&authority, "alice").await?["set-cookie"].to_str()?.starts_with("__Host-session="));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct SessionCookies {
    access: Arc<str>,
    refresh: Arc<str>,
    secure: bool,
    same_site: SameSite,
    csrf: CsrfLayer,
}

impl SessionCookies {
    /// The cookies `__Host-session` and `__Host-session-refresh`.
    pub fn new() -> Self {
        let (access, refresh) = names("__Host-session");
        Self { access, refresh, secure: true, same_site: SameSite::Lax, csrf: CsrfLayer::new() }
    }

    /// The cookie `name` for the access token, and that name with `-refresh` for the other.
    ///
    /// Start it with `__Host-`, or a subdomain can plant a session of its own choice.
    pub fn named(name: impl AsRef<str>) -> Result<Self, ConfigError> {
        let name = name.as_ref().trim();
        // The names of cookies and of headers have one grammar.
        if name.len() > MAX_NAME_BYTES || HeaderName::try_from(name).is_err() {
            return Err(ConfigError::new(format!(
                "{name:?} is not the name of a cookie: use 1 to {MAX_NAME_BYTES} letters, digits, \
                 `-`, `_` or `.`"
            )));
        }
        let (access, refresh) = names(name);
        Ok(Self { access, refresh, ..Self::new() })
    }

    /// Accepts requests from pages of another origin, such as `https://app.example.com`.
    pub fn trust_origin(mut self, origin: impl AsRef<str>) -> Result<Self, ConfigError> {
        self.csrf = origin::trust(self.csrf, origin.as_ref())?;
        Ok(self)
    }

    /// Has browsers leave the cookies out even when a link on another site is followed.
    pub fn same_site_strict(self) -> Self {
        Self { same_site: SameSite::Strict, ..self }
    }

    /// Has browsers send the cookies from any site, for a front end on another domain. That also
    /// lets other sites frame your pages and send GET requests with the user signed in.
    pub fn dangerously_same_site_none(self) -> Self {
        Self { same_site: SameSite::None, ..self }
    }

    /// Drops `Secure` and the name's `__Host-` or `__Secure-`, so that tokens travel in the clear.
    ///
    /// It is for development over plain HTTP, in a browser or at an address for which `Secure`
    /// cookies are not kept. Chromium keeps them for `localhost`.
    pub fn dangerously_allow_http(self) -> Self {
        let name = self.access.trim_start_matches("__Host-").trim_start_matches("__Secure-");
        let (access, refresh) = names(name);
        Self { access, refresh, secure: false, ..self }
    }

    /// The response headers that store `tokens` in the browser, and keep the response out of caches.
    ///
    /// It fails if a cookie would have more than 4,096 bytes, since browsers drop those silently.
    pub fn set(&self, tokens: &TokenPair) -> Result<HeaderMap, Error> {
        Ok(headers([
            self.set_cookie(&self.access, &tokens.access_token, tokens.expires_in)?,
            self.set_cookie(&self.refresh, &tokens.refresh_token, tokens.refresh_expires_in)?,
        ]))
    }

    /// The response headers that remove both cookies. This alone revokes nothing.
    pub fn clear(&self) -> HeaderMap {
        headers(
            [&self.access, &self.refresh].into_iter().flat_map(|name| self.set_cookie(name, "", 0)),
        )
    }

    fn set_cookie(&self, name: &str, token: &str, seconds: u64) -> Result<HeaderValue, Error> {
        let size = name.len() + token.len();
        if size > MAX_COOKIE_BYTES {
            return Err(Error::Invalid(format!(
                "the cookie `{name}` would have {size} bytes, and browsers drop one of more than \
                 {MAX_COOKIE_BYTES}: put less in the claims"
            )));
        }
        let cookie = Cookie::build((name, token))
            .path("/")
            .secure(self.secure)
            .http_only(true)
            .same_site(self.same_site)
            .max_age(Duration::seconds(seconds.try_into().unwrap_or(i64::MAX)));
        let mut value = HeaderValue::try_from(cookie.to_string()).map_err(|_| {
            Error::Invalid("the token has a character that no cookie can hold".into())
        })?;
        value.set_sensitive(true);
        Ok(value)
    }
}

impl Default for SessionCookies {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for SessionCookies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionCookies")
            .field("name", &self.access)
            .field("secure", &self.secure)
            .field("same_site", &self.same_site)
            .finish_non_exhaustive()
    }
}

fn names(name: &str) -> (Arc<str>, Arc<str>) {
    (name.into(), format!("{name}-refresh").into())
}

fn headers(cookies: impl IntoIterator<Item = HeaderValue>) -> HeaderMap {
    let no_store = (CACHE_CONTROL, HeaderValue::from_static("no-store"));
    cookies.into_iter().map(|cookie| (SET_COOKIE, cookie)).chain([no_store]).collect()
}
