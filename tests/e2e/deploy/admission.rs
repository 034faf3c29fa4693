//! The admission component's rights, and the policy that pins what the actuator may register.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration as Mutating, ValidatingWebhookConfiguration as Validating,
};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::{Value, json};
use sluice_objects::RouteKind;
use sluice_tests::{Cluster, check, eventually, free_address};

use super::{deploy, helm, kustomize};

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
        check!(counts().await == [8, 4, 6]);
        Ok(())
    })
    .await;
    actuator.terminate().await;
    apply.stdout().await;
    assert_eq!(counts().await, [8, 4, 6], "applying the manifests again takes nothing away");

    let widenings = [
        ("/0/rules/0/resources", json!(["secrets"]), "see only evictions"),
        ("/0/failurePolicy", json!("Fail"), "fail open"),
        ("/0/clientConfig/service/namespace", json!("theirs"), "are served by"),
        ("/0/namespaceSelector", json!({}), "leave out kube-system"),
        ("/0/objectSelector", json!({}), "have Sluice's label"),
        ("/1/namespaceSelector/matchLabels", json!({}), "opt out of it"),
        ("/3/namespaceSelector/matchExpressions/2/values", json!(["enabled"]), "opt out of it"),
        ("/4/namespaceSelector/matchLabels", json!({}), "leave out kube-system"),
        ("/4/objectSelector", json!({}), "have Sluice's label"),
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
    let is_allowed = async |question: &str| {
        let ask = cluster.kubectl(&["auth", "can-i", "--all-namespaces"]).env("KUBECONFIG", &kubeconfig);
        ask.args(question.split(' ')).run().await.stdout.trim() == "yes"
    };
    assert!(is_allowed("create endpointslices --subresource=restricted").await, "OpenShift asks for it");
    let rules = json!(cluster.get::<ClusterRole>("sluice-actuator").await.rules);
    for RouteKind { group, kind } in RouteKind::ALL {
        let plural = format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }).to_lowercase();
        let has = |rule: &Value, list: &str, it: &str| rule[list].as_array().unwrap().contains(&it.into());
        let allows =
            |it| has(it, "apiGroups", group) && has(it, "resources", &plural) && has(it, "verbs", "watch");
        assert!(rules.as_array().unwrap().iter().any(allows), "{plural}.{group}");
    }

    // The policy and the rights follow a scope, and then observe mode.
    let scope = "team in (a, b),tier!=test,owner,!legacy,sluice.dev/admission==enabled";
    let values = format!("admission.enabled=true,admission.namespaces={}", scope.replace(',', "\\,"));
    let install = cluster.kubectl(&["apply", "--filename=-"]);
    install.clone().stdin(helm(&values).arg("--no-hooks").stdout().await).stdout().await;
    let refuses = async |operation: Value, message: &str| {
        eventually(&format!("{operation} is refused"), async || {
            let refusal = patch(operation.clone()).await;
            check!(refusal.contains(message), "{refusal}");
            Ok(())
        })
        .await
    };
    let touch = json!({"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": 2});
    refuses(touch.clone(), "that admission.namespaces selects").await;
    let register = async |flag: String, wanted| {
        let actuator =
            launch.clone().flag("webhook-listen", free_address().to_string()).arg(flag).start().await;
        eventually("the webhooks are registered anew", async || {
            let annotations = cluster.get::<Mutating>(NAME).await.metadata.annotations.unwrap_or_default();
            let has_scope = annotations.contains_key(sluice_names::ADMISSION_NAMESPACES);
            check!((counts().await, has_scope) == wanted, "{}", actuator.log());
            Ok(())
        })
        .await;
        actuator.terminate().await;
    };
    register(format!("--admission-namespaces={scope}"), ([8, 5, 6], true)).await;
    for term in 2..7 {
        let path = format!("/webhooks/0/namespaceSelector/matchExpressions/{term}");
        refuses(json!({"op": "remove", "path": path}), "that admission.namespaces selects").await;
    }
    install.stdin(kustomize(&deploy("overlays/observe")).await).stdout().await;
    cluster.kubectl(&["delete", "clusterrolebinding", "sluice-drain-writer"]).stdout().await;
    refuses(touch, "only observes").await;
    register("--admission-mode=observe".into(), ([0, 1, 6], false)).await;
    for question in [
        "patch pods",
        "delete pods",
        "patch nodes",
        "create pods --subresource=eviction",
        "patch pods --subresource=status",
        "patch pdb --subresource=status",
    ] {
        assert!(!is_allowed(question).await, "an observer may {question}");
    }

    assert!(launch.arg("--uninstall").spawn().exit().await.success());
    assert_eq!(counts().await, [0; 3]);
}
