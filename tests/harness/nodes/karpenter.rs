//! Real Karpenter, with its own test provider, in charge of a real node. `make bench-drain` builds it.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::RealNodes;
use crate::{Launch, Process, check, eventually, tool};

const NAME: &str = "default";

pub(super) struct Karpenter {
    process: Process,
}

impl Karpenter {
    /// From then on, deleting the Node makes Karpenter drain and terminate it.
    pub(super) async fn adopt(nodes: &RealNodes, node: &str) -> Self {
        let program = tool("karpenter").canonicalize().expect("follow the link to Karpenter");
        nodes
            .kubectl(&["apply", "--server-side", "--filename"])
            .arg(program.with_file_name("crds"))
            .stdout()
            .await;
        nodes.kubectl(&["wait", "--for=condition=established", "crd", "--all"]).stdout().await;

        let provider_id = format!("kwok://{node}");
        nodes.patch::<Node>(node, json!({"spec": {"providerID": provider_id}})).await;
        nodes.kubectl(&["apply", "--filename=-"]).stdin(objects().to_string()).stdout().await;
        let launched = json!({
            "type": "Launched", "status": "True", "reason": "Launched", "message": "",
            "lastTransitionTime": jiff::Timestamp::now(),
        });
        let status = json!({"status": {"providerID": provider_id, "conditions": [launched]}}).to_string();
        let patch = ["patch", "nodeclaim", NAME, "--subresource=status", "--type=merge", "--patch", &status];
        nodes.kubectl(&patch).stdout().await;

        let process = Launch::new(program)
            .env("KUBECONFIG", nodes.kubeconfig())
            .env("DISABLE_LEADER_ELECTION", "true")
            .spawn();
        nodes.logs().add(&process);
        eventually("Karpenter has adopted the node", async || {
            let node = nodes.get::<Node>(node).await;
            check!(
                node.finalizers().iter().any(|it| it == "karpenter.sh/termination"),
                "{:?}",
                node.metadata
            );
            Ok(())
        })
        .await;
        Self { process }
    }

    pub(super) async fn remove(self, nodes: &RealNodes) {
        self.process.kill();
        // The NodeClaim is gone already if Karpenter finished.
        let release = r#"--patch={"metadata":{"finalizers":null}}"#;
        nodes.kubectl(&["patch", "nodeclaim", NAME, "--type=merge", release]).run().await;
        nodes.kubectl(&["delete", "nodeclaims", "--all"]).stdout().await;
    }
}

/// A pool that launches and consolidates nothing, and one claim in it.
fn objects() -> Value {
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
    json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": NAME}},
        {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": NAME}, "spec": pool},
        {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": NAME, "labels": labels}, "spec": claim},
    ]})
}
