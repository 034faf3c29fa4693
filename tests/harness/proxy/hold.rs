//! Requests that wait for a test's verdict.

use tokio::sync::{mpsc, oneshot};

use super::{Request, Verdict};
use crate::wait::PATIENCE;

type Matcher = Box<dyn Fn(&Request) -> bool + Send>;

/// A verdict, and where to report the API server's status code.
pub(super) type Decision = (Verdict, oneshot::Sender<u16>);

/// The proxy's end of a [`Hold`].
pub(super) struct Trap {
    matches: Matcher,
    caught: mpsc::UnboundedSender<Held>,
}

/// The matching requests, in order of arrival. Dropping it forwards those that still wait.
pub struct Hold(mpsc::UnboundedReceiver<Held>);

/// One waiting request. Dropping it forwards it.
pub struct Held {
    pub request: Request,
    decide: oneshot::Sender<Decision>,
}

pub(super) fn new(matches: Matcher) -> (Trap, Hold) {
    let (caught, hold) = mpsc::unbounded_channel();
    (Trap { matches, caught }, Hold(hold))
}

impl Trap {
    pub(super) fn catch(&self, request: &Request) -> Option<oneshot::Receiver<Decision>> {
        if self.caught.is_closed() || !(self.matches)(request) {
            return None;
        }
        let (decide, decision) = oneshot::channel();
        self.caught.send(Held { request: request.clone(), decide }).ok()?;
        Some(decision)
    }
}

impl Hold {
    /// Waits for the next matching request.
    pub async fn next(&mut self) -> Held {
        let held = tokio::time::timeout(PATIENCE, self.0.recv()).await;
        held.expect("no matching request reached the proxy").expect("the proxy is running")
    }
}

impl Held {
    /// Sends it on, even if its caller has given up, and returns the API server's status code.
    pub async fn forward(self) -> u16 {
        self.decide(Verdict::Forward).await.expect("the API server answers")
    }

    /// Returns the API server's status code, if the request reached it.
    pub async fn decide(self, verdict: Verdict) -> Option<u16> {
        let (report, code) = oneshot::channel();
        self.decide.send((verdict, report)).ok()?;
        code.await.ok()
    }
}
