//! Holds a history against the promises, within their stated limits.

use super::{
    history::{Check, History, Loss, NodeId, Revocation, Span, Time, Usage},
    node::STEP,
};
use crate::{Reason, model::Millis};

// The promises' own figures, so that a change to the product's constants is noticed.
const LEASE: Millis = 1000 + 2 * STEP;
const DEADLINE: Millis = 2000;
/// How long a call that met a bad link may still be on its way.
const AFTER_TROUBLE: Millis = 1500;
/// How long an instance may need to notice that the store is well again.
const AFTER_UPSET: Millis = 1000;

pub(super) fn violations(history: &History) -> Vec<String> {
    let mut found = Vec::new();
    for check in &history.checks {
        let broken = match check.verdict {
            Ok(()) => history.revived(check).map(|by| format!("accepted after {by:?}")),
            Err(Reason::Unavailable) => history
                .was_well(check.node, check.span)
                .then(|| "unavailable while all was well".into()),
            Err(reason) => (!history.justifies(check, reason)).then(|| "needless logout".into()),
        };
        let late = history.is_late(check).then(|| "past its deadline".into());
        let token = &history.tokens[check.token];
        found.extend(broken.or(late).map(|what: String| format!("{what}: {check:?} of {token:?}")));
    }
    for call in &history.revocations {
        if call.outcome == Err(Reason::Unavailable) && history.was_well(call.node, call.span) {
            found.push(format!("failed while all was well: {call:?}"));
        }
        if call.span.end == Time::NEVER && !history.was_stopped(call.node, call.span) {
            found.push(format!("never returned: {call:?}"));
        }
    }
    if !history.mass_logouts.is_empty() && !history.tails_may_be_outrun {
        found.push(format!("everyone was logged out needlessly: {:?}", history.mass_logouts));
    }
    found
}

impl History {
    /// Promises 1 and 4: the confirmed revocation that an accepting check has ignored.
    fn revived(&self, check: &Check) -> Option<&Revocation> {
        let born = self.tokens[check.token].born;
        self.concerning(check).find(|call| {
            let is_earlier = match check.usage {
                // Of two redemptions, even at the same time, only one may succeed.
                Usage::Redemption(own) if self.revocations[own].tag == call.tag => {
                    call.span.end < check.span.end
                }
                _ => call.span.end < check.span.start,
            };
            call.outcome.is_ok()
                && is_earlier
                && (!call.target.is_cutoff() || born.end < call.span.start)
                && !self.losses.iter().any(|loss| loss.tag == call.tag && self.excuses(loss, check))
        })
    }

    /// With no witness in reach during the hold, an event is gone until it is written again.
    fn excuses(&self, loss: &Loss, check: &Check) -> bool {
        let hold = Span { start: loss.at, end: loss.served };
        Span { start: loss.at, end: loss.restored }.touches(LEASE, check.span)
            && loss.witnesses.iter().all(|&node| self.was_troubled(node, hold))
    }

    /// Promise 2, and staying logged in: whether anything can have ended the token.
    fn justifies(&self, check: &Check, reason: Reason) -> bool {
        let born = self.tokens[check.token].born;
        let life = Span { start: born.start, end: check.span.end };
        // An instance may issue from its view of the past until its lease ends.
        let during_life =
            |times: &[Time]| times.iter().any(|&t| Span::from(t).touches(LEASE, life));
        let revoked = self.concerning(check).any(|call| {
            let is_newer = call.outcome.is_ok() && call.span.end < born.start;
            call.span.start < check.span.end && !(call.target.is_cutoff() && is_newer)
        });
        match reason {
            Reason::Revoked => revoked || during_life(&self.mass_logouts),
            Reason::StaleVersion => revoked,
            Reason::SessionEnded => revoked || during_life(&self.session_losses),
            Reason::OlderThanStore => during_life(&self.wipes),
            _ => false,
        }
    }

    /// Promise 3. A refresh or a redemption is several steps, each with a deadline of its own.
    fn is_late(&self, Check { node, span, usage, .. }: &Check) -> bool {
        let late = match usage {
            Usage::Request => span.end.ms - span.start.ms > DEADLINE,
            _ => span.end == Time::NEVER,
        };
        late && !self.was_stopped(*node, *span)
    }

    fn concerning(&self, check: &Check) -> impl Iterator<Item = &Revocation> {
        let calls = self.revocations.iter().enumerate();
        let others = calls.filter(|&(index, _)| check.usage != Usage::Redemption(index));
        others.map(|(_, call)| call).filter(|call| self.matches(call.target, check.token))
    }

    fn was_well(&self, node: NodeId, span: Span) -> bool {
        !self.was_troubled(node, span)
            && !self.upsets.iter().any(|&upset| Span::from(upset).touches(AFTER_UPSET, span))
    }

    fn was_troubled(&self, node: NodeId, span: Span) -> bool {
        self.troubles.iter().any(|t| t.node == node && t.span.touches(AFTER_TROUBLE, span))
    }

    fn was_stopped(&self, node: NodeId, span: Span) -> bool {
        self.troubles.iter().any(|t| t.node == node && t.stopped && t.span.touches(0, span))
    }
}
