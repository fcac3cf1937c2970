//! Confirmation, cold starts and the load on Redis, as the fleet grows.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_revocation::ScopeKind;

use crate::{
    report::Report,
    stats::{spread, timed},
    world::{Revoker, USUAL_RATE, USUAL_REVOCATIONS, World, random_ids},
};

pub async fn run(report: &mut Report) {
    if !report.wants(&["fleet"]) {
        return;
    }
    let world = World::new(0, 0).await;
    let mut fleet = Vec::new();
    for size in [3, 10, 100] {
        while fleet.len() < size {
            fleet.push(world.instance().await);
        }
        let mut times = Vec::new();
        for user in 0..100 {
            let revoking = fleet[user % size].revoke_subject(format!("user-{user}"));
            times.push(timed(async { assert_eq!(revoking.await.unwrap().confirmed, size) }).await);
            sleep(Duration::from_millis(5)).await;
        }
        report.figure(format!("A confirmed revocation, {size} instances"), spread(times));
        if size >= 10 {
            let idle = load(&world).await;
            let _revoker = Revoker::start(&world.redis, USUAL_RATE);
            let measured =
                format!("idle: {idle}; with 10 revocations a second: {}", load(&world).await);
            report.figure(format!("Load on Redis, {size} instances"), measured);
        }
    }
    drop(fleet);

    // One event for each, as a running fleet leaves them, is the most that a start has to read.
    let world = World::new(0, 0).await;
    let tool = world.builder().without_lease().build().await.unwrap();
    let client = async |_| {
        for _ in 0..USUAL_REVOCATIONS / 1000 {
            tool.revoke_all(ScopeKind::Token, random_ids(1)).await.unwrap();
        }
    };
    join_all((0..1000).map(client)).await;
    let start = |_| {
        let builder = world.builder();
        let started =
            async { timed(async { assert!(builder.build().await.unwrap().health().ready) }).await };
        tokio::task::spawn_blocking(|| crate::world::runtime().block_on(started))
    };
    for count in [1, 20] {
        let times = join_all((0..count).map(start)).await.into_iter().map(Result::unwrap).collect();
        report.figure(
            format!("Cold start of {count} at once, after 100,000 single revocations"),
            spread(times),
        );
    }
}

async fn load(world: &World) -> String {
    const SECONDS: f64 = 3.0;
    let read = || {
        let scripts = world.redis.info("cmdstat_evalsha");
        let scripts: f64 = scripts.split(['=', ',']).nth(1).unwrap().parse().unwrap();
        (scripts, world.info("used_cpu_sys") + world.info("used_cpu_user"))
    };
    let before = read();
    sleep(Duration::from_secs_f64(SECONDS)).await;
    let after = read();
    let (scripts, share) = ((after.0 - before.0) / SECONDS, 100.0 * (after.1 - before.1) / SECONDS);
    format!("{scripts:.0} scripts a second, {share:.1}% of a core")
}
