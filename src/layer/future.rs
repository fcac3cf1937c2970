//! A request on its way: waiting for its check, refused, or with the inner service.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response, request::Parts};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::{
    ResponseBody, Revocation, answer, cookies::CookieUpdate, rules::Outcome, stream::Guard,
};
use crate::{Claims, Refusal};

pin_project! {
    /// The future of a [`Revocation`] service.
    pub struct ResponseFuture<S, B, C = ()> where S: Service<Request<B>> {
        #[pin]
        state: State<S::Future, Waiting<S, B, C>>,
    }
}

pin_project! {
    #[project = Projected]
    enum State<F, W> {
        Called { #[pin] response: F, guard: Option<Guard>, postscript: Option<Box<Postscript>> },
        Refused { response: Box<Response<Bytes>> },
        Waiting { waiting: Option<Box<W>> },
    }
}

struct Waiting<S, B, C> {
    outcome: BoxFuture<'static, Outcome<C>>,
    service: Revocation<S, C>,
    head: Parts,
    body: B,
}

/// What the inner service's response gains. Few responses have one.
pub(super) struct Postscript {
    cookies: Option<Box<CookieUpdate>>,
    reported: Option<Refusal>,
}

impl<S: Service<Request<B>>, B, C> ResponseFuture<S, B, C> {
    #[inline]
    pub(super) fn called(
        response: S::Future,
        guard: Option<Guard>,
        postscript: Option<Box<Postscript>>,
    ) -> Self {
        Self { state: State::Called { response, guard, postscript } }
    }

    pub(super) fn refused(response: Response<Bytes>) -> Self {
        Self { state: State::Refused { response: Box::new(response) } }
    }

    #[cold]
    pub(super) fn waiting(
        outcome: BoxFuture<'static, Outcome<C>>,
        service: Revocation<S, C>,
        head: Parts,
        body: B,
    ) -> Self {
        let waiting = Some(Box::new(Waiting { outcome, service, head, body }));
        Self { state: State::Waiting { waiting } }
    }
}

impl<S, B, C, R> Future for ResponseFuture<S, B, C>
where
    S: Service<Request<B>, Response = Response<R>>,
    C: Claims,
{
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let next = match self.as_mut().project().state.project() {
                Projected::Called { response, guard, postscript } => {
                    let answered = match guard {
                        Some(guard) => ready!(guard.poll_handler(cx, response)),
                        None => Ok(ready!(response.poll(cx))),
                    };
                    let postscript = postscript.take();
                    match answered {
                        Ok(response) => {
                            let response = ResponseBody::guard(response?, guard.take());
                            return Poll::Ready(Ok(Postscript::add(postscript, response)));
                        }
                        // Replacing the state drops the handler.
                        Err(refusal) => Self::refused(Postscript::add(
                            postscript,
                            answer::grpc_refusal(refusal),
                        )),
                    }
                }
                Projected::Refused { response } => {
                    return Poll::Ready(Ok(std::mem::take(&mut **response).map(ResponseBody::own)));
                }
                Projected::Waiting { waiting } => {
                    let mut taken = waiting.take().expect("polled after a panic");
                    let Poll::Ready(outcome) = taken.outcome.as_mut().poll(cx) else {
                        *waiting = Some(taken);
                        return Poll::Pending;
                    };
                    let Waiting { mut service, head, body, .. } = *taken;
                    service.act(outcome, head, body)
                }
            };
            self.set(next);
        }
    }
}

impl Postscript {
    #[inline]
    pub(super) fn new(
        cookies: Option<Box<CookieUpdate>>,
        reported: Option<Refusal>,
    ) -> Option<Box<Self>> {
        (cookies.is_some() || reported.is_some()).then(|| Box::new(Self { cookies, reported }))
    }

    #[inline]
    fn add<B>(postscript: Option<Box<Self>>, mut response: Response<B>) -> Response<B> {
        let Some(postscript) = postscript else { return response };
        if let Some(cookies) = postscript.cookies {
            cookies.tell_browser(response.headers_mut());
        }
        if let Some(refusal) = postscript.reported {
            response.extensions_mut().insert(refusal);
        }
        response
    }
}

impl<S: Service<Request<B>>, B, C> fmt::Debug for ResponseFuture<S, B, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
