//! The Redis store on real servers and topologies.

#![cfg(feature = "redis")]

#[path = "../support/mod.rs"]
mod support;
