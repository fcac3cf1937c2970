//! The store as one node sees it: each call crosses the network, and meets its fate there.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;

use super::{
    history::{History, NodeId},
    server::{Server, at_once},
    stage::{Call, SharedStage, Stage},
};
use crate::{
    model::{Event, Header, Millis, Position, Record, Scope},
    store::{
        Caller, Commit, Departure, Member, Renewal, Reply, Rotated, Rotation, SessionRecord, Store,
        StoreError, Write,
    },
};

/// As long as the Redis store waits for a reply.
const TIMEOUT: Duration = Duration::from_millis(700);

pub(super) struct Wire {
    pub node: NodeId,
    pub stage: SharedStage,
}

#[async_trait]
impl Store for Wire {
    async fn lookup(&self, &caller: &Caller, scopes: &[Scope]) -> Reply<Vec<Record>> {
        let scopes = scopes.to_vec();
        self.send(Call::Lookup, move |server, history| {
            server.step(history, caller, async |store, caller| store.lookup(caller, &scopes).await)
        })
        .await
    }

    async fn commit(&self, &caller: &Caller, write: &Write) -> Reply<Commit> {
        let sent = write.clone();
        let (header, commit) = self
            .send(Call::Commit, move |server, history| server.commit(history, caller, &sent))
            .await?;
        if let Commit::Done { .. } = commit {
            self.witness(&header, [&write.note.reason]);
        }
        Ok((header, commit))
    }

    async fn renew(&self, &caller: &Caller, renewal: Renewal) -> Reply<Vec<Event>> {
        let (header, events) = self
            .send(Call::Renew, move |server, history| {
                server
                    .step(history, caller, async |store, caller| store.renew(caller, renewal).await)
            })
            .await?;
        // A reply from another term is put aside while the instance repairs.
        let applied = events.iter().filter(|_| header.head.term == renewal.applied.term);
        self.witness(&header, applied.map(|event| &event.note.reason));
        Ok((header, events))
    }

    async fn fleet(&self, &caller: &Caller, departures: &[Departure]) -> Reply<Vec<Member>> {
        let gone = departures.to_vec();
        self.send(Call::Fleet, move |server, history| {
            server.step(history, caller, async |store, caller| store.fleet(caller, &gone).await)
        })
        .await
    }

    async fn changed(&self, position: Position, patience: Duration) -> Result<(), StoreError> {
        let store = self.send(Call::Changed, |server, _| server.store().cloned()).await?;
        store.changed(position, patience).await
    }

    async fn create_session(
        &self,
        subject: &str,
        session: &SessionRecord,
    ) -> Result<u64, StoreError> {
        let (subject, session) = (subject.to_owned(), session.clone());
        self.send(Call::Session, move |server, _| {
            at_once(server.store()?.create_session(&subject, &session))
        })
        .await
    }

    async fn rotate_session(
        &self,
        subject: &str,
        rotation: &Rotation,
    ) -> Result<Rotated, StoreError> {
        let (subject, rotation) = (subject.to_owned(), rotation.clone());
        self.send(Call::Session, move |server, _| {
            at_once(server.store()?.rotate_session(&subject, &rotation))
        })
        .await
    }

    async fn sessions(&self, subject: &str) -> Result<Vec<SessionRecord>, StoreError> {
        let subject = subject.to_owned();
        self.send(Call::Session, move |server, _| at_once(server.store()?.sessions(&subject))).await
    }

    /// Sessions stay listed, so that only the revocation itself can refuse a refresh.
    async fn remove_sessions(&self, _: &str, _: &[&str]) -> Result<(), StoreError> {
        Ok(())
    }
}

impl Wire {
    async fn send<T, R>(&self, call: Call, request: R) -> Result<T, StoreError>
    where
        R: Fn(&mut Server, &mut History) -> Result<T, StoreError> + Clone + Send + 'static,
    {
        let fate = self.stage.lock().fate(self.node, call);
        if let Some(delay) = fate.echo {
            let request = request.clone();
            let echo = move |server: &mut _, history: &mut _| drop(request(server, history));
            self.stage.lock().echo(self.node, delay, Box::new(echo));
        }
        travel(fate.request).await?;
        let reply = {
            let Stage { servers, routes, history, .. } = &mut *self.stage.lock();
            request(&mut servers[routes[self.node].server], history)
        };
        travel(fate.reply).await?;
        reply
    }

    fn witness<'a>(&self, header: &Header, tags: impl IntoIterator<Item = &'a String>) {
        if let Some(witness) = self.stage.lock().history.witnesses.get_mut(&self.node) {
            witness.first_term = witness.first_term.max(header.first_term);
            witness.tags.extend(tags.into_iter().cloned());
        }
    }
}

async fn travel(leg: Option<Millis>) -> Result<(), StoreError> {
    sleep(leg.map_or(TIMEOUT, Duration::from_millis)).await;
    leg.map(drop).ok_or_else(|| StoreError::Unreachable("timed out".into()))
}
