//! What the API server would fill in, and refuse, on a hand-written object.
//!
//! A port's protocol and target need nothing here: the messages read their absence as the server does.

use serde_json::{Value, json};

use sluice_objects::Metadata;

const PLACEHOLDER: &str = "unknown:";

/// Whether a UID or resourceVersion was made up for an object that had none. A write that carries one
/// can be shown, but must not be sent.
pub fn is_placeholder(value: &str) -> bool {
    value.starts_with(PLACEHOLDER)
}

/// A UID for an object that has none. It depends only on the arguments, so references to the object match it.
pub(super) fn placeholder_uid(kind: &str, namespace: &str, name: &str) -> String {
    format!("{PLACEHOLDER}{kind}/{namespace}/{name}")
}

/// Settles the namespace, which is `None` for a cluster-scoped kind, and returns it with the name.
pub(super) fn name(object: &mut Value, namespace: Option<&str>) -> Result<(String, String), String> {
    let metadata = (object.get_mut("metadata").filter(|metadata| metadata.is_object()))
        .ok_or("`metadata` is missing, or is not a mapping")?;
    match namespace {
        Some(namespace) => fill(metadata, "namespace", namespace),
        None => metadata["namespace"] = "".into(),
    }
    let text = |key: &str| match &metadata[key] {
        Value::String(text) => Ok(text.clone()),
        Value::Null => Ok(String::new()),
        other => Err(format!("metadata.{key}: {other} is not a string (put it in quotes)")),
    };
    let key = (text("namespace")?, text("name")?);
    if key.1.is_empty() { Err("metadata.name is missing".into()) } else { Ok(key) }
}

/// Rejects a name that the API server would. Nothing could refer to the object, so it would silently go unused.
pub(super) fn check_name(field: &str, name: &str) -> Result<(), String> {
    if name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.')) {
        return Ok(());
    }
    Err(format!("metadata.{field}: {name:?} may hold only lower-case letters, digits, '-' and '.'"))
}

/// A manifest that replaces a dumped object is an edit of it, and keeps its identity.
pub(super) fn identity(
    object: &mut Value,
    kind: &str,
    (namespace, name): &(String, String),
    replaced: Option<&Metadata>,
) {
    let metadata = &mut object["metadata"];
    if let Some(replaced) = replaced {
        fill(metadata, "uid", &replaced.uid);
        fill(metadata, "resourceVersion", &replaced.resource_version);
    }
    fill(metadata, "uid", &placeholder_uid(kind, namespace, name));
    fill(metadata, "resourceVersion", PLACEHOLDER);
    let owners = metadata.get_mut("ownerReferences").and_then(Value::as_array_mut);
    for owner in owners.into_iter().flatten() {
        if let (Some(kind), Some(name)) = (owner["kind"].as_str(), owner["name"].as_str()) {
            let uid = placeholder_uid(kind, namespace, name);
            fill(owner, "uid", &uid);
        }
    }
}

/// Settles the IP families where the Service itself decides them. The rest depends on the cluster.
pub(super) fn service(service: &mut Value) -> Result<(), String> {
    let Some(spec) = service.get_mut("spec").filter(|spec| spec.is_object()) else { return Ok(()) };
    check_ports(spec)?;
    let mut addresses = spec["clusterIPs"].as_array().cloned().unwrap_or_default();
    if let Some(first) = addresses.first().and_then(Value::as_str) {
        fill(spec, "clusterIP", first);
    } else {
        addresses.push(spec["clusterIP"].clone());
    }
    let mut families = match &spec["ipFamilies"] {
        Value::Array(given) => given.clone(),
        Value::Null => Vec::new(),
        _ => return Ok(()),
    };
    let addresses = addresses.iter().filter_map(Value::as_str).filter(|ip| !["", "None"].contains(ip));
    let of_addresses = addresses.map(|ip| json!(if ip.contains(':') { "IPv6" } else { "IPv4" }));
    families.extend(of_addresses.skip(families.len()));

    // PreferDualStack on a single-stack cluster is stored with one family, which must then stay alone.
    let dual = match spec["ipFamilyPolicy"].as_str() {
        Some("RequireDualStack") => true,
        Some("PreferDualStack") => families.is_empty(),
        _ => false,
    };
    for family in [json!("IPv4"), json!("IPv6")] {
        if dual && !families.contains(&family) {
            families.push(family);
        }
    }
    spec["ipFamilies"] = families.into();
    Ok(())
}

/// A quoted number would be read as a port's name, match no container, and publish nothing.
fn check_ports(spec: &Value) -> Result<(), String> {
    for (index, port) in spec["ports"].as_array().into_iter().flatten().enumerate() {
        if let Some(number) = port["targetPort"].as_str().and_then(|name| name.trim().parse::<u32>().ok()) {
            return Err(format!("spec.ports[{index}].targetPort: write {number} without quotes"));
        }
    }
    Ok(())
}

/// Sets a field of a mapping, unless it already has a value.
fn fill(mapping: &mut Value, key: &str, value: &str) {
    if mapping[key].is_null() || mapping[key] == "" {
        mapping[key] = value.into();
    }
}
