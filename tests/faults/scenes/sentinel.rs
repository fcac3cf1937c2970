use std::time::Duration;

use super::{NO_LONGER, key};
use crate::{
    history::Loss,
    report::Report,
    stage::Stage,
    support::{SentinelGroup, wait_for},
};

/// How long after a switch is announced instances may stay on the old primary.
const FOLLOWING: Duration = Duration::from_secs(2);

fn start() -> (SentinelGroup, Stage) {
    let group = SentinelGroup::start();
    let stage = Stage::new(group.url());
    (group, stage)
}

fn await_promotion(group: &SentinelGroup, stage: &mut Stage) {
    wait_for("Sentinel to promote the replica", || group.primary() == 1);
    stage.recover();
}

pub fn kill_primary() -> Report {
    let (mut group, mut stage) = start();
    stage.allowing(Loss::Sessions, NO_LONGER, || group.servers[0].kill());
    await_promotion(&group, &mut stage);
    stage.finish()
}

/// The old primary wakes up believing that it still is one, and runs the commands that waited.
pub fn freeze_primary() -> Report {
    let (group, mut stage) = start();
    stage.allowing(Loss::Sessions, NO_LONGER, || group.servers[0].freeze());
    await_promotion(&group, &mut stage);
    group.servers[0].thaw();
    stage.finish()
}

pub fn promote_stale_replica() -> Report {
    let (mut group, mut stage) = start();
    // The primary has no password, so a replica that offers one cannot come back.
    group.servers[1].command(&["CONFIG", "SET", "masterauth", "wrong"]);
    group.servers[0].command(&["CLIENT", "KILL", "TYPE", "replica"]);
    stage.await_revocations();
    stage.allowing(Loss::Sessions, NO_LONGER, || group.servers[0].kill());
    await_promotion(&group, &mut stage);
    assert!(group.servers[1].command(&["XRANGE", &key("log"), "-", "+"]).contains("repair\n1"));
    stage.finish()
}

pub fn fail_over_by_hand() -> Report {
    let (group, mut stage) = start();
    stage.allowing(Loss::Sessions, FOLLOWING, || {
        stage.allowing(Loss::SinglePrimary, FOLLOWING, || group.fail_over());
    });
    stage.recover();
    std::thread::sleep(FOLLOWING);
    stage.finish()
}
