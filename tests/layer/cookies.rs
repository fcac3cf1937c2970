use http::{HeaderMap, HeaderValue};
use tower_revocation::{Authority, Error, Grant, KeyRing, Reason, SessionCookies};

use crate::harness::*;

/// Each cookie's name and attributes.
fn attributes(headers: HeaderMap) -> Vec<String> {
    let without_value = |line: &HeaderValue| {
        let (name, rest) = line.to_str().unwrap().split_once('=').unwrap();
        format!("{name};{}", rest.split_once(';').unwrap().1)
    };
    headers.get_all("set-cookie").iter().map(without_value).collect()
}

#[tokio::test]
async fn the_helpers_set_and_clear_locked_down_cookies() {
    let tokens = Fleet::in_memory().await.login().await;
    let cookies = SessionCookies::new();
    let set = cookies.set(&tokens).unwrap();
    assert_eq!(set["cache-control"], "no-store");
    assert!(!format!("{set:?}").contains(tokens.access_token.as_str()));
    assert_eq!(
        attributes(set),
        [
            "__Host-session; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=900",
            "__Host-session-refresh; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=604800",
        ]
    );
    assert_eq!(
        attributes(cookies.clear()),
        [
            "__Host-session; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=0",
            "__Host-session-refresh; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=0",
        ]
    );
    let plain = cookies.same_site_strict().dangerously_allow_http();
    assert_eq!(
        attributes(plain.clear())[0],
        "session; HttpOnly; SameSite=Strict; Path=/; Max-Age=0"
    );
}

#[tokio::test]
async fn a_cookie_that_browsers_would_drop_is_an_error() {
    let authority: Authority<String> =
        Authority::builder().keys(KeyRing::random()).build().await.unwrap();
    let tokens = authority.login(Grant::new("alice").claims("x".repeat(5000))).await.unwrap();
    let error = SessionCookies::new().set(&tokens).unwrap_err();
    assert!(matches!(&error, Error::Invalid(problem) if problem.contains("4096")), "{error}");
}

#[tokio::test]
async fn our_cookie_is_found_among_others_in_any_header() {
    let fleet = Fleet::on_redis().await;
    let (app, token) =
        (whoami(fleet.b.layer().cookies(&SessionCookies::new())), fleet.token().await);

    let three = get("/")
        .header("cookie", "theme=dark")
        .header("cookie", HeaderValue::from_bytes(b"legacy=\xff\xfe").unwrap())
        .header("cookie", format!("__Host-session={token}"));
    assert_eq!(three.to(&app).await.passed(), "alice");
    let one =
        format!(";x__Host-session=1;;flag; __Host-session2=2;  __Host-session={token} ; z=3;");
    assert_eq!(get("/").header("cookie", one).to(&app).await.passed(), "alice");

    for other in [
        format!("__host-session={token}"),
        format!("a=__Host-session={token}"),
        "__Host-session=".into(),
    ] {
        assert_eq!(
            get("/").header("cookie", other).to(&app).await.refused(),
            (401, Reason::Missing)
        );
    }
    let twice = format!("__Host-session={token}; __Host-session={token}");
    assert_eq!(get("/").header("cookie", twice).to(&app).await.refused(), (400, Reason::Ambiguous));
}

#[tokio::test]
async fn a_bearer_token_goes_before_the_cookie_and_another_scheme_does_not() {
    let fleet = Fleet::in_memory().await;
    let (app, alice) =
        (whoami(fleet.b.layer().cookies(&SessionCookies::new())), fleet.login().await);
    let bob = fleet.a.issue("bob").await.unwrap();

    assert_eq!(get("/").session(&alice).bearer(&bob).to(&app).await.passed(), "bob");
    assert_eq!(
        get("/").session(&alice).header("authorization", "Basic eDp5").to(&app).await.passed(),
        "alice"
    );
    let cookies_unread = whoami(fleet.b.layer());
    assert_eq!(
        get("/").session(&alice).to(&cookies_unread).await.refused(),
        (401, Reason::Missing)
    );
}

#[tokio::test]
async fn the_cookies_of_an_ended_session_are_refused_and_cleared() {
    let fleet = Fleet::on_redis().await;
    let app = whoami(fleet.b.layer().cookies(&SessionCookies::new()).optional());
    let tokens = fleet.login().await;
    fleet.a.logout(&tokens.access_token).await.unwrap();

    for age in [SECOND, 20 * MINUTE] {
        fleet.clock.advance(age);
        let reply = get("/").session(&tokens).to(&app).await;
        assert_eq!(reply.refused(), (401, Reason::Revoked));
        assert_eq!(reply.cookie(), "__Host-session=; __Host-session-refresh=");
        assert_eq!(get("/").header("cookie", reply.cookie()).to(&app).await.passed(), "nobody");
    }
}

#[tokio::test]
async fn a_cookie_can_have_any_valid_name() {
    let fleet = Fleet::in_memory().await;
    let app = whoami(fleet.b.layer().cookies(&SessionCookies::named(" My_App\n").unwrap()));
    let request = get("/").header("cookie", format!("My_App={}", fleet.token().await));
    assert_eq!(request.to(&app).await.passed(), "alice");

    for name in ["", "a b", "a;b", "a=b", "a\r\nb", "ü", &"a".repeat(257)] {
        assert!(
            SessionCookies::named(name)
                .unwrap_err()
                .to_string()
                .contains("not the name of a cookie")
        );
    }
}
