//! From kubeconfig files and flags to one configuration.

use std::{env, net::IpAddr, path::PathBuf};

use kube::{
    Config,
    config::{AuthInfo, Cluster, Context, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext},
};

use crate::{Error, Flags};

/// `None` if there is no kubeconfig at all, and nothing says where one should be.
pub fn load(flags: &Flags) -> Result<Option<Config>, Error> {
    let named = env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let paths: Vec<PathBuf> = match (&flags.kubeconfig, &named) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(paths)) => env::split_paths(paths).filter(|path| path.exists()).collect(),
        (None, None) => {
            env::home_dir().map(|it| it.join(".kube/config")).filter(|it| it.exists()).into_iter().collect()
        }
    };
    if paths.is_empty() && named.is_none() && flags.context.is_none() && flags.server.is_none() {
        return Ok(None);
    }
    let all =
        paths.iter().try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?))?;

    let current = flags.context.as_ref().or(all.current_context.as_ref());
    let context = choose("context", current, all.contexts.iter().map(|it| (&it.name, &it.context)))?;
    let name = flags.cluster.as_ref().unwrap_or(&context.cluster);
    let cluster = choose("cluster", Some(name), all.clusters.iter().map(|it| (&it.name, &it.cluster)))?;
    // kubectl also goes on without a user that only the context names.
    let users = || all.auth_infos.iter().map(|it| (&it.name, &it.auth_info));
    let user = match &flags.user {
        Some(name) => choose("user", Some(name), users())?,
        None => choose("user", context.user.as_ref(), users()).unwrap_or_default(),
    };
    configure(with_cluster_flags(cluster, flags), flags.applied_to(user), context.namespace).map(Some)
}

fn choose<'a, T: Clone + Default + 'a>(
    kind: &'static str,
    name: Option<&String>,
    mut all: impl Iterator<Item = (&'a String, &'a Option<T>)>,
) -> Result<T, Error> {
    let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(T::default()) };
    let found =
        all.find(|(its, _)| *its == name).ok_or_else(|| Error::Unknown { kind, name: name.clone() })?;
    Ok(found.1.clone().unwrap_or_default())
}

fn with_cluster_flags(mut cluster: Cluster, flags: &Flags) -> Cluster {
    if flags.certificate_authority.is_some() || flags.insecure_skip_tls_verify == Some(true) {
        cluster.certificate_authority.clone_from(&flags.certificate_authority);
        (cluster.certificate_authority_data, cluster.insecure_skip_tls_verify) =
            (None, flags.insecure_skip_tls_verify);
    }
    if flags.server.is_some() || flags.tls_server_name.is_some() {
        cluster.tls_server_name.clone_from(&flags.tls_server_name);
    }
    cluster.proxy_url = flags.proxy_url.clone().or(cluster.proxy_url);
    cluster.server = flags.server.clone().or(cluster.server).map(|server| with_scheme("https", server));
    cluster
}

fn configure(cluster: Cluster, user: AuthInfo, namespace: Option<String>) -> Result<Config, Error> {
    cluster.server.as_ref().ok_or(Error::NoCluster)?;
    let own_proxy = cluster.proxy_url.clone().filter(|url| !url.is_empty());
    let name = || String::from("chosen");
    let context = Context { cluster: name(), user: Some(name()), namespace, ..Default::default() };
    let mut config = Config::try_from(Kubeconfig {
        clusters: vec![NamedCluster { name: name(), cluster: Some(cluster), ..Default::default() }],
        auth_infos: vec![NamedAuthInfo { name: name(), auth_info: Some(user), ..Default::default() }],
        contexts: vec![NamedContext { name: name(), context: Some(context), ..Default::default() }],
        current_context: Some(name()),
        ..Default::default()
    })?;
    // As in Go, NO_PROXY does not override the kubeconfig, and the environment's proxy is never for loopback.
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let proxy = own_proxy.or(config.proxy_url.take().filter(|_| !is_local).map(|url| url.to_string()));
    let parse = |url: String| with_scheme("http", url.clone()).parse().map_err(|_| Error::Proxy(url));
    config.proxy_url = proxy.map(parse).transpose()?;
    Ok(config)
}

fn with_scheme(scheme: &str, url: String) -> String {
    if url.contains("://") { url } else { format!("{scheme}://{url}") }
}
