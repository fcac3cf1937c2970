//! Steady traffic and bulk revocation for `SOAK_SECS` seconds, in which nothing may keep growing.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    history::Outcome,
    instance::{Call, Settings},
    report::Report,
    stage::Stage,
    support::RedisServer,
};

/// Short, so that pruning starts within the warm-up.
const TOKEN_LIFE: Duration = Duration::from_secs(5);
const WARM_UP: Duration = Duration::from_secs(20);
const IDS_PER_SECOND: u64 = 1000;
/// Enough to fill the log and each instance's tail, which stop growing only then.
const IDS_TO_FILL: u64 = 200_000;

/// Each with how much its peak may rise from the first half to the second, beyond a tenth. Redis's
/// list of recent operations, of up to 3 MB, fills and empties over about 17 minutes at this rate.
const GAUGES: [(&str, u64); 4] = [
    ("Memory of the largest instance, kB", 2000),
    ("Connections to Redis", 3),
    ("Redis memory, kB", 1500),
    ("Records", 2 * IDS_PER_SECOND),
];

pub fn soak() -> Report {
    let seconds =
        std::env::var("SOAK_SECS").map_or(40, |text| text.trim().parse().expect("SOAK_SECS"));
    let server = RedisServer::start();
    let stage = Stage::with(Settings { url: server.url(), token_life: Some(TOKEN_LIFE) });
    // The same ids each time, which leaves pruning no backlog that would hide a leak.
    for _ in 0..IDS_TO_FILL / IDS_PER_SECOND {
        assert_eq!(stage.call(Call::RevokeIds(0..IDS_PER_SECOND)), Outcome::Accepted);
    }
    stage.fill_caches();
    peaks(&stage, &server, WARM_UP);

    let half = Duration::from_secs(seconds) / 2;
    let (first, second) = (peaks(&stage, &server, half), peaks(&stage, &server, half));
    for (((name, slack), first), second) in GAUGES.into_iter().zip(first).zip(second) {
        eprintln!("{name}: at most {first} in the first {half:?}, and {second} in the second");
        assert!(second <= first + first / 10 + slack, "it keeps growing");
    }
    stage.finish()
}

fn peaks(stage: &Stage, server: &RedisServer, span: Duration) -> [u64; 4] {
    let (start, mut peaks) = (Instant::now(), [0; 4]);
    while start.elapsed() < span {
        let first = rand::random::<u64>() / 2;
        stage.call(Call::RevokeIds(first..first + IDS_PER_SECOND));
        sleep(Duration::from_secs(1));
        let number = |text: String| text.parse::<u64>().unwrap();
        let sample = [
            stage.traffic.fleet().iter().map(|instance| resident_kb(instance.id)).max().unwrap(),
            number(server.info("connected_clients")) - 1,
            number(server.info("used_memory")) / 1000,
            number(server.command(&["HLEN", &crate::scenes::key("records")])),
        ];
        peaks = std::array::from_fn(|gauge| sample[gauge].max(peaks[gauge]));
    }
    peaks
}

fn resident_kb(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}
