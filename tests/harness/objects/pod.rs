use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{Builder, merge, object, push};

/// A pending pod with one container and no node.
pub fn pod(name: &str) -> Builder<Pod> {
    object(name).spec(json!({"containers": [{"name": "app", "image": "localhost/app:1"}]}))
}

impl Builder<Pod> {
    pub fn on(self, node: &str) -> Self {
        self.spec(json!({"nodeName": node}))
    }

    /// Running and Ready, with this address.
    pub fn ready_at(self, ip: &str) -> Self {
        self.running(&[ip], true)
    }

    /// Running but not Ready, with this address.
    pub fn unready_at(self, ip: &str) -> Self {
        self.running(&[ip], false)
    }

    pub fn running(self, ips: &[&str], ready: bool) -> Self {
        self.status(running_status(ips, ready))
    }

    pub fn phase(self, phase: &str) -> Self {
        self.status(json!({"phase": phase}))
    }

    /// Adds a named TCP port to the container.
    pub fn port(mut self, name: &str, port: u16) -> Self {
        push(&mut self.json["spec"]["containers"][0]["ports"], json!({"name": name, "containerPort": port}));
        self
    }

    /// Merges JSON into the container.
    pub fn container(mut self, patch: Value) -> Self {
        merge(&mut self.json["spec"]["containers"][0], patch);
        self
    }

    pub fn grace(self, seconds: i64) -> Self {
        self.spec(json!({"terminationGracePeriodSeconds": seconds}))
    }

    pub fn critical(self) -> Self {
        self.spec(json!({"priorityClassName": "system-cluster-critical"}))
    }

    pub fn tolerates_everything(self) -> Self {
        self.spec(json!({"tolerations": [{"operator": "Exists"}]}))
    }

    /// Mounts a PersistentVolumeClaim.
    pub fn claim(mut self, claim: &str) -> Self {
        let volume = json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
        push(&mut self.json["spec"]["volumes"], volume);
        self
    }
}

pub(crate) fn running_status(ips: &[&str], ready: bool) -> Value {
    json!({
        "phase": "Running",
        "startTime": Time(jiff::Timestamp::now()),
        "podIP": ips.first(),
        "podIPs": ips.iter().map(|ip| json!({"ip": ip})).collect::<Value>(),
        "conditions": [ready_condition(ready)],
    })
}

pub(crate) fn ready_condition(ready: bool) -> Value {
    let status = if ready { "True" } else { "False" };
    json!({"type": "Ready", "status": status, "lastTransitionTime": Time(jiff::Timestamp::now())})
}
