//! What the formats do alike with their keys.

use sha2::{Digest, Sha256};

use crate::error::ConfigError;

/// The id of a key that was given none. A fixed name would not do: revoking an id bans it for ever.
pub(in crate::token) fn fingerprint(format: &str, key: &[u8]) -> String {
    let digest = Sha256::new_with_prefix("tower-revocation key id:").chain_update(key).finalize();
    let hex: String = digest[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{format}-{hex}")
}

/// Some issuers keep the line break at the end of a secret's file, and others drop it.
pub(in crate::token) fn refuse_line_break(secret: &str, verbatim: &str) -> Result<(), ConfigError> {
    if secret.ends_with(['\n', '\r']) || secret.starts_with('\u{feff}') {
        return Err(ConfigError::new(format!(
            "the secret ends in a line break or starts with a byte order mark: remove it, or use \
             `{verbatim}` if the issuer's secret has it too"
        )));
    }
    Ok(())
}
