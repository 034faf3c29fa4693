//! The truth: every object, and the log of their changes that watches and judges read.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::{sync::Notify, time::Instant};

use super::{
    json::{Json, difference, merge},
    object::{Kind, Object, SERVICE_NAME},
};
use crate::simulation::journal;

const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Actor {
    User,
    Kubernetes,
    /// An actuator process that carries out plans, by its number.
    Leader(usize),
    /// Sluice's webhooks on any replica, with the evictions that they let through.
    Admission,
}

pub(crate) struct Store {
    start: Instant,
    objects: [Vec<Arc<Object>>; Kind::COUNT],
    /// Entry `n` has the resourceVersion `n + 1`.
    pub(crate) log: Vec<Entry>,
    /// Places in the log, by kind and by UID.
    of_kind: [Vec<usize>; Kind::COUNT],
    of_uid: HashMap<String, Vec<usize>>,
    /// Who is making changes now.
    pub(crate) actor: Actor,
    watchers: [Arc<Notify>; Kind::COUNT],
    /// Told of a change of any kind.
    pub(crate) changed: Arc<Notify>,
}

pub(crate) struct Entry {
    /// Its place in the log.
    pub(crate) position: usize,
    pub(crate) time: Timestamp,
    pub(crate) actor: Actor,
    pub(crate) before: Option<Arc<Object>>,
    pub(crate) object: Arc<Object>,
    pub(crate) removed: bool,
}

impl Store {
    pub(crate) fn new() -> Self {
        Self {
            start: Instant::now(),
            objects: Default::default(),
            log: Vec::new(),
            of_kind: Default::default(),
            of_uid: HashMap::new(),
            actor: Actor::User,
            watchers: Default::default(),
            changed: Arc::default(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        EPOCH + self.start.elapsed()
    }

    /// The time in so many seconds, as Kubernetes stores times: in whole seconds.
    pub(crate) fn stamp(&self, seconds: i64) -> Timestamp {
        EPOCH + SignedDuration::from_secs(self.start.elapsed().as_secs().cast_signed() + seconds)
    }

    pub(crate) fn watchers(&self, kind: Kind) -> Arc<Notify> {
        self.watchers[kind as usize].clone()
    }

    pub(crate) fn all(&self, kind: Kind) -> &[Arc<Object>] {
        &self.objects[kind as usize]
    }

    /// The changes of one kind from this place in the log on, oldest first.
    pub(crate) fn since(&self, kind: Kind, position: usize) -> impl DoubleEndedIterator<Item = &Entry> {
        let places = &self.of_kind[kind as usize];
        places[places.partition_point(|&place| place < position)..].iter().map(|&place| &self.log[place])
    }

    /// The objects as they were when the log had this length.
    pub(crate) fn all_at(&self, kind: Kind, position: usize) -> Vec<Arc<Object>> {
        let mut objects = self.all(kind).to_vec();
        for entry in self.since(kind, position).rev() {
            objects.retain(|object| object.uid != entry.object.uid);
            objects.extend(entry.before.clone());
        }
        objects
    }

    pub(crate) fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Object>> {
        self.all(kind).iter().find(|object| object.name == name && object.namespace == namespace).cloned()
    }

    /// The objects of a kind that belong to the same application as `member`.
    pub(crate) fn of_app<'a>(
        &'a self,
        kind: Kind,
        member: &'a Object,
    ) -> impl Iterator<Item = &'a Arc<Object>> {
        self.all(kind).iter().filter(|object| object.is_of_app(member))
    }

    pub(crate) fn on_node<'a>(&'a self, kind: Kind, node: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        self.all(kind).iter().filter(move |object| object.node == node)
    }

    pub(crate) fn slices_of<'a>(&'a self, service: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
        let is_its = |slice: &&Arc<Object>| slice.label(SERVICE_NAME) == Some(&service.name);
        self.all(Kind::Slice).iter().filter(|slice| slice.namespace == service.namespace).filter(is_its)
    }

    /// Every change of one object, oldest first.
    pub(crate) fn history<'a>(
        &'a self,
        object: &Object,
    ) -> impl DoubleEndedIterator<Item = &'a Entry> + use<'a> {
        self.of_uid[&object.uid].iter().map(|&place| &self.log[place])
    }

    pub(crate) fn create(&mut self, kind: Kind, namespace: &str, object: Value) -> Arc<Object> {
        let metadata = json!({"uid": format!("uid-{}", self.log.len()), "creationTimestamp": self.stamp(0)});
        let mut created = json!({"metadata": metadata});
        if !namespace.is_empty() {
            created["metadata"]["namespace"] = namespace.into();
        }
        merge(&mut created, object);
        self.record(kind, None, created, false)
    }

    /// A merge patch of the current version.
    pub(crate) fn patch(&mut self, object: &Arc<Object>, patch: Value) -> Arc<Object> {
        let mut new = object.json.clone();
        merge(&mut new, patch);
        self.replace(object, new)
    }

    /// Like the API server, this ignores a write that changes nothing.
    pub(super) fn replace(&mut self, object: &Arc<Object>, new: Value) -> Arc<Object> {
        if new == object.json { object.clone() } else { self.record(object.kind, Some(object), new, false) }
    }

    pub(crate) fn remove(&mut self, object: &Arc<Object>) {
        self.record(object.kind, Some(object), object.json.clone(), true);
    }

    /// A graceful delete. A second one can only shorten the grace, which still counts from the first.
    pub(crate) fn terminate(&mut self, object: &Arc<Object>, grace: i64) -> Arc<Object> {
        let earlier = object.metadata()["deletionGracePeriodSeconds"].number();
        let end = match object.metadata()["deletionTimestamp"].time() {
            Some(_) if earlier <= grace => return object.clone(),
            Some(end) => end - SignedDuration::from_secs(earlier - grace),
            None => self.stamp(grace),
        };
        self.patch(
            object,
            json!({"metadata": {"deletionTimestamp": end, "deletionGracePeriodSeconds": grace}}),
        )
    }

    fn record(
        &mut self,
        kind: Kind,
        before: Option<&Arc<Object>>,
        mut json: Value,
        removed: bool,
    ) -> Arc<Object> {
        json["metadata"]["resourceVersion"] = (self.log.len() + 1).to_string().into();
        let object = Arc::new(Object::new(kind, json));
        let objects = &mut self.objects[kind as usize];
        let place = before.map(|before| objects.iter().position(|it| Arc::ptr_eq(it, before)));
        match place.map(|place| place.expect("the model changes only an object's current version")) {
            Some(place) if removed => drop(objects.remove(place)),
            Some(place) => objects[place] = object.clone(),
            None => objects.push(object.clone()),
        }
        journal::say(|| match before {
            Some(_) if removed => format!("{:?} removes {object}", self.actor),
            Some(old) => format!("{:?} changes {object} {}", self.actor, difference(&old.json, &object.json)),
            None => format!("{:?} creates {object} {}", self.actor, object.json),
        });
        let (time, actor, before) = (self.now(), self.actor, before.cloned());
        let position = self.log.len();
        self.of_kind[kind as usize].push(position);
        self.of_uid.entry(object.uid.clone()).or_default().push(position);
        self.log.push(Entry { position, time, actor, before, object: object.clone(), removed });
        self.watchers[kind as usize].notify_waiters();
        self.changed.notify_one();
        object
    }
}
