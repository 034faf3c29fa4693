//! Which addresses a slice may hold. The API server refuses a whole slice for one that it may not.

use std::{
    borrow::Cow,
    fmt::Write,
    net::{IpAddr, Ipv4Addr},
};

use sluice_proto::planner::v1::AddressType;

/// Why an address cannot be published.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("is not an IP address")]
    Malformed,
    #[error("is unspecified")]
    Unspecified,
    #[error("is a loopback address")]
    Loopback,
    #[error("is link-local")]
    LinkLocal,
}

/// An IP address that a slice may hold.
pub(crate) struct Address<'a> {
    pub ip: IpAddr,
    /// Its canonical spelling, borrowed where the source already has it.
    pub text: Cow<'a, str>,
}

impl Address<'_> {
    pub(crate) fn family(&self) -> AddressType {
        if self.ip.is_ipv4() { AddressType::Ipv4 } else { AddressType::Ipv6 }
    }
}

pub(crate) fn read(text: &str) -> Result<Address<'_>, Unusable> {
    let (ip, canonical) = match text.parse::<IpAddr>() {
        Ok(ip @ IpAddr::V4(_)) => (ip, true),
        Ok(ip) => (ip.to_canonical(), is_spelled(ip.to_canonical(), text)),
        Err(_) => (with_leading_zeros(text).ok_or(Unusable::Malformed)?.into(), false),
    };
    match ip {
        _ if ip.is_unspecified() => Err(Unusable::Unspecified),
        _ if ip.is_loopback() => Err(Unusable::Loopback),
        _ if is_link_local(ip) => Err(Unusable::LinkLocal),
        _ => Ok(Address { ip, text: if canonical { text.into() } else { ip.to_string().into() } }),
    }
}

/// Unicast or multicast.
fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.segments()[0] & 0xff0f == 0xff02,
    }
}

/// Kubernetes reads `010.0.0.1` as decimal, where Rust refuses it.
fn with_leading_zeros(text: &str) -> Option<Ipv4Addr> {
    let mut parts = text.split('.');
    let mut octet = || parts.next().filter(|part| !part.starts_with('+'))?.parse().ok();
    let ip = Ipv4Addr::new(octet()?, octet()?, octet()?, octet()?);
    parts.next().is_none().then_some(ip)
}

/// `ip.to_string() == text`, without the allocation.
fn is_spelled(ip: IpAddr, text: &str) -> bool {
    struct Rest<'a>(&'a str);
    impl Write for Rest<'_> {
        fn write_str(&mut self, piece: &str) -> std::fmt::Result {
            self.0 = self.0.strip_prefix(piece).ok_or(std::fmt::Error)?;
            Ok(())
        }
    }
    let mut rest = Rest(text);
    write!(rest, "{ip}").is_ok() && rest.0.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn irregular_spellings_become_canonical() {
        for (given, canonical) in [
            ("10.0.0.1", "10.0.0.1"),
            ("010.000.0.01", "10.0.0.1"),
            ("::ffff:10.0.0.1", "10.0.0.1"),
            ("FD00:0:0::0001", "fd00::1"),
            ("fd00::1", "fd00::1"),
        ] {
            let text = read(given).unwrap().text;
            assert_eq!(text, canonical);
            assert_eq!(matches!(text, Cow::Borrowed(_)), given == canonical);
        }
    }

    #[test]
    fn what_the_api_server_refuses_is_unusable() {
        for (why, addresses) in [
            (
                Unusable::Malformed,
                &["", "10.0.0", "10.0.0.1.2", "10.0.0.256", "+1.2.3.4", "fe80::1%eth0"][..],
            ),
            (Unusable::Unspecified, &["0.0.0.0", "::"]),
            (Unusable::Loopback, &["127.9.0.1", "::1", "::ffff:127.0.0.1"]),
            (Unusable::LinkLocal, &["169.254.0.7", "224.0.0.5", "fe80::1", "ff02::1", "ff12::1"]),
        ] {
            for address in addresses {
                assert_eq!(read(address).err(), Some(why), "{address}");
            }
        }
    }
}
