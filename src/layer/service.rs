//! Acts on the decision about a request.

use std::{
    fmt, mem,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use tower_service::Service;

use super::{
    ResponseBody, ResponseFuture,
    future::Postscript,
    rules::{Decision, Outcome, Rules},
    stream::Guard,
};
use crate::{Claims, Verified};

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
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let outcome = match self.rules.decide(&head) {
            Decision::Now(outcome) => outcome,
            Decision::Later(outcome) => {
                // Readiness belongs to the instance that was polled, so that one goes along.
                let unready = self.clone();
                return ResponseFuture::waiting(outcome, mem::replace(self, unready), head, body);
            }
        };
        let admission = self.admit(outcome, &mut head);
        self.act(admission, Request::from_parts(head, body))
    }
}

/// What goes with a request to the inner service and back, or the response that refuses it.
pub(super) type Admission = Result<(Option<Guard>, Option<Box<Postscript>>), Box<Response<Bytes>>>;

impl<S, C: Claims> Revocation<S, C> {
    #[inline(always)]
    pub(super) fn admit(&self, outcome: Outcome<C>, head: &mut Parts) -> Admission {
        match outcome {
            Outcome { verdict: Ok(Some(verified)), cookies: None } => {
                Ok((self.vouch_for(verified, head), None))
            }
            outcome => self.admit_unusual(outcome, head),
        }
    }

    #[inline(always)]
    pub(super) fn act<B>(
        &mut self,
        admission: Admission,
        request: Request<B>,
    ) -> ResponseFuture<S, B, C>
    where
        S: Service<Request<B>>,
    {
        match admission {
            Ok((guard, postscript)) => {
                ResponseFuture::called(self.inner.call(request), guard, postscript)
            }
            Err(response) => ResponseFuture::refused(response),
        }
    }

    #[inline(always)]
    fn vouch_for(&self, verified: Verified<C>, head: &mut Parts) -> Option<Guard> {
        let rules = &*self.rules;
        let guard = (!rules.report_only)
            .then(|| Guard::new(verified.watch(), rules.style.protocol_of(head)));
        head.extensions.insert(verified);
        guard
    }

    #[inline(never)]
    fn admit_unusual(
        &self,
        Outcome { verdict, cookies }: Outcome<C>,
        head: &mut Parts,
    ) -> Admission {
        let rules = &*self.rules;
        let (mut guard, mut reported) = (None, None);
        match verdict {
            Ok(Some(verified)) => guard = self.vouch_for(verified, head),
            Err(refusal) if !rules.report_only => {
                let mut response = rules.style.refuse(head, refusal);
                if let Some(cookies) = cookies {
                    cookies.tell_browser(response.headers_mut());
                }
                return Err(Box::new(response));
            }
            unverified => {
                reported = unverified.err();
                if let Some(refusal) = &reported {
                    let reason = refusal.reason().as_str();
                    tracing::warn!(reason, %refusal, "would have refused a request");
                    head.extensions.insert(refusal.clone());
                }
                #[cfg(feature = "axum")]
                head.extensions.insert(super::axum::Unverified::new(rules, reported.clone()));
            }
        }
        if let Some(cookies) = &cookies {
            cookies.tell_handler(&mut head.headers);
        }
        Ok((guard, Postscript::new(cookies, reported)))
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
