use std::{fmt, net::IpAddr};

use ipnet::IpNet;
use sha2::{Digest, Sha256};

/// The context that a token is bound to. A token issued with one is refused without the same.
///
/// ```
/// # use tower_revocation::{Authority, Binding, Grant, KeyRing, Presented};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let authority: Authority = Authority::builder().keys(KeyRing::random()).build().await?;
/// let office = Binding::network("192.0.2.10".parse()?);
/// let token = authority.issue(Grant::new("alice").bind(office)).await?;
///
/// let next_desk = Binding::network("192.0.2.11".parse()?);
/// assert!(authority.verify(Presented::new(&token).binding(next_desk)).await.is_ok());
/// assert!(authority.verify(&token).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone, Copy)]
pub struct Binding(pub(crate) [u8; 16]);

impl Binding {
    /// Binds to these bytes, such as a secret that the device keeps. Tokens hold only a digest.
    pub fn new(context: impl AsRef<[u8]>) -> Self {
        let digest =
            Sha256::new_with_prefix("tower-revocation binding:").chain_update(context).finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }

    /// Binds to the network of `address`: its /24 for IPv4, its /64 for IPv6.
    pub fn network(address: IpAddr) -> Self {
        Self::network_with_prefix(address, 24, 64)
    }

    /// Binds to the network of `address`, with prefix lengths of your choice.
    ///
    /// A length beyond the size of the address means the whole address.
    pub fn network_with_prefix(address: IpAddr, ipv4_bits: u8, ipv6_bits: u8) -> Self {
        // A dual-stack listener reports IPv4 clients as IPv6 addresses, which all share one /64.
        let address = address.to_canonical();
        let bits = if address.is_ipv4() { ipv4_bits } else { ipv6_bits };
        Self::new(IpNet::new(address, bits).unwrap_or_else(|_| address.into()).trunc().to_string())
    }
}

impl fmt::Debug for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Binding(..)")
    }
}
