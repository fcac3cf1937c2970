//! A Redis that loses data or refuses writes. tests/faults does the same under traffic.

use super::{support::*, *};

#[tokio::test]
async fn a_flush_revives_neither_a_token_nor_a_key() {
    let server = RedisServer::start();
    let ring = format!("other:{},{KEYS}", "Vb7nQ2xK9cE4tY1mH6wA3rS8dL5gJ0uZ2pF7iO4kM1s=");
    let both = Authority::builder().keys(ring.parse().unwrap()).redis(server.url());
    let a: Authority = both.build().await.unwrap();
    let token = a.issue("alice").await.unwrap();
    a.revoke_key("other").await.unwrap();
    let revoked = a.issue("bob").await.unwrap();
    a.revoke_token(&revoked).await.unwrap();

    server.command(&["FLUSHALL"]);
    patiently(|| a.revoke_subject("carol")).await.unwrap();
    let b = instance(server.url()).await;
    assert_eq!(refusal(&b, &revoked).await, Some(Reason::OlderThanStore));
    assert_eq!(refusal(&a, &token).await, Some(Reason::Revoked));
    assert_eq!(b.status().await.unwrap().revoked_keys, ["other"]);
    do_the_main_job(&a, &b, "alice").await;
}

#[tokio::test]
async fn a_restart_from_an_old_snapshot_is_repaired() {
    let mut server = RedisServer::start();
    let a = instance(server.url()).await;
    let (good, revoked) = (a.login("alice").await.unwrap(), a.login("bob").await.unwrap());
    server.command(&["SAVE"]);
    a.revoke_subject("bob").await.unwrap();
    let later = a.issue("bob").await.unwrap();

    server.restart();
    let b = instance(server.url()).await;
    assert_eq!(refusal(&b, &revoked.access_token).await, Some(Reason::Revoked));
    assert_eq!(refusal(&b, &later).await, None);
    patiently(|| b.refresh(&good.refresh_token)).await.unwrap();
}

#[tokio::test]
async fn a_redis_that_refuses_writes_confirms_no_revocation() {
    let (server, nowhere) = (RedisServer::start(), Port::reserve());
    let a = instance(server.url()).await;
    let nowhere = format!("REPLICAOF 127.0.0.1 {}", nowhere.number);
    for (fault, cure, cause) in [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "OOM"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "NOREPLICAS"),
        (&nowhere, "REPLICAOF NO ONE", "replica"),
    ] {
        let token = patiently(|| a.issue("alice")).await.unwrap();
        server.command(&fault.split(' ').collect::<Vec<_>>());
        let error = a.revoke_token(&token).await.unwrap_err();
        assert!(matches!(&error, Error::Unavailable(why) if why.contains(cause)), "{error}");

        server.command(&cure.split(' ').collect::<Vec<_>>());
        assert_eq!(refusal(&a, &token).await, None);
        patiently(|| a.revoke_token(&token)).await.unwrap();
        assert_eq!(refusal(&a, &token).await, Some(Reason::Revoked));
    }
}

#[tokio::test]
async fn an_instance_starts_and_checks_on_a_full_redis() {
    let server = RedisServer::start();
    let token = instance(server.url()).await.issue("alice").await.unwrap();
    server.command(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(refusal(&instance(server.url()).await, &token).await, None);
}
