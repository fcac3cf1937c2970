//! Finds in the view what the check needs for a token.

use super::{Memo, Stamp, State, View};
use crate::{
    check::{self, Use},
    error::{Reason, Refusal},
    model::{Facts, Origin, Record, Scope},
};

#[derive(Debug)]
pub(crate) enum Verdict {
    /// Good as far as the view reaches. Only a lease makes that the present.
    Good,
    Refused(Refusal),
    /// Refused as far as the view reaches, but the store may know better.
    Suspect(Refusal),
    Unknown,
}

impl View {
    #[inline(always)]
    pub(crate) fn judge(&self, state: &State, facts: &Facts, usage: Use, memo: &Memo) -> Verdict {
        if state.epoch == 0 {
            return Verdict::Unknown;
        }
        match check::header(facts, usage, &state.header, state.applied) {
            Ok(()) => {}
            // A token that is ahead of the view may still be one that it knows to be revoked.
            Err(refusal) if refusal.reason() == Reason::Unavailable => {
                return match self.judge_by_records(state, facts, Stamp::default()) {
                    refused @ Verdict::Refused(_) => refused,
                    _ => Verdict::Unknown,
                };
            }
            Err(refusal) => return Verdict::refusing(facts, refusal),
        }
        let since = match facts.origin {
            Origin::Ours { checked, .. } => state.stamp_of(checked).max(memo.get()),
            Origin::Foreign { .. } => memo.get(),
        };
        // The usual case of a token that comes again: no event at all since it was last good.
        if since >= state.stamp() {
            return Verdict::Good;
        }
        let verdict = self.judge_by_records(state, facts, since);
        if let Verdict::Good = verdict {
            memo.raise(state.stamp());
        }
        verdict
    }

    /// Whether nothing has happened to `scope` since `stamp`, as far as `state` reaches.
    #[inline]
    pub(crate) fn is_quiet(&self, state: &State, scope: &Scope, stamp: Stamp) -> bool {
        stamp >= state.floor && (stamp >= state.stamp() || self.marks.is_quiet_since(scope, stamp))
    }

    fn judge_by_records(&self, state: &State, facts: &Facts, since: Stamp) -> Verdict {
        let store = match facts.origin {
            Origin::Ours { store, .. } => store,
            Origin::Foreign { .. } => state.header.store,
        };
        let mut verdict = Verdict::Good;
        for scope in facts.scopes().filter(|scope| !self.is_quiet(state, scope, since)) {
            let refusal_by =
                |record: &Record| check::record(facts, &state.header, scope, record).err();
            let answer = self.answers.get(scope).filter(|answer| answer.store == store);
            let mut refusal =
                answer.as_ref().and_then(|answer| refusal_by(answer.record.as_ref()?));
            if !answer.is_some_and(|answer| self.is_quiet(state, scope, answer.read_at)) {
                verdict = Verdict::Unknown;
                let heard = || self.heard.get(scope).filter(|heard| heard.store == store);
                refusal = refusal.or_else(|| refusal_by(&heard()?.record));
            }
            if let Some(refusal) = refusal {
                return Verdict::refusing(facts, refusal);
            }
        }
        verdict
    }
}

impl Verdict {
    fn refusing(facts: &Facts, refusal: Refusal) -> Self {
        if check::is_final(facts, &refusal) {
            Self::Refused(refusal)
        } else {
            Self::Suspect(refusal)
        }
    }
}
