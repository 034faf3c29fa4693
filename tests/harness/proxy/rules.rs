//! What a test has told the proxy to do.

use std::sync::Mutex;

use tokio::sync::{Notify, oneshot};

use super::{Request, Verdict, hold::Trap};

type Hook = Box<dyn FnMut(&Request) -> Verdict + Send>;

#[derive(Default)]
pub(super) struct Rules {
    pub(super) holds: Mutex<Vec<Trap>>,
    pub(super) hook: Mutex<Option<Hook>>,
    pub(super) disconnect: Notify,
}

impl Rules {
    /// The verdict, and for a held request where to report the API server's status code.
    pub(super) async fn judge(&self, request: &Request) -> (Verdict, Option<oneshot::Sender<u16>>) {
        let held = self.holds.lock().expect("holds").iter().find_map(|trap| trap.catch(request));
        if let Some(decision) = held {
            return decision
                .await
                .map_or((Verdict::Forward, None), |(verdict, report)| (verdict, Some(report)));
        }
        let mut hook = self.hook.lock().expect("hook");
        (hook.as_mut().map_or(Verdict::Forward, |hook| hook(request)), None)
    }
}
