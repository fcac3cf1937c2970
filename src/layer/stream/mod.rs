//! Ends a response that is still open when its token is revoked.

mod body;
mod ending;
mod guard;
mod messages;

pub use self::body::ResponseBody;
pub(super) use self::guard::Guard;
