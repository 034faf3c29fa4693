//! Compares the two controllers' slices, allowing only the documented differences.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    core::v1::{Node, Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::ResourceExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sluice_names as names;
use sluice_objects as objects;
use sluice_proto::planner::v1;
use sluice_tests::{
    Scope,
    checker::{AutoHints, expected_of_service, is_auto, view},
};

/// Small, so that a dozen pods exercise the packing.
pub(crate) const MAX_ENDPOINTS: u32 = 3;

/// A complete snapshot of each Service, without its slices.
pub(crate) struct Facts(Vec<v1::PlanSlicesRequest>);

impl Facts {
    pub(crate) async fn read(cluster: &Scope, ns: &Scope, departed_nodes: Vec<String>) -> Self {
        let policy = v1::SlicePolicy {
            max_endpoints_per_slice: MAX_ENDPOINTS,
            missing_node: v1::MissingNode::Skip.into(),
            ..v1::SlicePolicy::default()
        };
        let shared = v1::PlanSlicesRequest {
            pods: messages::<objects::Pod, _>(&ns.list::<Pod>("").await),
            nodes: messages::<objects::Node, _>(&cluster.list::<Node>("").await),
            departed_nodes,
            policy: Some(policy),
            ..v1::PlanSlicesRequest::default()
        };
        let services = messages::<objects::Service, v1::Service>(&ns.list::<Service>("").await);
        Self(
            services
                .into_iter()
                .map(|service| v1::PlanSlicesRequest { service: Some(service), ..shared.clone() })
                .collect(),
        )
    }

    /// Upstream keeps the placeholder of a Service's earlier namesake, and counts on the garbage collector,
    /// which does not run here. Sluice's slices get no such help.
    pub(crate) async fn collect_upstreams_garbage(&self, ns: &Scope) {
        let services: Vec<_> = self.0.iter().filter_map(|facts| Some(&facts.service.as_ref()?.uid)).collect();
        let upstreams = format!("{}={}", names::MANAGED_BY, names::MANAGED_BY_UPSTREAM);
        for slice in ns.list::<EndpointSlice>(&upstreams).await {
            if slice.owner_references().iter().any(|owner| !services.contains(&&owner.uid)) {
                // Upstream may have deleted it meanwhile, and any other failure is tried again.
                let _ = ns.api::<EndpointSlice>().delete(&slice.name_any(), &Default::default()).await;
            }
        }
    }

    pub(crate) async fn compare(&self, ns: &Scope) -> Result<()> {
        let slices = ns.list::<EndpointSlice>("").await;
        for facts in &self.0 {
            let service = facts.service.as_ref().context("no Service")?;
            let of = |manager: &str| -> Vec<_> {
                let is_its = |slice: &&EndpointSlice| {
                    slice.labels()[names::SERVICE_NAME] == service.name
                        && slice.labels()[names::MANAGED_BY] == manager
                };
                slices.iter().filter(is_its).cloned().collect()
            };
            compare(facts, service, &of(names::MANAGED_BY_SLUICE), &of(names::MANAGED_BY_UPSTREAM))
                .with_context(|| format!("{service:?}"))?;
        }
        Ok(())
    }
}

fn compare(
    facts: &v1::PlanSlicesRequest,
    service: &v1::Service,
    ours: &[EndpointSlice],
    theirs: &[EndpointSlice],
) -> Result<()> {
    // Without this, two controllers that have both not yet reacted would pass.
    let read = |slices: &[EndpointSlice]| messages::<objects::EndpointSlice, v1::EndpointSlice>(slices);
    expected_of_service(facts).check_settled(&read(ours)).context("Sluice is not settled")?;
    // Documented: upstream leaves the slices of a Service that has lost its selector.
    if service.selector.is_empty() {
        return Ok(());
    }
    // Documented: under publishNotReadyAddresses, upstream keeps the pods of a deleted Node.
    let departed = |endpoint: &Value| facts.departed_nodes.iter().any(|node| endpoint["nodeName"] == **node);
    let kept_by_upstream = |endpoint: &Value| service.publish_not_ready_addresses && departed(endpoint);

    let auto = is_auto(service);
    let (mut our_lines, mut their_lines) =
        (lines(ours, auto, |_| false), lines(theirs, auto, kept_by_upstream));
    let common: BTreeSet<_> = our_lines.iter().filter(|line| their_lines.contains(line)).cloned().collect();
    if our_lines != their_lines {
        our_lines.retain(|line| !common.contains(line));
        their_lines.retain(|line| !common.contains(line));
        anyhow::bail!(
            "apart from duplicates, only Sluice has {our_lines:#?}\nonly upstream has {their_lines:#?}"
        );
    }
    let (ours, theirs) = (view(&read(ours)), view(&read(theirs)));
    if !auto || ours.len() != theirs.len() {
        return Ok(());
    }
    // Upstream deals Auto hints at random, so only whether they are on can be compared.
    for family in service.ip_families() {
        let on = |entries: &[sluice_tests::checker::Entry]| {
            entries.iter().any(|entry| entry.address_type == family && !entry.zone_hints.is_empty())
        };
        let ready =
            ours.iter().filter(|entry| entry.address_type == family && entry.ready == Some(true)).count();
        // Documented: from 20% overload to 30%, Sluice keeps the hints that upstream drops.
        let in_the_margin = AutoHints::of(&facts.nodes).least(ready, 1.1999).is_none();
        let (ours, theirs) = (on(&ours), on(&theirs));
        ensure!(
            ours == theirs || (ours && in_the_margin),
            "{family:?} hints: Sluice {ours}, upstream {theirs}"
        );
    }
    Ok(())
}

/// A line for each endpoint with its ports, and one for each distinct kind of slice, from the raw JSON.
fn lines(slices: &[EndpointSlice], without_hints: bool, skip: impl Fn(&Value) -> bool) -> Vec<String> {
    let (mut kinds, mut lines) = (BTreeSet::new(), Vec::new());
    for slice in slices {
        let mut labels = slice.labels().clone();
        labels.remove(names::MANAGED_BY);
        kinds.insert(json!([slice.address_type, labels, slice.owner_references()]).to_string());
        let ports: BTreeSet<_> = slice.ports.iter().flatten().map(|port| json!(port).to_string()).collect();
        for mut endpoint in slice.endpoints.iter().map(|endpoint| json!(endpoint)).filter(|e| !skip(e)) {
            if without_hints {
                endpoint["hints"] = Value::Null;
            }
            lines.push(format!("{endpoint} {}", Vec::from_iter(ports.iter().cloned()).join(" ")));
        }
    }
    lines.extend(kinds);
    lines.sort();
    lines
}

fn messages<Slim: DeserializeOwned + Into<Message>, Message>(objects: &[impl Serialize]) -> Vec<Message> {
    let read =
        |object| serde_json::from_str::<Slim>(&json!(object).to_string()).expect("the API server sent it");
    objects.iter().map(|object| read(object).into()).collect()
}
