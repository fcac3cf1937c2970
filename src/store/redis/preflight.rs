//! The mistakes in a set-up that would otherwise show only when a rare command is first needed.

use fred::bytes_utils::Str;

use super::{
    RedisStore,
    net::{Request, Servers, is_denial, unreadable},
    scripts,
};
use crate::store::StoreError;

/// In the commands below, stands for a key that does not exist. None of them creates it.
const KEY: &str = "KEY";

const IN_SCRIPTS: &[&str] = &[
    "INFO replication",
    "TIME",
    "HDEL KEY field",
    "HGET KEY field",
    "HGETALL KEY",
    "HINCRBY KEY field not-a-number",
    "HLEN KEY",
    "HMGET KEY field",
    "HRANDFIELD KEY",
    "HSCAN KEY 0",
    "HSET KEY field value no-value",
    "PEXPIRE KEY 1",
    "PTTL KEY",
    "UNLINK KEY",
    "XADD KEY 0-0 field value",
    "XLEN KEY",
    "XRANGE KEY - +",
    "XREVRANGE KEY + -",
];

const PROBE_ID: &str = "tower-revocation-probe";

pub(super) async fn check(store: &RedisStore) -> Result<(), StoreError> {
    let RedisStore { servers, keys, .. } = store;
    let header = &keys.ledger[0];
    let connection = servers.dedicated(header).await?;
    let mut missing = Vec::new();
    let mut note = |permission: &str, result: Result<(), StoreError>| match result {
        Err(error) if is_denial(&error) => {
            missing.push(permission.to_owned());
            Ok(())
        }
        other => other,
    };

    let info = connection.ask(Request::new("INFO", ["server"])).await;
    let info = info.map_err(|error| match error {
        // A server that is spoken to in the wrong protocol hangs up, or waits for more.
        StoreError::Unreachable(why) if ["in time", "closed", "reset"].iter().any(|sign| why.contains(sign)) => StoreError::Unreachable(format!(
            "{why}; check the address, and that the URL says `rediss` if and only if the port speaks TLS"
        )),
        other => other,
    });
    note("+info", info.and_then(|mut info| check_mode(servers, &info.text().unwrap_or_default())))?;
    note("+wait", connection.ask(Request::new("WAIT", ["0", "1"])).await.map(drop))?;
    if servers.is_cluster() {
        note("+asking", connection.ask(Request::new("ASKING", [""; 0])).await.map(drop))?;
    }
    // With no key, so that a denial is about the command alone.
    let eval = connection.ask(Request::new("EVAL", ["return 1", "0"])).await;
    note("+eval", eval.map(drop))?;
    let digest = fred::util::sha1_hash("return 1");
    note("+evalsha", connection.ask(Request::new("EVALSHA", [&digest, "0"])).await.map(drop))?;
    if !missing.iter().any(|permission| permission.starts_with("+eval")) {
        missing.extend(missing_for_keys(store).await?);
    }

    missing.sort_unstable();
    missing.dedup();
    if missing.is_empty() {
        return Ok(());
    }
    let missing = missing.join(" ");
    Err(StoreError::Misconfigured(format!(
        "the Redis user lacks permissions: add `{missing}` to its ACL rule"
    )))
}

fn check_mode(servers: &Servers, info: &str) -> Result<(), StoreError> {
    let scheme = if info.contains("_mode:sentinel") {
        "redis-sentinel"
    } else if info.contains("_mode:cluster") && !servers.is_cluster() {
        "redis-cluster"
    } else {
        return Ok(());
    };
    Err(StoreError::Misconfigured(format!(
        "this Redis is not a standalone server: its URL must start with {scheme}://"
    )))
}

async fn missing_for_keys(store: &RedisStore) -> Result<Vec<String>, StoreError> {
    let RedisStore { servers, keys, denylist, .. } = store;
    // No subject is empty.
    let key = keys.sessions("");
    let mut missing = denied(servers, &key, &keys.prefix, IN_SCRIPTS.iter().map(words)).await?;
    if missing.iter().all(|permission| permission.starts_with('+')) {
        match servers.send(Request::new("XREAD", ["STREAMS", &key, "0"]).on(&key)).await {
            Err(error) if is_denial(&error) => missing.push("+xread".into()),
            other => drop(other?),
        }
    }

    let Some(denylist) = denylist else { return Ok(missing) };
    let commands = [words(&"SET KEY 1 XX"), vec!["PUBLISH", &denylist.channel, PROBE_ID]];
    let key = &denylist.keys(&[PROBE_ID])[0];
    missing.extend(denied(servers, key, &denylist.prefix, commands).await?);
    match denylist.subscribe().await {
        Err(error) if is_denial(&error) => {
            missing.extend(["+subscribe".into(), "+ping".into(), format!("&{}", denylist.channel)]);
        }
        other => drop(other?),
    }
    Ok(missing)
}

fn words<'a>(command: &&'a str) -> Vec<&'a str> {
    command.split(' ').collect()
}

/// What a script lacks to run `commands` on `key`, in the words of an ACL rule.
async fn denied(
    servers: &Servers,
    key: &Str,
    prefix: &str,
    commands: impl IntoIterator<Item = Vec<&str>>,
) -> Result<Vec<String>, StoreError> {
    let commands = commands.into_iter().map(|words| {
        let words = words.into_iter().map(|word| if word == KEY { &**key } else { word });
        serde_json::Value::from_iter(words).to_string().into()
    });
    let request = Request::script(&scripts::PERMISSIONS, std::slice::from_ref(key), commands);
    let mut reply = match servers.send(request).await {
        Err(error) if is_denial(&error) => return Ok(vec![format!("~{prefix}*")]),
        other => other?,
    };
    let permission = |name: Str| format!("+{}", name.to_lowercase());
    reply
        .list()
        .and_then(|names| names.each(|names| names.text().map(permission)))
        .ok_or_else(unreadable)
}
