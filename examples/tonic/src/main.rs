//! The layer on a tonic server: `cargo run -p tonic-example`.

use tower_revocation::{Authority, BoxError, KeyRing};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let authority: Authority = Authority::builder().keys(KeyRing::random()).build().await?;
    let listen = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:50051".into());
    let listener = tokio::net::TcpListener::bind(listen).await?;

    let (address, token) = (listener.local_addr()?, authority.issue("alice").await?);
    let protos = concat!(env!("CARGO_MANIFEST_DIR"), "/proto");
    println!(
        r#"Listening on {address}. In another terminal, open a stream, log out, and see it end:

call() {{ grpcurl -plaintext -import-path '{protos}' -proto greeter.proto -H 'authorization: Bearer {token}' {address} "example.Greeter/$1"; }}
call Watch &
call Logout"#
    );
    Ok(tonic_example::serve(authority, listener).await?)
}
