//! Metrics. Without the feature `metrics`, every call here compiles to nothing.

#[cfg_attr(not(feature = "metrics"), path = "off.rs")]
mod meters;

pub(crate) use meters::Meters;

/// Where the answer to a check came from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    /// The token alone, or the view.
    Memory,
    /// The store, or the application's database.
    Store,
    /// The outage policy.
    Policy,
}
