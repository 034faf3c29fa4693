//! Credentials that come from a file or a plugin, and that expire.
//!
//! kube would run a plugin three times, each perhaps with a prompt, and would send a token file's last newline.

use std::{process::Stdio, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use kube::{
    Client, Config,
    client::Body,
    config::{ExecConfig, ExecInteractiveMode},
};
use serde::Deserialize;
use serde_json::json;
use tokio::{process::Command, sync::Mutex};
use tower::BoxError;

use crate::Error;

/// How often a token file is read again, as by kubectl.
const FILE_LIFETIME: SignedDuration = SignedDuration::from_mins(1);
/// A credential must not expire on its way.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// A client that `build` makes afresh whenever the credentials have expired.
pub async fn connect(config: Config, build: fn(Config) -> kube::Result<Client>) -> Result<Client, Error> {
    let (client, expiry) = sign_in(&config, build).await?;
    if expiry.is_none() {
        return Ok(client);
    }
    let namespace = config.default_namespace.clone();
    let shared = Arc::new((config, Mutex::new((client, expiry))));
    let send = move |request: http::Request<Body>| {
        let shared = shared.clone();
        async move {
            let mut current = shared.1.lock().await;
            if current.1.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) < MARGIN) {
                *current = sign_in(&shared.0, build).await?;
            }
            let client = current.0.clone();
            drop(current);
            Ok::<_, BoxError>(client.send(request).await?)
        }
    };
    Ok(Client::new(tower::service_fn(send), namespace))
}

async fn sign_in(
    config: &Config,
    build: fn(Config) -> kube::Result<Client>,
) -> Result<(Client, Option<Timestamp>), Error> {
    let mut config = config.clone();
    let user = &mut config.auth_info;
    let credential = match (user.token_file.take(), user.exec.take()) {
        (Some(path), _) => {
            let text = tokio::fs::read_to_string(&path).await;
            let token = text.map_err(|source| Error::TokenFile { path: path.into(), source })?.trim().into();
            let expiration_timestamp = Timestamp::now().checked_add(FILE_LIFETIME).ok();
            Credential { token: Some(token), expiration_timestamp, ..Credential::default() }
        }
        (None, Some(plugin)) if user.token.is_none() => run(&plugin).await?,
        _ => Credential::default(),
    };
    user.token = credential.token.map(Into::into).or(user.token.take());
    if let Some((certificate, key)) = credential.client_certificate_data.zip(credential.client_key_data) {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    }
    Ok((build(config)?, credential.expiration_timestamp))
}

async fn run(plugin: &ExecConfig) -> Result<Credential, Error> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Credential,
    }
    let command = plugin.command.clone().unwrap_or_default();
    let failed = |cause: String| Error::Plugin { command: command.clone(), cause };
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::IsTerminal::is_terminal(&std::io::stdin());
    let spec = json!({"interactive": interactive, "cluster": plugin.cluster});
    let question = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let child = Command::new(&command)
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|it| it.get("name").zip(it.get("value"))))
        .env("KUBERNETES_EXEC_INFO", question.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .spawn();
    let output =
        async { child?.wait_with_output().await }.await.map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        return Err(failed(output.status.to_string()));
    }
    // serde's own message could quote the credential.
    let printed = serde_json::from_slice::<ExecCredential>(&output.stdout);
    Ok(printed.map_err(|_| failed("it printed no ExecCredential".into()))?.status)
}
