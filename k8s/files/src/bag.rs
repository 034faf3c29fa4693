//! The bag of objects, and which kinds go into it.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{defaults, document::Mapping, text};
use sluice_objects::{self as objects, Object};

/// The objects of one kind, by namespace and name. A cluster-scoped object has the empty namespace.
pub type ByName<T> = BTreeMap<(String, String), T>;

/// Declares [`Objects`] with one field for each kind, and the code that files an object under its kind.
macro_rules! kinds {
    ($($field:ident: $kind:ident, $scope:ident;)*) => {
        /// Every object that was read, of the kinds that some rule needs.
        #[derive(Debug, Default)]
        pub struct Objects {
            $(pub $field: ByName<objects::$kind>,)*
            /// How many objects of each other kind were passed over.
            pub ignored: BTreeMap<String, usize>,
            /// The file that each object of the kinds above came from, by kind, namespace and name.
            files: BTreeMap<(&'static str, String, String), Arc<str>>,
        }

        impl Objects {
            /// Adds an object that was decoded elsewhere, such as an item of a list from the API server.
            pub fn insert<T: Kind>(&mut self, object: T) {
                let metadata = object.metadata();
                T::field(self).insert((metadata.namespace.clone(), metadata.name.clone()), object);
            }

            /// Returns false for a kind that no rule reads.
            fn add_known(&mut self, object: &Mapping, file: &Arc<str>, namespace: &str) -> Result<bool, String> {
                $(if is::<objects::$kind>(object)? {
                    let key = add(&mut self.$field, object, Scope::$scope.namespace(namespace))?;
                    self.files.insert((objects::$kind::KIND, key.0, key.1), file.clone());
                    return Ok(true);
                })*
                Ok(false)
            }
        }

        $(impl Kind for objects::$kind {
            fn field(objects: &mut Objects) -> &mut ByName<Self> {
                &mut objects.$field
            }
        })*
    };
}

kinds! {
    services: Service, Namespaced;
    pods: Pod, Namespaced;
    nodes: Node, Cluster;
    slices: EndpointSlice, Namespaced;
    budgets: PodDisruptionBudget, Namespaced;
    deployments: Deployment, Namespaced;
    replica_sets: ReplicaSet, Namespaced;
    stateful_sets: StatefulSet, Namespaced;
    network_policies: NetworkPolicy, Namespaced;
    volume_claims: PersistentVolumeClaim, Namespaced;
    volume_attachments: VolumeAttachment, Cluster;
    node_claims: NodeClaim, Cluster;
}

/// A kind that [`Objects`] holds.
pub trait Kind: Object {
    /// Where its objects go.
    fn field(objects: &mut Objects) -> &mut ByName<Self>;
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

impl Objects {
    /// The file that an object was read from.
    pub fn file_of<T: Kind>(&self, namespace: &str, name: &str) -> Option<&str> {
        self.files.get(&(T::KIND, namespace.into(), name.into())).map(|file| &**file)
    }

    pub(super) fn add(&mut self, object: &Mapping, file: &Arc<str>, namespace: &str) -> Result<(), String> {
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
        if !self.add_known(object, file, namespace)? {
            let kind = match object.api_version.rsplit_once('/') {
                Some((group, _)) => format!("{}.{group}", object.kind),
                None => object.kind.clone(),
            };
            *self.ignored.entry(kind).or_default() += 1;
        }
        Ok(())
    }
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
    if !object.api_version.is_empty() && (group, version) != (T::GROUP, T::VERSION) {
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
            () if cause.starts_with("invalid type: string") && cause.contains("expected i") => {
                " (without quotes)"
            }
            () => "",
        };
        let cause = cause.replace("i32", "a whole number").replace("i64", "a whole number");
        format!("{}: {cause}{hint}", error.path())
    })
}
