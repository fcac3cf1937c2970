use axum::{Router, routing};
use tower_revocation::{Authority, Error, Grant, KeyRing, Reason, Refusal, Verified};

use crate::harness::*;

#[derive(serde::Serialize, serde::Deserialize)]
struct Roles {
    admin: bool,
}

fn routes() -> Router {
    Router::new()
        .route("/", routing::get(async |user: Verified<Roles>| user.claims().admin.to_string()))
        .route(
            "/maybe",
            routing::get(async |user: Option<Verified<Roles>>| user.is_some().to_string()),
        )
}

#[tokio::test]
async fn a_handler_gets_the_typed_claims() {
    let authority: Authority<Roles> =
        Authority::builder().keys(KeyRing::random()).build().await.unwrap();
    let token = authority.issue(Grant::new("alice").claims(Roles { admin: true })).await.unwrap();
    let app = routes().route_layer(authority.layer().optional());

    assert_eq!(get("/").bearer(&token).to(&app).await.passed(), "true");
    assert_eq!(get("/").to(&app).await.refused(), (401, Reason::Missing));
    assert_eq!(get("/maybe").to(&app).await.passed(), "false");
}

#[tokio::test]
async fn a_missing_layer_or_other_claims_are_a_500_that_names_the_layer() {
    let fleet = Fleet::in_memory().await;
    let token = fleet.token().await;
    for app in [routes(), routes().layer(fleet.b.layer().optional())] {
        for request in
            [get("/"), get("/maybe"), get("/").bearer(&token), get("/maybe").bearer(&token)]
        {
            let reply = request.to(&app).await;
            assert_eq!(reply.status, 500);
            assert!(
                reply.text().contains("Verified<layer::extractor::Roles>")
                    && reply.text().contains("RevocationLayer"),
                "{reply:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_handler_can_return_an_error_and_its_cause_stays_private() {
    for (error, status, description) in [
        (Refusal::new(Reason::Expired, "private").into(), 401, "the token has expired"),
        (Error::Unavailable("private".into()), 503, "the token cannot be checked at the moment"),
        (Error::Invalid("a \"label\" is too long".into()), 400, "a \"label\" is too long"),
    ] {
        let reason = error.reason();
        let reply = get("/").to(&Router::new().fallback(async move || error)).await;
        assert_eq!(
            (reply.status, &reply.json()["error_description"]),
            (status, &description.into())
        );
        assert_eq!(reply.refusal.map(|refusal| refusal.reason()), reason);
    }
}
