//! Inputs and conditions that are far from the usual.

use std::time::Duration;

use tower_revocation::ScopeKind;

use crate::{
    calls::{ACCEPTED, REFUSED, protected, tamper},
    peers::Jwts,
    report::Report,
    stats::{spread, time, timed},
    support::Proxy,
    world::{Revoker, Roles, World, grant, issue, random_ids},
};

pub async fn run(report: &mut Report) {
    if !report.wants(&["untuned"]) {
        return;
    }
    let world = World::usual().await;
    let (authority, jwts, roles) = (world.instance().await, Jwts::hs256(), Roles::two());
    let mut ours = protected(&authority);

    for bytes in [50, 4096] {
        let claims = Roles::of_size(bytes);
        let tokens = issue(&authority, 10_000, &claims).await;
        let unseen = spread(ACCEPTED.each(&mut ours, &tokens, tokens.len()).await);
        let known = spread(ACCEPTED.each(&mut ours, &tokens[..200], 200_000).await);
        let peer = spread(
            ACCEPTED.each(&mut jwts.service(), &jwts.issue(1000, &claims).await, 10_000).await,
        );
        report.figure(
            format!("Claims of {bytes} bytes"),
            format!("known {known}; unseen {unseen}; `jsonwebtoken` {peer}"),
        );
    }

    let million = issue(&authority, 1_000_000, &roles).await;
    report.figure(
        "1,000,000 live tokens in turn",
        spread(ACCEPTED.each(&mut ours, &million, 2_000_000).await),
    );
    let forged: Vec<_> = million[..200_000].iter().map(tamper).collect();
    report.figure(
        "A flood of forged tokens",
        spread(REFUSED.each(&mut ours, &forged, forged.len()).await),
    );

    let younger = world.instance().await;
    let times = ACCEPTED.each(&mut protected(&younger), &million[..100_000], 100_000).await;
    report.figure("Tokens older than the instance", spread(times));
    younger.shutdown().await;

    {
        let _revoker = Revoker::start(&world.redis, 1000);
        let unseen = spread(ACCEPTED.each(&mut ours, &million, million.len()).await);
        let known = spread(ACCEPTED.each(&mut ours, &million[..1000], 3_000_000).await);
        report
            .figure("During 1,000 revocations a second", format!("known {known}; unseen {unseen}"));
    }

    authority.revoke_all(ScopeKind::Token, random_ids(25_000)).await.unwrap();
    let younger = world.instance().await;
    let one_by_one = spread(ACCEPTED.each(&mut protected(&younger), &million[..5000], 5000).await);
    let many =
        time(ACCEPTED.mean_of_many(&protected(&younger), &million[5000..69_000], 64_000).await);
    report.figure(
        "Tokens older than the instance and 20,000 revocations, first sight",
        format!("{one_by_one}; {many} each with 64 in flight"),
    );
    drop(million);

    let proxy = Proxy::start(&world.redis);
    let far = world.builder().redis(proxy.url()).build().await.unwrap();
    proxy.delay(Duration::from_millis(1));
    let unseen = spread(
        ACCEPTED.each(&mut protected(&far), &issue(&far, 100_000, &roles).await, 100_000).await,
    );
    let (mut refreshes, mut revocations) = (Vec::new(), Vec::new());
    for user in 0..50 {
        let pair = far.login(grant(user, &roles)).await.unwrap();
        refreshes.push(timed(async { far.refresh(&pair.refresh_token).await.unwrap() }).await);
        revocations.push(timed(async { far.logout(&pair.access_token).await.unwrap() }).await);
    }
    let measured =
        format!("unseen {unseen}; refresh {}; logout {}", spread(refreshes), spread(revocations));
    report.figure("Redis behind a proxy that adds 1 to 2 ms each way", measured);
}
