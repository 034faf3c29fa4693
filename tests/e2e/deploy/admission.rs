//! The admission component's rights, and the policy that pins what the actuator may register.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration as Mutating, ValidatingWebhookConfiguration as Validating,
};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;
use sluice_tests::{Cluster, check, eventually, free_address};

use super::{deploy, kustomize};

const NAME: &str = "sluice-admission";

#[tokio::test]
async fn the_actuator_registers_with_the_shipped_rights_and_cannot_widen_its_webhooks() {
    let cluster = Cluster::start().await;
    let apply = cluster.kubectl(&["apply", "--warnings-as-errors", "--validate=strict", "--filename=-"]);
    let apply = apply.stdin(kustomize(&deploy("overlays/admission")).await);
    apply.clone().stdout().await;
    let kubeconfig = cluster.service_account_kubeconfig("sluice-system", "sluice-actuator").await;
    let patch = async |operation| {
        let patch = cluster.kubectl(&["patch", "mutatingwebhookconfiguration", NAME, "--type=json"]);
        patch.arg("--dry-run=server").flag("patch", json!([operation]).to_string()).run().await.stderr
    };
    eventually("the policy is in force", async || {
        let client = json!({"url": "https://127.0.0.1:1"});
        let other = json!({"name": "a.example.com", "clientConfig": client, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
        let refusal = patch(json!({"op": "add", "path": "/webhooks", "value": [other]})).await;
        check!(refusal.contains("see only evictions"), "{refusal}");
        Ok(())
    })
    .await;

    let launch = cluster.actuator().kubeconfig(&kubeconfig).arg("--lease-namespace=sluice-system");
    let actuator = launch.clone().flag("webhook-listen", free_address().to_string()).start().await;
    let counts = async || {
        let (mutating, validating) =
            (cluster.get::<Mutating>(NAME).await, cluster.get::<Validating>(NAME).await);
        let secret = cluster.within("sluice-system").get::<Secret>(NAME).await;
        [
            mutating.webhooks.iter().flatten().count(),
            validating.webhooks.iter().flatten().count(),
            secret.data.iter().flatten().count(),
        ]
    };
    eventually("the webhooks are registered", async || {
        check!(counts().await == [3, 2, 6]);
        Ok(())
    })
    .await;
    actuator.terminate().await;
    apply.stdout().await;
    assert_eq!(counts().await, [3, 2, 6], "applying the manifests again takes nothing away");

    let widenings = [
        ("/0/rules/0/resources", json!(["secrets"]), "see only evictions"),
        ("/0/failurePolicy", json!("Fail"), "fail open"),
        ("/0/clientConfig/service/namespace", json!("theirs"), "are served by"),
        ("/0/namespaceSelector", json!({}), "leave out kube-system"),
        ("/0/objectSelector", json!({}), "have Sluice's label"),
        ("/1/namespaceSelector/matchLabels", json!({}), "that opt in"),
        ("/2/failurePolicy", json!("Fail"), "fail open"),
    ];
    for (path, value, message) in widenings {
        let refusal =
            patch(json!({"op": "replace", "path": format!("/webhooks{path}"), "value": value})).await;
        assert!(refusal.contains(message), "{path}: {refusal}");
    }
    for question in
        ["create mutatingwebhookconfigurations", "update mutatingwebhookconfigurations/other", "list secrets"]
    {
        let ask = cluster.kubectl(&["auth", "can-i", "-n", "sluice-system"]).env("KUBECONFIG", &kubeconfig);
        assert_eq!(ask.args(question.split(' ')).run().await.stdout.trim(), "no", "{question}");
    }

    assert!(launch.arg("--uninstall").spawn().exit().await.success());
    assert_eq!(counts().await, [0; 3]);
}
