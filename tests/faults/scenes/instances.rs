use std::{thread::sleep, time::Duration};

use super::{OUTAGE, key};
use crate::{
    report::Report,
    stage::Stage,
    support::{RedisServer, wait_for},
};

/// The registry has one member that is no instance.
fn registered(server: &RedisServer) -> usize {
    server.command(&["HLEN", &key("registry")]).parse::<usize>().unwrap() - 1
}

pub fn kill() -> Report {
    let server = RedisServer::start();
    let mut stage = Stage::new(server.url());
    stage.withdraw().signal("KILL");
    stage.recover();
    wait_for("its registration to be dropped", || registered(&server) == 2);
    stage.finish()
}

/// Requests queue up for it, and it wakes to them with a view that is 3 s old.
pub fn freeze() -> Report {
    let server = RedisServer::start();
    let stage = Stage::new(server.url());
    let instance = stage.traffic.fleet().remove(0);
    instance.signal("STOP");
    sleep(OUTAGE);
    instance.signal("CONT");
    stage.finish()
}

pub fn rolling_restart() -> Report {
    let server = RedisServer::start();
    let stage = Stage::new(server.url());
    for _ in stage.traffic.fleet() {
        stage.withdraw().shut_down();
        assert!(registered(&server) <= 2, "a clean shutdown gives the lease back");
        stage.add_instance();
        sleep(Duration::from_millis(500));
    }
    stage.finish()
}
