//! A loopback proxy in front of the API server, to force conflicts, refusals and unknown outcomes.
//!
//! ```no_run
//! # async fn example(cluster: sluice_tests::Cluster, planner: sluice_tests::Server) {
//! let proxy = cluster.proxy();
//! let actuator = cluster.actuator().planner(&planner).kubeconfig(proxy.kubeconfig()).start().await;
//! let mut hold = proxy.hold(|request| request.writes("endpointslices"));
//! // Make the actuator write, then:
//! let write = hold.next().await;
//! // Change the slice behind its back, then:
//! assert_eq!(write.forward().await, 409);
//! # }
//! ```

mod hold;
mod request;
mod rules;
mod serve;
mod verdict;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use hold::{Held, Hold};
pub use request::Request;
use rules::Rules;
use serde_json::json;
pub use verdict::Verdict;

use crate::background::{self, Task};
use crate::cluster::access::write_kubeconfig;
use crate::{Cluster, scratch_dir};

/// Forwards requests as the user `sluice` until dropped.
pub struct Proxy {
    rules: Arc<Rules>,
    kubeconfig: PathBuf,
    _task: Task,
}

impl Cluster {
    pub fn proxy(&self) -> Proxy {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let server = format!("http://{}", listener.local_addr().expect("it is bound"));
        let kubeconfig = scratch_dir("proxy").join("kubeconfig");
        write_kubeconfig(&kubeconfig, &json!({"server": server}), &json!({}));
        let rules = Arc::<Rules>::default();
        let task = background::spawn(serve::run(listener, self.access.clone(), rules.clone()));
        Proxy { rules, kubeconfig, _task: task }
    }
}

impl Proxy {
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Stops each matching request for the test to decide on, until the [`Hold`] is dropped.
    pub fn hold(&self, matches: impl Fn(&Request) -> bool + Send + 'static) -> Hold {
        let (trap, hold) = hold::new(Box::new(matches));
        self.rules.holds.lock().expect("holds").push(trap);
        hold
    }

    /// Lets `hook` judge every request that is not held, in place of any earlier hook.
    pub fn intercept(&self, hook: impl FnMut(&Request) -> Verdict + Send + 'static) {
        *self.rules.hook.lock().expect("hook") = Some(Box::new(hook));
    }

    /// Removes the hook.
    pub fn forward_all(&self) {
        *self.rules.hook.lock().expect("hook") = None;
    }

    /// Breaks every open connection, watches included.
    pub fn disconnect(&self) {
        self.rules.disconnect.notify_waiters();
    }
}
