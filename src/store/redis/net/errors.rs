//! What fred's and Redis's errors mean for the store.

use fred::{
    error::{Error, ErrorKind},
    types::config::Server,
};

use crate::store::StoreError;

const DENIAL: &str = "denies a permission";

/// `server` is the one that was asked.
pub(super) fn explain(error: &Error, server: &Server) -> StoreError {
    // Redis echoes the arguments of a command that it does not know, even those of AUTH.
    let details = error.details().split(", with args").next().unwrap_or_default();
    // Redis 6.2 wraps the error of a command in a script, so a code may stand anywhere.
    let says = |signs: &[&str]| signs.iter().any(|sign| details.contains(sign));
    let misconfigured =
        |what: &str| StoreError::Misconfigured(format!("Redis at {server} {what}: {details}"));

    if details.starts_with("NOSTORE") {
        StoreError::Absent
    } else if says(&["NOAUTH"]) {
        misconfigured("needs a password")
    } else if says(&["WRONGPASS", "invalid password", "AUTH <password> called"]) {
        misconfigured("refuses the user name or password")
    } else if says(&["NOPERM", "ACL failure", "user executing the script"]) {
        misconfigured(DENIAL)
    } else if says(&["Certificate", "AlertReceived", "InvalidMessage", "PeerIncompatible"]) {
        misconfigured(
            "failed the TLS handshake; check the certificates, and that the port speaks TLS",
        )
    } else if says(&["cluster support disabled"]) {
        misconfigured("is not a Cluster, so its URL must start with redis://")
    } else if says(&["STOREFORMAT", "WRONGTYPE", "unknown command", "DB index", "SELECT", "DENIED"])
    {
        misconfigured("cannot be used")
    } else if says(&["OOM ", "MISCONF", "NOREPLICAS"]) {
        StoreError::Failed(format!("Redis at {server} refuses writes: {details}"))
    } else if says(&["ConnectionRefused"]) {
        // fred gives an I/O error in its `Debug` form.
        StoreError::Unreachable(format!("Redis at {server} is not available: Connection refused"))
    } else if *error.kind() == ErrorKind::Timeout {
        StoreError::Unreachable(format!("Redis at {server} did not answer in time"))
    } else if details.starts_with("ERR") && !says(&["READONLY", "max number of clients", "cluster"])
    {
        StoreError::Failed(format!("Redis at {server} failed: {details}"))
    } else {
        StoreError::Unreachable(format!("Redis at {server} is not available: {details}"))
    }
}

/// Whether the ACL refused a command, a key or a channel.
pub(crate) fn is_denial(error: &StoreError) -> bool {
    matches!(error, StoreError::Misconfigured(message) if message.contains(DENIAL))
}

pub(crate) fn unreadable() -> StoreError {
    StoreError::Failed("Redis sent a reply that cannot be read".into())
}

pub(super) fn closed() -> StoreError {
    StoreError::Unreachable("the connection to Redis was closed for good".into())
}
