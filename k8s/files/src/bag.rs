//! The bags of objects, and which kinds go into each.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{defaults, document::Mapping, text};
use sluice_objects::{self as objects, Object, RouteKind, declared};
use sluice_proto::planner::v1;

/// The objects of one kind, by namespace and name. A cluster-scoped object has the empty namespace.
pub type ByName<T> = BTreeMap<(String, String), T>;

/// Declares a bag with one field for each kind, and the code that files an object under its kind.
macro_rules! bag {
    ($(#[$doc:meta])* $bag:ident { $($field:ident: $kind:ty, $scope:ident;)* }) => {
        $(#[$doc])*
        #[derive(Debug, Default)]
        pub struct $bag {
            $(pub $field: ByName<$kind>,)*
            route_sources: BTreeMap<[String; 4], v1::RouteSource>,
            /// How many objects of each other kind were passed over.
            pub ignored: BTreeMap<String, usize>,
            /// Those of them that keep pods running: the namespace, and the name as kubectl writes it.
            pub other_workloads: BTreeSet<(String, String)>,
            /// The file that each object of the kinds above came from, by kind, namespace and name.
            files: BTreeMap<(&'static str, String, String), Arc<str>>,
        }

        impl $bag {
            /// Adds an object that was decoded elsewhere, such as an item of a list from the API server.
            pub fn insert<T: Kind<Self>>(&mut self, object: T) {
                let metadata = object.metadata();
                T::field(self).insert((metadata.namespace.clone(), metadata.name.clone()), object);
            }

            /// The same for an Ingress, a route or the like.
            pub fn insert_route_source(&mut self, source: v1::RouteSource) {
                let v1::RouteSource { group, kind, namespace, name, .. } = &source;
                self.route_sources.insert([group, kind, namespace, name].map(String::clone), source);
            }

            /// Every object that says how traffic reaches a Service.
            pub fn route_sources(&self) -> Vec<v1::RouteSource> {
                self.route_sources.values().cloned().collect()
            }

            /// Whether no object of any kind was read.
            pub fn is_empty(&self) -> bool {
                self.files.is_empty() && self.route_sources.is_empty() && self.ignored.is_empty()
            }

            /// The file that an object was read from.
            pub fn file_of<T: Kind<Self>>(&self, namespace: &str, name: &str) -> Option<&str> {
                self.files.get(&(T::KIND, namespace.into(), name.into())).map(|file| &**file)
            }
        }

        impl Bag for $bag {
            fn add(&mut self, Unread(object): Unread, file: &Arc<str>, namespace: &str) -> Result<(), String> {
                check_kind(object)?;
                $(if is::<$kind>(object)? {
                    let key = add(&mut self.$field, object, Scope::$scope.namespace(namespace))?;
                    self.files.insert((<$kind>::KIND, key.0, key.1), file.clone());
                    return Ok(());
                })*
                if let Some(kind) = RouteKind::of(&object.api_version, &object.kind) {
                    let mut fields = object.fields()?;
                    defaults::name(&mut fields, Some(namespace).filter(|_| !kind.is_class()))?;
                    self.insert_route_source(kind.read(&fields));
                    return Ok(());
                }
                *self.ignored.entry(qualified_kind(object)).or_default() += 1;
                self.other_workloads.extend(other_workload(object, namespace));
                Ok(())
            }
        }

        $(impl Kind<$bag> for $kind {
            fn field(bag: &mut $bag) -> &mut ByName<Self> {
                &mut bag.$field
            }
        })*
    };
}

bag! {
    /// Every object that was read, of the kinds that a plan needs.
    Objects {
        services: objects::Service, Namespaced;
        pods: objects::Pod, Namespaced;
        nodes: objects::Node, Cluster;
        namespaces: objects::Namespace, Cluster;
        slices: objects::EndpointSlice, Namespaced;
        budgets: objects::PodDisruptionBudget, Namespaced;
        deployments: objects::Deployment, Namespaced;
        replica_sets: objects::ReplicaSet, Namespaced;
        stateful_sets: objects::StatefulSet, Namespaced;
        network_policies: objects::NetworkPolicy, Namespaced;
        volume_claims: objects::PersistentVolumeClaim, Namespaced;
        volume_attachments: objects::VolumeAttachment, Cluster;
        node_claims: objects::NodeClaim, Cluster;
    }
}

bag! {
    /// Every object that was read, of the kinds that `kubectl sluice check` needs.
    Manifests {
        services: objects::Service, Namespaced;
        pods: declared::Pod, Namespaced;
        namespaces: objects::Namespace, Cluster;
        budgets: declared::PodDisruptionBudget, Namespaced;
        deployments: declared::Deployment, Namespaced;
        stateful_sets: declared::StatefulSet, Namespaced;
        daemon_sets: declared::DaemonSet, Namespaced;
        volume_claims: objects::PersistentVolumeClaim, Namespaced;
        rollouts: objects::Rollout, Namespaced;
        autoscalers: objects::HorizontalPodAutoscaler, Namespaced;
        scaled_objects: objects::ScaledObject, Namespaced;
        quotas: objects::ResourceQuota, Namespaced;
        webhook_configurations: objects::ValidatingWebhookConfiguration, Cluster;
    }
}

/// What a file's objects can be read into.
pub trait Bag: Default {
    /// Files one object under its kind, or counts it as passed over.
    fn add(&mut self, object: Unread, file: &Arc<str>, namespace: &str) -> Result<(), String>;
}

/// One object of a file, of which only the kind has been read.
pub struct Unread<'a>(pub(super) &'a Mapping);

/// A kind that the bag `B` holds.
pub trait Kind<B>: Object {
    /// Where its objects go.
    fn field(bag: &mut B) -> &mut ByName<Self>;
}

enum Scope {
    Namespaced,
    Cluster,
}

impl Scope {
    fn namespace(self, default: &str) -> Option<&str> {
        matches!(self, Self::Namespaced).then_some(default)
    }
}

fn check_kind(object: &Mapping) -> Result<(), String> {
    if object.kind.is_empty() {
        return Err("`kind` is missing".into());
    }
    if !object.kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(format!("kind: {:?} is not the name of a kind", object.kind));
    }
    if object.kind == "Status" {
        let message = &object.fields()?["message"];
        return Err(format!("an error from the API server, in place of objects: {message}"));
    }
    Ok(())
}

fn qualified_kind(object: &Mapping) -> String {
    match object.api_version.rsplit_once('/') {
        Some((group, _)) => format!("{}.{group}", object.kind),
        None => object.kind.clone(),
    }
}

fn other_workload(object: &Mapping, namespace: &str) -> Option<(String, String)> {
    let fields = object.fields().ok().filter(|_| object.kind != "Job")?;
    let metadata = &fields["metadata"];
    let has_pods =
        fields["spec"]["template"]["spec"]["containers"].is_array() && metadata["ownerReferences"].is_null();
    let title = format!("{}/{}", qualified_kind(object).to_lowercase(), metadata["name"].as_str()?);
    has_pods.then(|| (metadata["namespace"].as_str().unwrap_or(namespace).into(), title))
}

/// Whether the object is a `T`. The group counts, since Knative has a kind named Service too. A wrong case or
/// version is an error, because passing over the object would silently leave it out of the plan.
fn is<T: Object>(object: &Mapping) -> Result<bool, String> {
    if !object.kind.eq_ignore_ascii_case(T::KIND) {
        return Ok(false);
    }
    let (group, version) = object.api_version.rsplit_once('/').unwrap_or(("", &object.api_version));
    // Only a group with a dot can belong to a custom resource.
    if group != T::GROUP && group.contains('.') {
        return Ok(false);
    }
    if object.kind != T::KIND {
        return Err(format!("kind: write {:?}, not {:?}", T::KIND, object.kind));
    }
    let is_read = group == T::GROUP && (version == T::VERSION || T::OLDER_VERSIONS.contains(&version));
    if !object.api_version.is_empty() && !is_read {
        let wanted = format!("{}/{}", T::GROUP, T::VERSION);
        let wanted = wanted.trim_start_matches('/');
        return Err(format!("apiVersion: only {wanted} is read, not {:?}", object.api_version));
    }
    Ok(true)
}

fn add<T: Object>(
    objects: &mut ByName<T>,
    object: &Mapping,
    namespace: Option<&str>,
) -> Result<(String, String), String> {
    let mut fields = object.fields()?;
    text::check_intact(&fields)?;
    let key = defaults::name(&mut fields, namespace)?;
    defaults::check_name("namespace", &key.0)?;
    // The API server lets a budget have almost any name.
    if T::KIND != objects::PodDisruptionBudget::KIND {
        defaults::check_name("name", &key.1)?;
    }
    defaults::identity(&mut fields, T::KIND, &key, objects.get(&key).map(T::metadata));
    if T::KIND == objects::Service::KIND {
        defaults::service(&mut fields)?;
    }
    objects.insert(key.clone(), decode(fields)?);
    Ok(key)
}

fn decode<T: Object>(fields: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(fields).map_err(|error| {
        let cause = error.inner().to_string();
        let hint = match () {
            () if cause.ends_with("expected a string") => " (put it in quotes)",
            () if cause.contains("invalid type: string") && cause.contains("expected i") => {
                " (without quotes)"
            }
            () => "",
        };
        let cause = cause.replace("i32", "a whole number").replace("i64", "a whole number");
        match error.path().iter().next() {
            Some(_) => format!("{}: {cause}{hint}", error.path()),
            None => cause + hint,
        }
    })
}
