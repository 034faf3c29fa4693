//! The certificates that the replicas share, and when each certificate is made and used.
//!
//! Every certificate has an authority of its own, whose key is thrown away once it has signed. The API
//! server is told to trust a new authority long before any replica uses it, so a renewal leaves no gap.

use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc, time::Duration};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use sluice_runtime::tls;
use tokio_rustls::rustls::{
    ServerConfig,
    client::verify_server_name,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::ParsedCertificate,
};

const DAY: i64 = 24 * 3600;
const LIFE: i64 = 360 * DAY;
/// A certificate gets a successor when it has this many seconds left.
const RENEWAL: i64 = 120 * DAY;
/// A certificate is valid from this many seconds before it was made, since the API server's clock may be behind.
const BACKDATING: i64 = 3600;
/// The key of the registered token, and the prefix of the keys that its rotation needs.
pub(super) const TOKEN: &str = "token";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {} for the webhooks: {problem}", file.display())]
    File { file: PathBuf, problem: String },
    #[error("cannot make the webhooks' credentials: {0}")]
    Make(String),
}

/// What a replica needs in order to answer.
pub(super) struct Serving {
    /// Each of these opens the webhooks.
    pub tokens: Vec<String>,
    pub tls: Arc<ServerConfig>,
}

/// What a replica shows, and what the API server must trust for that.
pub(super) struct Identity {
    pub tls: Arc<ServerConfig>,
    /// In PEM.
    pub authorities: String,
}

/// The Secret's data. It has the `token` entries, and for each certificate `ID.crt`, `ID.key` and `ID.ca`, in PEM.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Stored(pub BTreeMap<String, String>);

/// A usable certificate of the Secret. Times are Unix seconds.
struct Certificate<'a> {
    id: &'a str,
    leaf: CertificateDer<'static>,
    made: i64,
    expires: i64,
    authority: &'a str,
    tls: Arc<ServerConfig>,
}

impl Stored {
    /// Drops what has expired or is unreadable, makes a certificate if one is due, and picks the one to show.
    pub(super) fn identity(&mut self, host: &str, now: i64) -> Result<Identity, Error> {
        let usable = self.certificates(now);
        let is_due = !usable.iter().any(|it| it.is_for(host) && it.expires - now > RENEWAL);
        let ids: Vec<_> = usable.iter().map(|it| it.id.to_owned()).collect();
        let is_kept = |key: &str| key.rsplit_once('.').is_some_and(|(id, _)| ids.iter().any(|it| it == id));
        self.0.retain(|key, _| key.starts_with(TOKEN) || is_kept(key));
        if is_due {
            self.issue(host, now).map_err(|error| Error::Make(error.to_string()))?;
        }

        let usable = self.certificates(now);
        let authorities = usable.iter().map(|it| it.authority).collect();
        let shown = shown(usable, host, now)
            .ok_or_else(|| Error::Make(format!("{host:?} cannot be a name in a certificate")))?;
        Ok(Identity { tls: shown.tls, authorities })
    }

    /// The one that expires first comes first.
    fn certificates(&self, now: i64) -> Vec<Certificate<'_>> {
        let read = self.0.keys().filter_map(|key| self.certificate(key.strip_suffix(".crt")?));
        let mut usable: Vec<_> = read.filter(|it| now < it.expires).collect();
        usable.sort_by_key(|it| it.expires);
        usable
    }

    fn certificate<'a>(&'a self, id: &'a str) -> Option<Certificate<'a>> {
        let part = |suffix| self.0.get(&format!("{id}.{suffix}"));
        let (chain, authority) = (certificates(part("crt")?).ok()?, part("ca")?);
        certificates(authority).ok()?;
        let leaf = chain[0].clone();
        let validity = x509_parser::parse_x509_certificate(&leaf).ok()?.1.validity().clone();
        let (made, expires) = (validity.not_before.timestamp() + BACKDATING, validity.not_after.timestamp());
        Some(Certificate { id, leaf, made, expires, authority, tls: server(chain, part("key")?).ok()? })
    }

    fn issue(&mut self, host: &str, now: i64) -> Result<(), rcgen::Error> {
        let time = |unix: i64| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(unix.unsigned_abs());
        let params = |names: Vec<String>, title: String| {
            let mut params = CertificateParams::new(names)?;
            (params.not_before, params.not_after) = (time(now - BACKDATING), time(now + LIFE));
            params.distinguished_name.push(DnType::CommonName, title);
            Ok::<_, rcgen::Error>(params)
        };
        let id = format!("{now}-{:08x}", fastrand::u32(..));
        let mut authority = params(Vec::new(), format!("Sluice admission authority {id}"))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        // The API server opens many connections in a burst of evictions, and P-384 would cost ten times as much for each.
        let new_key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
        let (mut leaf, key) = (params(vec![host.into()], "Sluice admission".into())?, new_key()?);
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let leaf = leaf.signed_by(&key, &authority)?;
        let parts = [("crt", leaf.pem()), ("key", key.serialize_pem()), ("ca", authority.pem())];
        self.0.extend(parts.map(|(suffix, pem)| (format!("{id}.{suffix}"), pem)));
        Ok(())
    }
}

impl Certificate<'_> {
    fn is_for(&self, host: &str) -> bool {
        let parsed = ParsedCertificate::try_from(&self.leaf).ok().zip(ServerName::try_from(host).ok());
        parsed.is_some_and(|(certificate, name)| verify_server_name(&certificate, &name).is_ok())
    }
}

/// A successor takes over halfway between its making and the end of the certificate before it.
fn shown<'a>(usable: Vec<Certificate<'a>>, host: &str, now: i64) -> Option<Certificate<'a>> {
    let fitting = usable.into_iter().filter(|it| it.is_for(host));
    fitting.reduce(|old, new| if now < new.made.midpoint(old.expires) { old } else { new })
}

/// PEM files that are given in place of Sluice's own certificates.
pub(super) struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub authorities: PathBuf,
}

impl Files {
    pub(super) fn read(&self) -> Result<Identity, Error> {
        fn parse<T>(file: &PathBuf, parse: impl FnOnce(String) -> Result<T, String>) -> Result<T, Error> {
            let text = fs::read_to_string(file).map_err(|error| error.to_string());
            text.and_then(parse).map_err(|problem| Error::File { file: file.clone(), problem })
        }
        let chain = parse(&self.certificate, |pem| certificates(&pem))?;
        Ok(Identity {
            tls: parse(&self.key, |pem| server(chain, &pem))?,
            authorities: parse(&self.authorities, |pem| match pem.contains("PRIVATE KEY") {
                true => Err("it holds a private key, which registering it would publish".into()),
                false => certificates(&pem).map(|_| pem),
            })?,
        })
    }
}

/// Never empty.
fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| "it holds no PEM certificate".into())
}

fn server(chain: Vec<CertificateDer<'static>>, key: &str) -> Result<Arc<ServerConfig>, String> {
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "it holds no PEM private key")?;
    let config = ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    config.map(Arc::new).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;

    /// How many authorities are trusted on that day, and whether the Secret had to be written.
    fn on_day(stored: &mut Stored, host: &str, day: i64) -> (usize, bool) {
        let before = stored.clone();
        let identity = stored.identity(host, START + day * DAY).unwrap();
        (certificates(&identity.authorities).unwrap().len(), *stored != before)
    }

    #[test]
    fn a_successor_is_trusted_beside_the_old_certificate_until_that_expires() {
        let mut stored = Stored::default();
        let days = [0, 239, 240, 359, 360, 361].map(|day| on_day(&mut stored, "10.0.0.1", day));
        assert_eq!(days, [(1, true), (1, false), (2, true), (2, false), (1, true), (1, false)]);
    }

    #[test]
    fn a_successor_is_shown_from_halfway_through_the_overlap() {
        let mut stored = Stored::default();
        let made_on = [0, 240, 299, 300].map(|day| {
            on_day(&mut stored, "a.example", day);
            let now = START + day * DAY;
            (shown(stored.certificates(now), "a.example", now).unwrap().made - START) / DAY
        });
        assert_eq!(made_on, [0, 0, 0, 240]);
    }

    #[test]
    fn replicas_with_different_names_settle_and_damage_is_replaced() {
        let mut stored = Stored::default();
        let rounds = ["a.example", "::1", "a.example", "::1"].map(|host| on_day(&mut stored, host, 0));
        assert_eq!(rounds, [(1, true), (2, true), (2, false), (2, false)]);

        stored.0.values_mut().for_each(|value| value.truncate(40));
        assert_eq!(on_day(&mut stored, "a.example", 0), (1, true));
        assert_eq!(stored.0.len(), 3);
    }
}
