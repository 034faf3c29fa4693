//! A throwaway Kubernetes control plane, and Sluice's binaries running against it.
//!
//! Everything here panics with a full message instead of returning errors, and a panic shows the end of
//! each process's log. Set `SLUICE_KEEP_LOGS=1` to keep the whole logs.
//!
//! An API server takes seconds to start, so the tests of one binary share one and take a namespace each.
//! A test that disturbs its neighbours calls [`Cluster::start`] itself.
//!
//! ```no_run
//! use k8s_openapi::api::discovery::v1::EndpointSlice;
//! use sluice_tests::{Cluster, Shared, Sluice, check, eventually, pod, service};
//!
//! static SHARED: Shared<(Cluster, Sluice)> = Shared::const_new();
//!
//! # async fn a_pod_is_published() {
//! let start = || async {
//!     let cluster = Cluster::start().await;
//!     let sluice = cluster.sluice(&["--services=all"]).await;
//!     (cluster, sluice)
//! };
//! let (cluster, _) = SHARED.get_or_init(start).await;
//!
//! let ns = cluster.namespace("published").await;
//! ns.create(service("web").selects("app", "web")).await;
//! ns.create(pod("web-0").label("app", "web").on("n1").ready_at("10.1.0.1")).await;
//! eventually("the Service has one slice", async || {
//!     let slices = ns.list::<EndpointSlice>("kubernetes.io/service-name=web").await;
//!     check!(slices.len() == 1, "found {slices:?}");
//!     Ok(())
//! })
//! .await;
//! # }
//! ```

mod admission;
mod background;
mod certificates;
pub mod checker;
mod cluster;
pub mod field;
mod history;
pub mod isolation;
mod kubelet;
mod metrics;
pub mod nodes;
mod objects;
mod other_webhook;
pub mod patch;
pub mod payloads;
mod process;
pub mod protobuf;
mod proxy;
mod seeds;
mod sluice;
mod wait;
pub mod webhook;

pub use admission::OLDER_PODS;
pub use anyhow::ensure as check;
pub use certificates::{Authority, Credentials};
pub use cluster::{Call, Cluster, ClusterOptions, Kind, Namespace, Refusal, Scope};
pub use history::{Change, History};
pub use kubelet::FakeKubelet;
pub use metrics::Metrics;
pub use objects::*;
pub use other_webhook::{OtherWebhook, Review};
pub use process::{Launch, Output, Process, binary, free_address, scratch_dir, tool};
pub use proxy::{Held, Hold, Proxy, Request, Verdict};
pub use seeds::seeds;
pub use sluice::{Server, ServerLaunch, Sluice, actuator, gauge, kubectl_sluice, planner};
pub use tokio::sync::OnceCell as Shared;
pub use wait::{consistently, eventually, eventually_within};
