//! `--instance-provider`, with the example provider.

#[path = "../../../actuator/examples/file_provider.rs"]
#[allow(dead_code, unreachable_pub, reason = "it is a program of its own too")]
mod example;

use std::fs;

use futures::stream;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;
use sluice_proto::provider::v1::provider_service_server::ProviderServiceServer;
use sluice_tests::{Authority, Cluster, free_address, scratch_dir};
use tokio::net::UnixListener;

use crate::termination::scene::Scene;

#[tokio::test]
async fn a_node_goes_only_once_the_provider_says_that_its_instance_is_gone() {
    let (address, machines) = (free_address(), scratch_dir("provider").join("machines"));
    let provider = ProviderServiceServer::new(example::FileProvider { folder: machines.clone() });
    tokio::spawn(tonic::transport::Server::builder().serve(address, provider));
    let cluster = Cluster::start().await;
    let authority = Authority::named("provider");
    let (address, own) =
        (authority.issue("127.0.0.1").terminate_tls(address).await, authority.issue("actuator"));
    let files = [("ca", own.ca), ("cert", own.certificate), ("key", own.key)];
    let [ca, cert, key] = files.map(|(flag, file)| format!("--instance-provider-{flag}={}", file.display()));
    let _sluice =
        cluster.sluice(&[&format!("--instance-provider=https://{address}"), &ca, &cert, &key]).await;

    let (running, dead) = (Scene::on(&cluster, "running").await, Scene::on(&cluster, "dead").await);
    dead.create(dead.pod("held").annotation("sluice.dev/do-not-disrupt", "true")).await;
    cluster
        .patch_status::<Node>(&dead.node, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}))
        .await;
    running.terminate().await;
    dead.terminate().await;

    // The folder is missing, so every call fails.
    assert!(running.events("ProviderError").await[0].contains("cannot reach the machines"));
    dead.reaches("Drained=False/DrainingWorkloads").await;

    let staged = machines.with_extension("new");
    fs::create_dir(&staged).unwrap();
    fs::write(staged.join(&running.node), "").unwrap();
    fs::rename(staged, &machines).unwrap();
    dead.node_goes().await;
    running.reaches("InstanceTerminating=True/InstanceTerminating").await;
    fs::remove_file(machines.join(format!("{}.terminating", running.node))).unwrap();
    running.node_goes().await;
}

#[tokio::test]
async fn a_provider_may_listen_on_a_unix_socket() {
    let folder = scratch_dir("unix");
    let socket = folder.join("provider.sock");
    let calls = stream::unfold(UnixListener::bind(&socket).unwrap(), async |listener| {
        Some((listener.accept().await.map(|(connection, _)| connection), listener))
    });
    let provider = ProviderServiceServer::new(example::FileProvider { folder: folder.to_path_buf() });
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(provider, calls));
    let cluster = Cluster::start().await;
    let _sluice = cluster.sluice(&[&format!("--instance-provider=unix://{}", socket.display())]).await;

    let scene = Scene::on(&cluster, "unix").await;
    scene.terminate().await;
    scene.node_goes().await;
}
