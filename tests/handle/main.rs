//! The handle, over several instances that share a store.

#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod fleet;

mod configuration;
mod events;
mod keys;
mod leases;
mod one_time;
mod outage;
mod revoking;
mod sessions;
mod streams;
mod tokens;
mod versions;
