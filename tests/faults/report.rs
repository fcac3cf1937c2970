//! A scene's verdict, and its row in the table of docs/fault-tests.md.

use std::{collections::HashMap, time::Duration};

use crate::{
    checker,
    history::{History, Outcome, Time},
};

pub const HEADING: &str = "\
| Scene | Calls checked | Unavailable | Longest gap in checks | Longest gap in revocations | Resumed after | Violations |
|---|--:|--:|--:|--:|--:|--:|";

const MUST_RESUME_WITHIN: Duration = Duration::from_secs(10);

pub struct Report {
    pub history: History,
    pub traffic_ended: Time,
    pub resumed_after: Duration,
}

impl Report {
    /// Returns whether the scene has passed.
    pub fn print(&self, name: &str) -> bool {
        let Self { history, resumed_after, .. } = self;
        let violations = checker::violations(history);
        let calls = history.checks.len() + history.revocations.len() + history.logins;

        let mut answers = HashMap::<u32, Vec<Time>>::new();
        for check in &history.checks {
            // Refusals do not count: what is known to be revoked is refused in an outage too.
            if check.outcome == Outcome::Accepted {
                answers.entry(check.instance).or_default().push(check.during.end);
            }
        }
        let check_gap = answers.into_values().map(|times| self.longest_gap(times)).max().unwrap();
        let confirmed = history.revocations.iter().filter(|revocation| revocation.confirmed);
        let revocation_gap = self.longest_gap(confirmed.map(|r| r.during.end).collect());

        let [check_gap, revocation_gap, resumed] =
            [check_gap, revocation_gap, *resumed_after].map(|span| span.as_secs_f64());
        println!(
            "| {name} | {calls} | {} | {check_gap:.1} s | {revocation_gap:.1} s | {resumed:.1} s | {} |",
            history.unavailable,
            violations.len()
        );
        for (violation, check, revocations) in violations.iter().take(5) {
            let (token, losses) = (&history.tokens[check.token], &history.losses);
            eprintln!("{violation:?}: {check:?}\n  {token:?}\n  {revocations:?}\n  {losses:?}");
        }
        violations.is_empty() && *resumed_after <= MUST_RESUME_WITHIN
    }

    fn longest_gap(&self, mut times: Vec<Time>) -> Duration {
        times.retain(|time| *time <= self.traffic_ended);
        times.sort_unstable();
        times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default()
    }
}
