//! An encoded request: the planner names the fault in any that does not decode, and plans the others
//! without a panic.
#![no_main]

use std::sync::LazyLock;

use prost::Message;
use sluice_planner::schema::{self, Methods};
use sluice_proto::planner::v1::planner_service_server::SERVICE_NAME;

static METHODS: LazyLock<Methods> = LazyLock::new(|| schema::methods(&[SERVICE_NAME]));

fn call<R: Message + Default, P>(name: &str, encoded: &[u8], plan: fn(&R) -> P) {
    let method = &METHODS[&format!("/{SERVICE_NAME}/{name}")];
    if method.weigh(encoded).is_ok() {
        match R::decode(encoded) {
            Ok(request) => drop(plan(&request)),
            Err(error) => assert!(method.diagnose(encoded).is_some(), "{name}: {error}"),
        }
    }
}

libfuzzer_sys::fuzz_target!(|encoded: &[u8]| {
    call("PlanSlices", encoded, sluice_plan::plan_slices);
    call("PlanEndpoints", encoded, sluice_plan::plan_endpoints);
    call("PlanTermination", encoded, sluice_plan::plan_termination);
    call("PlanDrains", encoded, sluice_plan::plan_drains);
    call("PlanDepartures", encoded, sluice_plan::plan_departures);
});
