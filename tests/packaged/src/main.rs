//! The main job, with nothing but the packaged crate and the installed command.

mod support;

use std::process::Command;

use axum::{Router, body::Body, http::Request, routing::get};
use tower::ServiceExt;
use tower_revocation::{Authority, BoxError, Verified};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let redis = support::RedisServer::start();
    let keys = command(&["keygen"], &redis.url()).await?.parse()?;
    let auth: Authority = Authority::builder().keys(keys).redis(redis.url()).build().await?;
    let app = Router::new().route("/", get(|_: Verified| async {})).layer(auth.layer());

    let bearer = format!("Bearer {}", auth.login("alice").await?.access_token);
    let request = || Request::get("/").header("authorization", &bearer).body(Body::empty());
    assert_eq!(app.clone().oneshot(request()?).await?.status(), 200);
    let printed = command(&["revoke", "subject", "alice"], &redis.url()).await?;
    assert!(printed.contains("1 instance confirmed"), "{printed}");
    assert_eq!(app.oneshot(request()?).await?.status(), 401);

    println!("The packaged crate and the installed command work.");
    Ok(())
}

async fn command(arguments: &[&str], redis_url: &str) -> Result<String, BoxError> {
    let mut command = Command::new("tower-revocation");
    command.args(arguments).env("REDIS_URL", redis_url);
    let output = tokio::task::spawn_blocking(move || command.output()).await??;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
