//! PersistentVolumeClaims, and what they say of the pods that mount them.

use foldhash::HashMap;
use sluice_proto::planner::v1;

use super::lists;
use crate::InvalidRequest;

pub(crate) struct Claims<'a>(HashMap<(&'a str, &'a str), &'a v1::VolumeClaim>);

impl<'a> Claims<'a> {
    pub(crate) fn read(claims: &'a [v1::VolumeClaim]) -> Result<Self, InvalidRequest> {
        let sorted = lists::by_key("volume_claims", claims, |it| (it.namespace.as_str(), it.name.as_str()))?;
        Ok(Self(sorted.into_iter().collect()))
    }

    /// The names of the pod's PersistentVolumes. An inline disk has the empty name, as in its attachment.
    pub(crate) fn volumes_of(&self, pod: &v1::Pod) -> Vec<&'a str> {
        let Some(lifecycle) = &pod.lifecycle else { return Vec::new() };
        claim_names(pod)
            .filter_map(|name| self.get(pod, &name))
            .map(|claim| claim.volume_name.as_str())
            .filter(|name| !name.is_empty())
            .chain(lifecycle.inline_disk.then_some(""))
            .collect()
    }

    /// Whether a replacement could not mount, or must not share, one of the pod's volumes. A claim that the
    /// snapshot lacks counts. An ephemeral volume does not, since the replacement gets its own.
    pub(crate) fn has_single_writer(&self, pod: &v1::Pod) -> bool {
        let is_shared = |claim: &v1::VolumeClaim| {
            let has = |wanted: &str| claim.access_modes.iter().any(|mode| mode == wanted);
            has("ReadWriteMany") || (has("ReadOnlyMany") && claim.access_modes.len() == 1)
        };
        pod.lifecycle.as_ref().is_some_and(|lifecycle| {
            lifecycle.inline_disk
                || lifecycle.claims.iter().any(|name| !self.get(pod, name).is_some_and(is_shared))
        })
    }

    fn get(&self, pod: &v1::Pod, name: &str) -> Option<&'a v1::VolumeClaim> {
        let claims: &HashMap<(&str, &str), &'a v1::VolumeClaim> = &self.0;
        claims.get(&(pod.namespace.as_str(), name)).copied()
    }
}

/// The names of the claims that the pod mounts, those of its ephemeral volumes included.
pub fn claim_names(pod: &v1::Pod) -> impl Iterator<Item = String> {
    pod.lifecycle.iter().flat_map(|lifecycle| {
        let ephemeral = lifecycle.ephemeral_volumes.iter().map(|volume| format!("{}-{volume}", pod.name));
        lifecycle.claims.iter().cloned().chain(ephemeral)
    })
}

/// Whether a replacement could not mount, or must not share, one of the pod's volumes.
pub fn has_single_writer(pod: &v1::Pod, claims: &[v1::VolumeClaim]) -> bool {
    Claims::read(claims).is_ok_and(|claims| claims.has_single_writer(pod))
}
