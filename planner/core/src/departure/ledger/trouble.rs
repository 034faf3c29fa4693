//! Finds, among the pods that a departure waits for, one that will not turn ready by itself.

use foldhash::HashMap;

use crate::{
    departure::facts::{pod::Pod, snapshot::Snapshot},
    view::clock,
};

/// What a departure can wait for the pods of.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Among<'a> {
    /// By its name.
    Service(&'a str),
    /// By its name.
    Budget(&'a str),
    /// By its UID.
    Workload(&'a str),
}

pub(crate) struct Troubles<'a>(HashMap<Among<'a>, &'a Pod<'a>>);

impl<'a> Troubles<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let is_starting = |pod: &&Pod| pod.is_live() && !pod.is_ready() && !pod.is_out_of_service();
        let (mut troubled, mut hopeful) = (HashMap::default(), Vec::new());
        for pod in snapshot.pods.iter().filter(is_starting) {
            let services = snapshot.services_of(pod).map(|it| Among::Service(&it.message.name));
            let budgets = pod.budgets.iter().map(|&it| Among::Budget(&snapshot.budgets[it].name));
            let all =
                services.chain(budgets).chain(snapshot.workload_of(pod).map(|it| Among::Workload(&it.uid)));
            match is_in_trouble(snapshot, pod) {
                true => all.for_each(|among| _ = troubled.entry(among).or_insert(pod)),
                false => hopeful.extend(all),
            }
        }
        // While another pod is still on its way up, waiting may well help.
        hopeful.iter().for_each(|among| _ = troubled.remove(among));
        Self(troubled)
    }

    pub(crate) fn among(&self, among: Among<'a>) -> Option<&'a Pod<'a>> {
        self.0.get(&among).copied()
    }
}

/// Whether a pod that is not ready says why it does not start, or has had its time.
pub(crate) fn is_in_trouble(snapshot: &Snapshot, pod: &Pod) -> bool {
    let due = pod.creation_time().map(|born| clock::after(born, snapshot.policy.patience()));
    pod.lifecycle.holdup.is_some() || due.is_some_and(|due| due <= snapshot.now)
}
