//! Times a whole `Service::call`, from building the request to dropping the response.

use std::{
    convert::Infallible,
    fmt::Debug,
    future::{Ready, ready},
    hint::black_box,
    time::Instant,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, header};
use http_body_util::Empty;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_revocation::{Authority, Verified};

use crate::{stats::nanos, world::Roles};

pub type Body = Empty<Bytes>;

/// Any service under test.
pub trait Timed:
    Service<Request<Body>, Response = Response<Self::Body>, Error: Debug> + Clone
{
    type Body;
}

impl<S: Service<Request<Body>, Response = Response<B>, Error: Debug> + Clone, B> Timed for S {
    type Body = B;
}

/// How the requests of a case look, and what they must be answered.
#[derive(Clone)]
pub struct Calls {
    pub header: HeaderName,
    pub status: StatusCode,
}

pub const ACCEPTED: Calls = Calls { header: header::AUTHORIZATION, status: StatusCode::OK };
pub const REFUSED: Calls =
    Calls { header: header::AUTHORIZATION, status: StatusCode::UNAUTHORIZED };
pub const BY_COOKIE: Calls = Calls { header: header::COOKIE, status: StatusCode::OK };

impl Calls {
    /// The mean time of `count` calls, one at a time, with `values` in turn.
    pub async fn mean(
        &self,
        service: &mut impl Timed,
        values: &[HeaderValue],
        count: usize,
    ) -> f64 {
        let start = Instant::now();
        for (index, value) in values.iter().cycle().take(count).enumerate() {
            self.call(service, value).await;
            breathe(index).await;
        }
        nanos(start.elapsed()) / count as f64
    }

    /// The time for each call when 64 are in flight.
    pub async fn mean_of_many(
        &self,
        service: &impl Timed,
        values: &[HeaderValue],
        count: usize,
    ) -> f64 {
        const IN_FLIGHT: usize = 64;
        let start = Instant::now();
        let client = |client: usize| async move {
            let mut service = service.clone();
            let own = values.iter().cycle().skip(client * count / IN_FLIGHT % values.len());
            for (index, value) in own.take(count / IN_FLIGHT).enumerate() {
                self.call(&mut service, value).await;
                breathe(index).await;
            }
        };
        stream::iter(0..IN_FLIGHT).for_each_concurrent(None, client).await;
        nanos(start.elapsed()) / (count / IN_FLIGHT * IN_FLIGHT) as f64
    }

    /// The time of each call. Reading the clock adds about 30 ns.
    pub async fn each(
        &self,
        service: &mut impl Timed,
        values: &[HeaderValue],
        count: usize,
    ) -> Vec<f64> {
        let mut times = Vec::with_capacity(count);
        for (index, value) in values.iter().cycle().take(count).enumerate() {
            let start = Instant::now();
            self.call(service, value).await;
            times.push(nanos(start.elapsed()));
            breathe(index).await;
        }
        times
    }

    #[inline]
    async fn call(&self, service: &mut impl Timed, value: &HeaderValue) {
        let mut request = Request::new(Body::new());
        request.headers_mut().insert(self.header.clone(), value.clone());
        let response = service.ready().await.unwrap().call(black_box(request)).await.unwrap();
        assert_eq!(response.status(), self.status);
    }
}

/// Lets the instances' background tasks run on this thread, so that their cost is counted.
#[inline]
pub async fn breathe(index: usize) {
    if index % 512 == 511 {
        tokio::task::yield_now().await;
    }
}

/// Our layer, over a service that reads the subject.
pub fn protected(authority: &Authority<Roles>) -> impl Timed + Send + use<> {
    authority.layer().layer(service_fn(read_subject))
}

pub fn read_subject(request: Request<Body>) -> Ready<Result<Response<Body>, Infallible>> {
    answer(request.extensions().get::<Verified<Roles>>().unwrap().subject())
}

#[inline]
pub fn answer(subject: &str) -> Ready<Result<Response<Body>, Infallible>> {
    assert!(black_box(subject).starts_with("user-"));
    ready(Ok(Response::new(Body::new())))
}

pub fn bearer(token: &str) -> HeaderValue {
    HeaderValue::try_from(format!("Bearer {token}")).unwrap()
}

/// Changes one character of the claims.
pub fn tamper(value: &HeaderValue) -> HeaderValue {
    let mut bytes = value.as_bytes().to_vec();
    let index = bytes.len() - 60;
    bytes[index] = if bytes[index] == b'A' { b'B' } else { b'A' };
    HeaderValue::from_bytes(&bytes).unwrap()
}
