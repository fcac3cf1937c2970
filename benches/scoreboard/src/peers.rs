//! What people use instead, each with its keys and settings made once.

use std::{
    convert::Infallible,
    future::ready,
    time::{SystemTime, UNIX_EPOCH},
};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use cookie::{Cookie, CookieJar, Key};
use fred::prelude::{Builder, Client, ClientLike, Config, KeysInterface};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, jwk::Jwk};
use serde::{Deserialize, Serialize};
use tower::{Layer, ServiceExt, service_fn};
use tower_sessions::{Session, SessionManagerLayer};
use tower_sessions_redis_store::RedisStore;

use crate::{
    calls::{Body, Timed, answer, bearer, breathe},
    world::Roles,
};

pub const SECRET: &str = "k3Jx9vQ2mZ7pL0sT5wY8bN1cR4fH6dGaUeVi";

#[derive(Clone, Serialize, Deserialize)]
pub struct Claims {
    pub sub: String,
    jti: String,
    iat: u64,
    exp: u64,
    roles: Vec<String>,
}

impl Claims {
    pub fn new(user: usize, roles: &Roles) -> Self {
        let (iat, jti) = (now(), format!("{:020x}", rand::random::<u128>() >> 48));
        Self { sub: format!("user-{user}"), jti, iat, exp: iat + 900, roles: roles.roles.clone() }
    }
}

/// `jsonwebtoken` on aws-lc.
pub struct Jwts {
    header: Header,
    encoding: EncodingKey,
    decoding: DecodingKey,
    validation: Validation,
}

impl Jwts {
    pub fn hs256() -> &'static Self {
        let secret = SECRET.as_bytes();
        Self::leak(
            Algorithm::HS256,
            EncodingKey::from_secret(secret).unwrap(),
            DecodingKey::from_secret(secret).unwrap(),
        )
    }

    pub fn es256() -> &'static Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let encoding = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
        Self::leak(Algorithm::ES256, encoding, DecodingKey::from_ec_der(pair.public_key().as_ref()))
    }

    fn leak(algorithm: Algorithm, encoding: EncodingKey, decoding: DecodingKey) -> &'static Self {
        let (header, validation) = (Header::new(algorithm), Validation::new(algorithm));
        Box::leak(Box::new(Self { header, encoding, decoding, validation }))
    }

    pub fn jwk(&self) -> String {
        serde_json::to_string(&Jwk::from_encoding_key(&self.encoding, self.header.alg).unwrap())
            .unwrap()
    }

    pub fn encode(&self, user: usize, roles: &Roles) -> String {
        jsonwebtoken::encode(&self.header, &Claims::new(user, roles), &self.encoding).unwrap()
    }

    pub async fn issue(&self, count: usize, roles: &Roles) -> Vec<HeaderValue> {
        let mut headers = Vec::with_capacity(count);
        for user in 0..count {
            headers.push(bearer(&self.encode(user, roles)));
            breathe(user).await;
        }
        headers
    }

    pub fn check(&self, headers: &HeaderMap) -> Option<Claims> {
        let token = headers.get(header::AUTHORIZATION)?.as_bytes().strip_prefix(b"Bearer ")?;
        Some(jsonwebtoken::decode(token, &self.decoding, &self.validation).ok()?.claims)
    }

    /// A stateless check, with no revocation.
    pub fn service(&'static self) -> impl Timed {
        service_fn(|request: Request<Body>| pass_on(self.check(request.headers()), request))
    }

    /// The same, and one `EXISTS` for the token's id.
    pub fn service_with_denylist(&'static self, redis: &'static Client) -> impl Timed {
        service_fn(move |request: Request<Body>| async move {
            let claims = self.check(request.headers()).unwrap();
            let listed: bool = redis.exists(format!("revoked:{}", claims.jti)).await.unwrap();
            pass_on((!listed).then_some(claims), request).await
        })
    }
}

/// `cookie`'s private jar around JSON, with no revocation.
pub struct PrivateCookies(&'static Key);

impl PrivateCookies {
    pub fn new() -> Self {
        Self(Box::leak(Box::new(Key::generate())))
    }

    pub async fn issue(&self, count: usize, roles: &Roles) -> Vec<HeaderValue> {
        let mut headers = Vec::with_capacity(count);
        for user in 0..count {
            let mut jar = CookieJar::new();
            jar.private_mut(self.0)
                .add(("session", serde_json::to_string(&Claims::new(user, roles)).unwrap()));
            headers.push(jar.get("session").unwrap().to_string().try_into().unwrap());
            breathe(user).await;
        }
        headers
    }

    pub fn service(&self) -> impl Timed + use<> {
        let jar = &*Box::leak(Box::new(Box::leak(Box::new(CookieJar::new())).private(self.0)));
        let open = move |headers: &HeaderMap| {
            let cookie =
                Cookie::parse(headers.get(header::COOKIE)?.to_str().ok()?.to_owned()).ok()?;
            serde_json::from_str::<Claims>(jar.decrypt(cookie)?.value())
                .ok()
                .filter(|claims| claims.exp > now())
        };
        service_fn(move |request: Request<Body>| pass_on(open(request.headers()), request))
    }
}

/// `tower-sessions` on its Redis store, and the cookies of `count` sessions.
pub async fn tower_sessions(
    redis: &Client,
    count: usize,
) -> (impl Timed + use<>, Vec<HeaderValue>) {
    let layer = SessionManagerLayer::new(RedisStore::new(redis.clone()));
    let session = |request: &Request<Body>| request.extensions().get::<Session>().unwrap().clone();
    let mut cookies = Vec::new();
    for user in 0..count {
        let login = layer.layer(service_fn(move |request: Request<Body>| async move {
            session(&request).insert("claims", Claims::new(user, &Roles::two())).await.unwrap();
            answer("user-").await
        }));
        let response = login.oneshot(Request::new(Body::new())).await.unwrap();
        let set_cookie = response.headers()[header::SET_COOKIE].to_str().unwrap();
        cookies.push(set_cookie.split(';').next().unwrap().try_into().unwrap());
    }
    let read = service_fn(move |request: Request<Body>| async move {
        answer(&session(&request).get::<Claims>("claims").await.unwrap().unwrap().sub).await
    });
    (layer.layer(read), cookies)
}

pub async fn connect(url: &str) -> &'static Client {
    let mut builder = Builder::from_config(Config::from_url(url).unwrap());
    let client =
        builder.with_connection_config(|config| config.tcp.nodelay = Some(true)).build().unwrap();
    client.init().await.unwrap();
    Box::leak(Box::new(client))
}

/// What a middleware does with its verdict, over the same inner service as ours.
#[inline]
fn pass_on(
    claims: Option<Claims>,
    mut request: Request<Body>,
) -> std::future::Ready<Result<Response<Body>, Infallible>> {
    let Some(claims) = claims else {
        let mut response = Response::new(Body::new());
        *response.status_mut() = StatusCode::UNAUTHORIZED;
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        return ready(Ok(response));
    };
    request.extensions_mut().insert(claims);
    answer(&request.extensions().get::<Claims>().unwrap().sub)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}
