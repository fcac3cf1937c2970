//! What a tonic client sees of instance B, while instance A revokes.

#[path = "../../../tests/support/mod.rs"]
mod support;

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use support::{Proxy, RedisServer};
use tokio::{net::TcpListener, sync::oneshot, task::spawn_local, time::timeout};
use tonic::{Code, Request, Status, Streaming, transport::Channel};
use tonic_example::proto::{Text, greeter_client::GreeterClient};
use tower_revocation::{Authority, KeyRing};

const PATIENCE: Duration = Duration::from_secs(30);

struct Fleet {
    a: Authority,
    b: GreeterClient<Channel>,
    link_of_b: Proxy,
    _redis: RedisServer,
}

async fn fleet() -> Fleet {
    let (redis, keys) = (RedisServer::start(), KeyRing::random());
    let link_of_b = Proxy::start(&redis);
    let builder =
        || Authority::builder().keys(keys.clone()).stream_patience(Duration::from_secs(1));
    let a = builder().redis(redis.url()).build().await.unwrap();
    let b = builder().redis(link_of_b.url()).build().await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(tonic_example::serve(b, listener));
    Fleet { a, b: GreeterClient::connect(url).await.unwrap(), link_of_b, _redis: redis }
}

fn with<T>(token: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    request
}

fn busy() -> impl Stream<Item = Text> + Send {
    stream::repeat(Text { text: "x".repeat(20_000) }).then(async |text| {
        tokio::time::sleep(Duration::from_millis(1)).await;
        text
    })
}

fn idle() -> impl Stream<Item = Text> + Send {
    busy().take(1).chain(stream::pending())
}

async fn end_of(mut stream: Streaming<Text>) -> Status {
    let end = async {
        loop {
            match stream.message().await {
                Ok(message) => assert!(message.is_some(), "the stream ended as if complete"),
                Err(status) => return status,
            }
        }
    };
    timeout(PATIENCE, end).await.unwrap()
}

#[tokio::test]
async fn a_unary_logout_gets_its_answer_and_the_next_call_gets_16() {
    let mut fleet = fleet().await;
    let b = &mut fleet.b;
    assert_eq!(b.hello(Text::default()).await.unwrap_err().code(), Code::Unauthenticated);

    for _ in 0..20 {
        let token = fleet.a.login("alice").await.unwrap().access_token;
        let call = || with(&token, Text::default());
        assert_eq!(b.hello(call()).await.unwrap().get_ref().text, "Hello, alice");
        assert_eq!(b.logout(call()).await.unwrap().get_ref().text, "Logged out");

        let status = b.hello(call()).await.unwrap_err();
        assert_eq!(
            (status.code(), status.message()),
            (Code::Unauthenticated, "the token has been revoked")
        );
    }
}

#[tokio::test(flavor = "local")]
async fn every_kind_of_stream_survives_a_refresh_and_ends_with_16() {
    let mut fleet = fleet().await;
    let tokens = fleet.a.login("alice").await.unwrap();
    let token = &tokens.access_token;
    let mut calls = Vec::new();

    for mut stream in [
        fleet.b.watch(with(token, Text::default())).await.unwrap().into_inner(),
        fleet.b.echo(with(token, idle())).await.unwrap().into_inner(),
        fleet.b.echo(with(token, busy())).await.unwrap().into_inner(),
    ] {
        assert!(stream.message().await.unwrap().is_some());
        calls.push(tokio::spawn(end_of(stream)));
    }
    for rest in [idle().boxed(), busy().boxed()] {
        // More than the flow-control window, so the handler is running once these are out.
        let (reading, is_reading) = oneshot::channel();
        let signal = stream::once(async { reading.send(()).map(|()| Text::default()).unwrap() });
        let request = with(token, busy().take(200).chain(signal).chain(rest).boxed());
        let mut b = fleet.b.clone();
        calls.push(spawn_local(async move { b.count(request).await.unwrap_err() }));
        is_reading.await.unwrap();
    }

    fleet.a.refresh(&tokens.refresh_token).await.unwrap();
    fleet.a.revoke_subject("bob").await.unwrap();
    assert!(calls.iter().all(|call| !call.is_finished()));

    fleet.a.revoke_session(&tokens.session_id).await.unwrap();
    for call in calls {
        let status = timeout(PATIENCE, call).await.unwrap().unwrap();
        assert_eq!(status.code(), Code::Unauthenticated, "{status}");
    }
}

#[tokio::test]
async fn an_outage_gives_14_to_streams_and_to_calls() {
    let mut fleet = fleet().await;
    let token = fleet.a.issue("alice").await.unwrap();
    let stream = fleet.b.watch(with(&token, Text::default())).await.unwrap().into_inner();

    fleet.link_of_b.silence();
    assert_eq!(end_of(stream).await.code(), Code::Unavailable);
    let status = fleet.b.hello(with(&token, Text::default())).await.unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (Code::Unavailable, "the token cannot be checked at the moment")
    );
}
