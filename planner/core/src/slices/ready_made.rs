//! The endpoints of a PlanEndpoints request, less those for which the API server would refuse a slice.

use std::borrow::Cow;

use sluice_names::syntax::{is_dns_label, is_label_value, is_subdomain, quoted};
use sluice_proto::planner::v1::{self, AddressType, Severity};

use super::{
    borrowed::Shown,
    notes::Notes,
    wanted::{Endpoint, Group, Port, Target, Wanted},
};
use crate::membership::address;

// The API server's limits for one endpoint.
const MAX_ADDRESSES: usize = 100;
const MAX_HINTS: usize = 8;

pub(super) fn endpoints<'a>(groups: &'a [v1::EndpointGroup], notes: &mut Notes) -> Wanted<'a> {
    let mut wanted = Wanted::default();
    for given in groups {
        let address_type = given.address_type();
        let group = wanted.groups.add(Group::new(address_type, given.ports.iter().map(Port::from)));
        wanted.address_types.push(address_type);
        for endpoint in &given.endpoints {
            match read(endpoint, address_type, group) {
                Ok(endpoint) => wanted.endpoints.push(endpoint),
                Err(problem) => {
                    notes.gather(Severity::Warning, "InvalidEndpoint", "Endpoints are left out", problem)
                }
            }
        }
    }
    wanted.address_types.sort_unstable();
    wanted.address_types.dedup();

    // Sorting makes the survivor among duplicates the same in any order of the request.
    let groups = &wanted.groups;
    wanted.endpoints.sort_unstable_by(|a, b| {
        (a.identity().cmp(&b.identity()))
            .then_with(|| groups.get(a.group).cmp(groups.get(b.group)))
            .then_with(|| details(a).cmp(&details(b)))
    });
    wanted.endpoints.dedup_by(|later, first| {
        let same = (later.group, later.identity()) == (first.group, first.identity());
        if same && details(later) != details(first) {
            let summary = "Endpoints are given twice with different details, and published once";
            notes.gather(Severity::Warning, "DuplicateEndpoint", summary, quoted(&first.address));
        }
        same
    });
    wanted
}

/// Ready endpoints sort first.
fn details<'e>(endpoint: &'e Endpoint) -> impl Ord + 'e {
    let Endpoint { ready, serving, terminating, hostname, node_name, zone, zone_hints, node_hints, .. } =
        endpoint;
    let conditions = (!endpoint.is_ready(), ready, serving, terminating);
    let target = endpoint.target.map(Target::fields);
    (conditions, &endpoint.more_addresses, hostname, node_name, zone, target, zone_hints, node_hints)
}

fn read(given: &v1::Endpoint, address_type: AddressType, group: usize) -> Result<Endpoint<'_>, String> {
    let Some((first, more)) = given.addresses.split_first() else {
        let name = given.target_ref.as_ref().map_or("one".into(), |target| quoted(&target.name));
        return Err(format!("{name} has no address"));
    };
    if let Some(problem) = problem(given) {
        return Err(format!("{} has {problem}", quoted(first)));
    }
    let Shown { ready, serving, terminating, hostname, node_name, zone, zone_hints, node_hints, .. } =
        given.into();
    Ok(Endpoint {
        group,
        address: read_address(first, address_type)?,
        more_addresses: more.iter().map(|text| read_address(text, address_type)).collect::<Result<_, _>>()?,
        ready,
        serving,
        terminating,
        hostname,
        node_name,
        zone,
        target: given.target_ref.as_ref().map(Target::Object),
        zone_hints,
        node_hints,
    })
}

fn problem(given: &v1::Endpoint) -> Option<&'static str> {
    let are_hints = |hints: &[String], is_valid: fn(&str) -> bool| {
        hints.len() <= MAX_HINTS
            && hints.iter().enumerate().all(|(i, hint)| is_valid(hint) && !hints[..i].contains(hint))
    };
    if given.addresses.len() > MAX_ADDRESSES {
        Some("more than 100 addresses")
    } else if !given.hostname.as_deref().is_none_or(is_dns_label) {
        Some("a hostname that is not a DNS label")
    } else if !given.node_name.as_deref().is_none_or(is_subdomain) {
        Some("an invalid node name")
    } else if !are_hints(&given.zone_hints, is_label_value) || !are_hints(&given.node_hints, is_subdomain) {
        Some("hints that are invalid, repeated or more than 8")
    } else {
        None
    }
}

fn read_address(text: &str, address_type: AddressType) -> Result<Cow<'_, str>, String> {
    if address_type == AddressType::Fqdn {
        let name = text.strip_suffix('.').unwrap_or(text);
        return match name.len() <= 253 && name.contains('.') && name.split('.').all(is_dns_label) {
            true => Ok(text.into()),
            false => Err(format!("{} is not a fully qualified domain name", quoted(text))),
        };
    }
    match address::read(text) {
        Ok(address) if address.family() == address_type => Ok(address.text),
        Ok(_) => Err(format!("{} is not of its group's address type", quoted(text))),
        Err(unusable) => Err(format!("{} {unusable}", quoted(text))),
    }
}
