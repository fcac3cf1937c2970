//! Seeded properties of each parser. `tests/fuzz/run` drives the same harness for longer.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tower_revocation::Grant;

use crate::{harness::Harness, *};

fn mutate(rng: &mut StdRng, original: &[u8]) -> Vec<u8> {
    const ALPHABET: &[u8] = b"0129aAzZ_-.*~=+/%&:;,\"\\{}[]e \n\x00\xc3\xff";
    let mut bytes = original.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let from = rng.random_range(0..=bytes.len());
        let to = bytes.len().min(from + rng.random_range(0..3_usize).pow(2));
        let count = rng.random_range(0..3);
        bytes.splice(from..to, (0..count).map(|_| ALPHABET[rng.random_range(0..ALPHABET.len())]));
    }
    bytes
}

/// Runs `feed` on 500 mutations of each seed of a fuzz target, and gives what it returned.
fn around_seeds<T>(target: &str, feed: impl Fn(&Harness, u8, &[u8]) -> T) -> Vec<T> {
    let (harness, mut results) = (Harness::new(), Vec::new());
    let folder = format!("{}/tests/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"));
    for file in std::fs::read_dir(folder).unwrap() {
        let seed = std::fs::read(file.unwrap().path()).unwrap();
        let mut rng = StdRng::seed_from_u64(seed.len() as u64);
        results.extend((0..500).map(|_| feed(&harness, seed[0], &mutate(&mut rng, &seed[1..]))));
    }
    results
}

#[test]
fn whatever_foreign_token_is_accepted_is_revocable() {
    let accepted =
        around_seeds("foreign", |harness, mode, data| (mode, harness.foreign(mode, data)));
    for mode in [1, 2, 3, 5] {
        assert!(accepted.contains(&(mode, true)) && accepted.contains(&(mode, false)), "{mode}");
    }
    assert!(!accepted.contains(&(0, true)));
}

#[test]
fn damaged_payloads_and_key_rings_are_read_or_refused() {
    let opened = around_seeds("sealed", |harness, mode, data| (mode, harness.sealed(mode, data)));
    for mode in [1, 2] {
        assert!(opened.contains(&(mode, true)) && opened.contains(&(mode, false)), "{mode}");
    }
    assert!(!opened.contains(&(0, true)));
}

#[test]
fn no_request_without_a_good_token_passes_the_layer() {
    let statuses =
        around_seeds("requests", |harness, mode, data| (mode, harness.request(mode, data)));
    assert!(statuses.contains(&(0, 200)) && statuses.contains(&(2, 401)));
    // A gRPC refusal has the status 200, and only the last mode can ask for one.
    assert!(!statuses.contains(&(4, 200)) && !statuses.contains(&(5, 200)));
}

#[tokio::test(start_paused = true)]
async fn an_edited_token_is_refused_or_keeps_its_id() {
    let mut rng = StdRng::seed_from_u64(1);
    let builder = || Authority::builder().keys(tower_revocation::KeyRing::random());
    let password = Iron::password(SECRET).unwrap().for_iron_session();
    for builder in [builder(), builder().issue_as(secret()), builder().issue_as(password)] {
        let (authority, _) = start(builder.accept(raw_iron())).await;
        let ours = authority.issue(Grant::new("alice").claims(Value::Null)).await.unwrap();
        for token in [ours.into(), seal(alice(json!({})))] {
            let original = authority.verify(&token).await.unwrap();
            for _ in 0..700 {
                let edited = mutate(&mut rng, token.as_bytes());
                if let Ok(user) = authority.verify(&*String::from_utf8_lossy(&edited)).await {
                    assert_eq!(user.token_id(), original.token_id());
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_means_the_same_in_either_unit() {
    let (authority, mut rng) = (accepting(secret()).await, StdRng::seed_from_u64(2));
    for _ in 0..1000 {
        let (iat, exp) =
            (NOW - 200 + rng.random_range(0..400), NOW - 200 + rng.random_range(0..400));
        let mut spell = |time: u64| match rng.random_range(0..4) {
            0 => json!(time),
            1 => json!(time as f64),
            2 => json!(time * 1000),
            _ => json!(time as f64 * 1000.0 + 0.5),
        };
        let token = jwt(alice(json!({ "iat": spell(iat), "exp": spell(exp) })));
        assert_eq!(refusal(&authority, &token).await.is_none(), iat <= NOW + 60 && exp + 60 > NOW);
    }
}
