//! The tower layers around every planning call.

mod deadline;
mod execute;
mod observe;
mod receive;
mod step;

use http::{Request, Response};
use tonic::{Status, body::Body, service::Routes};
use tower::{
    BoxError, ServiceBuilder, limit::GlobalConcurrencyLimitLayer, load_shed::error::Overloaded,
    util::BoxCloneSyncService,
};

use self::{deadline::Deadline, execute::Execute, observe::Observe, receive::Receive, step::around};
use crate::{args::Limits, status};

pub(crate) type Stack = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// Wraps the planning services, outermost layer first. Each request must carry its [`crate::schema::Method`].
pub(crate) fn stack(limits: &Limits, services: Routes) -> Stack {
    // Encoded and decoded requests have separate shares, or a queue of the former could leave no room
    // to work on any of them.
    let encoded = limits.memory_budget / 4;
    let decoded = limits.memory_budget - encoded;
    let stack = ServiceBuilder::new()
        .layer(around(Observe))
        .layer(around(Deadline(limits.request_timeout)))
        .map_err(overload_as_status)
        .load_shed()
        .layer(GlobalConcurrencyLimitLayer::new(limits.max_concurrent_requests.into()))
        .layer(around(Receive::new(limits, encoded)))
        .service(Execute::new(services, decoded));
    BoxCloneSyncService::new(stack)
}

fn overload_as_status(error: BoxError) -> Status {
    if error.is::<Overloaded>() { status::shed("max-concurrent-requests") } else { Status::from_error(error) }
}
