//! The dashboard's queries, on a real Prometheus that scrapes both programs.

use serde_json::{Value, json};
use sluice_tests::{
    Cluster, Launch, check, deployment, eventually, field::Field, free_address, nodes::fetch, scratch_dir,
    service, tool,
};

#[tokio::test]
async fn every_query_of_the_dashboard_has_data() {
    let cluster = Cluster::start().await;
    let (_controllers, sluice) = (cluster.workload_controllers(), cluster.sluice_with_admission(&[]).await);
    let (folder, address) = (scratch_dir("prometheus"), free_address());
    let targets = json!({"targets": [sluice.planner.admin_address(), sluice.actuator.admin_address()], "labels": {"namespace": "sluice"}});
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "sluice", "static_configs": [targets]}]});
    std::fs::write(folder.join("config.yaml"), config.to_string()).expect("write the configuration");
    let prometheus = Launch::new(tool("prometheus")).flag("config.file", folder.join("config.yaml"));
    let _prometheus = prometheus
        .flag("storage.tsdb.path", folder.join("data"))
        .flag("web.listen-address", address.to_string())
        .spawn();

    // One drain that moves a pod, and then stays blocked.
    let field = Field::on(&cluster, "dashboard").await;
    field.create(service("own").sluice_selector("app=web")).await;
    field.create(field.pod("held").annotation("sluice.dev/do-not-disrupt", "true").on(&field.old)).await;
    field.run(deployment(field.pod("web"), 1), 1).await;
    field.drain().await;

    let dashboard: Value =
        serde_json::from_str(include_str!("../../../deploy/monitoring/dashboard.json")).expect("JSON");
    let panels = dashboard["panels"].as_array().expect("panels").iter();
    let queries: Vec<_> = panels
        .filter_map(|it| it["targets"].as_array())
        .flatten()
        .filter_map(|it| it["expr"].as_str())
        .collect();
    assert!(queries.len() > 25);
    // These need a planner that is found by its pods.
    for query in queries.into_iter().filter(|query| !query.contains("sluice_plan_replicas")) {
        let query =
            query.replace("$namespace", "sluice").replace("$__rate_interval", "5m").replace("$__range", "5m");
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        eventually(&format!("{query} has data"), async || {
            let answer = fetch(address, &format!("/api/v1/query?query={encoded}")).await?;
            check!(answer.contains(r#""value":["#), "{answer}");
            Ok(())
        })
        .await;
    }
}
