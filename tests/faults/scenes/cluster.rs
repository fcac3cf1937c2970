use std::{thread::sleep, time::Duration};

use super::{NO_LONGER, header, key};
use crate::{
    history::Loss,
    report::Report,
    stage::Stage,
    support::{Cluster, RedisServer, wait_for},
};

/// Runs `fault` on the primary that has the records, and `after` on it once it is replaced.
fn fail_over(fault: fn(&mut RedisServer), after: fn(&mut RedisServer)) -> Report {
    let mut cluster = Cluster::with_replicas();
    let mut stage = Stage::new(cluster.url());
    let primary = Cluster::first_owner(cluster.slot(&key("header")));
    let replica = Cluster::replica_of(primary);

    stage.allowing(Loss::Sessions, NO_LONGER, || fault(&mut cluster.nodes[primary]));
    wait_for("the replica to take over", || {
        let others = (0..cluster.nodes.len()).filter(|node| *node != primary);
        cluster.nodes[replica].info("role") == "master"
            && others.into_iter().all(|node| cluster.is_ok(node))
    });
    stage.recover();
    after(&mut cluster.nodes[primary]);
    stage.finish()
}

pub fn kill_primary() -> Report {
    fail_over(RedisServer::kill, RedisServer::restart)
}

pub fn freeze_primary() -> Report {
    fail_over(|primary| primary.freeze(), |primary| primary.thaw())
}

/// Moves the records' slot there and back, key by key, and slots of sessions in between.
pub fn reshard() -> Report {
    let cluster = Cluster::start();
    let mut stage = Stage::new(cluster.url());
    let slot = cluster.slot(&key("header"));
    let home = Cluster::first_owner(slot);
    let away = (home + 1) % cluster.nodes.len();
    let store = header(&cluster.nodes[home], "store");

    for (from, to) in [(home, away), (away, home)] {
        let sessions = cluster.nodes[from].command(&["KEYS", "*:sessions:*"]);
        let mut slots: Vec<usize> = sessions.lines().map(|key| cluster.slot(key)).collect();
        slots.sort_unstable();
        slots.dedup();
        for other in slots.into_iter().filter(|other| *other != slot).take(20) {
            cluster.move_slot(other, from, to, || sleep(Duration::from_millis(30)));
        }
        cluster.move_slot(slot, from, to, || sleep(Duration::from_millis(200)));
        stage.recover();
        assert_eq!(header(&cluster.nodes[to], "store"), store);
    }
    stage.finish()
}
