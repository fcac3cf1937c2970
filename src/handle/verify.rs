//! From a presented access token to a verified one.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Authority, Claims, Presented, Verified, engine::Ask, verified::Opened};
use crate::{
    check::{self, Use},
    clock::Now,
    error::{Reason, Refusal},
    model::Kind,
    telemetry::Source,
};

/// A check that memory has answered, or that has to wait.
pub(crate) enum Check<C> {
    Done(Result<Verified<C>, Refusal>),
    Waiting(BoxFuture<'static, Result<Verified<C>, Refusal>>),
}

impl<C: Claims> Authority<C> {
    /// Checks an access token, as the layer does for each request.
    pub async fn verify(&self, token: impl Into<Presented<'_>>) -> Result<Verified<C>, Refusal> {
        match self.begin_check(token.into()) {
            Check::Done(result) => result,
            Check::Waiting(waiting) => waiting.await,
        }
    }

    #[inline]
    pub(crate) fn begin_check(&self, token: Presented<'_>) -> Check<C> {
        let engine = &self.0.engine;
        let now = engine.instance.link.clock.now();
        let result = match self.open_access(token, now) {
            Err(refusal) => Err(refusal),
            Ok(opened) if token.ask_store => return Self::wait_for(opened, Ask::Always, now),
            Ok(opened) => {
                match engine.check_from_memory(&opened.facts, &opened.memo, Use::Request, now) {
                    Some(verdict) => verdict.map(|()| Verified(opened)),
                    None => return Self::wait_for(opened, Ask::Usually, now),
                }
            }
        };
        engine.instance.meters.checked(Source::Memory, result.as_ref().err(), now.monotonic);
        Check::Done(result)
    }

    /// Opens the token, and checks what differs from one request to the next.
    #[inline]
    fn open_access(&self, token: Presented<'_>, now: Now) -> Result<Arc<Opened<C>>, Refusal> {
        let engine = &self.0.engine;
        let opened = match self.0.opened.get(token.text) {
            Some(opened) => opened,
            None => {
                let opened = engine.codec.open(token.text, |facts, claims| {
                    if facts.kind != Kind::Access {
                        return Err(Reason::WrongKind.into());
                    }
                    check::times(&facts, Use::Request, now.wall)?;
                    Opened::new(engine, facts, claims)
                })?;
                self.0.opened.offer(token.text, &opened);
                opened
            }
        };
        check::audience(&opened.facts, token.audience.or(engine.settings.audience.as_deref()))?;
        check::binding(&opened.facts, token.binding.as_ref().map(|binding| &binding.0))?;
        Ok(opened)
    }

    #[cold]
    fn wait_for(opened: Arc<Opened<C>>, ask: Ask, started: Now) -> Check<C> {
        Check::Waiting(Box::pin(async move {
            let Opened { engine, facts, memo, .. } = &*opened;
            let (source, verdict) = engine.check(facts, memo, Use::Request, ask).await;
            engine.instance.meters.checked(source, verdict.as_ref().err(), started.monotonic);
            verdict.map(|()| Verified(opened))
        }))
    }
}
