use tower_revocation::KeyRing;

use crate::{harness::*, support::RedisServer};

#[tokio::test]
async fn values_work_as_people_paste_them() {
    let redis = RedisServer::start();
    let (old, new) = (KeyRing::generate("old").unwrap(), KeyRing::generate("new").unwrap());
    let clean = Server::start(&[("REDIS_URL", &redis.url()), ("TOKEN_KEYS", &old)]);
    let pasted = Server::start(&[
        ("LISTEN", " 127.0.0.1:0\n"),
        ("REDIS_URL", &format!("{}\r\n", redis.url())),
        ("TOKEN_KEYS", &format!("{new}, {old}\n")),
        ("REFRESH_GRACE_SECS", " 5\n"),
        ("JWT_SECRET", ""),
    ]);
    assert_eq!(pasted.me(&clean.login("alice").await.0).await, 200);
    assert_eq!(clean.me(&pasted.login("alice").await.0).await, 401, "the first key seals");
}

#[test]
fn a_bad_value_stops_the_start_with_its_cause_and_shows_no_secret() {
    for (name, value, cause) in [
        ("LISTEN", "3000", "LISTEN"),
        ("TOKEN_KEYS", "key-1:hunter2", "TOKEN_KEYS"),
        ("REFRESH_GRACE_SECS", "5s", "REFRESH_GRACE_SECS"),
        ("JWT_SECRET", "hunter2", "JWT_SECRET"),
        ("IRON_PASSWORD", "hunter2", "IRON_PASSWORD"),
        ("SHARED_DENYLIST", "blacklist:", "needs REDIS_URL"),
        ("REDIS_URL", "http://:hunter2@127.0.0.1:0", "Redis URL"),
    ] {
        let output = server_command(&[(name, value)]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{said}");
        assert!(
            said.lines().last().unwrap().contains(cause) && !said.contains("hunter2"),
            "{said}"
        );
    }
}
