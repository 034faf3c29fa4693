//! The next step of the drains in a dump.

use sluice_proto::planner::v1;

use super::{progress, words};
use crate::output::{Text, Tone};

pub(crate) fn render(text: &mut Text, plan: &v1::TerminationPlan) {
    for node in &plan.nodes {
        let name = words::name(node.node.as_ref());
        text.gap();
        text.line(Tone::Heading, format!("Node {name}: {}", words::stage(node.stage())));
        for write in plan.writes.iter().filter(|write| write.node_name == name) {
            let target = write.target.as_ref().map(words::title).unwrap_or_default();
            text.line(Tone::Caution, format!("  ~ {}: {target}", write.reason));
        }
        for blocker in &node.blockers {
            if let Some(pod) = &blocker.pod {
                text.line(Tone::Plain, format!("  {} waits:", words::title(pod)));
            }
            progress::blocker(text, "    ", blocker, None);
        }
        text.notes(&node.notes);
    }
}
