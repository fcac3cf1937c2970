use tower_revocation::{Authority, OutagePolicy, Presented};

use crate::fleet::*;

#[tokio::test]
async fn by_default_an_outage_is_unavailable_for_every_call() {
    let site = Site::redis();
    let a: Authority = site.builder().deadline(SECOND / 2).build().await.unwrap();
    let (pair, revoked) = (a.login("alice").await.unwrap(), a.issue("bob").await.unwrap());
    let link = a.issue_one_time("reset", "alice").await.unwrap();
    a.revoke_subject("bob").await.unwrap();

    site.server().freeze();
    eventually("the lease has ended", async || !a.health().leased).await;
    assert_eq!(a.verify(&pair.access_token).await.reason(), UNAVAILABLE);
    assert_eq!(a.verify(&revoked).await.reason(), REVOKED);
    assert_eq!(a.issue("alice").await.reason(), UNAVAILABLE);
    assert_eq!(a.refresh(&pair.refresh_token).await.reason(), UNAVAILABLE);
    assert_eq!(a.redeem::<()>("reset", &link).await.reason(), UNAVAILABLE);
    assert_eq!(a.revoke_subject("carol").await.reason(), UNAVAILABLE);

    site.server().thaw();
    eventually("the lease is back", async || a.health().leased).await;
    assert_eq!(a.refresh(&pair.refresh_token).await.reason(), GOOD);
    assert_eq!(a.redeem::<()>("reset", &link).await.reason(), GOOD);
}

#[tokio::test]
async fn permissive_policies_still_refuse_what_is_known_to_be_revoked() {
    let site = Site::redis();
    let a = site.instance().await;
    let with = async |policy| {
        site.behind_proxy(|builder| builder.on_outage(policy).deadline(SECOND / 2)).await
    };
    let (last_known, first_link) = with(OutagePolicy::DangerouslyServeLastKnown(MINUTE)).await;
    let (allowing, second_link) = with(OutagePolicy::DangerouslyAllowAuthentic).await;
    let (good, revoked) = (a.login("alice").await.unwrap(), a.issue("bob").await.unwrap());
    a.revoke_subject("bob").await.unwrap();

    first_link.silence();
    second_link.silence();
    a.revoke_subject("carol").await.unwrap();
    let newer = a.issue("carol").await.unwrap();
    for instance in [&last_known, &allowing] {
        assert_eq!(instance.verify(&good.access_token).await.reason(), GOOD);
        assert_eq!(instance.verify(&revoked).await.reason(), REVOKED);
        assert_eq!(
            instance.verify(Presented::new(&good.access_token).ask_store()).await.reason(),
            UNAVAILABLE
        );
        assert_eq!(instance.refresh(&good.refresh_token).await.reason(), UNAVAILABLE);
    }
    assert_eq!(last_known.verify(&newer).await.reason(), UNAVAILABLE);
    assert_eq!(allowing.verify(&newer).await.reason(), GOOD);

    site.clock.advance(2 * MINUTE);
    assert_eq!(last_known.verify(&good.access_token).await.reason(), UNAVAILABLE);
    assert_eq!(allowing.verify(&good.access_token).await.reason(), GOOD);
}

#[tokio::test]
async fn an_instance_can_start_unready() {
    let site = Site::redis();
    let token = site.instance().await.issue("alice").await.unwrap();
    site.server().freeze();

    let b: Authority = site.builder().start_unready().deadline(SECOND / 2).build().await.unwrap();
    assert!(!b.health().ready);
    assert_eq!(b.verify(&token).await.reason(), UNAVAILABLE);

    site.server().thaw();
    eventually("b is ready", async || b.health().leased).await;
    assert_eq!(b.verify(&token).await.reason(), GOOD);
}
