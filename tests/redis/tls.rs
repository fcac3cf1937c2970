//! TLS. The certificates last until 2120; `loopback.pem` names 127.0.0.1 and is signed by `ca.pem`.

use super::{support::*, *};

const CA: &str = include_str!("certificates/ca.pem");
const CERTIFICATE: &str = include_str!("certificates/loopback.pem");
const KEY: &str = include_str!("certificates/loopback-key.pem");

/// A server, and the port on which it speaks TLS.
fn start(asks_clients: &str) -> (RedisServer, Port) {
    let (port, dir) =
        (Port::reserve(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/redis/certificates"));
    let config = format!(
        "save \"\"\ntls-port {}\ntls-auth-clients {asks_clients}\ntls-ca-cert-file \"{dir}/ca.pem\"\n\
         tls-cert-file \"{dir}/loopback.pem\"\ntls-key-file \"{dir}/loopback-key.pem\"\n",
        port.number
    );
    (RedisServer::with_config(&config, &[]), port)
}

fn url(scheme: &str, host: &str, port: &Port) -> Redis {
    Redis::url(format!("{scheme}://{host}:{}", port.number))
}

#[tokio::test]
async fn a_private_ca_and_a_client_certificate_work() {
    let (_server, port) = start("yes");
    let anonymous = url("rediss", "127.0.0.1", &port).root_certificates(CA.replace('\n', "\r\n"));
    let authority = instance(anonymous.clone().client_certificate(CERTIFICATE, KEY)).await;
    do_the_main_job(&authority, &authority, "alice").await;

    let error = start_error(anonymous).await;
    assert!(error.contains("TLS"), "{error}");
}

#[tokio::test]
async fn a_wrong_certificate_is_named() {
    let (server, port) = start("no");
    let secure = || url("rediss", "127.0.0.1", &port);
    for (redis, cause) in [
        (secure(), "ertificate"),
        (secure().root_certificates(include_str!("certificates/other-ca.pem")), "UnknownIssuer"),
        (url("rediss", "localhost", &port).root_certificates(CA), "NotValidForName"),
        (secure().root_certificates("ca.pem"), "root certificates"),
        (secure().root_certificates(CA).client_certificate(CERTIFICATE, CA), "client key"),
        (Redis::url(server.url()).root_certificates(CA), "rediss"),
        (url("redis", "127.0.0.1", &port), "rediss"),
    ] {
        let error = start_error(redis).await;
        assert!(error.contains(cause), "{cause}: {error}");
    }
    assert_eq!(server.command(&["DBSIZE"]), "0");
}
