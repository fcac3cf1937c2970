//! Sealed tokens against the peers.

use std::{hint::black_box, time::Instant};

use bytes::Bytes;
use http::{HeaderValue, Request, header::SET_COOKIE};
use rand::seq::SliceRandom;
use tower::{Layer, service_fn};
use tower_revocation::{Authority, RevocationLayer, SessionCookies};

use crate::{
    calls::{ACCEPTED, BY_COOKIE, Body, REFUSED, breathe, protected, read_subject, tamper},
    peers::{self, Jwts, PrivateCookies},
    report::Report,
    stats::{ROUNDS, interleave, time, timed},
    world::{Roles, World, grant, issue},
};

const CASES: [&str; 12] = [
    "checks",
    "hot",
    "exempt",
    "floor",
    "handle",
    "wide",
    "unseen",
    "vs-private-cookie",
    "vs-redis-check",
    "vs-tower-sessions",
    "forged",
    "issue",
];

pub async fn run(report: &mut Report) {
    if !report.wants(&CASES) {
        return;
    }
    let world = World::usual().await;
    let (authority, issuer, jwts, roles) =
        (world.instance().await, world.instance().await, Jwts::hs256(), Roles::two());
    let (mut ours, mut peer) = (protected(&authority), jwts.service());
    let (hot, peers_hot) = (issue(&issuer, 1000, &roles).await, jwts.issue(1000, &roles).await);
    let redis = peers::connect(&world.redis.url()).await;
    let wants = |report: &Report, case| report.wants(&["checks", case]);

    if wants(report, "hot") {
        let ours = async || ACCEPTED.mean(&mut ours, &hot, 200_000).await;
        report.score(
            "hot",
            8.0,
            interleave(ROUNDS, ours, async || ACCEPTED.mean(&mut peer, &peers_hot, 30_000).await)
                .await,
        );
    }
    if wants(report, "exempt") {
        let layer = authority.layer().exempt(|request| request.uri.path() == "/health");
        let mut exempting = layer.layer(service_fn(read_subject));
        let ours = async || ACCEPTED.mean(&mut exempting, &hot, 200_000).await;
        let peer = async || ACCEPTED.mean(&mut peer, &peers_hot, 30_000).await;
        let (ours, peer) = interleave(ROUNDS, ours, peer).await;
        let measured = format!("{}, {:.1}x `jsonwebtoken`", time(ours), peer / ours);
        report.figure("`hot` on a layer with an exemption", measured);
    }
    if wants(report, "floor") {
        let user = authority.verify(&issuer.issue(grant(0, &roles)).await.unwrap()).await.unwrap();
        let mut no_check = service_fn(|mut request: Request<Body>| {
            request.extensions_mut().insert(user.clone());
            read_subject(request)
        });
        let floor = async || ACCEPTED.mean(&mut no_check, &hot, 200_000).await;
        let peer = async || ACCEPTED.mean(&mut peer, &peers_hot, 30_000).await;
        let (floor, peer) = interleave(ROUNDS, floor, peer).await;
        let measured = format!("{}, {:.1}x `jsonwebtoken`", time(floor), peer / floor);
        report
            .figure("The floor of `hot`: a layer that checks nothing and inserts claims", measured);
    }
    if wants(report, "handle") {
        let tokens: Vec<&str> =
            hot.iter().map(|header| &header.to_str().unwrap()["Bearer ".len()..]).collect();
        let verify = async || {
            per_call(async |user| {
                authority.verify(tokens[user % 1000]).await.unwrap().subject().len()
            })
            .await
        };
        let clock = async || per_call(async |_| size_of_val(&black_box(Instant::now()))).await;
        let (verify, clock) = interleave(ROUNDS, verify, clock).await;
        report.figure(
            "`Authority::verify` of a known token",
            format!("{}, of which {} reads the monotonic clock", time(verify), time(clock)),
        );
    }
    if wants(report, "wide") {
        let (mut wide, mut peers_wide) =
            (issue(&issuer, 100_000, &roles).await, jwts.issue(100_000, &roles).await);
        let ours = async || ACCEPTED.mean(&mut ours, &shuffled(&mut wide), 100_000).await;
        let peer = async || ACCEPTED.mean(&mut peer, &shuffled(&mut peers_wide), 50_000).await;
        report.score("wide", 2.0, interleave(ROUNDS, ours, peer).await);
    }
    let mut commands = 0.0;
    let mut unseen = async || {
        let tokens = issue(&issuer, 30_000, &roles).await;
        let before = world.info("total_commands_processed");
        let time = ACCEPTED.mean(&mut protected(&authority), &tokens, tokens.len()).await;
        commands = f64::max(
            commands,
            (world.info("total_commands_processed") - before) / tokens.len() as f64,
        );
        time
    };
    if wants(report, "unseen") {
        let peer =
            async || ACCEPTED.mean(&mut peer, &jwts.issue(30_000, &roles).await, 30_000).await;
        report.score("unseen", 2.0, interleave(ROUNDS, &mut unseen, peer).await);
    }
    if wants(report, "vs-private-cookie") {
        let cookies = PrivateCookies::new();
        let peer = async || {
            BY_COOKIE
                .mean(&mut cookies.service(), &cookies.issue(30_000, &roles).await, 30_000)
                .await
        };
        report.score("vs-private-cookie", 1.0, interleave(ROUNDS, &mut unseen, peer).await);
    }
    if wants(report, "unseen") {
        report.figure(
            "Redis commands for each `unseen` request, in the worst round",
            format!("{commands:.4}"),
        );
    }
    if wants(report, "vs-redis-check") {
        let peer = jwts.service_with_denylist(redis);
        let ours = async || ACCEPTED.mean_of_many(&ours, &hot, 200_000).await;
        let peer = async || ACCEPTED.mean_of_many(&peer, &peers_hot, 15_000).await;
        report.score("vs-redis-check", 18.0, interleave(ROUNDS, ours, peer).await);
    }
    if wants(report, "vs-tower-sessions") {
        let (peer, peers_cookies) = peers::tower_sessions(redis, 1000).await;
        let (layer, cookies) = cookie_sessions(&authority, 1000).await;
        let mut ours = layer.layer(service_fn(read_subject));
        let mut peer = peer;
        let mut ours = async || BY_COOKIE.mean(&mut ours, &cookies, 200_000).await;
        let one_at_a_time = async || BY_COOKIE.mean(&mut peer, &peers_cookies, 2000).await;
        report.score("vs-tower-sessions", 60.0, interleave(ROUNDS, &mut ours, one_at_a_time).await);
        let overlapping = async || BY_COOKIE.mean_of_many(&peer, &peers_cookies, 6400).await;
        let (ours, peer) = interleave(5, ours, overlapping).await;
        report.figure("`vs-tower-sessions` with 64 in flight", format!("{:.1}x", peer / ours));
    }
    if wants(report, "forged") {
        let [forged, peers_forged] =
            [&hot, &peers_hot].map(|good| good.iter().map(tamper).collect::<Vec<_>>());
        let ours = async || REFUSED.mean(&mut ours, &forged, 50_000).await;
        report.score(
            "forged",
            1.0,
            interleave(ROUNDS, ours, async || REFUSED.mean(&mut peer, &peers_forged, 50_000).await)
                .await,
        );
    }
    if wants(report, "issue") {
        let ours = async || {
            per_call(async |user| authority.issue(grant(user, &roles)).await.unwrap().len()).await
        };
        let peer = async || per_call(async |user| jwts.encode(user, &roles).len()).await;
        report.score("issue", 1.0, interleave(ROUNDS, ours, peer).await);
    }
}

/// In a new order, and laid out in it: a server finds a request's bytes in the cache too.
fn shuffled(values: &mut [HeaderValue]) -> Vec<HeaderValue> {
    values.shuffle(&mut rand::rng());
    let mut all =
        Bytes::from(values.iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().concat());
    values
        .iter()
        .map(|value| HeaderValue::from_maybe_shared(all.split_to(value.len())).unwrap())
        .collect()
}

async fn per_call(call: impl AsyncFn(usize) -> usize) -> f64 {
    const COUNT: usize = 30_000;
    let all = async {
        for user in 0..COUNT {
            assert!(black_box(call(user).await) > 0);
            breathe(user).await;
        }
    };
    timed(all).await / COUNT as f64
}

/// `Cookie` headers as a browser sends them, with all the cookies of a session.
async fn cookie_sessions(
    authority: &Authority<Roles>,
    count: usize,
) -> (RevocationLayer<Roles>, Vec<HeaderValue>) {
    let (cookies, mut headers) = (SessionCookies::new(), Vec::new());
    for user in 0..count {
        let set = cookies.set(&authority.login(grant(user, &Roles::two())).await.unwrap()).unwrap();
        let pairs = set
            .get_all(SET_COOKIE)
            .iter()
            .map(|value| value.to_str().unwrap().split(';').next().unwrap());
        headers.push(pairs.collect::<Vec<_>>().join("; ").try_into().unwrap());
    }
    (authority.layer().cookies(&cookies), headers)
}
