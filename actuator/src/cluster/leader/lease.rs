//! The Lease object. Every write carries the resourceVersion that was just read.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, Client, Error, Result, api::PostParams};

pub(super) struct Lease {
    api: Api<v1::Lease>,
    namespace: String,
    name: String,
    identity: String,
    duration: Duration,
    seen: Option<Sighting>,
}

/// Another's hold on the Lease.
struct Sighting {
    holder: String,
    renewed: Option<MicroTime>,
    /// Its duration after we first saw this renewal.
    expires: Instant,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Held,
    /// By whom. Empty if that is unknown.
    Taken(String),
}

impl Lease {
    pub(super) fn new(
        client: &Client,
        namespace: &str,
        name: &str,
        identity: String,
        duration: Duration,
    ) -> Self {
        let api = Api::namespaced(client.clone(), namespace);
        Self { api, namespace: namespace.into(), name: name.into(), identity, duration, seen: None }
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub(super) fn identity(&self) -> &str {
        &self.identity
    }

    /// When another's hold ends unless it is renewed.
    pub(super) fn anothers_until(&self) -> Option<Instant> {
        self.seen.as_ref().map(|seen| seen.expires)
    }

    /// Takes the Lease if it is free or has expired.
    pub(super) async fn acquire(&mut self) -> Result<Claim> {
        let current = self.api.get_opt(&self.name).await?;
        // When the Lease is deleted its holder still leads, so the last sighting stands.
        if let Some(lease) = &current {
            self.observe(lease);
        }
        if let Some(seen) = self.seen.as_ref().filter(|seen| Instant::now() < seen.expires) {
            return Ok(Claim::Taken(seen.holder.clone()));
        }
        match self.hold(current).await {
            Err(Error::Api(status)) if status.code == 409 => Ok(Claim::Taken(String::new())),
            result => result,
        }
    }

    /// Renews the Lease if it is still ours. Past our term, a missing one may have been another's meanwhile.
    pub(super) async fn renew(&self, in_term: bool) -> Result<Claim> {
        match self.api.get_opt(&self.name).await? {
            Some(lease) if holder(&lease) != self.identity => Ok(Claim::Taken(holder(&lease).into())),
            None if !in_term => Ok(Claim::Taken(String::new())),
            current => self.hold(current).await,
        }
    }

    /// Lets a standby take over at once.
    pub(super) async fn release(&self) -> Result<()> {
        while let Some(mut lease) = self.api.get_opt(&self.name).await? {
            if holder(&lease) != self.identity {
                break;
            }
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.api.replace(&self.name, &PostParams::default(), &lease).await {
                // Our own last renewal may have landed in between.
                Err(Error::Api(status)) if status.code == 409 => {}
                result => return result.map(drop),
            }
        }
        Ok(())
    }

    fn observe(&mut self, lease: &v1::Lease) {
        let (holder, spec) = (holder(lease), lease.spec.clone().unwrap_or_default());
        if holder.is_empty() || holder == self.identity {
            self.seen = None;
        } else if self
            .seen
            .as_ref()
            .is_none_or(|seen| seen.holder != holder || seen.renewed != spec.renew_time)
        {
            // The holder's duration counts, since it may run with other flags.
            let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
            let expires = Instant::now() + seconds.map_or(self.duration, Duration::from_secs);
            self.seen = Some(Sighting { holder: holder.into(), renewed: spec.renew_time, expires });
        }
    }

    async fn hold(&self, current: Option<v1::Lease>) -> Result<Claim> {
        let exists = current.is_some();
        let mut lease = current.unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        let now = MicroTime(Timestamp::now());
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = self.duration.as_secs().try_into().ok();
        match exists {
            true => self.api.replace(&self.name, &PostParams::default(), &lease).await?,
            false => self.api.create(&PostParams::default(), &lease).await?,
        };
        Ok(Claim::Held)
    }
}

fn holder(lease: &v1::Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
