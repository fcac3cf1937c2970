//! The Lua scripts. Each takes a nonce as its first argument, and echoes it first in its reply.

use std::sync::LazyLock;

use super::net::Script;
use crate::{
    model::{FULL_LEASE, MAX_HOLD, MAX_VERSION, millis},
    store::{ENDS_KEPT, LOG_RETAINED, OPERATIONS_KEPT, PRUNE_SLACK, RENEWAL_PAGE},
};

/// The version of docs/redis-format.md. A store with any other is refused.
const FORMAT: u32 = 1;

macro_rules! scripts {
    ($($name:ident = $($file:literal)*;)*) => {$(
        pub(super) static $name: LazyLock<Script> = LazyLock::new(|| {
            Script::new(constants() + concat!($(include_str!(concat!("lua/", $file, ".lua"))),*))
        });
    )*};
}

scripts! {
    LOOKUP = "ledger" "lookup";
    COMMIT = "ledger" "record" "prune" "commit";
    RENEW = "ledger" "prune" "renew";
    FLEET = "ledger" "fleet";
    CREATE_SESSION = "session" "create_session";
    ROTATE_SESSION = "session" "rotate_session";
    DENYLIST_ADD = "denylist_add";
    LIVES = "lives";
    PERMISSIONS = "permissions";
}

fn constants() -> String {
    let (full_lease, max_hold) = (millis(FULL_LEASE), millis(MAX_HOLD));
    format!(
        "local FORMAT, FULL_LEASE, MAX_HOLD = '{FORMAT}', {full_lease}, {max_hold}\n\
         local MAX_VERSION, PRUNE_SLACK, ENDS_KEPT = {MAX_VERSION}, {PRUNE_SLACK}, {ENDS_KEPT}\n\
         local LOG_RETAINED, RENEWAL_PAGE = {LOG_RETAINED}, {RENEWAL_PAGE}\n\
         local OPERATIONS_KEPT = {OPERATIONS_KEPT}\n"
    )
}
