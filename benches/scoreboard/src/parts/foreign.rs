//! Other issuers' tokens against the libraries that check them today.

use std::process::Command;

use serde::Deserialize;
use tower_revocation::{Iron, Jwt};

use crate::{
    calls::{ACCEPTED, bearer, protected},
    peers::{Jwts, SECRET},
    report::Report,
    stats::{ROUNDS, interleave, percentile, spread, time},
    world::{Roles, World},
};

#[derive(Deserialize)]
struct NodeRound {
    ns: f64,
    seals: Vec<String>,
}

pub async fn run(report: &mut Report) {
    if !report.wants(&["foreign", "jwt-hot", "jwt-es256-hot", "iron-cold"]) {
        return;
    }
    let world = World::usual().await;
    let es256 = Jwts::es256();
    for (case, target, jwts, format, peers_calls) in [
        ("jwt-hot", 5.0, Jwts::hs256(), Jwt::secret(SECRET), 30_000),
        ("jwt-es256-hot", 50.0, es256, Jwt::jwk(es256.jwk()), 1000),
    ] {
        if report.wants(&["foreign", case]) {
            let authority =
                world.builder().accept(format.unwrap().same_subjects()).build().await.unwrap();
            let (mut ours, mut peer) = (protected(&authority), jwts.service());
            let tokens = jwts.issue(1000, &Roles::two()).await;
            let ours = async || ACCEPTED.mean(&mut ours, &tokens, 200_000).await;
            let peer = async || ACCEPTED.mean(&mut peer, &tokens, peers_calls).await;
            report.score(case, target, interleave(ROUNDS, ours, peer).await);
        }
    }
    if report.wants(&["foreign", "iron-cold"]) {
        iron_cold(report, &world).await;
    }
}

/// The peer only opens, so the case is a seal whose text is new and whose records are cached. A
/// seal with a new id waits for Redis too, which is reported beside it.
async fn iron_cold(report: &mut Report, world: &World) {
    let authority = world.builder().accept(Iron::password(SECRET).unwrap()).build().await.unwrap();
    let mut service = protected(&authority);
    let (mut ours, mut peer, mut batched, mut one_by_one) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for _ in 0..5 {
        let node = || {
            Command::new("node").args(["benches/scoreboard/node/iron.js", SECRET, "4000"]).output()
        };
        let output = tokio::task::spawn_blocking(node).await.unwrap().unwrap();
        let round: NodeRound =
            serde_json::from_slice(&output.stdout).expect("the output of iron.js");
        peer.push(round.ns);

        let spelled = |suffix| {
            round.seals.iter().map(|seal| bearer(&format!("{seal}{suffix}"))).collect::<Vec<_>>()
        };
        let (plain, as_iron_session) = (spelled(""), spelled("~2"));
        let (many, single) = plain.split_at(3200);
        batched.push(ACCEPTED.mean_of_many(&service, many, many.len()).await);
        one_by_one.extend(ACCEPTED.each(&mut service, single, single.len()).await);
        ours.push(ACCEPTED.mean(&mut service, &as_iron_session, as_iron_session.len()).await);
    }
    report.score("iron-cold", 15.0, (percentile(&mut ours, 50), percentile(&mut peer, 50)));
    let measured = format!(
        "{}; {} each with 64 in flight",
        spread(one_by_one),
        time(percentile(&mut batched, 50))
    );
    report.figure("An Iron seal with a new id, which asks Redis", measured);
}
