//! Requests in the forms that ghz reads.

use std::{fs, io, path::Path};

use prost::Message;
use sluice_proto::planner::v1::PlanSlicesRequest;

use crate::Error;

pub(super) fn write(path: &Path, requests: &[PlanSlicesRequest]) -> Result<(), Error> {
    let content = match requests {
        _ if path.extension().is_some_and(|extension| extension == "bin") => {
            Ok(requests.iter().flat_map(Message::encode_length_delimited_to_vec).collect())
        }
        // A single request is written without an array around it, so that grpcurl can read it too.
        [one] => serde_json::to_vec_pretty(one),
        several => serde_json::to_vec_pretty(several),
    };
    content.map_err(io::Error::from).and_then(|content| fs::write(path, content)).map_err(Error::file(path))
}
