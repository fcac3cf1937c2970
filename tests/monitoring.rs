//! Metrics and log events. The recorder and the subscriber are the process's, so this is one test.

#[path = "support/mod.rs"]
mod support;

use std::{fs, time::Duration};

use metrics_exporter_prometheus::PrometheusBuilder;
use support::RedisServer;
use tower::{Layer, ServiceExt};
use tower_revocation::{Authority, KeyRing, Presented};

#[tokio::test]
async fn an_incident_shows_in_the_metrics_and_the_log() {
    let recorder = PrometheusBuilder::new().install_recorder().unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(log.reopen().unwrap())
        .init();
    let value = |name: &str, labels: &[&str]| -> Option<f64> {
        let page = recorder.render();
        let is_it = |line: &&str| {
            line.split(['{', ' ']).next() == Some(&format!("tower_revocation_{name}"))
                && labels.iter().all(|label| line.contains(&format!("=\"{label}\"")))
        };
        page.lines().find(is_it)?.rsplit(' ').next()?.parse().ok()
    };
    let until = async |name: &str, labels: &[&str], wanted: f64| {
        for _ in 0..3000 {
            if value(name, labels) == Some(wanted) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("{name} never became {wanted}:\n{}", recorder.render());
    };

    let mut redis = RedisServer::start();
    let builder = Authority::builder()
        .keys(KeyRing::random())
        .redis(redis.url())
        .refresh_grace(Duration::ZERO);
    let auth: Authority = builder.build().await.unwrap();
    let pair = auth.login("alice").await.unwrap();
    assert!(auth.verify("nonsense").await.is_err());
    auth.verify(Presented::new(&pair.access_token).ask_store()).await.unwrap();
    let inner = tower::service_fn(async |_| Ok::<_, ()>(http::Response::new(())));
    auth.layer().layer(inner).oneshot(http::Request::new(())).await.unwrap();
    assert_eq!(value("checks_total", &["memory", "missing"]), Some(1.0));
    assert_eq!(value("checks_total", &["memory", "malformed"]), Some(1.0));
    assert_eq!(value("checks_total", &["store", "accepted"]), Some(1.0));
    assert_eq!(value("check_seconds_count", &["store"]), Some(1.0));

    redis.command(&["SAVE"]);
    auth.refresh(&pair.refresh_token).await.unwrap();
    auth.refresh(&pair.refresh_token).await.unwrap_err();
    auth.revoke_subject("bob").because("a\nleak").await.unwrap();
    assert_eq!(value("refresh_reuses_total", &[]), Some(1.0));
    assert_eq!(value("revocations_total", &["session", "confirmed"]), Some(1.0));
    assert_eq!(value("revocation_seconds_count", &["confirmed"]), Some(2.0));
    for (name, wanted) in
        [("records", 2.0), ("instances", 1.0), ("log_lag", 0.0), ("lease_held", 1.0)]
    {
        until(name, &[], wanted).await;
    }

    redis.kill();
    until("lease_held", &[], 0.0).await;
    auth.revoke_subject("carol").await.unwrap_err();
    assert_eq!(value("revocations_total", &["subject", "failed"]), Some(1.0));
    redis.restart();
    until("repairs_total", &["rewrite"], 2.0).await;
    until("lease_held", &[], 1.0).await;

    let log = fs::read_to_string(log.path()).unwrap();
    for event in ["used twice", r#"reason="a\nleak""#, "lease lost", "not confirmed", "rolled back"]
    {
        assert!(log.contains(event), "{event} is not in:\n{log}");
    }
    assert!(!log.contains("tr1."));
}
