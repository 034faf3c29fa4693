//! The tower layers around every planning call.

mod deadline;
mod execute;
mod observe;
mod receive;

use std::{
    marker::PhantomData,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::{Request, Response};
use tonic::{Status, body::Body, service::Routes};
use tower::{
    BoxError, Layer, Service, ServiceBuilder, layer::layer_fn, limit::GlobalConcurrencyLimitLayer,
    load_shed::error::Overloaded, util::BoxCloneSyncService,
};

use self::{deadline::Deadline, execute::Execute, observe::Observe, receive::Receive};
use crate::{args::Limits, schema::Method, status};

pub(crate) type Stack = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// Wraps the planning services, outermost layer first. Each request must carry its [`Method`].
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
        .layer(around(Receive::new(limits.max_request_size, encoded)))
        .service(Execute::new(services, decoded));
    BoxCloneSyncService::new(stack)
}

fn overload_as_status(error: BoxError) -> Status {
    if error.is::<Overloaded>() { status::shed("max-concurrent-requests") } else { Status::from_error(error) }
}

fn method<B>(request: &Request<B>) -> Arc<Method> {
    request.extensions().get().cloned().expect("the router names the method")
}

type Answer = Result<Response<Body>, Status>;

/// The layers inside a [`Step`], which take a request with a body of type `B`.
trait Next<B>:
    Service<Request<B>, Response = Response<Body>, Error = Status, Future: Send> + Clone + Send + 'static
{
}

impl<B, S> Next<B> for S where
    S: Service<Request<B>, Response = Response<Body>, Error = Status, Future: Send> + Clone + Send + 'static
{
}

/// A layer written as one async function. It passes a body of type `B` inwards.
trait Step<B = Body>: Send + Sync + 'static {
    fn call(&self, request: Request<Body>, next: impl Next<B>) -> impl Future<Output = Answer> + Send;
}

fn around<B, T: Step<B>, S>(step: T) -> impl Layer<S, Service = Around<B, T, S>> {
    let step = Arc::new(step);
    layer_fn(move |next| Around { step: step.clone(), next, passes: PhantomData })
}

struct Around<B, T, S> {
    step: Arc<T>,
    next: S,
    passes: PhantomData<fn(B)>,
}

impl<B, T, S: Clone> Clone for Around<B, T, S> {
    fn clone(&self) -> Self {
        Self { step: self.step.clone(), next: self.next.clone(), passes: PhantomData }
    }
}

impl<B: 'static, T: Step<B>, S: Next<B>> Service<Request<Body>> for Around<B, T, S> {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Self { step, next, .. } = self.clone();
        Box::pin(async move { step.call(request, next).await })
    }
}
