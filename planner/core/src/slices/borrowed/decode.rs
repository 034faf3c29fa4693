//! Reads an encoded `PlanSlicesRequest` as prost would. The numbers are those of the fields in the schema.

use prost::Message;
use sluice_proto::{
    planner::v1::PlanSlicesRequest,
    wire::{Value, next_field},
};

use super::{
    pod::{Pod, Port},
    slice::{Shown, Slice},
};

/// The request without its pods and slices, and then those. `None` if it is garbled.
pub(in crate::slices) fn decode(encoded: &[u8]) -> Option<(PlanSlicesRequest, Vec<Pod<'_>>, Vec<Slice<'_>>)> {
    let (message, mut request) = (Value::Delimited(encoded), PlanSlicesRequest::default());
    let (mut pods, mut slices) = (Vec::with_capacity(count(message, 3)?), Vec::new());
    each_field(message, |number, value, whole| match number {
        3 => read_pod(value, pods.push_mut(Pod::default())),
        7 => read_slice(value, slices.push_mut(Slice::default())),
        _ => request.merge(whole).ok(),
    })?;
    Some((request, pods, slices))
}

fn read_pod<'a>(message: Value<'a>, pod: &mut Pod<'a>) -> Option<()> {
    each_field(message, |number, value, _| {
        match number {
            1 => pod.namespace = text(value)?,
            2 => pod.name = text(value)?,
            3 => pod.uid = text(value)?,
            4 => pod.labels.push(pair(value)?),
            5 => pod.annotations.push(pair(value)?),
            6 => pod.deleted = true,
            7 => pod.node_name = text(value)?,
            8 => pod.hostname = text(value)?,
            9 => pod.subdomain = text(value)?,
            10 => pod.ports.push(port(value)?),
            11 => pod.phase = int32(value)?.try_into().unwrap_or_default(),
            12 => pod.ready = flag(value)?,
            13 => pod.ips.push(text(value)?),
            14 => pod.ip = text(value)?,
            _ => {}
        }
        Some(())
    })?;
    for pairs in [&mut pod.labels, &mut pod.annotations] {
        if !pairs.is_sorted_by(|a, b| a.0 < b.0) {
            // The last entry for a key is the one that counts.
            pairs.reverse();
            pairs.sort_by_key(|(key, _)| *key);
            pairs.dedup_by_key(|(key, _)| *key);
        }
    }
    Some(())
}

fn port(message: Value<'_>) -> Option<Port<'_>> {
    let mut port = Port::default();
    each_field(message, |number, value, _| {
        match number {
            1 => port.name = text(value)?,
            2 => port.protocol = int32(value)?.try_into().unwrap_or_default(),
            3 => port.number = int32(value)?,
            _ => {}
        }
        Some(())
    })?;
    Some(port)
}

fn read_slice<'a>(message: Value<'a>, slice: &mut Slice<'a>) -> Option<()> {
    slice.endpoints.reserve_exact(count(message, 11)?);
    each_field(message, |number, value, whole| match number {
        11 => read_endpoint(value, slice.endpoints.push_mut(Shown::default())),
        _ => slice.message.to_mut().merge(whole).ok(),
    })
}

fn read_endpoint<'a>(message: Value<'a>, shown: &mut Shown<'a>) -> Option<()> {
    each_field(message, |number, value, _| {
        match number {
            1 => shown.addresses.push(text(value)?),
            2 => shown.ready = Some(flag(value)?),
            3 => shown.serving = Some(flag(value)?),
            4 => shown.terminating = Some(flag(value)?),
            5 => shown.hostname = Some(text(value)?),
            6 => shown.node_name = Some(text(value)?),
            7 => shown.zone = Some(text(value)?),
            8 => read_texts(value, shown.target.get_or_insert_default())?,
            9 => shown.zone_hints.push(text(value)?),
            10 => shown.node_hints.push(text(value)?),
            _ => {}
        }
        Some(())
    })
}

fn pair(entry: Value<'_>) -> Option<(&str, &str)> {
    let mut pair = [""; 2];
    read_texts(entry, &mut pair).map(|()| pair.into())
}

/// For a message whose fields are all text, and numbered from 1.
fn read_texts<'a>(message: Value<'a>, texts: &mut [&'a str]) -> Option<()> {
    each_field(message, |number, value, _| {
        if let Some(slot) = texts.get_mut(number - 1) {
            *slot = text(value)?;
        }
        Some(())
    })
}

/// How often a field stands in the message. Counting costs less than moving a list as it grows.
fn count(message: Value, wanted: usize) -> Option<usize> {
    let mut count = 0;
    each_field(message, |number, _, _| {
        count += usize::from(number == wanted);
        Some(())
    })?;
    Some(count)
}

/// `visit` gets each field's number, its value, and its whole encoding.
fn each_field<'a>(
    message: Value<'a>,
    mut visit: impl FnMut(usize, Value<'a>, &'a [u8]) -> Option<()>,
) -> Option<()> {
    let Value::Delimited(mut rest) = message else { return None };
    while !rest.is_empty() {
        let before = rest;
        let (number, value) = next_field(&mut rest)?;
        visit(number, value, &before[..before.len() - rest.len()])?;
    }
    Some(())
}

fn text(value: Value<'_>) -> Option<&str> {
    if let Value::Delimited(bytes) = value { str::from_utf8(bytes).ok() } else { None }
}

fn int32(value: Value) -> Option<i32> {
    if let Value::Varint(number) = value { Some(number as i32) } else { None }
}

fn flag(value: Value) -> Option<bool> {
    if let Value::Varint(number) = value { Some(number != 0) } else { None }
}

#[cfg(test)]
mod tests {
    use sluice_proto::planner::v1;

    use super::*;

    /// No field is left to its default, so a new one in the schema stops this from compiling.
    fn request() -> PlanSlicesRequest {
        let pod = v1::Pod {
            namespace: "a".into(),
            name: "b".into(),
            uid: "c".into(),
            labels: [("d".into(), "e".into()), ("f".into(), "g".into())].into(),
            annotations: [("h".into(), "i".into())].into(),
            deletion_time: Some(Default::default()),
            node_name: "j".into(),
            hostname: "k".into(),
            subdomain: "l".into(),
            ports: vec![v1::ContainerPort { name: "m".into(), protocol: 2, port: 8080 }],
            phase: 2,
            ready: true,
            ips: vec!["n".into(), "o".into()],
            ip: "p".into(),
            lifecycle: Some(Default::default()),
        };
        let [api_version, kind, namespace, name, uid] = ["q", "r", "s", "t", "u"].map(String::from);
        let endpoint = v1::Endpoint {
            addresses: vec!["v".into(), "w".into()],
            ready: Some(true),
            serving: Some(false),
            terminating: Some(true),
            hostname: Some("x".into()),
            node_name: Some("y".into()),
            zone: Some("z".into()),
            target_ref: Some(v1::ObjectRef { api_version, kind, namespace, name, uid }),
            zone_hints: vec!["1".into()],
            node_hints: vec!["2".into()],
        };
        let slice = v1::EndpointSlice { name: "3".into(), endpoints: vec![endpoint], ..Default::default() };
        PlanSlicesRequest { pods: vec![pod], slices: vec![slice], unpublish: true, ..Default::default() }
    }

    /// Such changes repeat, swap and drop fields, and give keys twice or out of order.
    #[test]
    fn whatever_prost_reads_after_a_change_of_one_byte_is_read_the_same() {
        let (good, mut compared) = (request().encode_to_vec(), 0);
        for (at, byte) in (0..good.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut changed = good.clone();
            changed[at] = byte;
            let Ok(mut whole) = PlanSlicesRequest::decode(&changed[..]) else { continue };
            let Some((rest, pods, slices)) = decode(&changed) else {
                assert!(changed.iter().any(|byte| byte & 7 == 4), "only a group may be refused: {changed:?}");
                continue;
            };
            assert_eq!(pods, Vec::from_iter(whole.pods.iter().map(Pod::from)));
            assert_eq!(slices.len(), whole.slices.len());
            for (ours, theirs) in slices.iter().zip(&whole.slices) {
                assert_eq!(ours.endpoints, Slice::from(theirs).endpoints);
                assert_eq!(**ours, v1::EndpointSlice { endpoints: Vec::new(), ..theirs.clone() });
            }
            (whole.pods, whole.slices) = Default::default();
            assert_eq!(rest, whole);
            compared += 1;
        }
        assert!(compared > 20 * good.len(), "only {compared} were compared");
    }
}
