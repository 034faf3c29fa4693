//! `JsonService`: reads Kubernetes objects, builds snapshots from them and calls the same core.

use sluice_files::{Objects, add_service_plan, termination_answer};
use sluice_names as names;
use sluice_objects::time;
use sluice_proto::planner::v1::{
    self, json_service_plan_slices_request::Input as SlicesInput,
    json_service_plan_termination_request::Input as TerminationInput, json_service_server::JsonService,
};
use tonic::{Request, Response, Status};

use crate::status;

/// Many Services may select the same pods, so the work and the answer can far outgrow the input.
const MAX_SELECTED_PODS: usize = 500_000;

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
        let mut answer =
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
            add_service_plan(&mut answer, &snapshot, plan);
        }
        Ok(Response::new(answer))
    }

    async fn plan_termination(
        &self,
        request: Request<v1::JsonServicePlanTerminationRequest>,
    ) -> Result<Response<v1::JsonServicePlanTerminationResponse>, Status> {
        let request = request.into_inner();
        let input = request.input.map(|input| match input {
            TerminationInput::Objects(objects) => SlicesInput::Objects(objects),
            TerminationInput::Text(text) => SlicesInput::Text(text),
            TerminationInput::File(file) => SlicesInput::File(file),
        });
        let objects = read(input, &request.namespace)?;
        let now = (request.now.as_ref().and_then(time::from_message))
            .ok_or_else(|| status::invalid("now", "is required, and must be a valid time"))?;
        let mut managed_by: Vec<_> = request.managed_by.iter().map(String::as_str).collect();
        if managed_by.is_empty() {
            managed_by.push(names::MANAGED_BY_SLUICE);
        }
        let snapshot = v1::PlanTerminationRequest {
            instances: request.instances,
            histories: request.histories,
            ..objects.termination_request(now, request.policy.unwrap_or_default(), &managed_by)
        };
        let plan = sluice_plan::plan_termination(&snapshot).map_err(status::unplannable)?;
        Ok(Response::new(termination_answer(plan)))
    }
}

fn read(input: Option<SlicesInput>, namespace: &str) -> Result<Objects, Status> {
    let (field, content) = match input {
        Some(SlicesInput::Objects(objects)) => {
            let json = serde_json::to_vec(&objects);
            ("objects", json.map_err(|error| status::invalid("objects", &error.to_string()))?)
        }
        Some(SlicesInput::Text(text)) => ("text", text.into_bytes()),
        Some(SlicesInput::File(file)) => ("file", file),
        None => return Err(status::invalid("input", "one of objects, text and file is required")),
    };
    let mut objects = Objects::default();
    let namespace = if namespace.is_empty() { "default" } else { namespace };
    objects.read(field, &content, namespace).map_err(|error| status::invalid(field, error.problem()))?;
    Ok(objects)
}
