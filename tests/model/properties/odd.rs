//! No request, however odd, panics the planner.
//!
//! Sound requests are bent twice over: in their JSON form, which reaches every field with awkward values,
//! and in their bytes, which reaches what JSON cannot say, such as unknown enum numbers.

use std::cell::Cell;

use anyhow::ensure;
use fastrand::Rng;
use prost::Message;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sluice_names as names;
use sluice_plan::{InvalidRequest, plan_endpoints, plan_slices};
use sluice_proto::{
    Timestamp,
    planner::v1::{Network, PlanSlicesRequest, Scope, SlicePlan},
};
use sluice_tests::checker::Store;

use crate::properties::{endpoints, for_each_seed, one_in, pick, slices::settle, world::World};

#[test]
fn no_odd_snapshot_panics() {
    survives(plan_slices, |rng| {
        let mut world = World::new(rng);
        settle(&mut world)?;
        world.change_anything(rng);
        world.policy.explain = rng.bool();
        if one_in(rng, 4) {
            world.policy.networks = vec![Network { name: "shop/lan".into(), cidr: "10.9.0.0/16".into() }];
            world.service.annotations.insert(names::NETWORK.into(), "lan".into());
            let status = r#"[{"name": "shop/lan", "ips": ["10.9.0.1"]}]"#;
            world
                .pods
                .iter_mut()
                .for_each(|pod| pod.annotations = [(names::NETWORK_STATUS.into(), status.into())].into());
        }
        let trigger_time = Some(Timestamp { seconds: 1 << 30, nanos: 1 });
        let mut request = PlanSlicesRequest { trigger_time, ..world.request() };
        if one_in(rng, 3) {
            request.set_scope(Scope::Partial);
            request.slices.iter_mut().for_each(|slice| slice.omitted_count = pick(rng, &[0, 0, 1, u32::MAX]));
        }
        Ok(request)
    });
}

#[test]
fn no_odd_endpoints_panic() {
    survives(plan_endpoints, |rng| {
        let (mut request, mut store) = (endpoints::request(rng), Store::default());
        plan_endpoints(&request)?.writes.iter().try_for_each(|write| store.apply(write, &[]))?;
        request.slices = store.slices().cloned().collect();
        Ok(request)
    });
}

fn survives<R: Message + Default + Serialize + DeserializeOwned>(
    plan: fn(&R) -> Result<SlicePlan, InvalidRequest>,
    sound: impl Fn(&mut Rng) -> anyhow::Result<R>,
) {
    let (planned, refused) = (Cell::new(0), Cell::new(0));
    for_each_seed(150, |rng| {
        let sound = sound(rng)?;
        let (json, bytes) = (serde_json::to_value(&sound)?, sound.encode_to_vec());
        for _ in 0..10 {
            let (mut json, mut bytes) = (json.clone(), bytes.clone());
            for _ in 0..rng.u32(1..5) {
                bend(&mut json, rng);
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..128);
            }
            for request in [serde_json::from_value(json).ok(), R::decode(&*bytes).ok()].into_iter().flatten()
            {
                match plan(&request) {
                    Ok(_) => planned.update(|count| count + 1),
                    Err(error) => {
                        ensure!(!error.field().is_empty(), "{error} names no field");
                        refused.update(|count| count + 1);
                    }
                }
            }
        }
        Ok(())
    });
    assert!(planned.get() > 0 && refused.get() > 0, "{planned:?} were planned and {refused:?} refused");
}

/// Changes one value somewhere in the tree.
fn bend(value: &mut Value, rng: &mut Rng) {
    match value {
        Value::Object(fields) => {
            let Some(key) = rng.choice(fields.keys()).cloned() else { return };
            if one_in(rng, 8) { drop(fields.remove(&key)) } else { bend(&mut fields[&key], rng) }
        }
        Value::Array(items) if !items.is_empty() => {
            let at = rng.usize(..items.len());
            if one_in(rng, 4) {
                items.push(items[at].clone());
            }
            bend(&mut items[at], rng);
        }
        Value::String(text) if text.parse::<i64>().is_ok() => {
            *text = pick(rng, &[i64::MIN, -1, 0, i64::MAX]).to_string()
        }
        Value::String(text) => {
            let long = "é".repeat(300);
            let texts =
                ["", " ", "None", "Auto", "::", "1.2.3.4", "a/b/c", "a in (", "[{}]", "\u{1b}[2J\0", &long];
            *text = pick(rng, &texts).into();
        }
        Value::Number(_) => *value = json!(pick(rng, &[i32::MIN, -1, 0, 1, 1001, 65_536, i32::MAX])),
        Value::Bool(flag) => *flag ^= true,
        Value::Array(_) | Value::Null => {}
    }
}
