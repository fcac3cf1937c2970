//! What the check costs with two threads, a version source, or a full store.

use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderValue;
use tower_revocation::{Authority, BoxError, VersionSource};

use crate::{
    calls::{ACCEPTED, protected},
    report::Report,
    stats::{ROUNDS, interleave, time},
    world::{Roles, USUAL_RATE, World, issue, runtime},
};

struct Users;

impl VersionSource for Users {
    async fn version(&self, _: &str) -> Result<Option<u64>, BoxError> {
        Ok(Some(7))
    }
}

pub async fn run(report: &mut Report) {
    let roles = Roles::two();
    if report.wants(&["scaling", "threads", "versions"]) {
        let world = World::usual().await;
        let plain = world.instance().await;
        let hot = issue(&plain, 1000, &roles).await;
        if report.wants(&["scaling", "threads"]) {
            let on = async |threads| on_threads(threads, &plain, &hot).await;
            let (one, two) = interleave(ROUNDS, async || on(1).await, async || on(2).await).await;
            let (alone, together) =
                interleave(ROUNDS, async || bare_loop(1), async || bare_loop(2)).await;
            let measured = format!(
                "{:.2}x the rate of one (a loop that shares nothing: {:.2}x)",
                2.0 * one / two,
                2.0 * alone / together
            );
            report.figure("`hot` on two threads", measured);
        }
        if report.wants(&["scaling", "versions"]) {
            let versioned =
                world.builder().versions(Users, Duration::from_secs(60)).build().await.unwrap();
            let with_versions = issue(&versioned, 1000, &roles).await;
            let without = async || ACCEPTED.mean(&mut protected(&plain), &hot, 200_000).await;
            let with =
                async || ACCEPTED.mean(&mut protected(&versioned), &with_versions, 200_000).await;
            let (without, with) = interleave(ROUNDS, without, with).await;
            report.figure(
                "`hot` with a cached version",
                format!("{}, {:.2} of the rate without", time(with), without / with),
            );
        }
    }
    if report.wants(&["scaling", "full-store"]) {
        let worlds = [World::new(0, USUAL_RATE).await, World::new(1_000_000, USUAL_RATE).await];
        let [empty, full] = [worlds[0].instance().await, worlds[1].instance().await];
        let hot = [issue(&empty, 1000, &roles).await, issue(&full, 1000, &roles).await];
        let known = async |authority, tokens| {
            ACCEPTED.mean(&mut protected(authority), tokens, 200_000).await
        };
        let unseen = async |authority| {
            ACCEPTED
                .mean(&mut protected(authority), &issue(authority, 30_000, &roles).await, 30_000)
                .await
        };
        for (case, (empty, full)) in [
            (
                "hot",
                interleave(
                    ROUNDS,
                    async || known(&empty, &hot[0]).await,
                    async || known(&full, &hot[1]).await,
                )
                .await,
            ),
            (
                "unseen",
                interleave(ROUNDS, async || unseen(&empty).await, async || unseen(&full).await)
                    .await,
            ),
        ] {
            let measured = format!("{:.2}x the time with an empty store", full / empty);
            report.figure(format!("`{case}` with 1,000,000 revocations stored"), measured);
        }
    }
}

/// The slowest thread's time for a call, when each makes the same number with the same tokens.
async fn on_threads(threads: usize, authority: &Authority<Roles>, tokens: &[HeaderValue]) -> f64 {
    let thread = |index: usize| {
        // As in a server, each request's header has its own bytes.
        let mut own: Vec<_> =
            tokens.iter().map(|token| HeaderValue::from_bytes(token.as_bytes()).unwrap()).collect();
        own.rotate_left(index * tokens.len() / threads);
        let mut service = protected(authority);
        tokio::task::spawn_blocking(move || {
            runtime().block_on(ACCEPTED.mean(&mut service, &own, 300_000))
        })
    };
    join_all((0..threads).map(thread)).await.into_iter().map(Result::unwrap).fold(0.0, f64::max)
}

/// How this machine's two cores scale at best, on work of the same kind.
fn bare_loop(threads: usize) -> f64 {
    let work = || {
        let mut service = tower::service_fn(|_| crate::calls::answer("user-"));
        runtime().block_on(ACCEPTED.mean(&mut service, &[crate::calls::bearer("token")], 500_000))
    };
    let running: Vec<_> = (0..threads).map(|_| std::thread::spawn(work)).collect();
    running.into_iter().map(|thread| thread.join().unwrap()).fold(0.0, f64::max)
}
