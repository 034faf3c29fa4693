//! Observe mode and a scope, and changes between them in the middle of a departure.

use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    core::v1::{Event, Pod, Service},
};
use serde_json::{Value, json};
use sluice_tests::{
    Cluster, OLDER_PODS, Server, check, deployment, eventually,
    field::{Field, is_untouched, serves},
    planner,
};

use super::{kubectl_drain, restart, summary};

async fn registered(cluster: &Cluster, is_so: impl Fn(&str) -> bool) {
    eventually("the webhooks follow the flags", async || {
        let found = cluster.find::<MutatingWebhookConfiguration>("sluice-admission").await;
        check!(found.is_some_and(|it| is_so(&json!(it.webhooks).to_string())));
        check!(cluster.probe_webhooks().await? == ["299 - \"Sluice's admission webhook answers\""]);
        Ok(())
    })
    .await;
}

async fn is_whole(field: &Field<'_>, replicas: usize) {
    eventually("every pod serves, with nothing of Sluice's on it", async || {
        let pods = field.pods().await;
        check!(
            pods.len() == replicas && pods.iter().all(|it| serves(it) && is_untouched(&json!(it))),
            "{pods:?}"
        );
        Ok(())
    })
    .await;
}

async fn count(actuator: &Server, outcome: &str, reason: &str) -> f64 {
    actuator
        .metrics()
        .await
        .sum("sluice_departure_outcomes_total", &[("outcome", outcome), ("reason", reason)])
}

#[tokio::test]
async fn the_same_drain_is_unprotected_while_observed_and_protected_once_its_namespace_is_chosen() {
    let cluster = Cluster::start().await;
    let (_controllers, planner) = (cluster.workload_controllers(), planner().start().await);
    let launch = cluster.actuator().planner(&planner).admission();
    let [watched, chosen, other] = [
        Field::on(&cluster, "watched").await,
        Field::on(&cluster, "chosen").await,
        Field::on(&cluster, "other").await,
    ];

    let actuator = launch.clone().arg("--admission-mode=observe").start().await;
    registered(&cluster, |webhooks| webhooks == "null").await;
    for field in [&watched, &chosen, &other] {
        field.run(deployment(field.pod("web"), 1), 1).await;
    }
    kubectl_drain(&watched).stdout().await;
    is_whole(&watched, 1).await;
    restart(&watched).await;
    let records = cluster.outcomes(watched.name(), 2).await;
    assert_eq!(summary(&records), ["Eviction unprotected Observing", "Rollout unprotected Observing"]);
    assert!(
        records[0].detail.contains("emptied Service web") && records[1].detail.contains("0s of 1s"),
        "{records:?}"
    );
    assert_eq!(count(&actuator, "unprotected", "Observing").await, 2.0);
    let refused = chosen.plugin("drain").run().await;
    assert!(refused.status.code() == Some(1) && refused.stderr.contains("only observes"), "{refused:?}");
    let writes = cluster.writes();
    let is_harmless =
        |it: &sluice_tests::Call| it.is_dry_run() || it.name.is_empty() || it.name == "sluice-admission";
    assert!(writes.iter().all(is_harmless), "{writes:#?}");
    actuator.terminate().await;

    let scope = format!("--admission-namespaces=kubernetes.io/metadata.name={}", chosen.name());
    let actuator = launch.arg(scope).start().await;
    registered(&cluster, |webhooks| webhooks.contains(chosen.name())).await;
    tokio::join!(kubectl_drain(&chosen).stdout(), kubectl_drain(&other).stdout());
    assert_eq!(summary(&cluster.outcomes(other.name(), 1).await), ["Eviction unprotected OptedOut"]);
    is_whole(&chosen, 1).await;
    restart(&chosen).await;
    let records = cluster.outcomes(chosen.name(), 2).await;
    assert_eq!(summary(&records), ["Eviction protected Withdrawn", "Rollout protected StopDelay"]);
    assert_eq!(
        (&records[0].requesters[..], count(&actuator, "protected", "Withdrawn").await),
        (&["admin".into()][..], 1.0)
    );
    eventually("the departure has one closing Event, and the rollout none", async || {
        let mut events = chosen.list::<Event>("").await;
        events.retain(|it| it.reason.as_deref() == Some("Departed"));
        check!(
            events.len() == 1 && events[0].message.as_ref().unwrap().starts_with("protected (Withdrawn)"),
            "{events:?}"
        );
        Ok(())
    })
    .await;
    let text = cluster.kubectl_sluice(&["history", "-A"]).stdout().await;
    assert!(
        text.contains("2 protected, 3 unprotected, 0 returned")
            && text.contains("OptedOut: admission leaves"),
        "{text}"
    );
}

#[tokio::test]
async fn a_drainers_node_is_shown_as_draining_and_a_change_of_scope_or_mode_puts_its_pods_back() {
    let cluster = Cluster::start().await;
    let (_controllers, planner) = (cluster.workload_controllers(), planner().start().await);
    let launch = cluster.actuator().planner(&planner).admission().arg(OLDER_PODS);
    let (held, released) = (Field::on(&cluster, "held").await, Field::on(&cluster, "released").await);
    held.annotate::<Service>("web", "sluice.dev/withdraw-delay", "2m").await;
    let pods = [
        held.run(deployment(held.pod("web"), 2), 2).await,
        released.run(deployment(released.pod("web"), 1), 1).await,
    ];
    released.kubelet.start_pods_ready(false);
    let begin = async |field: &Field<'_>, pod: &str, is_under_way: fn(&Value) -> bool| {
        field.set_cordon(&field.old, true).await;
        eventually("the departure is under way", async || {
            let message = field.evict(pod).await.expect_err("the eviction is put off").message;
            check!(is_under_way(&json!(field.get::<Pod>(pod).await)), "{message}");
            Ok(message)
        })
        .await
    };
    let is_held = |pod: &Value| sluice_tests::field::condition(pod, "Ready")["status"] == "False";
    let is_released = |pod: &Value| pod["metadata"]["ownerReferences"][0]["kind"] == "Deployment";

    let actuator = launch.clone().arg("--admission-namespaces=!absent,other!=x").start().await;
    registered(&cluster, |webhooks| webhooks.contains("absent")).await;
    let (_, message) =
        tokio::join!(begin(&held, &pods[0][0], is_held), begin(&released, &pods[1][0], is_released));
    assert!(message.contains("The wait ends by"), "{message}");
    for plugin in [released.plugin("explain"), cluster.kubectl_sluice(&["status"])] {
        eventually("the plugin shows the drain, and when its wait ends", async || {
            let text = plugin.clone().stdout().await;
            check!(
                text.contains(&format!("node/{}: being drained by other software (admin)", released.old)),
                "{text}"
            );
            check!(
                text.contains("The wait ends in at most")
                    && text.contains("Then it goes without a replacement"),
                "{text}"
            );
            Ok(())
        })
        .await;
    }
    let cancel = released.plugin("cancel").run().await;
    assert!(cancel.status.code() == Some(1) && cancel.stderr.contains("kubectl uncordon"), "{cancel:?}");
    actuator.terminate().await;

    let scope = format!("--admission-namespaces=kubernetes.io/metadata.name={}", released.name());
    let actuator = launch.clone().arg(scope).start().await;
    is_whole(&held, 2).await;
    assert_eq!(summary(&cluster.outcomes(held.name(), 1).await), ["Eviction returned Undone"]);
    begin(&released, &pods[1][0], is_released).await;
    actuator.terminate().await;

    // The terms of the narrower scope must not pass for a provider's.
    let actuator = launch.clone().start().await;
    registered(&cluster, |webhooks| webhooks.contains("hold") && !webhooks.contains(released.name())).await;
    actuator.terminate().await;
    assert!(launch.clone().arg("--undo").spawn().exit().await.success());
    is_whole(&released, 1).await;
    assert!(held.removals().is_empty() && released.removals().is_empty());
    assert_eq!(cluster.outcomes(held.name(), 1).await.len(), 1, "--undo keeps the history");

    for (flags, cause) in [
        (["--admission-mode=observe", "--manage-nodes=a"], "--manage-nodes cannot be used"),
        (["--admission-mode=protect", "--admission-namespaces=a>1"], "cannot compare numbers"),
        (["--admission-mode=protect", "--admission-namespaces= "], "is empty"),
    ] {
        let process = launch.clone().args(flags).spawn();
        assert!(!process.exit().await.success() && process.log().contains(cause), "{}", process.log());
    }
}
