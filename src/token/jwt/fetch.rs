//! Gets an issuer's keys over HTTP.

use std::{error::Error, fmt, time::Duration};

use reqwest::{Client, redirect::Policy};
use serde::Deserialize;
use url::{Host, Url};

use super::{JwtKey, jwk};

const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Source {
    url: Url,
    /// Set if `url` is of this issuer's discovery document, and not of the keys.
    issuer: Option<String>,
    pub interval: Duration,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

impl Source {
    pub(super) fn key_set(url: &str) -> Result<Self, String> {
        Ok(Self { url: secure_url(url)?, issuer: None, interval: Duration::from_secs(300) })
    }

    pub(super) fn discovery(issuer: &str) -> Result<Self, String> {
        let issuer = issuer.trim();
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        Ok(Self { issuer: Some(issuer.into()), ..Self::key_set(&url)? })
    }

    pub(super) fn set_interval(&mut self, interval: Duration) {
        self.interval = interval.clamp(Duration::from_secs(1), Duration::from_secs(3600));
    }

    /// The URL without the parts that can hold a secret.
    pub(super) fn name(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    pub(super) fn client(&self) -> Result<Client, String> {
        let client = Client::builder().redirect(Policy::none()).timeout(TIMEOUT);
        // A proxy would carry plain HTTP off this host.
        let client = if is_loopback(&self.url) { client.no_proxy() } else { client };
        client.user_agent(env!("CARGO_PKG_NAME")).build().map_err(describe)
    }

    pub(super) async fn fetch(&self, client: &Client) -> Result<Vec<JwtKey>, String> {
        let mut document = get(client, self.url.clone()).await?;
        if let Some(issuer) = &self.issuer {
            document = get(client, self.keys_url(issuer, &document)?).await?;
        }
        let mut keys = jwk::set(&document)?;
        // A secret that is published is no secret.
        keys.retain(|key| !key.can_sign());
        Ok(keys)
    }

    fn keys_url(&self, issuer: &str, document: &str) -> Result<Url, String> {
        let found: Discovery = serde_json::from_str(document)
            .map_err(|_| "the discovery document is not JSON with `issuer` and `jwks_uri`")?;
        if found.issuer != issuer {
            let named = found.issuer;
            return Err(format!("the discovery document is for {named:.200?}, not {issuer:?}"));
        }
        let url = secure_url(&found.jwks_uri)?;
        if is_loopback(&url) && !is_loopback(&self.url) {
            return Err("the discovery document's `jwks_uri` points at this host".into());
        }
        Ok(url)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name()).finish()
    }
}

async fn get(client: &Client, url: Url) -> Result<String, String> {
    let request = client.get(url).header("accept", "application/json, application/jwk-set+json");
    let mut response = request.send().await.map_err(describe)?;
    match response.status() {
        status if status.is_success() => {}
        status if status.is_redirection() => {
            return Err(format!("the answer is {status}, and redirects are not followed"));
        }
        status => return Err(format!("the answer is {status}")),
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > MAX_DOCUMENT_BYTES {
            return Err("the answer is larger than the limit of 1 MiB".into());
        }
        body.extend_from_slice(&chunk);
    }
    String::from_utf8(body).map_err(|_| "the answer is not UTF-8".into())
}

fn secure_url(text: &str) -> Result<Url, String> {
    let url =
        Url::parse(text).map_err(|error| format!("the issuer's URL is not valid: {error}"))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => Err("an issuer's URL must be `https`, or `http` on a loopback address".into()),
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// reqwest's own message holds the whole URL, and not the cause.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
