//! Token versions in a `users.token_version` column: `cargo run -p sqlite-example`.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rusqlite::{Connection, OptionalExtension};
use tower_revocation::{Authority, BoxError, KeyRing, Reason, VersionSource};

const SCHEMA: &str = "
    CREATE TABLE users (
        name TEXT PRIMARY KEY,
        token_version INTEGER NOT NULL DEFAULT 0,
        disabled INTEGER NOT NULL DEFAULT 0
    );
    INSERT INTO users (name) VALUES ('alice');";

#[derive(Clone)]
struct Users(Arc<Mutex<Connection>>);

impl Users {
    /// SQLite blocks, so statements run off the runtime's threads.
    async fn version_from(&self, sql: &'static str, name: &str) -> Result<Option<u64>, BoxError> {
        let (database, name) = (self.0.clone(), name.to_owned());
        tokio::task::spawn_blocking(move || {
            let database = database.lock().map_err(|_| "the connection is poisoned")?;
            let version: Option<i64> =
                database.query_row(sql, [name], |row| row.get(0)).optional()?;
            Ok(version.map(u64::try_from).transpose()?)
        })
        .await?
    }
}

impl VersionSource for Users {
    async fn version(&self, subject: &str) -> Result<Option<u64>, BoxError> {
        self.version_from(
            "SELECT token_version FROM users WHERE name = ? AND NOT disabled",
            subject,
        )
        .await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(SCHEMA)?;
    let users = Users(Arc::new(Mutex::new(database)));
    let authority: Authority = Authority::builder()
        .keys(KeyRing::random())
        .versions(users.clone(), Duration::from_secs(60))
        .build()
        .await?;

    for (what, update, expected) in [
        (
            "a new password",
            "UPDATE users SET token_version = token_version + 1 WHERE name = ? RETURNING token_version",
            Reason::StaleVersion,
        ),
        (
            "disabling the account",
            "UPDATE users SET disabled = 1 WHERE name = ? RETURNING token_version",
            Reason::UnknownSubject,
        ),
    ] {
        let tokens = authority.login("alice").await?;
        println!("Logged in: {:?}", authority.verify(&tokens.access_token).await?.version());

        users.version_from(update, "alice").await?;
        authority.reload_subject("alice").await?;

        let refusal = authority.verify(&tokens.access_token).await.err().ok_or("still accepted")?;
        println!("After {what}: {refusal}");
        assert_eq!(refusal.reason(), expected);
    }
    Ok(())
}

#[test]
fn each_update_ends_the_tokens() {
    main().unwrap();
}
