//! Drains of real nodes under real traffic. `make test-nodes` runs them.

mod any_mover;
mod gauge;
mod in_cluster;
mod lossless;
mod operator;
mod reset;
mod stateful;

use sluice_tests::nodes::{App, Client, RealNodes};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

/// The one cluster, cleaned up and for this test alone.
async fn nodes() -> MappedMutexGuard<'static, RealNodes> {
    static NODES: Mutex<Option<RealNodes>> = Mutex::const_new(None);
    let mut nodes = NODES.lock().await;
    match &*nodes {
        Some(nodes) => nodes.reset().await,
        None => *nodes = Some(RealNodes::start().await),
    }
    MutexGuard::map(nodes, |nodes| nodes.as_mut().expect("it has started"))
}

/// Runs `drain` on `n1` under traffic, and requires that old and new pods together answered every request.
async fn assert_lossless(app: &App, drain: impl Future<Output = ()>) {
    let traffic = app.traffic(Client::NewConnections);
    drain.await;
    let tally = app.tally_once_moved(traffic).await;
    assert_eq!(tally.lost(), 0, "{tally:?}\n{:#?}", app.ns.writes());
    assert!(tally.answered.len() >= 2, "the traffic did not span the move: {tally:?}");
}
