//! Keys, tokens and kubeconfigs of one cluster.

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{Client, Config};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::runtime;

use crate::scratch_dir;

pub(crate) const ADMIN: &str = "admin";
pub(crate) const SLUICE: &str = "sluice";
pub(super) const CONTROLLER_MANAGER: &str = "kube-controller-manager";
/// Where pods reach the API server: the first address of the Service range.
const KUBERNETES_SERVICE_IP: &str = "10.96.0.1";

pub(crate) struct Access {
    dir: PathBuf,
    server: String,
    authority: rcgen::Certificate,
    secret: Vec<u8>,
    /// A client's connections die with the runtime that opened them, and every test has its own runtime.
    clients: Mutex<HashMap<runtime::Id, Client>>,
}

impl Access {
    pub(super) fn generate(server: SocketAddr) -> anyhow::Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "throwaway cluster");
        let authority = CertifiedIssuer::self_signed(authority, new_key())?;
        let (serving_key, account_key) = (new_key(), new_key());
        let names = [server.ip().to_string(), KUBERNETES_SERVICE_IP.to_owned()];
        let serving = CertificateParams::new(names)?.signed_by(&serving_key, &authority)?;

        let access = Self {
            dir: scratch_dir("cluster"),
            server: format!("https://{server}"),
            authority: AsRef::<rcgen::Certificate>::as_ref(&authority).clone(),
            secret: new_key().serialize_der(),
            clients: Mutex::default(),
        };
        fs::write(access.file("ca.crt"), authority.pem())?;
        fs::write(access.file("serving.crt"), serving.pem())?;
        fs::write(access.file("serving.key"), serving_key.serialize_pem())?;
        fs::write(access.file("accounts.key"), account_key.serialize_pem())?;
        fs::write(access.file("accounts.pub"), account_key.public_key_pem())?;
        let mut tokens = String::new();
        for user in [ADMIN, SLUICE, CONTROLLER_MANAGER] {
            tokens += &format!("{},{user},{user},system:masters\n", access.token(user));
            access.write_kubeconfig(user, &access.token(user));
        }
        fs::write(access.file("tokens.csv"), tokens)?;
        Ok(access)
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub(super) fn kubeconfig(&self, user: &str) -> PathBuf {
        self.file(&format!("{user}.kubeconfig"))
    }

    pub(super) fn write_kubeconfig(&self, user: &str, token: &str) -> PathBuf {
        let authority = BASE64_STANDARD.encode(self.authority.pem());
        let cluster = json!({"server": self.server, "certificate-authority-data": authority});
        write_kubeconfig(&self.kubeconfig(user), &cluster, &json!({"token": token}));
        self.kubeconfig(user)
    }

    /// The administrator's client for the current runtime.
    pub(crate) fn client(&self) -> Client {
        let mut clients = self.clients.lock().expect("clients");
        clients.entry(runtime::Handle::current().id()).or_insert_with(|| self.connect(ADMIN)).clone()
    }

    pub(crate) fn connect(&self, user: &str) -> Client {
        let mut config = Config::new(self.server.parse().expect("a URL"));
        config.root_cert = Some(vec![self.authority.der().to_vec()]);
        config.auth_info.token = Some(self.token(user).into());
        config.read_timeout = None;
        // A test that evicts wants to see the 429.
        config.default_retry = false;
        Client::try_from(config).expect("build a client")
    }

    fn token(&self, user: &str) -> String {
        format!("{:x}", Sha256::new().chain_update(&self.secret).chain_update(user).finalize())
    }
}

pub(crate) fn write_kubeconfig(path: &Path, cluster: &Value, user: &Value) {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "throwaway", "cluster": cluster}],
        "users": [{"name": "throwaway", "user": user}],
        "contexts": [{"name": "throwaway", "context": {"cluster": "throwaway", "user": "throwaway"}}],
        "current-context": "throwaway",
    });
    fs::write(path, format!("{kubeconfig:#}\n")).expect("write a kubeconfig");
}

/// rcgen's default is P-384, which is many times slower than what clusters use, and would show in every benchmark.
pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("make a key")
}
