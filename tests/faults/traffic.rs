//! Logins, checks, refreshes and revocations on random instances, each recorded with its start and end.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use rand::seq::IndexedRandom;
use tokio::{sync::watch, task::JoinSet, time::MissedTickBehavior};

use crate::{
    fleet::Instance,
    history::{Check, History, Outcome, Revocation, Target, Time, Token},
    instance::{Answer, Call, Pair},
};

/// Calls start at this pace whether or not earlier ones have ended, as users' do.
const PACE: Duration = Duration::from_millis(4);

/// Most checks are of the latest tokens, which are the ones being revoked.
const RECENT: usize = 200;

pub struct Traffic {
    began: Instant,
    pub instances: Mutex<Vec<Arc<Instance>>>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub history: History,
    /// The texts of each token in `history`. A refresh token is emptied when it is used.
    pairs: Vec<Pair>,
}

impl Traffic {
    pub fn new(instances: Vec<Arc<Instance>>) -> Arc<Self> {
        Arc::new(Self {
            began: Instant::now(),
            instances: instances.into(),
            state: Mutex::default(),
        })
    }

    pub fn now(&self) -> Time {
        self.began.elapsed()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn fleet(&self) -> Vec<Arc<Instance>> {
        self.instances.lock().unwrap().clone()
    }

    pub async fn run(self: Arc<Self>, stop: watch::Receiver<bool>) {
        let (mut calls, mut pace) = (JoinSet::new(), tokio::time::interval(PACE));
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !*stop.borrow() {
            pace.tick().await;
            calls.spawn(self.clone().act());
            while let Some(call) = calls.try_join_next() {
                call.unwrap();
            }
        }
        calls.join_all().await;
    }

    /// Has `instance` log a new subject in, accept its token and revoke it. An error names the step that failed.
    pub async fn serves(&self, instance: &Instance) -> Result<(), String> {
        let token = self.log_in(instance, rand::random()).await.ok_or("the login failed")?;
        match self.check(instance, token).await {
            Outcome::Accepted => {}
            outcome => return Err(format!("the check gave {outcome:?}")),
        }
        let confirmed = self.revoke(instance, token, Target::Token(token)).await;
        confirmed.then_some(()).ok_or("the revocation failed".into())
    }

    pub async fn check_everywhere(&self, token: usize) -> Vec<Outcome> {
        join_all(self.fleet().iter().map(|instance| self.check(instance, token))).await
    }

    async fn act(self: Arc<Self>) {
        let instance = self.fleet().choose(&mut rand::rng()).unwrap().clone();
        let count = self.state().pairs.len();
        let action = if count == 0 { 0 } else { rand::random_range(0..100) };
        let oldest = if action < 90 { count.saturating_sub(RECENT) } else { 0 };
        let token = rand::random_range(oldest..count.max(1));

        let changed = match action {
            // Each subject logs in a few times, and then the next ones do.
            0..15 => self.log_in(&instance, count as u64 / 4 + rand::random_range(0..20)).await,
            15..20 => self.refresh(&instance, token).await,
            20..26 => {
                let Token { subject, session, .. } = self.state().history.tokens[token];
                let target =
                    [Target::Token(token), Target::Session(session), Target::Subject(subject)];
                self.revoke(&instance, token, target[action % 3]).await.then_some(token)
            }
            _ => {
                self.check(&instance, token).await;
                None
            }
        };
        // The promises are hardest to keep at once, on the other instances.
        if let Some(token) = changed {
            self.check_everywhere(token).await;
        }
    }

    async fn log_in(&self, instance: &Instance, subject: u64) -> Option<usize> {
        let start = self.now();
        let answer = self.call(instance, Call::LogIn(subject.to_string())).await;
        let mut state = self.state();
        state.history.logins += 1;
        let token = Token { subject, session: state.pairs.len(), login: start..self.now() };
        Some(state.add(token, answer.pair?))
    }

    async fn check(&self, instance: &Instance, token: usize) -> Outcome {
        let text = self.state().pairs[token].access.clone();
        self.present(instance, token, Call::Verify(text)).await.outcome
    }

    async fn refresh(&self, instance: &Instance, token: usize) -> Option<usize> {
        let text = std::mem::take(&mut self.state().pairs[token].refresh);
        if text.is_empty() {
            return None;
        }
        let facts = self.state().history.tokens[token].clone();
        let answer = self.present(instance, token, Call::Refresh(text)).await;
        Some(self.state().add(facts, answer.pair?))
    }

    async fn revoke(&self, instance: &Instance, token: usize, target: Target) -> bool {
        let Pair { access, session, .. } = self.state().pairs[token].clone();
        let call = match target {
            Target::Token(_) => Call::RevokeToken(access),
            Target::Session(_) => Call::RevokeSession(session),
            Target::Subject(subject) => Call::RevokeSubject(subject.to_string()),
        };
        let start = self.now();
        let confirmed = self.call(instance, call).await.outcome == Outcome::Accepted;
        let revocation = Revocation { target, during: start..self.now(), confirmed };
        self.state().history.revocations.push(revocation);
        confirmed
    }

    async fn present(&self, instance: &Instance, token: usize, call: Call) -> Answer {
        let (start, is_refresh) = (self.now(), matches!(call, Call::Refresh(_)));
        let answer = self.call(instance, call).await;
        let (during, outcome) = (start..self.now(), answer.outcome.clone());
        let check = Check { token, is_refresh, instance: instance.id, during, outcome };
        self.state().history.checks.push(check);
        answer
    }

    async fn call(&self, instance: &Instance, call: Call) -> Answer {
        let answer = instance.call(call).await;
        self.state().history.unavailable += usize::from(answer.outcome == Outcome::Unavailable);
        answer
    }
}

impl State {
    fn add(&mut self, token: Token, pair: Pair) -> usize {
        self.history.tokens.push(token);
        self.pairs.push(pair);
        self.pairs.len() - 1
    }
}
