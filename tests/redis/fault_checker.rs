//! The checker of the fault tests, on made-up histories.

#[allow(dead_code, unreachable_pub)]
#[path = "../faults/checker.rs"]
mod checker;
#[allow(dead_code, unreachable_pub)]
#[path = "../faults/history.rs"]
mod history;

use std::ops::Range;

use checker::Violation::{self, *};
use history::{Check, History, Loss, Outcome, Revocation, Target, Time, Token};

const TARGETS: [Target; 3] = [Target::Token(0), Target::Session(0), SUBJECT];
const SUBJECT: Target = Target::Subject(7);

fn span(seconds: Range<u64>) -> Range<Time> {
    Time::from_secs(seconds.start)..Time::from_secs(seconds.end)
}

fn refused(reason: &str) -> Outcome {
    Outcome::Refused(reason.into())
}

/// One token, from a login during seconds 10 to 12.
struct Story(History);

impl Story {
    fn new() -> Self {
        let token = Token { subject: 7, session: 0, login: span(10..12) };
        Self(History { tokens: vec![token], ..History::default() })
    }

    fn revoked(mut self, target: Target, during: Range<u64>, confirmed: bool) -> Self {
        self.0.revocations.push(Revocation { target, during: span(during), confirmed });
        self
    }

    fn lost(mut self, loss: Loss, during: Range<u64>) -> Self {
        self.0.losses.push((loss, span(during)));
        self
    }

    fn verdict(&mut self, during: Range<u64>, outcome: Outcome) -> Option<Violation> {
        self.0.checks =
            vec![Check { token: 0, is_refresh: false, instance: 1, during: span(during), outcome }];
        checker::violations(&self.0).first().map(|(violation, ..)| *violation)
    }
}

#[test]
fn it_catches_a_revoked_token_that_is_accepted() {
    for target in TARGETS {
        let mut story = Story::new().revoked(target, 20..22, true);
        assert_eq!(story.verdict(23..24, Outcome::Accepted), Some(RevokedAccepted));
        assert_eq!(story.verdict(21..24, Outcome::Accepted), None);
        assert_eq!(story.verdict(21..24, refused("revoked")), None);

        let mut story = story.lost(Loss::Store, 30..31).lost(Loss::Sessions, 30..31);
        assert_eq!(story.verdict(32..33, Outcome::Accepted), Some(RevokedAccepted));
    }
}

#[test]
fn it_catches_a_good_token_that_is_refused() {
    assert_eq!(Story::new().verdict(13..14, refused("revoked")), Some(GoodRefused));
    for (target, during) in [(SUBJECT, 8..9), (SUBJECT, 15..16), (Target::Subject(8), 12..13)] {
        let mut story = Story::new().revoked(target, during, true);
        assert_eq!(story.verdict(13..14, refused("revoked")), Some(GoodRefused));
    }
}

#[test]
fn it_catches_a_late_answer() {
    assert_eq!(Story::new().verdict(13..20, Outcome::Late), Some(Late));
    assert_eq!(Story::new().verdict(13..14, Outcome::Unavailable), None);
}

#[test]
fn an_unconfirmed_or_racing_revocation_may_go_either_way() {
    for (during, confirmed) in [(8..9, false), (13..14, false), (11..13, true)] {
        let mut story = Story::new().revoked(SUBJECT, during, confirmed);
        assert_eq!(story.verdict(20..21, Outcome::Accepted), None);
        assert_eq!(story.verdict(20..21, refused("revoked")), None);
    }
}

#[test]
fn a_loss_excuses_only_what_it_can_cause() {
    let mut wiped = Story::new().lost(Loss::Store, 20..21);
    assert_eq!(wiped.verdict(22..23, refused("older_than_store")), None);
    assert_eq!(wiped.verdict(13..14, refused("older_than_store")), Some(GoodRefused));
    let mut wiped_earlier = Story::new().lost(Loss::Store, 5..6);
    assert_eq!(wiped_earlier.verdict(22..23, refused("older_than_store")), Some(GoodRefused));

    let mut evicted = Story::new().lost(Loss::Sessions, 20..21);
    assert_eq!(evicted.verdict(22..23, refused("session_ended")), None);
    assert_eq!(evicted.verdict(22..23, refused("revoked")), Some(GoodRefused));

    let split = || Story::new().lost(Loss::SinglePrimary, 20..30);
    let mut during = split().revoked(SUBJECT, 21..22, true);
    assert_eq!(during.verdict(23..24, Outcome::Accepted), None);
    assert_eq!(during.verdict(31..32, Outcome::Accepted), Some(RevokedAccepted));
    let mut before = split().revoked(SUBJECT, 15..16, true);
    assert_eq!(before.verdict(23..24, Outcome::Accepted), Some(RevokedAccepted));
}
