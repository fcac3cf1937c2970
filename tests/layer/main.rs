//! The layer, from outside: requests go to instance B while instance A issues and revokes.

mod bearer;
mod cookies;
mod extractor;
mod grpc;
mod harness;
mod options;
mod origins;
mod outage;
mod own_response;
mod renewal;
mod stack;
mod streams;
#[path = "../support/mod.rs"]
mod support;
