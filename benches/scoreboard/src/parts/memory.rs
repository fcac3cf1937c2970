//! The memory of an instance and of Redis.

use std::{fs, process::Command};

use futures_util::future::join_all;
use tower_revocation::{Authority, KeyRing, Presented, ScopeKind};

use crate::{
    calls::{ACCEPTED, protected},
    report::Report,
    world::{Roles, World, grant, issue, random_ids},
};

/// The argument that makes this program the instance whose memory is measured.
pub const CHILD: &str = "--fill-an-instance";

pub async fn run(report: &mut Report) {
    if !report.wants(&["memory"]) {
        return;
    }
    let world = World::new(0, 0).await;
    let url = world.redis.url();
    let child = move || Command::new(std::env::current_exe().unwrap()).args([CHILD, &url]).output();
    let output = tokio::task::spawn_blocking(child).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let what = "Memory of a process after 1,000,000 users and 1,000,000 revocations";
    report.figure(what, String::from_utf8_lossy(&output.stdout).trim());

    for (kind, what) in [
        (ScopeKind::Token, "a token id of 36 bytes"),
        (ScopeKind::Subject, "a subject of 36 bytes"),
    ] {
        let world = World::new(0, 0).await;
        let tool = world.builder().without_lease().build().await.unwrap();
        tool.revoke_all(kind, random_ids(100_000)).await.unwrap();
        let records = world.redis.command(&["KEYS", "*records"]);
        let bytes: f64 =
            world.redis.command(&["MEMORY", "USAGE", &records, "SAMPLES", "0"]).parse().unwrap();
        report.figure(
            format!("Redis memory for {what}, log excluded"),
            format!("{:.0} bytes", bytes / 1e5),
        );
    }
}

/// Fills every cache of one instance, and prints the peak memory of this process.
pub async fn fill_an_instance(url: &str) {
    let authority: Authority<Roles> =
        Authority::builder().keys(KeyRing::random()).redis(url).build().await.unwrap();
    let (idle, roles) = (peak_megabytes(), Roles::two());
    for _ in 0..1000 {
        let tokens = issue(&authority, 1000, &roles).await;
        ACCEPTED.mean(&mut protected(&authority), &tokens, 3000).await;
        authority.revoke_all(ScopeKind::Token, random_ids(1000)).await.unwrap();
        let ask_store = async |user| {
            let token = authority.issue(grant(user, &roles)).await.unwrap();
            authority.verify(Presented::new(&token).ask_store()).await.unwrap();
        };
        join_all((0..200).map(|_| ask_store(rand::random::<u32>() as usize))).await;
    }
    println!("{:.0} MB at its peak; {idle:.0} MB at its start", peak_megabytes());
}

fn peak_megabytes() -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("this part needs Linux");
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}
