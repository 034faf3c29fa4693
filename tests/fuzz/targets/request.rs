//! An encoded request: the planner names the fault in any that does not decode, and plans the others
//! without a panic.
#![no_main]

use std::sync::LazyLock;

use prost::Message;
use sluice_planner::schema::{self, Methods};
use sluice_proto::planner::v1::{PlanSlicesRequest, planner_service_server::SERVICE_NAME};

static METHODS: LazyLock<Methods> = LazyLock::new(|| schema::methods(&[SERVICE_NAME]));

fn call<R: Message + Default, P>(name: &str, encoded: &[u8], plan: impl Fn(&R) -> P) {
    let method = &METHODS[&format!("/{SERVICE_NAME}/{name}")];
    if method.weigh(encoded).is_ok() {
        match R::decode(encoded) {
            Ok(request) => drop(plan(&request)),
            Err(error) => assert!(method.diagnose(encoded).is_some(), "{name}: {error}"),
        }
    }
}

/// The planner reads this request with a decoder of its own.
fn assert_same_plan(request: &PlanSlicesRequest, encoded: &[u8]) {
    let plan = sluice_plan::shared::plan_encoded_slices(encoded).expect("prost decoded it");
    assert_eq!(plan, sluice_plan::plan_slices(request));
}

libfuzzer_sys::fuzz_target!(|encoded: &[u8]| {
    call("PlanSlices", encoded, |request| assert_same_plan(request, encoded));
    call("PlanEndpoints", encoded, sluice_plan::plan_endpoints);
    call("PlanTermination", encoded, sluice_plan::plan_termination);
    call("PlanDrains", encoded, sluice_plan::plan_drains);
    call("PlanDepartures", encoded, sluice_plan::plan_departures);
});
