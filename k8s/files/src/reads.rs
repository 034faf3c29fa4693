//! What a plan's writes rest on, as lists that a script can repeat and compare with its input.

use std::collections::BTreeMap;

use sluice_names::{Selector, syntax::is_subdomain};
use sluice_objects::Object;
use sluice_proto::planner::v1::{self, assumption::Fact};

use super::{ByName, Objects};

/// The reads of one plan, each once.
pub(crate) struct Reads<'a> {
    objects: &'a Objects,
    pub all: Vec<v1::ApiRead>,
    /// Positions in `all`, by path and node.
    places: BTreeMap<(String, String), u32>,
    /// The reads of the witnesses that each leaving pod relies on, by its UID.
    of_floors: BTreeMap<&'a str, Vec<u32>>,
}

impl<'a> Reads<'a> {
    /// Each floor is the UIDs of its leaving pods, and those of its witnesses.
    pub(crate) fn new(
        objects: &'a Objects,
        floors: impl Iterator<Item = (&'a Vec<String>, &'a Vec<String>)>,
    ) -> Self {
        let mut reads =
            Self { objects, all: Vec::new(), places: BTreeMap::new(), of_floors: BTreeMap::new() };
        let pods: BTreeMap<_, _> = objects.pods.iter().map(|(key, pod)| (&pod.metadata.uid, key)).collect();
        for (leaving, witnesses) in floors {
            let witnesses = witnesses.iter().filter_map(|uid| pods.get(uid));
            let places: Vec<_> = witnesses
                .filter_map(|(namespace, name)| reads.named(&objects.pods, "api/v1", namespace, name))
                .collect();
            leaving.iter().for_each(|uid| reads.of_floors.entry(uid).or_default().extend(&places));
        }
        reads
    }

    /// The positions of the reads that the write rests on.
    pub(crate) fn before(&mut self, write: &v1::TerminationWrite) -> Vec<u32> {
        let (objects, target) = (self.objects, write.target.clone().unwrap_or_default());
        let mut places = self.of_floors.get(&*target.uid).cloned().unwrap_or_default();
        for fact in write.rests_on.iter().filter_map(|it| it.fact.as_ref()) {
            match fact {
                Fact::Unchanged(it) => {
                    places.extend(self.named(&objects.pods, "api/v1", &it.namespace, &it.name))
                }
                Fact::WantsNoPods(it) => places.extend(match &*it.kind {
                    "Deployment" => self.named(&objects.deployments, "apis/apps/v1", &it.namespace, &it.name),
                    _ => self.named(&objects.replica_sets, "apis/apps/v1", &it.namespace, &it.name),
                }),
                Fact::HasNothingMore(node) => places.extend(self.on_node(&node.name)),
                Fact::ServeAsKnown(siblings) => {
                    places.push(self.selected(&target.namespace, &siblings.selector))
                }
            }
        }
        places
    }

    /// `None` for a name that no object can have. A pod's author writes the name of its owner.
    fn named<T: Object>(
        &mut self,
        known: &ByName<T>,
        group: &str,
        namespace: &str,
        name: &str,
    ) -> Option<u32> {
        let list = format!("/{group}/namespaces/{}/{}s", encoded(namespace), T::KIND.to_lowercase());
        let path = format!("{list}?fieldSelector={}", encoded(&format!("metadata.name={name}")));
        is_subdomain(name)
            .then(|| self.add(path, "", known.get(&(namespace.into(), name.into())).into_iter()))
    }

    fn selected(&mut self, namespace: &str, text: &str) -> u32 {
        let (objects, selector) = (self.objects, text.parse::<Selector>().unwrap_or_default());
        let from_there = objects.pods.range((namespace.to_owned(), String::new())..).map(|(_, pod)| pod);
        let pods = from_there.take_while(|pod| pod.metadata.namespace == namespace);
        let path = format!("/api/v1/namespaces/{}/pods?labelSelector={}", encoded(namespace), encoded(text));
        self.add(path, "", pods.filter(|pod| selector.matches(&pod.metadata.labels)))
    }

    fn on_node(&mut self, node: &str) -> [u32; 2] {
        let Objects { pods, volume_attachments, .. } = self.objects;
        let pods = pods.values().filter(|pod| pod.node_name() == node);
        let attachments = volume_attachments
            .values()
            .filter(|it| v1::VolumeAttachment::from((*it).clone()).node_name == node);
        [
            self.add(
                format!("/api/v1/pods?fieldSelector={}", encoded(&format!("spec.nodeName={node}"))),
                "",
                pods,
            ),
            self.add("/apis/storage.k8s.io/v1/volumeattachments".into(), node, attachments),
        ]
    }

    fn add<'o, T: Object + 'o>(
        &mut self,
        path: String,
        node: &str,
        items: impl Iterator<Item = &'o T>,
    ) -> u32 {
        *self.places.entry((path.clone(), node.into())).or_insert_with(|| {
            let resource_versions = items.map(|it| it.metadata().resource_version.clone()).collect();
            self.all.push(v1::ApiRead { path, resource_versions, node_name: node.into() });
            self.all.len() as u32 - 1
        })
    }
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
