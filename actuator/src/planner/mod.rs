//! Gets plans from the planner.

use std::time::Duration;

use sluice_plan::InvalidRequest;
use sluice_proto::planner::v1::{self, planner_service_client::PlannerServiceClient};
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};
use tracing::warn;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const LARGEST_PLAN: usize = 256 << 20;

/// The flags that say where plans come from.
#[derive(Debug, Clone, clap::Args)]
#[group(id = "planning")]
pub(crate) struct Args {
    /// The planner's URL
    #[arg(long, env = "SLUICE_PLANNER", value_name = "URL", default_value = "http://127.0.0.1:50051")]
    planner: Endpoint,

    /// Plan in process, loudly, while no planner answers
    #[arg(long, env = "SLUICE_PLANNER_FALLBACK", value_name = "BOOL", action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = false, default_missing_value = "true")]
    planner_fallback: bool,
}

#[derive(Clone)]
pub(crate) struct Planner {
    client: PlannerServiceClient<Channel>,
    fallback: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PlannerError {
    #[error("the planner answered {:?}: {}", .0.code(), .0.message())]
    Call(#[from] Status),
    #[error("invalid snapshot: {0}")]
    Invalid(#[from] InvalidRequest),
    #[error("the planner's answer holds no plan")]
    NoPlan,
}

impl Planner {
    pub(crate) fn new(args: &Args) -> Self {
        let channel =
            args.planner.clone().connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT).connect_lazy();
        let client = PlannerServiceClient::new(channel).max_decoding_message_size(LARGEST_PLAN);
        Self { client, fallback: args.planner_fallback }
    }

    pub(crate) async fn plan_slices(
        &self,
        request: v1::PlanSlicesRequest,
    ) -> Result<v1::SlicePlan, PlannerError> {
        let spare = self.fallback.then(|| request.clone());
        match (self.client.clone().plan_slices(request).await, spare) {
            (Err(status), Some(request)) if status.code() != Code::InvalidArgument => {
                warn!(error = status.message(), "no planner answers; planning in process");
                Ok(sluice_plan::plan_slices(&request)?)
            }
            (answer, _) => answer?.into_inner().plan.ok_or(PlannerError::NoPlan),
        }
    }
}
