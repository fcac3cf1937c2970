//! The denylist that other services write with `SET` and `PUBLISH`.

use std::io::{BufRead, BufReader, Write};

use tower_revocation::Redis;

use crate::{support::RedisServer, *};

async fn instance(url: String, clock: &TestClock) -> Authority<Value> {
    let builder = Authority::builder().accept(secret()).accept(secret().issuer("p").realm("p"));
    let redis = Redis::url(url).shared_denylist("blacklist:");
    let authority = builder.redis(redis).clock(clock).build().await.unwrap();
    authority.adopt_older_tokens().await.unwrap();
    authority
}

fn token(id: &str) -> String {
    jwt(claims_at(real_now(), json!({ "jti": id })))
}

#[tokio::test]
async fn entries_hold_from_before_the_start_and_within_two_seconds() {
    let (redis, clock) = (RedisServer::start(), TestClock::new());
    redis.command(&["SET", "blacklist:early", "1", "EX", "3600"]);
    let authority = instance(redis.url(), &clock).await;
    assert_eq!(refusal(&authority, &token("early")).await, Some(Reason::Revoked));

    let late = token("late");
    assert_eq!(refusal(&authority, &late).await, None);
    redis.command(&["SET", "blacklist:late", "1", "EX", "3600"]);
    clock.advance(2 * SECOND);
    assert_eq!(refusal(&authority, &late).await, Some(Reason::Revoked));
}

#[tokio::test]
async fn a_message_alone_is_enough_and_streams_end_either_way() {
    let (redis, clock) = (RedisServer::start(), TestClock::new());
    let authority = instance(redis.url(), &clock).await;
    let (announced, silent) = (token("announced"), token("silent"));
    let mut streams = Vec::new();
    for token in [&announced, &silent] {
        streams.push(tokio::spawn(authority.verify(token).await.unwrap().ended()));
    }
    // With no key to find, only the message can have told the instance.
    let publish = ["PUBLISH", "blacklist-channel", "announced"];
    eventually("a subscriber", async || redis.command(&publish) == "1").await;
    redis.command(&["SET", "blacklist:silent", "1", "EX", "3600"]);
    for stream in streams {
        let ended = tokio::time::timeout(30 * SECOND, stream).await.unwrap().unwrap();
        assert_eq!(ended.reason(), Reason::Revoked);
    }
    assert_eq!(refusal(&authority, &announced).await, Some(Reason::Revoked));
}

#[tokio::test]
async fn our_revocations_are_written_and_published_with_their_ttl() {
    let (redis, clock) = (RedisServer::start(), TestClock::new());
    let authority = instance(redis.url(), &clock).await;
    let mut subscriber = std::net::TcpStream::connect(("127.0.0.1", redis.port())).unwrap();
    subscriber.set_read_timeout(Some(30 * SECOND)).unwrap();
    subscriber.write_all(b"SUBSCRIBE blacklist-channel\r\n").unwrap();
    let mut lines = BufReader::new(subscriber).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == ":1"));

    authority.revoke_token(token("by-text")).await.unwrap();
    authority.revoke_token_id("by-id").await.unwrap();
    authority.revoke_token_id("partners").in_realm("p").await.unwrap();
    for (id, life) in [("by-text", 3600), ("by-id", 30 * DAY)] {
        assert!(lines.any(|line| line == id));
        let key = format!("blacklist:{id}");
        assert_eq!(redis.command(&["GET", &key]), "1");
        let ttl: u64 = redis.command(&["TTL", &key]).parse().unwrap();
        assert!((life + 30..life + 120).contains(&ttl), "{id}: {ttl}");
    }
    assert_eq!(redis.command(&["EXISTS", "blacklist:partners"]), "0");

    // Our own record does not depend on the shared key.
    redis.command(&["DEL", "blacklist:by-id"]);
    assert_eq!(refusal(&authority, &token("by-id")).await, Some(Reason::Revoked));
}

#[tokio::test]
async fn on_a_cluster_the_keys_shard_by_id() {
    let (cluster, clock) = (support::Cluster::start(), TestClock::new());
    let authority = instance(cluster.url(), &clock).await;
    let ids: Vec<String> = (0..30).map(|number| format!("id-{number}")).collect();
    authority.revoke_all(tower_revocation::ScopeKind::Token, &ids).await.unwrap();
    let counts =
        cluster.nodes.iter().map(|node| node.command(&["KEYS", "blacklist:*"]).lines().count());
    let counts: Vec<usize> = counts.collect();
    assert!(counts.iter().sum::<usize>() == 30 && !counts.contains(&0), "{counts:?}");

    let owner = support::Cluster::first_owner(cluster.slot("blacklist:theirs"));
    cluster.nodes[owner].command(&["SET", "blacklist:theirs", "1", "EX", "3600"]);
    assert_eq!(refusal(&authority, &token("theirs")).await, Some(Reason::Revoked));
}
