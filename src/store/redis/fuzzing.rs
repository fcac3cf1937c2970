//! Feeds arbitrary text to the readers of URLs and of Redis's replies, for the fuzz target `redis`
//! and for a seeded test.

use fred::types::Value;

use super::{codec, net::Items, sessions, url};

const DEEPEST: usize = 8;

/// Whether the reader that `mode` picks makes sense of `text`.
pub fn read(mode: u8, text: &str) -> bool {
    let items = || Items::of(list(&mut text.lines(), 0));
    match mode % 7 {
        0 => url::parse(text).is_ok(),
        1 => codec::header(items()).is_some(),
        2 => codec::records(items(), 2).is_some_and(|records| {
            for record in records {
                assert_eq!(codec::record(&codec::spell_record(&record)), Some(record));
            }
            true
        }),
        3 => codec::commit(items()).is_some(),
        4 => codec::events(items()).is_some(),
        5 => codec::members(items()).is_some(),
        _ => items().each(sessions::read_session).is_some(),
    }
}

/// Each line is text, a number after a colon, or a bracket that opens or closes a list.
fn list(lines: &mut std::str::Lines<'_>, depth: usize) -> Value {
    let mut items = Vec::new();
    while let Some(line) = lines.next().filter(|line| *line != "]") {
        items.push(match line.strip_prefix(':').map(str::parse) {
            Some(Ok(number)) => Value::Integer(number),
            _ if line == "[" && depth < DEEPEST => list(lines, depth + 1),
            _ => line.into(),
        });
    }
    Value::Array(items)
}

#[test]
fn damaged_urls_and_replies_are_read_or_refused() {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzz/seeds/redis");
    for file in std::fs::read_dir(folder).unwrap() {
        let seed = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let (mode, text) = (seed.as_bytes()[0], &seed[1..]);
        let mut rng = StdRng::seed_from_u64(mode.into());
        let damaged = (0..1000).map(|_| {
            let (mut text, at) = (text.to_owned(), rng.random_range(0..text.len()));
            let pieces = ["", "\n", "-", ",", ":", "\"", "é", "/", "7", "99999999999999999999"];
            text.replace_range(at..=at, pieces.choose(&mut rng).unwrap());
            read(mode, &text)
        });
        let refused = damaged.filter(|is_read| !is_read).count();
        assert!(read(mode, text) && (1..1000).contains(&refused), "{seed}");
    }
}
