//! Runs the examples of the README and the manual as tests.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {
        $(#[doc = include_str!($path)] mod $name {})*
    };
}

pages! {
    readme = "../README.md",
    cookies = "../docs/cookies.md",
    integrations = "../docs/integrations.md",
    migrating = "../docs/migrating.md",
    operations = "../docs/operations.md",
    other_languages = "../docs/other-languages.md",
    redis = "../docs/redis.md",
    sessions = "../docs/sessions.md",
    strategies = "../docs/strategies.md",
    streams = "../docs/streams.md",
}
