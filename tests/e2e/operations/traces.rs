//! Traces, received over real OTLP.

use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Empty};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use prost::Message;
use sluice_tests::{Authority, Cluster, ServerLaunch, check, eventually, node, planner, pod, service};
use tokio::net::TcpListener;
use tonic::{Request, Response, Status, transport::server::TcpIncoming};

use crate::operations::site::Site;

/// The spans received so far, each with its resource as text.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<(String, Span)>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.keep(request.into_inner());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Collector {
    fn keep(&self, request: ExportTraceServiceRequest) {
        for batch in request.resource_spans {
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.0.lock().expect("spans").extend(spans.map(|span| (format!("{:?}", batch.resource), span)));
        }
    }

    async fn receive(&self, launch: ServerLaunch, protocol: &str) -> ServerLaunch {
        let endpoint = format!("http://{}", self.listen(protocol).await);
        launch.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    }

    async fn listen(&self, protocol: &str) -> std::net::SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let address = listener.local_addr().expect("an address");
        if protocol == "grpc" {
            let service = TraceServiceServer::new(self.clone());
            tokio::spawn(
                tonic::transport::Server::builder().serve_with_incoming(service, TcpIncoming::from(listener)),
            );
        } else {
            tokio::spawn(self.clone().serve_http(listener));
        }
        address
    }

    /// As [`Self::receive`], behind mutual TLS.
    async fn receive_over_tls(&self, launch: ServerLaunch, protocol: &str) -> ServerLaunch {
        let authority = Authority::named("collector");
        let (own, clients) = (authority.issue("127.0.0.1"), authority.issue("sluice"));
        let address = own.terminate_tls(self.listen(protocol).await).await;
        (launch.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("https://{address}")))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol.to_uppercase())
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", &clients.ca)
            .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &clients.certificate)
            .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", &clients.key)
    }

    async fn serve_http(self, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let service = service_fn(async |request: http::Request<Incoming>| {
                assert_eq!(request.uri().path(), "/v1/traces");
                self.keep(ExportTraceServiceRequest::decode(request.collect().await?.to_bytes())?);
                anyhow::Ok(http::Response::new(Empty::<Bytes>::new()))
            });
            let _ =
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
        }
    }

    /// The child of `parent` that `service` named `name`.
    fn child(&self, parent: &[u8], service: &str, name: &str) -> Span {
        let spans = self.0.lock().expect("spans");
        let fits = |(from, span): &&(String, Span)| {
            span.parent_span_id == parent && span.name == name && from.contains(&format!("{service:?}"))
        };
        spans.iter().find(fits).unwrap_or_else(|| panic!("no {name} from {service} in {spans:#?}")).1.clone()
    }
}

#[tokio::test]
async fn one_trace_runs_from_the_watch_event_through_the_planner_to_the_write() {
    let (site, collector) = (Site::new("traces").await, Collector::default());
    let planner = collector.receive(planner(), "grpc").await.start().await;
    let actuator =
        site.actuator().planner(&planner).args(["--log-format=json", "--log-level=info,sluice=debug"]);
    let actuator = collector.receive(actuator, "http/protobuf").await.start().await;
    site.published().await;
    site.flip_and_see().await;
    // Both send what they still hold as they exit.
    assert!(actuator.terminate().await.success() && planner.terminate().await.success());

    let event = collector
        .0
        .lock()
        .unwrap()
        .iter()
        .map(|(_, span)| span.clone())
        .rfind(|span| span.name == "watch_event");
    let event = event.expect("a span for the watch event");
    let sync = &event.parent_span_id;
    let call = collector.child(sync, "sluice-actuator", "PlanSlices");
    let plan =
        collector.child(&call.span_id, "sluice-planner", "sluice.planner.v1.PlannerService/PlanSlices");
    let write = collector.child(sync, "sluice-actuator", "write");
    let steps = [&event, &call, &plan, &write];
    assert!(steps.iter().all(|span| span.trace_id == event.trace_id));
    assert!(steps.is_sorted_by_key(|span| span.start_time_unix_nano));

    let trace_id: String = event.trace_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let log = actuator.log();
    let mut lines = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    assert!(lines.any(|line| line["message"] == "wrote" && line["trace_id"] == trace_id), "{log}");
}

#[tokio::test]
async fn a_departure_is_one_trace_from_the_callers_eviction_to_sluices_own() {
    let (cluster, collector, planner) =
        (Cluster::start().await, Collector::default(), planner().start().await);
    let ns = cluster.namespace("departure").await;
    cluster.create(node("n1")).await;
    ns.create(service("web").selects("app", "web")).await;
    for (name, ip) in [("leaves", "10.1.0.1"), ("stays", "10.1.0.2")] {
        ns.create(pod(name).label("app", "web").on("n1").ready_at(ip)).await;
    }
    let actuator =
        cluster.actuator().planner(&planner).admission().args(["--services=all", "--withdraw-delay=1s"]);
    let actuator = collector.receive(actuator, "grpc").await.start().await;
    cluster.webhooks_answer().await;

    ns.evict("leaves").await.unwrap();
    eventually("Sluice evicts the pod", async || {
        check!(ns.get::<Pod>("leaves").await.metadata.deletion_timestamp.is_some());
        Ok(())
    })
    .await;
    assert!(actuator.terminate().await.success());

    let mut spans: Vec<_> = collector.0.lock().unwrap().iter().map(|(_, span)| span.clone()).collect();
    spans.retain(|span| span.name == "departure");
    spans.sort_by_key(|span| span.start_time_unix_nano);
    assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id));
    let has_step = |span: &Span, step: &str| format!("{:?}", span.attributes).contains(&format!("{step:?}"));
    let place = |step| spans.iter().position(|span| has_step(span, step)).expect(step);
    assert!(["Request", "Withdraw", "Evict"].map(place).is_sorted(), "{spans:#?}");
}

#[tokio::test]
async fn traces_reach_a_collector_behind_mutual_tls_by_either_protocol() {
    let (site, collector) = (Site::new("traces-tls").await, Collector::default());
    let planner = collector.receive_over_tls(planner(), "grpc").await.start().await;
    let actuator =
        collector.receive_over_tls(site.actuator().planner(&planner), "http/protobuf").await.start().await;
    site.published().await;
    assert!(actuator.terminate().await.success() && planner.terminate().await.success());
    let spans = collector.0.lock().unwrap();
    assert!(
        ["sluice-planner", "sluice-actuator"]
            .iter()
            .all(|name| spans.iter().any(|(from, _)| from.contains(name)))
    );
}
