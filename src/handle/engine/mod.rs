//! Gathers what the check needs, from memory where it can and from outside where it must.

mod denylist;
mod evidence;
mod settings;
mod stream;
mod versions;

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use self::denylist::Denylist;
pub(super) use self::{
    evidence::{Ask, Footing},
    settings::Settings,
    versions::Versions,
};
pub use self::{settings::OutagePolicy, stream::Ended, versions::VersionSource};
use crate::{
    error::ConfigError,
    model::MAX_HOLD,
    store::StoreError,
    sync::{Follower, Instance},
    token::Codec,
};

pub(super) struct Engine {
    pub instance: Arc<Instance>,
    pub codec: Codec,
    pub settings: Settings,
    pub follower: Follower,
    pub versions: Option<Versions>,
    pub denylist: Option<Arc<Denylist>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Ready,
    EvenIfUnready,
}

impl Engine {
    pub(super) async fn start(
        instance: Arc<Instance>,
        codec: Codec,
        settings: Settings,
        versions: Option<Versions>,
        start: Start,
    ) -> Result<Arc<Self>, ConfigError> {
        let failed = |error: StoreError| ConfigError::new(error.to_string());
        let link = &instance.link;
        let reached = match start {
            // A first connection may have to find the primary and shake hands.
            Start::Ready => {
                link.persist_for(link.deadline.max(MAX_HOLD), || link.store.preflight()).await
            }
            Start::EvenIfUnready => link.store.preflight().await,
        };
        let reached = match reached {
            Err(StoreError::Unreachable(_) | StoreError::Failed(_))
                if start == Start::EvenIfUnready =>
            {
                false
            }
            reached => reached.map(|()| true).map_err(failed)?,
        };

        let denylist = Denylist::of(&instance);
        let follower = Follower::start(instance.clone(), Denylist::listen(denylist.clone()));
        if reached {
            match wait_until_ready(&instance).await {
                Err(StoreError::Unreachable(_) | StoreError::Failed(_))
                    if start == Start::EvenIfUnready => {}
                ready => ready.map_err(failed)?,
            }
        }
        Ok(Arc::new(Self { instance, codec, settings, follower, versions, denylist }))
    }
}

async fn wait_until_ready(instance: &Arc<Instance>) -> Result<(), StoreError> {
    let link = &instance.link;
    let lookup = link.persist_for(MAX_HOLD + link.deadline, || instance.ask(&[])).await?;
    if link.retention.foreign {
        // A new store's time of creation is rounded up, and refuses tokens until it has passed.
        let header = &lookup.header;
        sleep(Duration::from_millis(header.created.saturating_sub(header.now).min(1000))).await;
    }
    if instance.takes_lease() {
        // Without the lease it works all the same, by asking the store.
        let _ = timeout(MAX_HOLD, instance.leased()).await;
    }
    Ok(())
}
