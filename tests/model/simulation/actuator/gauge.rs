//! A gauge that cannot be trusted. For each pod it is absent, frozen, slow, or says what it likes, even once the faults have stopped.

use std::time::Duration;

use sluice_proto::{
    gauge::v1::{ReadRequest, ReadResponse},
    planner::v1,
};
use tokio::time::sleep;

use super::link::Link;

pub(super) async fn read(link: &Link, request: ReadRequest) -> Result<ReadResponse, String> {
    link.travel().await;
    let seconds = link.now().as_second();
    let is_busy = match request.uid.bytes().map(u32::from).sum::<u32>() % 7 {
        0 => return Err("connection refused".into()),
        1 => std::future::pending().await,
        2 => {
            sleep(Duration::from_millis(1900)).await;
            true
        }
        3 => true,
        4 => seconds % 4 != 0,
        5 => seconds % 20 < 10,
        _ => false,
    };
    let traffic = v1::Traffic {
        uid: "another pod".into(),
        new_connections: if is_busy { u64::MAX } else { 0 },
        ..Default::default()
    };
    Ok(ReadResponse { traffic: Some(traffic), is_listening: true, cut_requests: None })
}
