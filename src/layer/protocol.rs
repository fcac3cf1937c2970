//! Tells gRPC from plain HTTP.

use http::{HeaderMap, Method, header::CONTENT_TYPE};

pub(super) const GRPC_CONTENT_TYPE: &str = "application/grpc";

/// A whole word, so that a stream's guard has no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub(super) enum Protocol {
    Http,
    Grpc,
}

impl Protocol {
    /// The caller picks the content type, and a gRPC refusal has status 200, so a GET is never gRPC.
    #[inline]
    pub(super) fn of_request(method: &Method, headers: &HeaderMap) -> Self {
        if method == Method::POST { Self::of_body(headers) } else { Self::Http }
    }

    /// gRPC-Web counts as HTTP: it has no trailers, and its clients understand 401 and 503.
    #[inline]
    pub(super) fn of_body(headers: &HeaderMap) -> Self {
        let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        match content_type.split_at_checked(GRPC_CONTENT_TYPE.len()) {
            Some((name, [] | [b'+' | b';', ..]))
                if name.eq_ignore_ascii_case(GRPC_CONTENT_TYPE.as_bytes()) =>
            {
                Self::Grpc
            }
            _ => Self::Http,
        }
    }
}
