//! Slice plans as a diff. A slice is a set of lines, and a write shows the lines that go and come.

use std::collections::{BTreeMap, BTreeSet};

use sluice_proto::planner::v1::{self, SliceOperation};

use crate::output::{Text, Tone, count};

pub(crate) fn render(requests: &[v1::PlanSlicesRequest], services: &[v1::ServicePlan]) -> Text {
    let mut text = Text::default();
    for (request, service) in requests.iter().zip(services) {
        if service.plan.as_ref().is_some_and(|plan| plan.writes.is_empty() && plan.notes.is_empty()) {
            continue;
        }
        text.gap();
        text.line(Tone::Heading, format!("Service {}/{}", service.namespace, service.name));
        let Some(plan) = &service.plan else {
            text.line(Tone::Bad, format!("  cannot be planned: {}", service.error));
            continue;
        };
        for write in &plan.writes {
            render_write(&mut text, write, &request.slices);
        }
        text.notes(&plan.notes);
    }
    text.gap();
    text.line(Tone::Plain, summary(services));
    text
}

fn summary(services: &[v1::ServicePlan]) -> String {
    let plans: Vec<_> = services.iter().filter_map(|service| service.plan.as_ref()).collect();
    let changing = plans.iter().filter(|plan| !plan.writes.is_empty()).count();
    if changing == 0 {
        return format!("No changes to {}.", count(plans.len(), "Service"));
    }
    let writes = |operation| {
        plans.iter().flat_map(|plan| &plan.writes).filter(|it| it.operation() == operation).count()
    };
    format!(
        "Changes to {changing} of {}: {} to create, {} to update, {} to delete.",
        count(plans.len(), "Service"),
        count(writes(SliceOperation::Create), "slice"),
        writes(SliceOperation::Update),
        writes(SliceOperation::Delete),
    )
}

pub(crate) fn render_write(text: &mut Text, write: &v1::SliceWrite, existing: &[v1::EndpointSlice]) {
    let Some(slice) = &write.slice else { return };
    let before = existing.iter().find(|old| old.name == slice.name);
    let (tone, title, after) = match write.operation() {
        SliceOperation::Create => (Tone::Good, "+ create", lines(slice)),
        SliceOperation::Update => (Tone::Caution, "~ update", lines(&updated(before, write, slice))),
        SliceOperation::Delete | SliceOperation::Unspecified => (Tone::Bad, "- delete", BTreeSet::new()),
    };
    text.line(tone, format!("  {title} EndpointSlice {}", slice.name));

    let before = before.map(lines).unwrap_or_default();
    let gone = before.difference(&after).map(|line| (line, false));
    let mut changes: Vec<_> = gone.chain(after.difference(&before).map(|line| (line, true))).collect();
    changes.sort_by_key(|(line, added)| (line.part, &line.subject, *added));
    for (line, added) in changes {
        let (tone, sign) = if added { (Tone::Good, '+') } else { (Tone::Bad, '-') };
        text.line(tone, format!("      {sign} {}{}", line.subject, line.detail));
    }
    match before.intersection(&after).filter(|line| line.part == Part::Endpoint).count() {
        0 => {}
        same => text.line(Tone::Quiet, format!("        ({} unchanged)", count(same, "endpoint"))),
    }
}

/// An update keeps the labels and annotations that it does not name.
fn updated(
    before: Option<&v1::EndpointSlice>,
    write: &v1::SliceWrite,
    slice: &v1::EndpointSlice,
) -> v1::EndpointSlice {
    let keep = |old: &BTreeMap<String, String>, new: &mut BTreeMap<String, String>, removed: &[String]| {
        for (key, value) in old.iter().filter(|(key, _)| !removed.contains(key)) {
            new.entry(key.clone()).or_insert_with(|| value.clone());
        }
    };
    let mut after = slice.clone();
    if let Some(before) = before {
        keep(&before.labels, &mut after.labels, &write.remove_labels);
        keep(&before.annotations, &mut after.annotations, &write.remove_annotations);
    }
    after
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Metadata,
    Port,
    Endpoint,
}

/// Lines with the same subject are shown together, the old one first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    part: Part,
    subject: String,
    detail: String,
}

fn lines(slice: &v1::EndpointSlice) -> BTreeSet<Line> {
    let mut lines = BTreeSet::new();
    let mut add = |part, subject: String, detail: String| lines.insert(Line { part, subject, detail });
    for (key, value) in &slice.labels {
        add(Part::Metadata, format!("label {key}"), format!("={value}"));
    }
    // Every write changes the trigger time, which says nothing about where traffic goes.
    for (key, value) in slice.annotations.iter().filter(|(key, _)| *key != sluice_names::TRIGGER_TIME) {
        add(Part::Metadata, format!("annotation {key}"), format!("={value}"));
    }
    for owner in &slice.owners {
        add(Part::Metadata, format!("owner {}/{}", owner.kind, owner.name), String::new());
    }
    for port in &slice.ports {
        add(Part::Port, format!("port {}", port.name).trim_end().into(), port_detail(port));
    }
    for endpoint in &slice.endpoints {
        add(Part::Endpoint, format!("endpoint {}", endpoint.addresses.join(",")), endpoint_detail(endpoint));
    }
    lines
}

fn port_detail(port: &v1::EndpointPort) -> String {
    let protocol = match port.protocol() {
        v1::Protocol::Unspecified | v1::Protocol::Tcp => "TCP",
        v1::Protocol::Udp => "UDP",
        v1::Protocol::Sctp => "SCTP",
    };
    let number = port.port.map_or_else(|| "*".into(), |number| number.to_string());
    let application = port.app_protocol.as_ref().map(|name| format!(" appProtocol={name}"));
    format!(" {number}/{protocol}{}", application.unwrap_or_default())
}

fn endpoint_detail(endpoint: &v1::Endpoint) -> String {
    let ready = endpoint.ready.unwrap_or(true);
    let mut words = vec![String::from(if ready { "ready" } else { "not-ready" })];
    match endpoint.serving.unwrap_or(true) {
        serving if serving == ready => {}
        true => words.push("serving".into()),
        false => words.push("not-serving".into()),
    }
    words.extend(endpoint.terminating.unwrap_or(false).then(|| "terminating".into()));
    words.extend(endpoint.target_ref.iter().map(|it| format!("{}={}", it.kind.to_lowercase(), it.name)));
    let places = [("node", &endpoint.node_name), ("zone", &endpoint.zone), ("hostname", &endpoint.hostname)];
    words.extend(places.iter().filter_map(|(key, value)| Some(format!("{key}={}", value.as_ref()?))));
    let hints = [("forZones", &endpoint.zone_hints), ("forNodes", &endpoint.node_hints)];
    let hints = hints.iter().filter(|(_, names)| !names.is_empty());
    words.extend(hints.map(|(key, names)| format!("{key}={}", names.join(","))));
    format!(" {}", words.join(" "))
}
