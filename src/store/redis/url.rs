//! Redis URLs. No message repeats any part of one, since a mistyped password can end up anywhere in it.

use fred::types::config::Config;
use url::Url;

use super::config::Endpoint;
use crate::ConfigError;

const ESCAPES: &str = "a password must have its `/`, `?`, `#` and `%` percent-encoded";

pub(super) fn parse(text: &str) -> Result<Endpoint, ConfigError> {
    let invalid = |why: &str| ConfigError::new(format!("the Redis URL is not valid: {why}"));
    let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let (protocol, topology) = scheme.split_at(scheme.find('-').unwrap_or(scheme.len()));

    // fred takes any scheme that it does not know for plaintext.
    let schemes = "it must start with redis://, redis-sentinel:// or redis-cluster://, or with \
                   `rediss` in place of `redis` for TLS";
    let needs_tls = match protocol {
        "redis" | "valkey" => false,
        "rediss" | "valkeys" => true,
        _ => return Err(invalid(schemes)),
    };
    let parameters: &[&str] = match topology {
        "" => &[],
        "-cluster" => &["node"],
        "-sentinel" => &["node", "sentinelServiceName", "sentinelUsername", "sentinelPassword"],
        _ => return Err(invalid(schemes)),
    };

    // TLS is set up apart: fred's own default panics if rustls was built with two providers.
    let url = Url::parse(&format!("redis{topology}://{rest}"))
        .map_err(|error| invalid(&format!("{error}; {ESCAPES}")))?;
    if url.host_str().is_none_or(str::is_empty) {
        return Err(invalid("it names no host"));
    }
    if url.fragment().is_some() {
        return Err(invalid(ESCAPES));
    }
    // An ignored `ssl=true` would mean plaintext.
    if url.query_pairs().any(|(name, _)| !parameters.contains(&&*name)) {
        let known = match parameters {
            [] => "no parameters (TLS is rediss://)".into(),
            _ => format!("only the parameters {}", parameters.join(", ")),
        };
        return Err(invalid(&format!("it takes {known}; {ESCAPES}")));
    }
    match url.path().trim_start_matches('/') {
        "" | "0" => {}
        _ if topology == "-cluster" => return Err(invalid("a Cluster has only database 0")),
        database if database.parse::<u8>().is_ok() => {}
        _ => return Err(invalid(&format!("its path must be a database's number; {ESCAPES}"))),
    }
    if topology == "-sentinel" && !url.query_pairs().any(|(name, _)| name == "sentinelServiceName")
    {
        return Err(invalid("add `?sentinelServiceName=` and the name of the monitored primary"));
    }

    let mut config = Config::from_url(url.as_str())
        .map_err(|_| invalid(&format!("each `node` must be host:port; {ESCAPES}")))?;
    // Selecting it would need a permission, for nothing.
    config.database = config.database.filter(|database| *database != 0);
    Ok(Endpoint { config, needs_tls })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_work_as_people_save_them() {
        let Endpoint { config, needs_tls } = parse(" REDISS://app:p%2Fw@Host:7000/2\r\n").unwrap();
        assert!(needs_tls);
        assert_eq!(
            (config.username.unwrap(), config.password.unwrap()),
            ("app".into(), "p/w".into())
        );
        assert_eq!((config.server.hosts()[0].port, config.database), (7000, Some(2)));

        let cluster = parse("valkey-cluster://a?node=b:1&node=c:2").unwrap();
        assert!(cluster.config.server.is_clustered() && !cluster.needs_tls);
        assert_eq!(cluster.config.server.hosts().len(), 3);
    }

    #[test]
    fn a_bad_url_names_its_fault_and_hides_the_password() {
        for (url, fault) in [
            ("", "must start with"),
            ("localhost:6379", "must start with"),
            ("https://:hunter2@host", "must start with"),
            ("redis-tls://:hunter2@host", "must start with"),
            ("redis://", "no host"),
            ("redis://:hunter2@host:port", "invalid port"),
            ("redis://app:hunter2/x@host", "percent-encoded"),
            ("redis://app:12/hunter2@host", "percent-encoded"),
            ("redis://app:12#hunter2@host", "percent-encoded"),
            ("redis://app:12?hunter2@host", "percent-encoded"),
            ("redis://:hunter2@host?ssl=true", "rediss://"),
            ("redis-cluster://:hunter2@host/1", "only database 0"),
            ("redis-cluster://host?node=hunter2", "host:port"),
            ("redis-sentinel://:hunter2@host", "sentinelServiceName"),
        ] {
            let message = parse(url).err().unwrap().to_string();
            assert!(message.contains(fault) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
