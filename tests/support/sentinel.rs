//! A primary, its replica and three Sentinels.

use super::{RedisServer, wait_for};

pub struct SentinelGroup {
    pub servers: Vec<RedisServer>,
    pub sentinels: Vec<RedisServer>,
}

impl SentinelGroup {
    pub const NAME: &str = "main";

    pub fn start() -> Self {
        let primary = RedisServer::start();
        let replica = primary.start_replica();
        let (name, port) = (Self::NAME, primary.port());
        let config = format!(
            "sentinel monitor {name} 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds {name} 1500\n\
             sentinel failover-timeout {name} 4000\n"
        );
        let sentinels: Vec<_> =
            (0..3).map(|_| RedisServer::with_config(&config, &["--sentinel"])).collect();
        for sentinel in &sentinels {
            wait_for("the Sentinels to meet", || {
                sentinel.command(&["INFO"]).contains("slaves=1,sentinels=3")
            });
        }
        Self { servers: vec![primary, replica], sentinels }
    }

    pub fn url(&self) -> String {
        let [a, b, c] =
            [0, 1, 2].map(|index| format!("127.0.0.1:{}", self.sentinels[index].port()));
        format!("redis-sentinel://{a}?sentinelServiceName={}&node={b}&node={c}", Self::NAME)
    }

    /// The index in `servers` of the primary that the first Sentinel names.
    pub fn primary(&self) -> usize {
        let address =
            self.sentinels[0].command(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::NAME]);
        let is_named = |server: &RedisServer| address.ends_with(&server.port().to_string());
        self.servers.iter().position(is_named).unwrap()
    }

    /// Promotes the replica although the primary is well. Returns once the switch is announced.
    pub fn fail_over(&self) {
        let old = self.primary();
        wait_for("the failover", || {
            // It is refused while one is in progress, or before the replica has been examined.
            let _ = self.sentinels[0].try_command(&["SENTINEL", "FAILOVER", Self::NAME]);
            self.primary() != old
        });
    }
}
