//! The layer on a plain hyper server: `cargo run --example hyper`.

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tower::ServiceBuilder;
use tower_revocation::{Authority, BoxError, KeyRing, Verified};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let authority: Authority = Authority::builder().keys(KeyRing::random()).build().await?;
    let service = ServiceBuilder::new().layer(authority.layer()).service_fn(answer);

    let listen = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(listen).await?;
    let (url, token) =
        (format!("http://{}", listener.local_addr()?), authority.issue("alice").await?);
    println!(
        r#"Listening on {url}. In another terminal, use a token, revoke it, and try again:

TOKEN={token}
curl -H "Authorization: Bearer $TOKEN" {url}
curl -H "Authorization: Bearer $TOKEN" {url} -X DELETE
curl -H "Authorization: Bearer $TOKEN" {url} -w '\n'"#
    );

    loop {
        let (socket, _) = listener.accept().await?;
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(async move {
            let server = auto::Builder::new(TokioExecutor::new());
            if let Err(error) = server.serve_connection(TokioIo::new(socket), service).await {
                eprintln!("a connection ended: {error}");
            }
        });
    }
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, BoxError> {
    let user = request.extensions().get::<Verified>().ok_or("no RevocationLayer")?;
    if request.method() == Method::DELETE {
        user.logout().await?;
        return Ok(Response::new("Logged out\n".into()));
    }
    Ok(Response::new(format!("Hello, {}\n", user.subject()).into()))
}
