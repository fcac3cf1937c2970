//! The body of a request.

use std::time::Duration;

use http::{HeaderMap, header::CONTENT_TYPE};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use super::answer::Failure;
use crate::{BoxError, token::MAX_TOKEN_BYTES};

/// The largest token with every byte escaped, and the other parameters.
const MAX_BODY_BYTES: usize = 4 * MAX_TOKEN_BYTES;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const MEDIA_TYPE: &str = "application/x-www-form-urlencoded";

#[derive(Default)]
pub(super) struct Form {
    pub token: Option<String>,
    pub audience: Option<String>,
    pub binding: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
}

impl Form {
    pub(super) async fn read(
        headers: &HeaderMap,
        body: impl Body<Error: Into<BoxError>>,
    ) -> Result<Self, Failure> {
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = content_type.and_then(|text| text.split(';').next());
        if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case(MEDIA_TYPE)) {
            return Err(Failure::Request("the body must be application/x-www-form-urlencoded"));
        }
        match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
            Ok(Ok(body)) => Self::parse(&body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Failure::TooLarge),
            Ok(Err(_)) => Err(Failure::Request("the body could not be read")),
            Err(_) => Err(Failure::TooSlow),
        }
    }

    /// As OAuth has it, an empty parameter is absent, an unknown one ignored, and none comes twice.
    fn parse(body: &[u8]) -> Result<Self, Failure> {
        let mut form = Self::default();
        for (name, value) in form_urlencoded::parse(body).filter(|(_, value)| !value.is_empty()) {
            let field = match &*name {
                "token" => &mut form.token,
                "audience" => &mut form.audience,
                "binding" => &mut form.binding,
                "client_id" => &mut form.client_id,
                "client_secret" => &mut form.client_secret,
                _ => continue,
            };
            if field.replace(value.into()).is_some() {
                return Err(Failure::Request("a parameter was given twice"));
            }
        }
        Ok(form)
    }
}
