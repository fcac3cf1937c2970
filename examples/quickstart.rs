//! Login, a protected route and logout, on the memory store: `cargo run --example quickstart`.
//!
//! The login trusts the name that it is given. A real one checks a password first.

use axum::{
    Router,
    extract::{Path, State},
    routing::{get, post},
};
use tower_revocation::{Authority, BoxError, Error, KeyRing, Verified};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let authority: Authority = Authority::builder().keys(KeyRing::random()).build().await?;
    let app = Router::new()
        .route("/me", get(me))
        .route("/logout", post(logout))
        .route_layer(authority.layer()) // The routes above need a token.
        .route("/login/{name}", post(login))
        .with_state(authority);

    let listen = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(&listen).await.map_err(|error| {
        format!("cannot listen on {listen}: {error}; give another address as the argument")
    })?;
    let url = format!("http://{}", listener.local_addr()?);
    println!(
        r#"Listening on {url}. In another terminal, log in, use the token, log out, and try again:

TOKEN=$(curl -s -X POST {url}/login/alice)
curl -H "Authorization: Bearer $TOKEN" {url}/me
curl -H "Authorization: Bearer $TOKEN" {url}/logout -X POST
curl -H "Authorization: Bearer $TOKEN" {url}/me -w '\n'"#
    );
    Ok(axum::serve(listener, app).await?)
}

async fn login(authority: State<Authority>, Path(name): Path<String>) -> Result<String, Error> {
    Ok(authority.login(name).await?.access_token.into())
}

async fn me(user: Verified) -> String {
    format!("Hello, {}\n", user.subject())
}

async fn logout(user: Verified) -> Result<&'static str, Error> {
    user.logout().await?;
    Ok("Logged out\n")
}
