//! Reads a request into memory, once its first five bytes have shown that there is room for it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use tonic::{Status, body::Body};
use tower::ServiceExt;

use super::{Answer, Next, Step};
use crate::{
    metrics::{self, Held},
    status,
};

/// A gRPC message starts with a compression flag and its length.
const PREFIX: usize = 5;

pub(super) struct Receive {
    largest: usize,
    capacity: usize,
    used: Arc<AtomicUsize>,
}

/// One whole message. It counts against the budget until its last clone is dropped.
pub(super) struct Received(Bytes);

impl Received {
    /// With its gRPC prefix.
    pub(super) fn framed(&self) -> Bytes {
        self.0.clone()
    }

    pub(super) fn message(&self) -> &[u8] {
        &self.0[PREFIX..]
    }
}

impl Step<Received> for Receive {
    async fn call(&self, request: Request<Body>, next: impl Next<Received>) -> Answer {
        let method = super::method(&request);
        let (head, mut body) = request.into_parts();
        let mut buffer = Vec::new();
        read_until(PREFIX, &mut body, &mut buffer).await?;
        let length = declared_length(&buffer)?;
        metrics::SIZE.with_label_values(&[&method.name]).observe(length as f64);

        let share = self.admit(length)?;
        buffer.reserve_exact((PREFIX + length).saturating_sub(buffer.len()));
        read_until(PREFIX + length, &mut body, &mut buffer).await?;
        if buffer.len() > PREFIX + length || next_data(&mut body).await?.is_some() {
            return Err(status::invalid("", "the call holds more than one message"));
        }
        let response = next.oneshot(Request::from_parts(head, Received(share.cover(buffer)))).await?;

        // An answer that its caller is slow to read takes room too.
        let used = self.used.clone();
        let charge = move |data: Bytes| Share::force(&used, data.len()).cover(data);
        Ok(response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&charge)))))
    }
}

impl Receive {
    pub(super) fn new(largest: usize, capacity: usize) -> Self {
        Self { largest, capacity, used: Arc::default() }
    }

    fn admit(&self, length: usize) -> Result<Share, Status> {
        let limits = [(self.largest, "--max-request-size"), (self.capacity, "a quarter of --memory-budget")];
        if let Some((limit, name)) = limits.into_iter().find(|(limit, _)| length > *limit) {
            return Err(status::too_large(format!("the request has {length} bytes, and {name} is {limit}")));
        }
        let fits = |used: usize| Some(used + length).filter(|total| *total <= self.capacity);
        self.used.fetch_update(Relaxed, Relaxed, fits).map_err(|_| status::shed("memory-budget"))?;
        Ok(Share::taken(&self.used, length))
    }
}

fn declared_length(buffer: &[u8]) -> Result<usize, Status> {
    match *buffer {
        [0, a, b, c, d, ..] => Ok(u32::from_be_bytes([a, b, c, d]) as usize),
        [1, ..] => Err(Status::unimplemented("compressed requests are not supported")),
        _ => Err(status::invalid("", "the call does not hold a gRPC message")),
    }
}

async fn read_until(length: usize, body: &mut Body, buffer: &mut Vec<u8>) -> Result<(), Status> {
    while buffer.len() < length {
        let data = next_data(body).await?;
        buffer.extend_from_slice(&data.ok_or_else(|| status::invalid("", "the request is cut short"))?);
    }
    Ok(())
}

async fn next_data(body: &mut Body) -> Result<Option<Bytes>, Status> {
    while let Some(frame) = body.frame().await {
        // A broken stream is the caller's doing, and must not count as the planner's failure.
        let frame = frame.map_err(|error| Status::cancelled(error.message()))?;
        if let Some(data) = frame.into_data().ok().filter(|data| !data.is_empty()) {
            return Ok(Some(data));
        }
    }
    Ok(None)
}

/// Bytes of the budget, given back on drop.
struct Share {
    used: Arc<AtomicUsize>,
    size: usize,
    _reported: Held,
}

impl Share {
    fn taken(used: &Arc<AtomicUsize>, size: usize) -> Self {
        Self { used: used.clone(), size, _reported: Held::new(&metrics::RESERVED, size) }
    }

    /// For memory that is already in use. While the budget is overdrawn, nothing is admitted.
    fn force(used: &Arc<AtomicUsize>, size: usize) -> Self {
        used.fetch_add(size, Relaxed);
        Self::taken(used, size)
    }

    /// Ties the share to the life of `data`.
    fn cover(self, data: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Covered<T> {
            data: T,
            _share: Share,
        }
        impl<T: AsRef<[u8]>> AsRef<[u8]> for Covered<T> {
            fn as_ref(&self) -> &[u8] {
                self.data.as_ref()
            }
        }
        Bytes::from_owner(Covered { data, _share: self })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used.fetch_sub(self.size, Relaxed);
    }
}
