//! The examples, as processes and from outside.

mod configuration;
mod foreign;
mod harness;
mod routes;
mod short_examples;
#[path = "../support/mod.rs"]
mod support;
