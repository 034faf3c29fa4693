//! Lets a layer be written as one async function.

use std::{
    marker::PhantomData,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::{Request, Response};
use tonic::{Status, body::Body};
use tower::{Layer, Service, layer::layer_fn};

use crate::schema::Method;

pub(super) fn method<B>(request: &Request<B>) -> Arc<Method> {
    request.extensions().get().cloned().expect("the router names the method")
}

pub(super) type Answer = Result<Response<Body>, Status>;

/// The layers inside a [`Step`], which take a request with a body of type `B`.
pub(super) trait Next<B>:
    Service<Request<B>, Response = Response<Body>, Error = Status, Future: Send> + Clone + Send + 'static
{
}

impl<B, S> Next<B> for S where
    S: Service<Request<B>, Response = Response<Body>, Error = Status, Future: Send> + Clone + Send + 'static
{
}

/// A layer written as one async function. It passes a body of type `B` inwards.
pub(super) trait Step<B = Body>: Send + Sync + 'static {
    fn call(&self, request: Request<Body>, next: impl Next<B>) -> impl Future<Output = Answer> + Send;
}

pub(super) fn around<B, T: Step<B>, S>(step: T) -> impl Layer<S, Service = Around<B, T, S>> {
    let step = Arc::new(step);
    layer_fn(move |next| Around { step: step.clone(), next, passes: PhantomData })
}

pub(super) struct Around<B, T, S> {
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
