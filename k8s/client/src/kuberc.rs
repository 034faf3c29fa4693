//! kubectl's preferences, as far as they say which credential plugins may run.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use kube::Config;
use serde::Deserialize;

use crate::{Error, Flags};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    credential_plugin_policy: Option<Policy>,
    credential_plugin_allowlist: Vec<Entry>,
}

#[derive(Deserialize)]
enum Policy {
    #[serde(alias = "")]
    AllowAll,
    DenyAll,
    Allowlist,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(alias = "name")]
    command: String,
}

/// Fails if the configuration names a credential plugin that kubectl would refuse to run.
pub fn check_plugin(flags: &Flags, config: &Config) -> Result<(), Error> {
    let command = config.auth_info.exec.as_ref().and_then(|it| it.command.as_deref());
    let named = flags.kuberc.clone().or(env::var_os("KUBERC").filter(|it| !it.is_empty()).map(PathBuf::from));
    let path = named.clone().or_else(|| Some(env::home_dir()?.join(".kube/kuberc")));
    let Some((command, path)) = command.zip(path).filter(|(_, path)| path != Path::new("off")) else {
        return Ok(());
    };
    let unreadable = |cause: String| Error::Kuberc { path: path.clone(), cause };
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => return Ok(()),
        text => text.map_err(|error| unreadable(error.to_string()))?,
    };
    let documents: Vec<Preference> =
        serde_saphyr::from_multiple(&text).map_err(|it| unreadable(it.to_string()))?;
    let preference = documents.into_iter().next().unwrap_or_default();
    let is_listed =
        |it: &Entry| it.command == command || find(&it.command).is_some_and(|it| Some(it) == find(command));
    match preference.credential_plugin_policy {
        None | Some(Policy::AllowAll) => Ok(()),
        Some(Policy::Allowlist) if preference.credential_plugin_allowlist.iter().any(is_listed) => Ok(()),
        Some(_) => Err(Error::Plugin {
            command: command.into(),
            cause: format!("credentialPluginPolicy in {} does not allow it", path.display()),
        }),
    }
}

/// An absolute command stays as it is.
fn find(command: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(command)).find(|it| it.is_file())
}
