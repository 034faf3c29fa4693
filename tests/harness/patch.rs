//! Lets tests read any kind of patch in one way.

use serde_json::Value;

/// The fields that a JSON patch sets, laid out as in the object. Any other body is returned as it is.
pub fn as_object(body: Value) -> Value {
    let Value::Array(operations) = body else { return body };
    let mut object = Value::Null;
    for mut operation in operations.into_iter().filter(|operation| operation.get("value").is_some()) {
        let value = operation["value"].take();
        let path = operation["path"].as_str().expect("a path").split('/').skip(1);
        *path.fold(&mut object, |parent, key| &mut parent[key]) = value;
    }
    object
}
