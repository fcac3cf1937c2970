//! From the environment to an authority that takes no lease and creates no store.

use tower_revocation::{Authority, Builder, Format, Iron, Jwt, Redis};

use crate::{
    arguments::{Connection, Issuer},
    failure::Failure,
    input,
};

impl Connection {
    pub(crate) async fn open(&self) -> Result<Authority, Failure> {
        Ok(self.builder()?.build().await?)
    }

    /// For the commands that read a token.
    pub(crate) async fn open_with_keys(&self, issuer: &Issuer) -> Result<Authority, Failure> {
        let (keys, formats) = (input::secret("TOKEN_KEYS")?, issuer.formats()?);
        if keys.is_none() && formats.is_empty() {
            let needs = "to read a token, set TOKEN_KEYS, JWT_SECRET or IRON_PASSWORD, or give --oidc-issuer";
            return Err(Failure::Usage(needs.into()));
        }
        let mut builder = formats.into_iter().fold(self.builder()?, Builder::accept);
        if let Some(keys) = keys {
            builder = builder.keys(keys.parse().map_err(|error| named("TOKEN_KEYS", error))?);
        }
        Ok(builder.build().await?)
    }

    fn builder(&self) -> Result<Builder<()>, Failure> {
        let unset =
            || Failure::Usage("set REDIS_URL, or REDIS_URL_FILE, to where the store is".into());
        let url = input::secret("REDIS_URL")?.ok_or_else(unset)?;
        let mut redis = Redis::url(&*url).namespace(&self.namespace);
        if let Some(file) = &self.ca_file {
            let pem = std::fs::read(file).map_err(|error| named(&file.to_string_lossy(), error))?;
            redis = redis.root_certificates(pem);
        }
        if let Some(prefix) = self.shared_denylist.as_ref().filter(|prefix| !prefix.is_empty()) {
            redis = redis.shared_denylist(prefix);
        }
        if let Some(channel) = self.shared_denylist_channel.as_ref().filter(|name| !name.is_empty())
        {
            redis = redis.shared_denylist_channel(channel);
        }
        Ok(Authority::builder().redis(redis).without_lease().existing_store_only())
    }
}

impl Issuer {
    fn formats(&self) -> Result<Vec<Format>, Failure> {
        let mut formats: Vec<Format> = Vec::new();
        if let Some(secret) = input::secret("JWT_SECRET")? {
            formats.push(Jwt::secret(&*secret).map_err(|error| named("JWT_SECRET", error))?.into());
        }
        if let Some(password) = input::secret("IRON_PASSWORD")? {
            formats.push(
                Iron::password(&*password).map_err(|error| named("IRON_PASSWORD", error))?.into(),
            );
        }
        if let Some(url) = &self.oidc_issuer {
            formats.push(Jwt::discover(url)?.into());
        }
        let configure = |mut format: Format| {
            if let Some(audience) = &self.audience {
                format = format.audience(audience);
            }
            if let Some(lifetime) = self.max_lifetime {
                format = format.max_lifetime(lifetime);
            }
            if let Some(realm) = &self.realm {
                format = format.realm(realm);
            }
            if self.same_subjects { format.same_subjects() } else { format }
        };
        Ok(formats.into_iter().map(configure).collect())
    }
}

fn named(source: &str, error: impl std::fmt::Display) -> Failure {
    Failure::Usage(format!("{source}: {error}"))
}
