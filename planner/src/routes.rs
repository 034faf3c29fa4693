//! Which service answers a call. Planning passes through the layers; health and reflection do not, so
//! that they answer under any load.

use std::{convert::Infallible, sync::Arc};

use http::{HeaderValue, Request, Response};
use sluice_plan::shared::{REVISION, REVISION_KEY};
use sluice_proto::planner::v1::{
    json_service_server::{self, JsonServiceServer},
    planner_service_server::{self, PlannerServiceServer},
};
use tonic::{Status, body::Body, service::Routes};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::{ServiceExt, service_fn};

use crate::{
    Args,
    json::Json,
    layers::{self, Stack},
    metrics,
    schema::{self, Methods},
    service::Planner,
    slices,
};

/// Health and reflection requests hold one name, and are outside the memory budget.
const LARGEST_PLAIN_REQUEST: usize = 4096;

#[derive(Clone)]
pub(crate) struct Router(Arc<Services>);

struct Services {
    methods: Methods,
    planning: Stack,
    plain: Routes,
}

/// What the gRPC health service reports.
pub(crate) struct Health {
    reporter: HealthReporter,
    services: Vec<&'static str>,
}

impl Router {
    pub(crate) async fn new(args: &Args) -> (Self, Health) {
        let (names, planning) = planning(args);
        let methods = schema::methods(&names);
        metrics::init(methods.values().map(|method| method.name.as_str()));

        let (reporter, health_service) = tonic_health::server::health_reporter();
        // The empty name stands for the whole server.
        let health = Health { reporter, services: [&names[..], &[""]].concat() };
        health.report(ServingStatus::Serving).await;
        let plain =
            reflection(&names).add_service(health_service.max_decoding_message_size(LARGEST_PLAIN_REQUEST));

        let planning = layers::stack(&args.limits, planning.prepare());
        (Self(Arc::new(Services { methods, planning, plain: plain.prepare() })), health)
    }

    pub(crate) async fn call(self, mut request: Request<Body>) -> Response<Body> {
        let mut response = match self.0.methods.get(request.uri().path()) {
            Some(method) => {
                request.extensions_mut().insert(method.clone());
                self.0.planning.clone().oneshot(request).await.unwrap_or_else(Status::into_http)
            }
            None => {
                self.0.plain.clone().oneshot(request).await.unwrap_or_else(|never: Infallible| match never {})
            }
        };
        response.headers_mut().insert(REVISION_KEY, HeaderValue::from_static(REVISION));
        response
    }
}

/// The planning services and their names. The layers limit their requests' size.
fn planning(args: &Args) -> (Vec<&'static str>, Routes) {
    let mut names = vec![planner_service_server::SERVICE_NAME];
    let mut routes = Routes::new(PlannerServiceServer::new(Planner).max_decoding_message_size(usize::MAX));
    *routes.axum_router_mut() =
        routes.clone().into_axum_router().route_service(&slices::path(), service_fn(slices::call));
    if args.json_service {
        names.push(json_service_server::SERVICE_NAME);
        routes = routes.add_service(JsonServiceServer::new(Json).max_decoding_message_size(usize::MAX));
    }
    (names, routes)
}

/// Both versions, since clients ask for one or the other.
fn reflection(names: &[&str]) -> Routes {
    let builder = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(sluice_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // Lets grpcurl print the details of INVALID_ARGUMENT.
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
        names.iter().fold(builder, |builder, name| builder.with_service_name(*name))
    };
    let v1 = builder().build_v1().expect("the built-in descriptors are valid");
    let v1alpha = builder().build_v1alpha().expect("the built-in descriptors are valid");
    Routes::new(v1.max_decoding_message_size(LARGEST_PLAIN_REQUEST))
        .add_service(v1alpha.max_decoding_message_size(LARGEST_PLAIN_REQUEST))
}

impl Health {
    pub(crate) async fn stop_serving(&self) {
        self.report(ServingStatus::NotServing).await;
    }

    /// A `Watch` call never ends by itself, and would hold up the shutdown.
    pub(crate) async fn end_watches(&mut self) {
        for service in &self.services {
            self.reporter.clear_service_status(service).await;
        }
    }

    async fn report(&self, status: ServingStatus) {
        for service in &self.services {
            self.reporter.set_service_status(service, status).await;
        }
    }
}
