//! Introspection (RFC 7662) and revocation (RFC 7009), for services in other languages.

mod answer;
mod clients;
mod form;

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Method, Request, Response};
use http_body::Body;
use http_body_util::Full;
use tower_service::Service;

use self::{answer::Failure, clients::Clients, form::Form};
use crate::{Authority, Binding, BoxError, Claims, ConfigError, Error, Presented, Reason};

/// The OAuth endpoints through which other services check and revoke tokens, and who may call them.
///
/// Callers give their id and secret by HTTP Basic, or as `client_id` and `client_secret` in the form.
/// Each can read and revoke any token that it holds. Serve them over TLS or on a private network.
///
/// ```
/// use axum::Router;
/// use tower_revocation::{Authority, Endpoints, KeyRing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let authority: Authority = Authority::builder().keys(KeyRing::random()).build().await?;
/// # let secret = "vJ3n8Qw1Zr6Tb0Ky5Hs9Dm2Xf7Lc4PgA";
/// let endpoints = Endpoints::new(&authority, "billing", secret)?;
/// let app: Router = Router::new()
///     .route_service("/oauth/introspect", endpoints.introspection())
///     .route_service("/oauth/revoke", endpoints.revocation());
/// # Ok(()) }
/// ```
pub struct Endpoints<C = ()> {
    authority: Authority<C>,
    clients: Clients,
}

/// One of the [`Endpoints`]: a tower service that answers on any path.
pub struct Endpoint<C = ()>(Arc<(Endpoints<C>, Job)>);

#[derive(Clone, Copy, Debug)]
enum Job {
    Introspect,
    Revoke,
}

impl<C: Claims> Endpoints<C> {
    /// With their first caller. A secret needs 32 characters, and space around it is ignored.
    pub fn new(
        authority: &Authority<C>,
        client_id: impl AsRef<str>,
        secret: impl AsRef<str>,
    ) -> Result<Self, ConfigError> {
        Self { authority: authority.clone(), clients: Clients::default() }.client(client_id, secret)
    }

    /// Admits another caller, or a second secret of the same one while it is replaced.
    pub fn client(
        mut self,
        client_id: impl AsRef<str>,
        secret: impl AsRef<str>,
    ) -> Result<Self, ConfigError> {
        self.clients.add(client_id.as_ref(), secret.as_ref()).map_err(ConfigError::new)?;
        Ok(self)
    }

    /// Says whether `token` is an access token that a request could use now, and what it holds.
    ///
    /// Refresh and one-time tokens are never active. A bound token is active only with the same
    /// `binding` in the form, and `audience` there replaces the authority's. No outage policy applies.
    pub fn introspection(&self) -> Endpoint<C> {
        Endpoint(Arc::new((self.clone(), Job::Introspect)))
    }

    /// Revokes `token` as [`Authority::revoke_token`] does, and answers 200 once that is confirmed.
    ///
    /// As the RFC asks, a token that is not authentic gets 200 too.
    pub fn revocation(&self) -> Endpoint<C> {
        Endpoint(Arc::new((self.clone(), Job::Revoke)))
    }

    async fn serve<B>(
        &self,
        job: Job,
        request: Request<B>,
    ) -> Result<Response<Full<Bytes>>, Failure>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return Err(Failure::Method);
        }
        // Where it can be, a stranger is turned away before its body is read.
        let by_header = self.clients.by_header(&head.headers)?;
        let form = Form::read(&head.headers, body).await;
        let client = match (by_header, &form) {
            (Some(_), Ok(Form { client_secret: Some(_), .. })) => {
                return Err(Failure::Request("credentials were given in two ways"));
            }
            (Some(client), _) => client,
            (None, form) => self.clients.by_form(form.as_ref().map_err(|_| Failure::Client)?)?,
        };
        let form = form?;
        let token = form.token.as_deref().ok_or(Failure::Request("`token` is missing"))?;
        match job {
            Job::Introspect => self.introspect(token, &form).await,
            Job::Revoke => match self.authority.revoke_token(token).by(client).await {
                Ok(_) | Err(Error::Refused(_)) => Ok(answer::revoked()),
                Err(_) => Err(Failure::Unavailable),
            },
        }
    }

    async fn introspect(&self, token: &str, form: &Form) -> Result<Response<Full<Bytes>>, Failure> {
        let token = Presented::new(token).binding(form.binding.as_ref().map(Binding::new));
        let token = form.audience.as_ref().map_or(token, |audience| token.audience(audience));
        let refusal = match self.authority.inspect_access(token).await {
            Ok(inspection) => match inspection.refusal {
                None => return Ok(answer::active(inspection)),
                Some(refusal) => refusal,
            },
            Err(refusal) => refusal,
        };
        tracing::debug!(%refusal, "an introspected token is not active");
        match refusal.reason() {
            Reason::Unavailable => Err(Failure::Unavailable),
            _ => Ok(answer::inactive()),
        }
    }
}

impl<C: Claims, B> Service<Request<B>> for Endpoint<C>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let this = self.0.clone();
        Box::pin(async move {
            let (endpoints, job) = &*this;
            Ok(endpoints.serve(*job, request).await.unwrap_or_else(Failure::into_response))
        })
    }
}

impl<C> Clone for Endpoints<C> {
    fn clone(&self) -> Self {
        Self { authority: self.authority.clone(), clients: self.clients.clone() }
    }
}

impl<C> Clone for Endpoint<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C> fmt::Debug for Endpoints<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoints").finish_non_exhaustive()
    }
}

impl<C> fmt::Debug for Endpoint<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.0.1).finish()
    }
}
