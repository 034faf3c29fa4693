//! Which of the pods that a Service selects are its endpoints, and at what addresses.

use std::borrow::Cow;

use sluice_proto::planner::v1::{AddressType, PodPhase, Service};

use super::{
    address::{self, Unusable},
    member::Member,
    network::Network,
};

pub(crate) const FAMILIES: [AddressType; 2] = [AddressType::Ipv4, AddressType::Ipv6];

/// A pod's address in each of [`FAMILIES`].
pub(crate) type Addresses<'a> = [Option<Cow<'a, str>>; 2];

/// Why a pod that the Service selects is not an endpoint.
#[derive(Clone, Copy)]
pub(crate) enum LeftOut {
    Finished,
    NodeDeparted,
    NoAddress,
    NotOnNetwork,
    UnusableAddress,
    OtherFamily,
}

/// Something about a pod's addresses that a person should hear of.
pub(crate) enum Oddity<'t> {
    UnreadableNetworkStatus,
    OutsideRanges(&'t str),
    Unusable(&'t str, Unusable),
}

/// Whether the pod's containers have ended for good.
pub fn is_finished(pod: &impl Member) -> bool {
    matches!(pod.phase(), PodPhase::Succeeded | PodPhase::Failed)
}

/// Whether it has neither finished nor been told to stop.
pub fn is_live(pod: &impl Member) -> bool {
    !pod.is_deleted() && !is_finished(pod)
}

pub(crate) struct Membership<'a> {
    pub families: Vec<AddressType>,
    network: Option<Network<'a>>,
}

impl<'a> Membership<'a> {
    pub(crate) fn new(service: &Service, network: Option<Network<'a>>) -> Self {
        let has = |family: &AddressType| match service.cluster_ip.as_str() {
            _ if !service.ip_families.is_empty() => service.ip_families().any(|its| its == *family),
            "None" => true,
            cluster_ip => cluster_ip.contains(':') == (*family == AddressType::Ipv6),
        };
        Self { families: FAMILIES.into_iter().filter(has).collect(), network }
    }

    /// The addresses at which a selected pod is an endpoint.
    pub(crate) fn admit<'p>(
        &self,
        pod: &'p impl Member,
        node_departed: bool,
        report: impl FnMut(Oddity),
    ) -> Result<Addresses<'p>, LeftOut> {
        if is_finished(pod) {
            return Err(LeftOut::Finished);
        }
        let addresses = self.addresses(pod, report)?;
        if node_departed { Err(LeftOut::NodeDeparted) } else { Ok(addresses) }
    }

    fn addresses<'p>(
        &self,
        pod: &'p impl Member,
        mut report: impl FnMut(Oddity),
    ) -> Result<Addresses<'p>, LeftOut> {
        let Some(network) = &self.network else {
            return match pod.ips() {
                (_, all) if all.len() > 0 => self.choose(all, report),
                ("", _) => Err(LeftOut::NoAddress),
                (only, _) => self.choose([only], report),
            };
        };
        let claims = network.claims(pod).unwrap_or_else(|_| {
            report(Oddity::UnreadableNetworkStatus);
            Vec::new()
        });
        if claims.is_empty() {
            return Err(LeftOut::NotOnNetwork);
        }
        let chosen = self.choose(claims.iter().map(String::as_str), report)?;
        Ok(chosen.map(|address| address.map(|text| text.into_owned().into())))
    }

    /// The first usable address in each of the Service's families. Consumers read no more than one.
    fn choose<'t>(
        &self,
        texts: impl IntoIterator<Item = &'t str>,
        mut report: impl FnMut(Oddity),
    ) -> Result<Addresses<'t>, LeftOut> {
        let mut chosen = Addresses::default();
        let mut if_none = LeftOut::OtherFamily;
        for text in texts {
            report(match address::read(text) {
                Ok(address) if !self.families.contains(&address.family()) => continue,
                Ok(address) if self.network.as_ref().is_none_or(|network| network.allows(&address)) => {
                    chosen[usize::from(address.ip.is_ipv6())].get_or_insert(address.text);
                    continue;
                }
                // Every IPv6 interface has a link-local address, and Multus may list it.
                Err(Unusable::LinkLocal) if self.network.is_some() => continue,
                Ok(_) => Oddity::OutsideRanges(text),
                Err(unusable) => Oddity::Unusable(text, unusable),
            });
            if_none = LeftOut::UnusableAddress;
        }
        if chosen.iter().any(Option::is_some) { Ok(chosen) } else { Err(if_none) }
    }
}
