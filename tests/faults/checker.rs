//! Holds a history against the promises.

use std::collections::HashMap;

use super::history::{Check, History, Loss, Outcome, Revocation, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// Promises 1 and 4: accepted, although a revocation of it had returned.
    RevokedAccepted,
    /// Promises 2 and 3: refused, although nothing can have revoked it.
    GoodRefused,
    /// Promise 3: no answer within the deadline.
    Late,
}

pub fn violations(history: &History) -> Vec<(Violation, &Check, Vec<&Revocation>)> {
    let mut by_target = HashMap::<Target, Vec<&Revocation>>::new();
    for revocation in &history.revocations {
        by_target.entry(revocation.target).or_default().push(revocation);
    }
    let judged = history.checks.iter().filter_map(|check| {
        let token = &history.tokens[check.token];
        let targets = [
            Target::Token(check.token),
            Target::Session(token.session),
            Target::Subject(token.subject),
        ];
        // A refresh token has an id of its own.
        let targets = &targets[usize::from(check.is_refresh)..];
        let revocations: Vec<_> =
            targets.iter().filter_map(|target| by_target.get(target)).flatten().copied().collect();
        Some((judge(history, check, &revocations)?, check, revocations))
    });
    judged.collect()
}

fn judge(history: &History, check: &Check, revocations: &[&Revocation]) -> Option<Violation> {
    let login = &history.tokens[check.token].login;
    let is_cutoff = |revocation: &Revocation| matches!(revocation.target, Target::Subject(_));
    let losses =
        |kind| history.losses.iter().filter(move |(loss, _)| *loss == kind).map(|(_, span)| span);

    match &check.outcome {
        Outcome::Accepted => {
            let is_split =
                losses(Loss::SinglePrimary).any(|span| span.contains(&check.during.start));
            let must_hold = |revocation: &&Revocation| {
                revocation.confirmed
                    && revocation.during.end < check.during.start
                    && (!is_cutoff(revocation) || login.end < revocation.during.start)
                    // What was confirmed before the split had reached every instance.
                    && !(is_split
                        && losses(Loss::SinglePrimary).any(|span| span.contains(&revocation.during.end)))
            };
            revocations.iter().any(must_hold).then_some(Violation::RevokedAccepted)
        }
        Outcome::Refused(reason) => {
            let may_hold = |revocation: &&Revocation| {
                let is_older = revocation.confirmed && revocation.during.end < login.start;
                revocation.during.start < check.during.end && !(is_cutoff(revocation) && is_older)
            };
            let has_lost = |kind| {
                losses(kind).any(|span| login.start < span.end && span.start < check.during.end)
            };
            let is_explained = revocations.iter().any(may_hold)
                || history.token_life.is_some_and(|life| login.start + life < check.during.end)
                || has_lost(Loss::Store)
                || (reason == "session_ended" && has_lost(Loss::Sessions));
            (!is_explained).then_some(Violation::GoodRefused)
        }
        Outcome::Late => Some(Violation::Late),
        Outcome::Unavailable | Outcome::Unanswered => None,
    }
}
