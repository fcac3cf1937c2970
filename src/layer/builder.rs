//! The layer, which is its own configuration.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{HeaderName, Response, request::Parts};
use tower_layer::Layer;

use super::{Revocation, SessionCookies, protocol::Protocol, rules::Rules};
use crate::{Authority, Binding, Claims, ConfigError, Refusal};

/// Lets a request through only with a good token, and ends its response if that token is revoked.
///
/// It reads `Authorization: Bearer`, and puts a [`Verified<C>`](crate::Verified) in the request's
/// extensions. Each response that it makes itself has a [`Refusal`] in its extensions.
///
/// | Refusal | HTTP | gRPC status |
/// |---|---|---|
/// | No token | 401 | 16 |
/// | A bad, expired or revoked token | 401, `invalid_token` | 16 |
/// | More than one token | 400, `invalid_request` | 16 |
/// | A request from another site, where cookies are read | 403 | 7 |
/// | The store cannot answer | 503 | 14 |
///
/// Each layer makes its own whole check, so a stricter one can stand inside another.
///
/// ```
/// use axum::{Router, body::Body, http::Request, routing::get};
/// use tower::ServiceExt;
/// use tower_revocation::{Authority, KeyRing, RevocationLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let authority: Authority = Authority::builder().keys(KeyRing::random()).build().await?;
/// let app = Router::new().route("/", get(async || "Hello")).layer(RevocationLayer::new(&authority));
///
/// let token = authority.issue("alice").await?;
/// let request = || Request::get("/").header("authorization", format!("Bearer {token}")).body(Body::empty());
/// assert_eq!(app.clone().oneshot(request()?).await?.status(), 200);
///
/// authority.revoke_token(&token).await?;
/// assert_eq!(app.oneshot(request()?).await?.status(), 401);
/// # Ok(()) }
/// ```
#[must_use]
pub struct RevocationLayer<C = ()>(Arc<Rules<C>>);

impl<C: Claims> Authority<C> {
    /// A [`RevocationLayer`] with the defaults.
    pub fn layer(&self) -> RevocationLayer<C> {
        RevocationLayer::new(self)
    }
}

impl<C: Claims> RevocationLayer<C> {
    /// Requires a Bearer token that `authority` accepts.
    pub fn new(authority: &Authority<C>) -> Self {
        Self(Arc::new(Rules::new(authority.clone())))
    }

    /// Reads the token from this header instead of `Authorization`, with or without `Bearer`.
    pub fn header(self, name: impl AsRef<str>) -> Result<Self, ConfigError> {
        let name = name.as_ref().trim();
        let header = HeaderName::try_from(name)
            .map_err(|_| ConfigError::new(format!("{name:?} is not the name of a header")))?;
        if header == http::header::COOKIE {
            return Err(ConfigError::new("to read a cookie, call `RevocationLayer::cookies`"));
        }
        Ok(self.with(|rules| rules.header = header))
    }

    /// Reads the token from a cookie where the header has none, renews cookie sessions, and refuses
    /// requests from other sites. See [`SessionCookies`].
    pub fn cookies(self, cookies: &SessionCookies) -> Self {
        self.with(|rules| rules.cookies = Some(cookies.clone()))
    }

    /// Lets a request with no token through, without a `Verified`. A bad or revoked token is still
    /// refused.
    pub fn optional(self) -> Self {
        self.with(|rules| rules.optional = true)
    }

    /// Lets the requests for which `is_exempt` is true through, without a look at their token.
    ///
    /// Calls add up. Where cookies are read, exempt requests from other sites are still refused,
    /// which protects a login form.
    ///
    /// ```
    /// # fn layer(authority: tower_revocation::Authority) -> tower_revocation::RevocationLayer {
    /// authority.layer().exempt(|request| matches!(request.uri.path(), "/health" | "/login"))
    /// # }
    /// ```
    pub fn exempt(self, is_exempt: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.with(|rules| rules.exemptions.push(Arc::new(is_exempt)))
    }

    /// The audience that tokens must name here, in place of the authority's.
    pub fn audience(self, audience: impl AsRef<str>) -> Self {
        self.with(|rules| rules.audience = Some(audience.as_ref().into()))
    }

    /// Asks the store about every request, and follows no permissive outage policy.
    pub fn ask_store(self) -> Self {
        self.with(|rules| rules.ask_store = true)
    }

    /// How to find the context of a request. A token issued with [`Grant::bind`](crate::Grant::bind)
    /// is refused unless this gives the same.
    ///
    /// ```
    /// # use tower_revocation::Binding;
    /// # fn layer(authority: tower_revocation::Authority) -> tower_revocation::RevocationLayer {
    /// authority.layer().binding(|request| request.headers.get("x-device-secret").map(Binding::new))
    /// # }
    /// ```
    pub fn binding(
        self,
        context: impl Fn(&Parts) -> Option<Binding> + Send + Sync + 'static,
    ) -> Self {
        self.with(|rules| rules.binding = Some(Arc::new(context)))
    }

    /// Treats every request as plain HTTP. By default, a POST of `application/grpc` is gRPC.
    pub fn always_http(self) -> Self {
        self.with(|rules| rules.style.protocol = Some(Protocol::Http))
    }

    /// Treats every request as gRPC.
    pub fn always_grpc(self) -> Self {
        self.with(|rules| rules.style.protocol = Some(Protocol::Grpc))
    }

    /// Lets `restyle` change the response to each refused HTTP request.
    ///
    /// ```
    /// use http::{StatusCode, header::LOCATION};
    ///
    /// # fn layer(authority: tower_revocation::Authority) -> tower_revocation::RevocationLayer {
    /// authority.layer().restyle(|_refusal, request, response| {
    ///     if request.method == "GET" && response.status() == StatusCode::UNAUTHORIZED {
    ///         *response.status_mut() = StatusCode::SEE_OTHER;
    ///         response.headers_mut().insert(LOCATION, "/login".parse().unwrap());
    ///     }
    /// })
    /// # }
    /// ```
    pub fn restyle(
        self,
        restyle: impl Fn(&Refusal, &Parts, &mut Response<Bytes>) + Send + Sync + 'static,
    ) -> Self {
        self.with(|rules| rules.style.restyle = Some(Arc::new(restyle)))
    }

    /// Refuses nothing and ends no stream: for a first deploy in front of handlers that still do
    /// their own authentication.
    ///
    /// A request that would have been refused is logged as a warning, and goes on with a [`Refusal`]
    /// in its extensions and no `Verified`. Its response gets that `Refusal` too.
    pub fn dangerously_report_only(self) -> Self {
        self.with(|rules| rules.report_only = true)
    }

    fn with(mut self, change: impl FnOnce(&mut Rules<C>)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl<S, C> Layer<S> for RevocationLayer<C> {
    type Service = Revocation<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        Revocation::new(inner, self.0.clone())
    }
}

impl<C> Clone for RevocationLayer<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C> fmt::Debug for RevocationLayer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RevocationLayer")
            .field("header", &self.0.header)
            .field("cookies", &self.0.cookies)
            .field("optional", &self.0.optional)
            .field("report_only", &self.0.report_only)
            .finish_non_exhaustive()
    }
}
