//! Faults on real processes, under traffic. `.ci/faults` runs them; docs/fault-tests.md explains them.
//!
//! Arguments select scenes by a part of their name. The program starts copies of itself as instances.

#![allow(unreachable_pub)]

mod checker;
mod fleet;
mod history;
mod instance;
mod report;
mod scenes;
mod soak;
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod traffic;

use std::{panic::catch_unwind, process::ExitCode};

fn main() -> ExitCode {
    if let Ok(settings) = std::env::var(instance::SETTINGS) {
        instance::serve(&settings);
        return ExitCode::SUCCESS;
    }
    let filters: Vec<String> = std::env::args().skip(1).collect();
    let is_chosen =
        |name: &str| filters.is_empty() || filters.iter().any(|part| name.contains(part));
    let chosen: Vec<_> = scenes::ALL.iter().filter(|(name, _)| is_chosen(name)).collect();
    assert!(!chosen.is_empty(), "no scene's name has any of {filters:?} in it");

    println!("{}", report::HEADING);
    let mut failed = Vec::new();
    for (name, scene) in chosen {
        if !catch_unwind(scene).is_ok_and(|report| report.print(name)) {
            failed.push(name);
        }
    }
    if failed.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("failed: {failed:?}");
    ExitCode::FAILURE
}
