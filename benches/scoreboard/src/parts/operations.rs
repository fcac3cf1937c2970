//! Logins, refreshes, redemptions, listings, bulk revocation and the cutting of streams.

use std::time::Instant;

use futures_util::future::join_all;
use tower_revocation::{Authority, Grant, ScopeKind};

use crate::{
    report::Report,
    stats::{nanos, percentile, spread, time, timed},
    world::{Roles, World, grant, random_ids},
};

const IN_FLIGHT: usize = 64;

pub async fn run(report: &mut Report) {
    if !report.wants(&["operations"]) {
        return;
    }
    let world = World::usual().await;
    let (a, b, roles) = (world.instance().await, world.instance().await, Roles::two());

    let refreshing = async |user| {
        let (mut pair, mut times) = (a.login(grant(user, &roles)).await.unwrap(), Vec::new());
        for _ in 0..400 {
            times.push(timed(async { pair = a.refresh(&pair.refresh_token).await.unwrap() }).await);
        }
        times
    };
    report.figure("Refreshes, 64 in flight", rate_of(refreshing).await);

    let redeeming = async |user| {
        let mut times = Vec::new();
        for _ in 0..100 {
            let link = a.issue_one_time("reset", Grant::new(format!("user-{user}"))).await.unwrap();
            times.push(timed(async { b.redeem::<()>("reset", &link).await.unwrap() }).await);
        }
        times
    };
    report.figure("Redemptions, 64 in flight, 2 instances", rate_of(redeeming).await);

    for count in [10, 10_000] {
        sessions(report, &a, count).await;
    }
    streams(report, &a, &b).await;

    let mut rates = Vec::new();
    for _ in 0..3 {
        let ids: Vec<String> = random_ids(100_000).collect();
        rates.push(
            1e14 / timed(async { a.revoke_all(ScopeKind::Token, &ids).await.unwrap() }).await,
        );
    }
    report.figure(
        "Bulk revocation, confirmed by 2 instances",
        format!("{:.0} ids a second", percentile(&mut rates, 50)),
    );
}

async fn rate_of(client: impl AsyncFn(usize) -> Vec<f64>) -> String {
    let start = Instant::now();
    let times = join_all((0..IN_FLIGHT).map(|user| client(user))).await.concat();
    format!("{:.0} a second; {}", times.len() as f64 / start.elapsed().as_secs_f64(), spread(times))
}

async fn sessions(report: &mut Report, authority: &Authority<Roles>, count: usize) {
    let (subject, mut logins, mut listings) = (format!("has-{count}"), Vec::new(), Vec::new());
    for _ in 0..count {
        let grant = Grant::new(&subject).claims(Roles::two()).label("Firefox on Linux");
        logins.push(timed(async { authority.login(grant).await.unwrap() }).await);
    }
    for _ in 0..20 {
        listings.push(
            timed(async { assert_eq!(authority.sessions(&subject).await.unwrap().len(), count) })
                .await,
        );
    }
    let logout = timed(async { authority.revoke_subject(&subject).await.unwrap() }).await;
    let measured = format!(
        "login {}; listing {}; logout everywhere {}",
        spread(logins),
        spread(listings),
        time(logout)
    );
    report.figure(format!("A subject with {count} sessions"), measured);
}

async fn streams(report: &mut Report, revoker: &Authority<Roles>, server: &Authority<Roles>) {
    let mut streams = Vec::new();
    for user in 0..10_200 {
        let token = server.issue(grant(user, &Roles::two()).group("tenant")).await.unwrap();
        let ended = server.verify(&token).await.unwrap().ended();
        streams.push(tokio::spawn(async { (ended.await, Instant::now()).1 }));
    }
    let mut times = Vec::new();
    for (user, stream) in streams.drain(..200).enumerate() {
        let start = Instant::now();
        revoker.revoke_subject(format!("user-{user}")).await.unwrap();
        times.push(nanos(stream.await.unwrap() - start));
    }
    report.figure("Ending one of 10,000 streams, from the start of the call", spread(times));

    let start = Instant::now();
    revoker.revoke_group("tenant").await.unwrap();
    let times = join_all(streams).await.into_iter().map(|ended| nanos(ended.unwrap() - start));
    report.figure("Ending all of 10,000 streams", spread(times.collect()));
}
