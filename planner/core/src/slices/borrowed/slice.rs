//! A slice that exists, and the endpoints that it shows.

use std::{borrow::Cow, ops::Deref};

use sluice_proto::planner::v1;

use super::few::Few;

/// It dereferences to the message for everything but its endpoints.
#[derive(Debug, Default, PartialEq)]
pub(in crate::slices) struct Slice<'a> {
    pub(super) message: Cow<'a, v1::EndpointSlice>,
    pub endpoints: Vec<Shown<'a>>,
}

#[derive(Debug, Default, PartialEq)]
pub(in crate::slices) struct Shown<'a> {
    pub addresses: Few<&'a str>,
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
    pub hostname: Option<&'a str>,
    pub node_name: Option<&'a str>,
    pub zone: Option<&'a str>,
    /// As [`reference_fields`] gives it.
    pub target: Option<[&'a str; 5]>,
    pub zone_hints: Vec<&'a str>,
    pub node_hints: Vec<&'a str>,
}

impl Deref for Slice<'_> {
    type Target = v1::EndpointSlice;

    fn deref(&self) -> &Self::Target {
        &self.message
    }
}

impl<'a> From<&'a v1::EndpointSlice> for Slice<'a> {
    fn from(slice: &'a v1::EndpointSlice) -> Self {
        Self { message: Cow::Borrowed(slice), endpoints: slice.endpoints.iter().map(Into::into).collect() }
    }
}

impl<'a> From<&'a v1::Endpoint> for Shown<'a> {
    fn from(endpoint: &'a v1::Endpoint) -> Self {
        let list = |texts: &'a [String]| texts.iter().map(String::as_str);
        Self {
            addresses: list(&endpoint.addresses).collect(),
            ready: endpoint.ready,
            serving: endpoint.serving,
            terminating: endpoint.terminating,
            hostname: endpoint.hostname.as_deref(),
            node_name: endpoint.node_name.as_deref(),
            zone: endpoint.zone.as_deref(),
            target: endpoint.target_ref.as_ref().map(reference_fields),
            zone_hints: list(&endpoint.zone_hints).collect(),
            node_hints: list(&endpoint.node_hints).collect(),
        }
    }
}

/// API version, kind, namespace, name and UID.
pub(in crate::slices) fn reference_fields(to: &v1::ObjectRef) -> [&str; 5] {
    [&to.api_version, &to.kind, &to.namespace, &to.name, &to.uid]
}
