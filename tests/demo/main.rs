//! `make demo`: Sluice on a throwaway control plane, in four acts.

mod drain;
mod eviction;
mod screen;
mod slices;
mod stage;
mod termination;

use clap::Parser;
use sluice_tests::{Cluster, node};
use stage::Stage;

/// Shows Sluice on a throwaway control plane.
#[derive(Parser)]
struct Args {
    /// Keep the cluster up afterwards, until Ctrl-C
    #[arg(long)]
    stay: bool,
}

const NODES: [&str; 3] = ["n1", "n2", "n3"];

/// Enough of upstream to run Deployments under budgets. Its EndpointSlice controller is not among them.
const CONTROLLERS: &str = "deployment-controller,replicaset-controller,disruption-controller";

const ACTUATOR_FLAGS: [&str; 3] = ["--services=all", "--manage-nodes=pool=demo", "--withdraw-delay=2s"];

#[tokio::main]
async fn main() {
    let args = Args::parse();

    screen::title("Sluice on a throwaway cluster");
    screen::say("Starting a real etcd and kube-apiserver on loopback. The nodes are pretend.");
    let cluster = Cluster::start().await;
    let _controllers = cluster.controller_manager(CONTROLLERS, &[]);
    for (name, zone) in NODES.into_iter().zip(["zone-a", "zone-b", "zone-c"]) {
        cluster.create(node(name).zone(zone).label("pool", "demo")).await;
    }
    screen::say(&format!("Starting Sluice with admission on, and {}", ACTUATOR_FLAGS.join(" ")));
    let sluice = cluster.sluice_with_admission(&ACTUATOR_FLAGS).await;
    let stage = Stage { ns: cluster.within("default"), kubelet: cluster.kubelet(), cluster };

    slices::follow_pods(&stage).await;
    eviction::plain_kubectl_drain(&stage).await;
    drain::explain_itself(&stage).await;
    termination::stage_by_stage(&stage).await;

    if !args.stay {
        screen::title("Done");
        screen::say("The cluster ends here. `make demo STAY=1` keeps it up to try things.");
        return;
    }
    stage.cluster.create(node("n4").zone("zone-a").label("pool", "demo")).await;
    stage.kubelet.schedule_on(&["n1", "n2", "n4"]);
    screen::title("Your turn");
    screen::say("In another terminal:");
    let folder = |program: std::path::PathBuf| program.with_file_name("").display().to_string();
    let (plugin, kubectl) = (sluice_tests::binary("kubectl-sluice"), sluice_tests::tool("kubectl"));
    println!("\n    export KUBECONFIG={}", stage.cluster.kubeconfig().display());
    println!("    export PATH=\"{}:{}:$PATH\"", folder(plugin), folder(kubectl));
    println!("    kubectl sluice drain n2");
    screen::say(&format!("The planner is at {}. Ctrl-C removes everything.", sluice.planner.url()));
    std::future::pending().await
}
