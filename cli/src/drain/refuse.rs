//! Refuses the drains that `kubectl drain` refuses, before anything is written.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use sluice_objects::Node;
use sluice_proto::planner::v1::{self, PodPhase};

use super::args::Args;
use crate::{Error, cluster::Cluster, view::words};

const LISTS_AT_ONCE: usize = 8;

const DAEMON: &str = "cannot delete DaemonSet-managed Pods (use --ignore-daemonsets to ignore)";
const ORPHAN: &str = "cannot delete Pods whose DaemonSet is not found (use --force to override)";
const EMPTY_DIR: &str = "cannot delete Pods with local storage (use --delete-emptydir-data to override)";
const BARE: &str = "cannot delete Pods that declare no controller (use --force to override)";

/// Fails if any of the nodes has a pod that needs a flag which was not given.
pub(super) async fn check(cluster: &Cluster, nodes: &[Node], args: &Args) -> Result<(), Error> {
    // With every flag there is nothing to refuse, so the right to patch the Node is enough.
    if args.forces() && args.deletes_empty_dirs() && args.kubectl.ignore_daemonsets {
        return Ok(());
    }
    let of_nodes = stream::iter(nodes).map(|node| of_node(cluster, &node.metadata.name, args));
    let lines = of_nodes.buffered(LISTS_AT_ONCE).try_concat().await?;
    if lines.is_empty() { Ok(()) } else { Err(Error::Refused(lines.join("\n"))) }
}

/// One line for each reason, in kubectl's words, since scripts match on them.
async fn of_node(cluster: &Cluster, node: &str, args: &Args) -> Result<Vec<String>, Error> {
    let pods = cluster.pods_on(node).await.map_err(|error| {
        Error::Refused(format!(
            "unable to drain node {node:?}, since what it would destroy is not known (use --yes to override): {error}"
        ))
    })?;
    let options = args.request().options;
    let selector = options.selector();
    let is_skipped = |pod: &v1::Pod| {
        let overdue = pod.deletion_time.map(|time| Timestamp::now().as_second().saturating_sub(time.seconds));
        matches!(pod.phase(), PodPhase::Succeeded | PodPhase::Failed)
            || selector.as_ref().is_some_and(|it| !it.matches(&pod.labels))
            || overdue.zip(options.stuck_pod_seconds).is_some_and(|(overdue, most)| overdue > most.into())
    };
    let mut refused = BTreeMap::<_, Vec<_>>::new();
    for pod in pods.into_iter().map(v1::Pod::from).filter(|pod| !is_skipped(pod)) {
        for reason in reasons(cluster, &pod, args).await? {
            refused.entry(reason).or_default().push(format!("{}/{}", pod.namespace, pod.name));
        }
    }
    let line = |(reason, pods)| format!("unable to drain node {node:?}: {reason}: {}", words::some_of(pods));
    Ok(refused.into_iter().map(line).collect())
}

/// kubectl stops at a pod's first reason. All are given here, so that one run names every flag that is needed.
async fn reasons(cluster: &Cluster, pod: &v1::Pod, args: &Args) -> Result<Vec<&'static str>, Error> {
    let Some(lifecycle) = pod.lifecycle.as_deref() else { return Ok(Vec::new()) };
    let controller = lifecycle.owners.iter().find(|owner| owner.controller());
    let mut reasons = Vec::new();
    if let Some(owner) = controller.filter(|it| it.api_version == "apps/v1" && it.kind == "DaemonSet") {
        if !cluster.lacks_daemon_set(&pod.namespace, &owner.name).await? {
            return Ok(Vec::from_iter((!args.kubectl.ignore_daemonsets).then_some(DAEMON)));
        }
        reasons.extend((!args.forces()).then_some(ORPHAN));
    }
    if !lifecycle.mirror {
        reasons.extend((lifecycle.empty_dir && !args.deletes_empty_dirs()).then_some(EMPTY_DIR));
        reasons.extend((controller.is_none() && !args.forces()).then_some(BARE));
    }
    Ok(reasons)
}
