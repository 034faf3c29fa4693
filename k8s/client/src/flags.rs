use std::path::PathBuf;

use kube::config::AuthInfo;

/// kubectl's flags that say where the cluster is, and who asks.
#[derive(Default, clap::Args)]
#[group(id = "cluster_flags")]
#[command(next_help_heading = "The cluster, as for kubectl")]
pub struct Flags {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// kubectl's preferences, of which credentialPluginPolicy counts [default: $KUBERC, or ~/.kube/kuberc]
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub kuberc: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig's cluster to use
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub user: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true, value_name = "URL", hide_short_help = true)]
    pub server: Option<String>,
    /// A proxy for the requests to the API server
    #[arg(long, global = true, value_name = "URL", hide_short_help = true)]
    pub proxy_url: Option<String>,
    /// The certificate authority of the API server
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub certificate_authority: Option<String>,
    /// The name to expect in the API server's certificate
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub tls_server_name: Option<String>,
    /// Do not check the API server's certificate
    #[arg(long, global = true, value_name = "BOOL", hide_short_help = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
    /// A client certificate to sign in with
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub client_certificate: Option<String>,
    /// That certificate's key
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub client_key: Option<String>,
    /// A bearer token to sign in with
    #[arg(long, global = true, hide_short_help = true)]
    pub token: Option<String>,
    /// A user name for basic authentication
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub username: Option<String>,
    /// That user's password
    #[arg(long, global = true, hide_short_help = true)]
    pub password: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER", hide_short_help = true)]
    pub as_user: Option<String>,
    /// A group to impersonate. Repeatable
    #[arg(long, global = true, value_name = "GROUP", hide_short_help = true)]
    pub as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID", hide_short_help = true)]
    pub as_uid: Option<String>,
    /// An extra of the user to impersonate. Repeatable
    #[arg(long, global = true, value_name = "KEY=VALUE", hide_short_help = true, value_parser = pair)]
    pub as_user_extra: Vec<(String, String)>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

impl Flags {
    /// The user, with what these flags say of credentials and impersonation.
    pub fn applied_to(&self, mut user: AuthInfo) -> AuthInfo {
        if let Some(token) = &self.token {
            (user.token, user.token_file, user.exec, user.auth_provider) =
                (Some(token.clone().into()), None, None, None);
        }
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data) = (self.client_certificate.clone(), None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.client_key.clone(), None);
        }
        user.username = self.username.clone().or(user.username);
        user.password = self.password.clone().map(Into::into).or(user.password);
        user.impersonate = self.as_user.clone().or(user.impersonate);
        user.impersonate_uid = self.as_uid.clone().or(user.impersonate_uid);
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
        for (key, value) in &self.as_user_extra {
            user.impersonate_user_extra
                .get_or_insert_default()
                .entry(key.clone())
                .or_default()
                .push(value.clone());
        }
        user
    }
}
