//! Acts on the decision about a request.

use std::{
    fmt, mem,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Extensions, Request, Response, request::Parts};
use tower_service::Service;

use super::{
    ResponseBody, ResponseFuture,
    future::Postscript,
    rules::{Decision, Outcome, Rules},
    stream::Guard,
};
use crate::{Claims, Refusal, Verified};

/// The service that [`RevocationLayer`](super::RevocationLayer) makes.
pub struct Revocation<S, C = ()> {
    inner: S,
    rules: Arc<Rules<C>>,
}

impl<S, C> Revocation<S, C> {
    pub(super) fn new(inner: S, rules: Arc<Rules<C>>) -> Self {
        Self { inner, rules }
    }
}

impl<S, C, B, R> Service<Request<B>> for Revocation<S, C>
where
    S: Service<Request<B>, Response = Response<R>> + Clone,
    C: Claims,
{
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B, C>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        // Each move copies the request, so the usual one stays where it is.
        let verified = match self.rules.decide_by_header_alone(request.headers()) {
            Some(Decision::Accept(verified)) => verified,
            decision => return self.call_unusual(decision, request),
        };
        let guard = self.vouch_for(verified, &mut request);
        ResponseFuture::called(self.inner.call(request), guard, None)
    }
}

impl<S, C: Claims> Revocation<S, C> {
    #[inline(never)]
    fn call_unusual<B>(
        &mut self,
        decision: Option<Decision<C>>,
        request: Request<B>,
    ) -> ResponseFuture<S, B, C>
    where
        S: Service<Request<B>> + Clone,
    {
        let (head, body) = request.into_parts();
        let outcome = match decision.unwrap_or_else(|| self.rules.decide(&head)) {
            Decision::Accept(verified) => Outcome::of(Ok(Some(verified))),
            Decision::Now(outcome) => outcome,
            Decision::Later(outcome) => {
                // Readiness belongs to the instance that was polled, so that one goes along.
                let unready = self.clone();
                return ResponseFuture::waiting(outcome, mem::replace(self, unready), head, body);
            }
        };
        self.act(outcome, head, body)
    }

    #[inline(always)]
    pub(super) fn act<B>(
        &mut self,
        Outcome { verdict, cookies }: Outcome<C>,
        head: Parts,
        body: B,
    ) -> ResponseFuture<S, B, C>
    where
        S: Service<Request<B>>,
    {
        let verdict = match verdict {
            Err(refusal) if !self.rules.report_only => {
                let mut response = self.rules.style.refuse(&head, refusal);
                if let Some(cookies) = cookies {
                    cookies.tell_browser(response.headers_mut());
                }
                return ResponseFuture::refused(Box::new(response));
            }
            verdict => verdict,
        };
        let mut request = Request::from_parts(head, body);
        let (guard, reported) = match verdict {
            Ok(Some(verified)) => (self.vouch_for(verified, &mut request), None),
            unverified => (None, self.leave_unverified(unverified.err(), request.extensions_mut())),
        };
        if let Some(cookies) = &cookies {
            cookies.tell_handler(request.headers_mut());
        }
        ResponseFuture::called(self.inner.call(request), guard, Postscript::new(cookies, reported))
    }

    #[inline(always)]
    fn vouch_for<B>(&self, verified: Verified<C>, request: &mut Request<B>) -> Option<Guard> {
        let protocol = self.rules.style.protocol_of(request.method(), request.headers());
        let watch = (!self.rules.report_only).then(|| verified.watch());
        request.extensions_mut().insert(verified);
        Some(Guard::new(watch?, protocol))
    }

    fn leave_unverified(
        &self,
        reported: Option<Refusal>,
        extensions: &mut Extensions,
    ) -> Option<Refusal> {
        if let Some(refusal) = &reported {
            tracing::warn!(reason = refusal.reason().as_str(), %refusal, "would have refused a request");
            extensions.insert(refusal.clone());
        }
        #[cfg(feature = "axum")]
        extensions.insert(super::axum::Unverified::new(&self.rules, reported.clone()));
        reported
    }
}

impl<S: Clone, C> Clone for Revocation<S, C> {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), self.rules.clone())
    }
}

impl<S: fmt::Debug, C> fmt::Debug for Revocation<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Revocation").field("inner", &self.inner).finish_non_exhaustive()
    }
}
