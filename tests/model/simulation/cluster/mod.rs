//! A model of the API server. It reads objects without Sluice's converters, so that the judges share no code
//! with the judged.

mod eviction;
mod json;
mod object;
mod request;
mod server;
mod status;
mod store;
pub(crate) mod webhooks;

pub(crate) use json::Json;
pub(crate) use object::{Kind, Object, SERVICE_NAME};
pub(crate) use request::{Request, Verb};
pub(crate) use server::{read, write};
pub(crate) use status::Status;
pub(crate) use store::{Actor, Entry, Store};
