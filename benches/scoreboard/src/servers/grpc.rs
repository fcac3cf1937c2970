//! A unary tonic service, without generated code.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use bytes::{Buf, BufMut};
use futures_util::future::BoxFuture;
use tonic::{
    Status,
    body::Body,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    server::{Grpc, NamedService},
    transport::{Server, server::TcpIncoming},
};
use tower::{Service, service_fn};
use tower_revocation::Authority;

use super::{Pair, listen, subject};
use crate::world::Roles;

pub const METHOD: &str = "/bench.Users/Me";

pub async fn serve(authority: &Authority<Roles>) -> Pair {
    let incoming = |listener| TcpIncoming::from(listener).with_nodelay(Some(true));
    let ((open, first), (protected, second)) = (listen().await, listen().await);
    tokio::spawn(Server::builder().add_service(Users).serve_with_incoming(incoming(first)));
    tokio::spawn(
        Server::builder()
            .layer(authority.layer())
            .add_service(Users)
            .serve_with_incoming(incoming(second)),
    );
    [open, protected]
}

#[derive(Clone)]
struct Users;

impl NamedService for Users {
    const NAME: &'static str = "bench.Users";
}

impl Service<http::Request<Body>> for Users {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let me = service_fn(|call: tonic::Request<()>| {
            std::future::ready(Ok(tonic::Response::new(subject(call.extensions()))))
        });
        Box::pin(async move { Ok(Grpc::new(Text).unary(me, request).await) })
    }
}

/// Reads nothing, and writes plain text.
struct Text;

impl Codec for Text {
    type Encode = String;
    type Decode = ();
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Text {
    type Item = String;
    type Error = Status;

    fn encode(&mut self, text: String, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(text.as_bytes());
        Ok(())
    }
}

impl Decoder for Text {
    type Item = ();
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<()>, Status> {
        buffer.advance(buffer.remaining());
        Ok(Some(()))
    }
}
