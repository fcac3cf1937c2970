//! The responses of the endpoints.

use std::time::SystemTime;

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use http_body_util::Full;
use serde_json::{Value, json};

use crate::{Inspection, clock::to_millis};

pub(super) enum Failure {
    Method,
    Client,
    Request(&'static str),
    TooLarge,
    TooSlow,
    Unavailable,
}

/// The token's own claims are nested, so that none can pose as one of the RFC's members.
pub(super) fn active(token: Inspection) -> Response<Full<Bytes>> {
    let seconds = |time: SystemTime| to_millis(time) / 1000;
    let mut body = json!({
        "active": true,
        "token_type": "Bearer",
        "sub": token.subject,
        "jti": token.token_id,
        "sid": token.session_id,
        "aud": token.audience,
        "iss": token.claims["iss"].as_str(),
        "scope": token.claims["scope"].as_str(),
        "client_id": token.claims["client_id"].as_str(),
        "iat": token.issued_at.map(seconds),
        "exp": token.expires_at.map(seconds),
        "realm": token.realm,
        "groups": Some(token.groups).filter(|groups| !groups.is_empty()),
        "ver": token.version,
        "claims": token.claims,
    });
    if let Some(members) = body.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    respond(StatusCode::OK, &body)
}

pub(super) fn inactive() -> Response<Full<Bytes>> {
    respond(StatusCode::OK, &json!({ "active": false }))
}

pub(super) fn revoked() -> Response<Full<Bytes>> {
    respond(StatusCode::OK, &json!({}))
}

impl Failure {
    pub(super) fn into_response(self) -> Response<Full<Bytes>> {
        let invalid = |status, description| (status, "invalid_request", description);
        let (status, error, description) = match self {
            Self::Method => invalid(StatusCode::METHOD_NOT_ALLOWED, "use POST"),
            Self::Request(description) => invalid(StatusCode::BAD_REQUEST, description),
            Self::TooLarge => invalid(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 32 KiB"),
            Self::TooSlow => invalid(StatusCode::REQUEST_TIMEOUT, "the body took over 10 seconds"),
            Self::Client => (
                StatusCode::UNAUTHORIZED,
                "invalid_client",
                "give a client id and secret, by HTTP Basic or in a form",
            ),
            Self::Unavailable => (
                StatusCode::SERVICE_UNAVAILABLE,
                "temporarily_unavailable",
                "the token cannot be checked or revoked at the moment",
            ),
        };
        let mut response =
            respond(status, &json!({ "error": error, "error_description": description }));
        let (name, value) = match self {
            Self::Method => (ALLOW, "POST"),
            Self::Client => (WWW_AUTHENTICATE, "Basic realm=\"tokens\""),
            Self::Unavailable => (RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

fn respond(status: StatusCode, body: &Value) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
