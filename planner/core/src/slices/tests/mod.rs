//! Cases with a known answer. `tests/model/properties` in the workspace covers random histories.

mod hints;
mod packing;
mod pods;
mod ready_made;
mod renewal;
mod requests;

use prost::Message;
use sluice_names as names;
use sluice_proto::planner::v1::{
    Endpoint, EndpointSlice, Node, Note, PlanSlicesRequest, Pod, Service, ServicePort, SliceOperation,
    SlicePlan, SlicePolicy,
};

use super::{plan_encoded_slices, plan_slices};

/// The Service `shop/web`, as a request that follows its own plans.
struct Case(PlanSlicesRequest);

/// With the ready pods `web-1` to `web-N`, all on a Node without a zone.
fn case(pods: u32) -> Case {
    Case(PlanSlicesRequest {
        service: Some(Service {
            namespace: "shop".into(),
            name: "web".into(),
            uid: "web-uid".into(),
            selector: [("app".into(), "web".into())].into(),
            ports: vec![ServicePort { port: 80, ..ServicePort::default() }],
            ..Service::default()
        }),
        pods: (1..=pods).map(pod).collect(),
        nodes: vec![Node { name: "node".into(), ..Node::default() }],
        ..PlanSlicesRequest::default()
    })
}

fn pod(number: u32) -> Pod {
    Pod {
        namespace: "shop".into(),
        name: format!("web-{number}"),
        labels: [("app".into(), "web".into())].into(),
        node_name: "node".into(),
        ready: true,
        ips: vec![format!("10.1.{}.{}", number / 256, number % 256)],
        ..Pod::default()
    }
}

impl Case {
    fn service(&mut self) -> &mut Service {
        self.0.service.get_or_insert_default()
    }

    fn policy(&mut self) -> &mut SlicePolicy {
        self.0.policy.get_or_insert_default()
    }

    fn pod(&mut self, number: u32) -> &mut Pod {
        self.0.pods.iter_mut().find(|pod| pod.name == format!("web-{number}")).unwrap()
    }

    fn remove_pod(&mut self, number: u32) {
        self.0.pods.retain(|pod| pod.name != format!("web-{number}"));
    }

    fn annotate(&mut self, key: &str, value: &str) {
        self.service().annotations.insert(key.into(), value.into());
    }

    fn select_by_annotation(&mut self, selector: &str) {
        self.service().selector.clear();
        self.annotate(names::SELECTOR, selector);
    }

    fn limit(mut self, max_endpoints: u32) -> Self {
        self.policy().max_endpoints_per_slice = max_endpoints;
        self
    }

    fn plan(&self) -> SlicePlan {
        let plan = plan_slices(&self.0).unwrap();
        assert_eq!(plan_encoded_slices(&self.0.encode_to_vec()).unwrap().unwrap(), plan);
        plan
    }

    /// Plans, and carries the writes out.
    fn apply(&mut self) -> SlicePlan {
        let plan = self.plan();
        for write in &plan.writes {
            let slice = write.slice.clone().unwrap();
            self.0.slices.retain(|other| other.name != slice.name);
            self.0.slices.extend((write.operation() != SliceOperation::Delete).then_some(slice));
        }
        self.0.slices.sort_by(|a, b| a.name.cmp(&b.name));
        plan
    }

    fn settled(mut self) -> Self {
        self.apply();
        self
    }

    /// The endpoints once the plan is carried out.
    fn endpoints(&mut self) -> Vec<Endpoint> {
        self.apply();
        self.0.slices.iter().flat_map(|slice| slice.endpoints.clone()).collect()
    }

    fn addresses(&mut self) -> Vec<String> {
        self.endpoints().into_iter().flat_map(|endpoint| endpoint.addresses).collect()
    }
}

/// Each write as its operation, the slice's ordinal and how many endpoints it gives: `update 0 with 3`.
fn writes(plan: &SlicePlan) -> Vec<String> {
    let describe = |operation, slice: &EndpointSlice| {
        let (ordinal, count) = (slice.name.rsplit('-').next().unwrap(), slice.endpoints.len());
        match operation {
            SliceOperation::Create => format!("create {ordinal} with {count}"),
            SliceOperation::Update => format!("update {ordinal} with {count}"),
            _ => format!("delete {ordinal}"),
        }
    };
    plan.writes.iter().map(|write| describe(write.operation(), write.slice.as_ref().unwrap())).collect()
}

fn written(plan: &SlicePlan, index: usize) -> &EndpointSlice {
    plan.writes[index].slice.as_ref().unwrap()
}

#[track_caller]
fn note<'a>(plan: &'a SlicePlan, reason: &str) -> &'a Note {
    plan.notes.iter().find(|note| note.reason == reason).unwrap_or_else(|| panic!("{:#?}", plan.notes))
}
