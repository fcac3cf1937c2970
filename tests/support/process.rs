//! Child processes and the ports that they listen on.

use std::{
    fs::File,
    io,
    net::TcpListener,
    process::{Child, Command},
    time::{Duration, Instant},
};

/// A child process, killed on drop.
pub struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(Self)
    }

    pub fn child(&mut self) -> &mut Child {
        &mut self.0
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// Sends a signal such as `STOP`.
    pub fn signal(&self, name: &str) {
        // The shell's own `kill`, since small images have no such program.
        let script = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A free loopback port that no other test takes, even while its server is down.
pub struct Port {
    pub number: u16,
    _lock: File,
}

impl Port {
    /// Below the range of outgoing connections, as is the Cluster bus 10,000 above it.
    pub fn reserve() -> Self {
        let locks = std::env::temp_dir().join("tower-revocation-test-ports");
        std::fs::create_dir_all(&locks).unwrap();
        let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let first = rand::random_range(0..2000);
        (0..2000)
            .map(|step| 12_000 + (first + step) % 2000)
            .find_map(|number| {
                let lock = File::create(locks.join(number.to_string())).ok()?;
                let reserved =
                    lock.try_lock().is_ok() && is_free(number) && is_free(number + 10_000);
                reserved.then_some(Self { number, _lock: lock })
            })
            .expect("no free port from 12000 to 13999")
    }
}

/// Blocks until `condition` holds, and fails the test after a minute.
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
