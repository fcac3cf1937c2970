//! A Cluster of three shards.

use super::{RedisServer, wait_for};

const SHARDS: usize = 3;

pub struct Cluster {
    /// The first primaries, and then their replicas in the same order.
    pub nodes: Vec<RedisServer>,
}

impl Cluster {
    pub const SLOTS: usize = 16_384;

    pub fn start() -> Self {
        // With nobody to take over, a slow machine must not be taken for a failure.
        Self::with_nodes(SHARDS, "15000")
    }

    pub fn with_replicas() -> Self {
        Self::with_nodes(2 * SHARDS, "2000")
    }

    pub fn url(&self) -> String {
        let [a, b] = [0, 1].map(|index| self.nodes[index].port());
        format!("redis-cluster://127.0.0.1:{a}?node=127.0.0.1:{b}")
    }

    pub fn slot(&self, key: &str) -> usize {
        self.nodes[0].command(&["CLUSTER", "KEYSLOT", key]).parse().unwrap()
    }

    /// The index of the node that had `slot` at the start.
    pub fn first_owner(slot: usize) -> usize {
        slot * SHARDS / Self::SLOTS
    }

    pub fn assign(node: &RedisServer, slots: impl Iterator<Item = usize>) {
        let slots: Vec<String> = slots.map(|slot| slot.to_string()).collect();
        let slots = slots.iter().map(String::as_str);
        node.command(&["CLUSTER", "ADDSLOTS"].into_iter().chain(slots).collect::<Vec<_>>());
    }

    pub fn replica_of(primary: usize) -> usize {
        primary + SHARDS
    }

    pub fn is_ok(&self, node: usize) -> bool {
        self.nodes[node].command(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
    }

    /// Moves a slot as a reshard does, and calls `midway` after each key that it has moved.
    pub fn move_slot(&self, slot: usize, from: usize, to: usize, midway: impl FnMut()) {
        self.move_keys(slot, from, to, midway);
        let (slot, owner) = (slot.to_string(), id(&self.nodes[to]));
        for node in [to, from] {
            self.nodes[node].command(&["CLUSTER", "SETSLOT", &slot, "NODE", &owner]);
        }
    }

    /// The first half of a move, after which the old node redirects each command by `ASK`.
    pub fn move_keys(&self, slot: usize, from: usize, to: usize, mut midway: impl FnMut()) {
        let (source, target, slot) = (&self.nodes[from], &self.nodes[to], slot.to_string());
        target.command(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source)]);
        source.command(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target)]);
        loop {
            let key = source.command(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"]);
            if key.is_empty() {
                break;
            }
            source.command(&[
                "MIGRATE",
                "127.0.0.1",
                &target.port().to_string(),
                &key,
                "0",
                "30000",
            ]);
            midway();
        }
    }

    fn with_nodes(count: usize, node_timeout: &str) -> Self {
        let arguments = ["--cluster-enabled", "yes", "--cluster-node-timeout", node_timeout];
        let nodes: Vec<_> = (0..count).map(|_| RedisServer::with_arguments(&arguments)).collect();
        for (index, node) in nodes.iter().enumerate() {
            if index < SHARDS {
                Self::assign(
                    node,
                    (0..Self::SLOTS).filter(|slot| Self::first_owner(*slot) == index),
                );
            }
            node.command(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for earlier in &nodes[..index] {
                node.command(&["CLUSTER", "MEET", "127.0.0.1", &earlier.port().to_string()]);
            }
        }
        for (primary, replica) in nodes.iter().zip(&nodes[SHARDS..]) {
            let follow = ["CLUSTER", "REPLICATE", &id(primary)];
            wait_for("the nodes to meet", || replica.try_command(&follow).is_ok());
            primary.wait_for_replica();
        }

        let cluster = Self { nodes };
        for (index, node) in cluster.nodes.iter().enumerate() {
            wait_for("the Cluster to agree", || {
                let replicas = node.command(&["CLUSTER", "NODES"]).matches("slave").count();
                cluster.is_ok(index) && replicas == count - SHARDS
            });
        }
        cluster
    }
}

fn id(node: &RedisServer) -> String {
    node.command(&["CLUSTER", "MYID"])
}
