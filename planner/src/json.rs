//! `JsonService`: reads Kubernetes objects, builds snapshots from them and calls the same core.

use jiff::Timestamp;
use sluice_files::{
    Objects, add_service_plan, departures_response, endpoints_response, termination_response,
};
use sluice_names::{self as names, syntax::quoted};
use sluice_objects::time;
use sluice_proto::planner::v1::{
    self, json_service_plan_slices_request::Input, json_service_server::JsonService,
};
use tonic::{Request, Response, Status};

use crate::status;

/// Many Services may select the same pods, so the work and the response can far outgrow the input.
const MAX_SELECTED_PODS: usize = 500_000;

/// Every request has the same three forms of input, each in a type of its own.
macro_rules! input {
    ($module:ident, $input:expr) => {
        $input.map(|input| match input {
            v1::$module::Input::Objects(objects) => Input::Objects(objects),
            v1::$module::Input::Text(text) => Input::Text(text),
            v1::$module::Input::File(file) => Input::File(file),
        })
    };
}

pub(crate) struct Json;

#[tonic::async_trait]
impl JsonService for Json {
    async fn plan_slices(
        &self,
        request: Request<v1::JsonServicePlanSlicesRequest>,
    ) -> Result<Response<v1::JsonServicePlanSlicesResponse>, Status> {
        let request = request.into_inner();
        let objects = read(request.input, &request.namespace)?;
        let policy = request.policy.unwrap_or_default();
        let mut response =
            v1::JsonServicePlanSlicesResponse { warnings: objects.slice_warnings(), services: vec![] };
        let mut selected = 0;
        for snapshot in objects.slice_requests(&policy) {
            selected += snapshot.pods.len();
            if selected > MAX_SELECTED_PODS {
                let message = format!("the Services select over {MAX_SELECTED_PODS} pods in all: send fewer");
                return Err(status::too_large(message));
            }
            let plan = match sluice_plan::plan_slices(&snapshot) {
                Err(error) if error.field().starts_with("policy") => return Err(status::unplannable(error)),
                plan => plan.map_err(|error| error.to_string()),
            };
            add_service_plan(&mut response, &snapshot, plan);
        }
        Ok(Response::new(response))
    }

    async fn plan_termination(
        &self,
        request: Request<v1::JsonServicePlanTerminationRequest>,
    ) -> Result<Response<v1::JsonServicePlanTerminationResponse>, Status> {
        let request = request.into_inner();
        let objects = read(input!(json_service_plan_termination_request, request.input), &request.namespace)?;
        let (now, managed_by) = (now(request.now)?, managed_by(&request.managed_by));
        let snapshot = v1::PlanTerminationRequest {
            instances: request.instances,
            departed_nodes: request.departed_nodes,
            gauged: request.gauged,
            deadline_set_times: request.deadline_set_times,
            no_open_node: request.no_open_node,
            scheduled_pod_uids: request.scheduled_pod_uids,
            histories: request.histories,
            ..objects.termination_request(now, request.policy.unwrap_or_default(), &managed_by)
        };
        let plan = sluice_plan::plan_termination(&snapshot).map_err(status::unplannable)?;
        Ok(Response::new(termination_response(&objects, plan)))
    }

    async fn plan_endpoints(
        &self,
        request: Request<v1::JsonServicePlanEndpointsRequest>,
    ) -> Result<Response<v1::JsonServicePlanEndpointsResponse>, Status> {
        let request = request.into_inner();
        let wanted = request.wanted.ok_or_else(|| status::invalid("wanted", "is required"))?;
        let objects = read(input!(json_service_plan_endpoints_request, request.input), &wanted.namespace)?;
        let snapshot = objects.endpoints_request(wanted);
        let plan = sluice_plan::plan_endpoints(&snapshot).map_err(status::unplannable)?;
        Ok(Response::new(endpoints_response(&snapshot, plan)))
    }

    async fn plan_departures(
        &self,
        request: Request<v1::JsonServicePlanDeparturesRequest>,
    ) -> Result<Response<v1::JsonServicePlanDeparturesResponse>, Status> {
        let request = request.into_inner();
        let namespace = or_default(&request.namespace);
        let objects = read(input!(json_service_plan_departures_request, request.input), namespace)?;
        let (now, managed_by) = (now(request.now)?, managed_by(&request.managed_by));
        let mut asks = request.asks;
        for (at, ask) in asks.iter_mut().enumerate() {
            let pod = ask.pod.get_or_insert_default();
            let Some(found) = objects.pods.get(&(namespace.into(), pod.name.clone())) else {
                let problem =
                    format!("the input has no pod {} in namespace {}", quoted(&pod.name), quoted(namespace));
                return Err(status::invalid(&format!("asks[{at}].pod.name"), &problem));
            };
            pod.namespace = namespace.into();
            if pod.uid.is_empty() {
                pod.uid.clone_from(&found.metadata.uid);
            }
        }
        let snapshot = v1::PlanDeparturesRequest {
            asks,
            departed_nodes: request.departed_nodes,
            gauged: request.gauged,
            histories: request.histories,
            ..objects.departures_request(namespace, now, request.policy.unwrap_or_default(), &managed_by)
        };
        let plan = sluice_plan::plan_departures(&snapshot).map_err(status::unplannable)?;
        Ok(Response::new(departures_response(&objects, plan)))
    }
}

fn now(given: Option<sluice_proto::Timestamp>) -> Result<Timestamp, Status> {
    let now = given.as_ref().and_then(time::from_message);
    now.ok_or_else(|| status::invalid("now", "is required, and must be a valid time"))
}

fn managed_by(given: &[String]) -> Vec<&str> {
    if given.is_empty() { vec![names::MANAGED_BY_SLUICE] } else { given.iter().map(String::as_str).collect() }
}

fn or_default(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}

fn read(input: Option<Input>, namespace: &str) -> Result<Objects, Status> {
    let (field, content) = match input {
        Some(Input::Objects(objects)) => {
            let json = serde_json::to_vec(&objects);
            ("objects", json.map_err(|error| status::invalid("objects", &error.to_string()))?)
        }
        Some(Input::Text(text)) => ("text", text.into_bytes()),
        Some(Input::File(file)) => ("file", file),
        None => return Err(status::invalid("input", "one of objects, text and file is required")),
    };
    let mut objects = Objects::default();
    objects
        .read(field, &content, or_default(namespace))
        .map_err(|error| status::invalid(field, error.problem()))?;
    Ok(objects)
}
