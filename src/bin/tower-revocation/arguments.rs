//! The commands and their options. The comments here are the help text.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand};

const AFTER_HELP: &str = "\
Secrets come from the environment, or from the file that the same name with _FILE gives:
  REDIS_URL       where the store is
  TOKEN_KEYS      the key ring, for reading sealed tokens
  JWT_SECRET      the secret of HS256 JWTs
  IRON_PASSWORD   the password of Iron seals

Exit codes: 0 done; 1 the token is refused, or you said no; 2 a mistake in the arguments or
settings; 3 the store did not answer, so a revocation is not confirmed.";

/// Inspects and revokes tokens, and shows the state of a tower-revocation fleet.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
    /// Print JSON, one value to a line
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Store")]
pub(crate) struct Connection {
    /// The store's namespace in Redis
    #[arg(long, global = true, env = "REDIS_NAMESPACE", default_value = "default")]
    pub namespace: String,
    /// A PEM file of the certificate authorities to trust for Redis
    #[arg(long, global = true, env = "REDIS_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// The key prefix of a denylist that other services share, such as `blacklist:`
    #[arg(long, global = true, env = "SHARED_DENYLIST", value_name = "PREFIX")]
    pub shared_denylist: Option<String>,
    /// The channel of that denylist
    #[arg(long, global = true, env = "SHARED_DENYLIST_CHANNEL", value_name = "NAME")]
    pub shared_denylist_channel: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print a new key for TOKEN_KEYS
    Keygen {
        /// Its id [default: from today's date]
        id: Option<String>,
    },
    /// Open the token on standard input, and say whether it is good
    Inspect(Issuer),
    /// Revoke, and return once every instance refuses
    Revoke {
        #[command(subcommand)]
        target: Target,
        #[command(flatten)]
        options: RevokeOptions,
    },
    /// Accept other issuers' tokens that are older than the store (asks first)
    Adopt(Act),
    /// List a subject's live sessions
    Sessions {
        /// The application's id of the user
        subject: String,
    },
    /// Print each revocation as it is made
    Watch,
    /// Show the instances and the store, and audit Redis
    Status,
}

#[derive(Subcommand)]
pub(crate) enum Target {
    /// Tokens by id, or else the token on standard input
    Token(Names),
    /// Sessions by id, or else the session of the token on standard input
    Session(Names),
    /// Every token and session that these subjects have now
    Subject(Names),
    /// Every token and session that has one of these groups now
    Group(Names),
    /// Every token under these keys, for ever (asks first)
    Key(Names),
    /// Every token and session that exists now (asks first)
    Everyone,
}

#[derive(Args)]
pub(crate) struct Names {
    /// Ids or names
    pub names: Vec<String>,
    /// A file with one to a line, or `-` for standard input
    #[arg(long, short)]
    pub file: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct RevokeOptions {
    #[command(flatten)]
    pub act: Act,
    #[command(flatten)]
    pub issuer: Issuer,
}

#[derive(Args)]
pub(crate) struct Act {
    /// Who does this, for the audit trail
    #[arg(long, global = true, env = "USER", value_name = "WHO", hide_env_values = true)]
    pub by: Option<String>,
    /// Why, for the audit trail
    #[arg(long, global = true)]
    pub reason: Option<String>,
    /// Do not ask first
    #[arg(long, short, global = true)]
    pub yes: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Other issuers")]
pub(crate) struct Issuer {
    /// The realm that the services gave this issuer
    #[arg(long, global = true)]
    pub realm: Option<String>,
    /// The services accept this issuer with `same_subjects`
    #[arg(long, global = true, conflicts_with = "realm")]
    pub same_subjects: bool,
    /// Read JWTs of this OpenID Connect issuer
    #[arg(long, global = true, value_name = "URL")]
    pub oidc_issuer: Option<String>,
    /// The audience that the services expect of JWTs
    #[arg(long, global = true)]
    pub audience: Option<String>,
    /// The longest life that the services allow its tokens, such as `7d`
    #[arg(long, global = true, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub max_lifetime: Option<Duration>,
}
