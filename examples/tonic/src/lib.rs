//! A gRPC service behind `RevocationLayer`. Its streaming handlers have no revocation code.

use std::time::Duration;

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};
use tower_revocation::{Authority, Verified};

use self::proto::{
    Text,
    greeter_server::{Greeter, GreeterServer},
};

pub mod proto {
    tonic::include_proto!("example");
}

pub async fn serve(
    authority: Authority,
    listener: TcpListener,
) -> Result<(), tonic::transport::Error> {
    Server::builder()
        .layer(authority.layer())
        .add_service(GreeterServer::new(Service))
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await
}

struct Service;

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Greeter for Service {
    type WatchStream = BoxStream<'static, Result<Text, Status>>;
    type EchoStream = Streaming<Text>;

    async fn hello(&self, request: Request<Text>) -> Answer<Text> {
        Ok(Response::new(greeting(&request)?))
    }

    async fn logout(&self, request: Request<Text>) -> Answer<Text> {
        caller(&request)?.logout().await?;
        Ok(Response::new(Text { text: "Logged out".into() }))
    }

    async fn watch(&self, request: Request<Text>) -> Answer<Self::WatchStream> {
        let state = (tokio::time::interval(Duration::from_secs(10)), greeting(&request)?);
        let greetings = stream::unfold(state, async |(mut clock, greeting)| {
            clock.tick().await;
            Some((Ok(greeting.clone()), (clock, greeting)))
        });
        Ok(Response::new(greetings.boxed()))
    }

    async fn count(&self, request: Request<Streaming<Text>>) -> Answer<Text> {
        let count = request.into_inner().try_fold(0u64, async |count, _| Ok(count + 1)).await?;
        Ok(Response::new(Text { text: count.to_string() }))
    }

    async fn echo(&self, request: Request<Streaming<Text>>) -> Answer<Self::EchoStream> {
        Ok(Response::new(request.into_inner()))
    }
}

fn greeting(request: &Request<Text>) -> Result<Text, Status> {
    Ok(Text { text: format!("Hello, {}", caller(request)?.subject()) })
}

fn caller<T>(request: &Request<T>) -> Result<&Verified, Status> {
    request.extensions().get().ok_or_else(|| Status::internal("no RevocationLayer"))
}
