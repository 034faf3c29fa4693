//! Keeps the Secret and the webhook configurations as they should be, and removes them at the end.
//!
//! Any replica may write the Secret, since it cannot answer without it. Only the leader writes the
//! configurations, so that replicas with different flags do not undo each other's work.

use std::{sync::Arc, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::{Value, json};
use sluice_names as names;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use super::{
    configurations::{self, Address, CONFIGURATIONS, NAME},
    credentials::{self, Files, Serving, Stored},
};
use crate::{causes::causes, cluster::Outside};

/// The objects are read by name, so that the actuator needs no right to list or watch Secrets.
const POLL: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{kind} {NAME}: {}", describe(.error))]
    Api { kind: String, error: Box<kube::Error> },
    #[error("no answer from the API server")]
    Unanswered,
    #[error(transparent)]
    Credentials(#[from] credentials::Error),
}

pub(super) struct Registration {
    client: Client,
    address: Address,
    files: Option<Files>,
    publish: watch::Sender<Option<Arc<Serving>>>,
}

impl Registration {
    pub(super) fn new(
        client: Client,
        address: Address,
        files: Option<Files>,
        publish: watch::Sender<Option<Arc<Serving>>>,
    ) -> Self {
        Self { client, address, files, publish }
    }

    /// Runs for ever. While a round fails, the replica goes on answering with what it had.
    pub(super) async fn keep(self, outside: Arc<dyn Outside>, reported: watch::Sender<Option<String>>) {
        loop {
            let is_leading = outside.is_leading();
            let round = timeout(PATIENCE, self.round(is_leading, outside.now().as_second())).await;
            let failure = round.unwrap_or(Err(Error::Unanswered)).err();
            let next = Instant::now() + if failure.is_some() { RETRY } else { POLL };
            // A conflict means only that another replica wrote first.
            let failure = failure.filter(|error| error.code() != Some(409)).map(|error| error.to_string());
            if let Some(error) = failure.as_ref().filter(|_| failure != *reported.borrow()) {
                warn!(error, "cannot register the webhooks; retrying");
            }
            reported.send_replace(failure);
            while Instant::now() < next && outside.is_leading() == is_leading {
                sleep(TICK).await;
            }
        }
    }

    async fn round(&self, is_leading: bool, now: i64) -> Result<(), Error> {
        let secret = Object::secret(&self.client, &self.address.namespace);
        let found = secret.get().await?;
        let before = found.as_ref().map(|found| decode(&found.data["data"])).unwrap_or_default();
        let mut stored = before.clone();
        let token = stored.token(now)?;
        let identity = match &self.files {
            Some(files) => files.read()?,
            None => stored.identity(&self.address.host(), now)?,
        };
        let is_unchanged = stored == before;
        if !is_unchanged {
            secret.put(found.clone(), encode(&stored)).await?;
            info!(secret = NAME, "stored the webhooks' credentials");
        }
        self.publish
            .send_replace(Some(Arc::new(Serving { tokens: stored.accepted_tokens(), tls: identity.tls })));
        if !is_leading {
            return Ok(());
        }
        let mut is_settled = is_unchanged;
        let scope = self.address.scope.as_ref().map(|it| &it.text);
        for (kind, webhooks) in CONFIGURATIONS {
            let wanted = self.address.entries(webhooks, &token, &identity.authorities);
            let configuration = Object::configuration(&self.client, kind);
            let mut found = configuration.get().await?.unwrap_or_else(|| configuration.empty());
            if !(record_scope(&mut found, scope) && configurations::agree(&found.data["webhooks"], &wanted))
                || found.metadata.uid.is_none()
            {
                configuration.put(Some(found), wanted.into()).await?;
                info!(kind, name = NAME, "registered the webhooks");
                is_settled = false;
            }
        }
        // A rotation drops the previous token, so the API server must have had the current one since an earlier round.
        if is_settled {
            stored.rotate(now)?;
            if stored != before {
                secret.put(found, encode(&stored)).await?;
            }
        }
        Ok(())
    }
}

/// Returns whether the configuration had this scope already. The terms of an earlier, narrower one would otherwise pass
/// for a provider's, and stay.
fn record_scope(configuration: &mut DynamicObject, scope: Option<&String>) -> bool {
    let annotations = configuration.metadata.annotations.get_or_insert_default();
    let before = annotations.remove(names::ADMISSION_NAMESPACES);
    annotations.extend(scope.map(|text| (names::ADMISSION_NAMESPACES.into(), text.clone())));
    before.as_ref() == scope
}

/// Deletes the configurations and the Secret. Where the actuator may only update them, it empties them.
pub(crate) async fn unregister(client: &Client, namespace: &str) -> Result<(), Error> {
    let configurations = CONFIGURATIONS.map(|(kind, _)| Object::configuration(client, kind));
    for object in configurations.into_iter().rev().chain([Object::secret(client, namespace)]) {
        timeout(PATIENCE, object.remove()).await.unwrap_or(Err(Error::Unanswered))?;
    }
    Ok(())
}

/// One of the three objects called [`NAME`], of which the actuator writes one field.
struct Object {
    api: Api<DynamicObject>,
    resource: ApiResource,
    field: &'static str,
}

impl Object {
    fn secret(client: &Client, namespace: &str) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Secret"));
        Self { api: Api::namespaced_with(client.clone(), namespace, &resource), resource, field: "data" }
    }

    fn configuration(client: &Client, kind: &str) -> Self {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind));
        Self { api: Api::all_with(client.clone(), &resource), resource, field: "webhooks" }
    }

    async fn get(&self) -> Result<Option<DynamicObject>, Error> {
        self.api.get_opt(NAME).await.map_err(|error| self.failed(error))
    }

    fn empty(&self) -> DynamicObject {
        let mut object = DynamicObject::new(NAME, &self.resource).data(json!({}));
        object.metadata.labels = Some([(names::APP_NAME.into(), "sluice".into())].into());
        object
    }

    /// Sets the field in the version that was found, or creates the object.
    async fn put(&self, found: Option<DynamicObject>, value: Value) -> Result<(), Error> {
        let mut object = found.unwrap_or_else(|| self.empty());
        object.data[self.field] = value;
        let written = match object.metadata.uid {
            Some(_) => self.api.replace(NAME, &PostParams::default(), &object).await,
            None => self.api.create(&PostParams::default(), &object).await,
        };
        written.map(drop).map_err(|error| self.failed(error))
    }

    async fn remove(&self) -> Result<(), Error> {
        let found = match self.get().await {
            // An install without admission has no right to these objects, so it cannot have written them.
            Err(error) if error.code() == Some(403) => None,
            found => found?,
        };
        if found.is_none() {
            return Ok(());
        }
        match self.api.delete(NAME, &DeleteParams::default()).await.map_err(|error| self.failed(error)) {
            Err(error) if error.code() == Some(403) => self.put(found, Value::Null).await?,
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => {}
        }
        info!(kind = self.resource.kind, name = NAME, "removed what admission had stored");
        Ok(())
    }

    fn failed(&self, error: kube::Error) -> Error {
        Error::Api { kind: self.resource.kind.clone(), error: error.into() }
    }
}

impl Error {
    fn code(&self) -> Option<u16> {
        let Self::Api { error, .. } = self else { return None };
        if let kube::Error::Api(status) = &**error { Some(status.code) } else { None }
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        // serde quotes the value that it could not read, and that may be a key.
        kube::Error::SerdeError(_) => "the API server's answer is unreadable".into(),
        other => causes(other),
    }
}

fn decode(data: &Value) -> Stored {
    let text = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
    let entries = data.as_object().into_iter().flatten();
    Stored(entries.filter_map(|(key, value)| Some((key.clone(), text(value)?))).collect())
}

fn encode(stored: &Stored) -> Value {
    stored.0.iter().map(|(key, text)| (key.clone(), BASE64_STANDARD.encode(text))).collect()
}
