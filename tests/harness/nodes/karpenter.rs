//! Real Karpenter, with its own test provider, in charge of some nodes. `scripts/karpenter.sh` builds it.

use std::path::Path;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{Cluster, Launch, Process, check, eventually, tool};

const NAME: &str = "default";

pub struct Karpenter {
    process: Process,
}

impl Karpenter {
    /// From then on, deleting one of the Nodes makes Karpenter drain and terminate it.
    pub async fn adopt(cluster: &Cluster, kubeconfig: &Path, nodes: &[String]) -> Self {
        assert!(
            std::env::var_os("SLUICE_ISOLATED_IP").is_some(),
            "Karpenter listens on every interface: use scripts/isolate.sh"
        );
        let program = tool("karpenter").canonicalize().expect("follow the link to Karpenter");
        cluster
            .kubectl(&["apply", "--server-side", "--filename"])
            .arg(program.with_file_name("crds"))
            .stdout()
            .await;
        cluster.kubectl(&["wait", "--for=condition=established", "crd", "--all"]).stdout().await;
        cluster.kubectl(&["apply", "--filename=-"]).stdin(objects(nodes).to_string()).stdout().await;
        for node in nodes {
            let provider_id = format!("kwok://{node}");
            cluster.patch::<Node>(node, json!({"spec": {"providerID": provider_id}})).await;
            let launched = json!({
                "type": "Launched", "status": "True", "reason": "Launched", "message": "",
                "lastTransitionTime": jiff::Timestamp::now(),
            });
            let status = json!({"status": {"providerID": provider_id, "conditions": [launched]}}).to_string();
            let patch =
                ["patch", "nodeclaim", node, "--subresource=status", "--type=merge", "--patch", &status];
            cluster.kubectl(&patch).stdout().await;
        }

        let process =
            Launch::new(program).env("KUBECONFIG", kubeconfig).env("DISABLE_LEADER_ELECTION", "true").spawn();
        cluster.logs().add(&process);
        for node in nodes {
            eventually("Karpenter has adopted the node", async || {
                let node = cluster.get::<Node>(node).await;
                check!(
                    node.finalizers().iter().any(|it| it == "karpenter.sh/termination"),
                    "{:?}",
                    node.metadata
                );
                Ok(())
            })
            .await;
        }
        Self { process }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub(super) async fn remove(self, cluster: &Cluster, node: &str) {
        self.process.kill();
        // The NodeClaim is gone already if Karpenter finished.
        let release = r#"--patch={"metadata":{"finalizers":null}}"#;
        cluster.kubectl(&["patch", "nodeclaim", node, "--type=merge", release]).run().await;
        cluster.kubectl(&["delete", "nodeclaims", "--all"]).stdout().await;
    }
}

/// A pool that launches and consolidates nothing, and a claim in it for each node.
fn objects(nodes: &[String]) -> Value {
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": NAME});
    let claim = json!({"nodeClassRef": class, "requirements": [], "expireAfter": "Never"});
    let pool = json!({"template": {"spec": claim}, "limits": {"cpu": "0"}, "disruption": {"consolidateAfter": "Never"}});
    let labels = json!({
        "karpenter.sh/nodepool": NAME,
        "karpenter.kwok.sh/kwoknodeclass": NAME,
        "karpenter.sh/capacity-type": "on-demand",
        "node.kubernetes.io/instance-type": "c-4x-amd64-linux",
        "topology.kubernetes.io/zone": "test-zone-a",
    });
    let mut items = vec![
        json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": NAME}}),
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": NAME}, "spec": pool}),
    ];
    items.extend(nodes.iter().map(|node| {
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": node, "labels": labels}, "spec": claim})
    }));
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}
