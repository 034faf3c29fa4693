//! Reads a request into memory, and counts it and its answer against the budget for as long as they are held.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tonic::{Status, body::Body};
use tower::ServiceExt;

use super::step::{self, Answer, Next, Step};
use crate::{
    args::Limits,
    caller::Caller,
    metrics::{self, Held},
    status,
};

/// A gRPC message starts with a compression flag and its length.
const PREFIX: usize = 5;

pub(super) struct Receive {
    largest: usize,
    capacity: usize,
    used: Arc<AtomicUsize>,
    /// How long a caller has to read its answer.
    patience: Duration,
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
        let method = step::method(&request);
        let caller: Caller = request.extensions().get().cloned().unwrap_or_default();
        let (head, body) = request.into_parts();
        self.require_reader(&caller)?;
        let received = self.read(body, &method.name).await?;
        let response = next.oneshot(Request::from_parts(head, received)).await?;

        self.require_reader(&caller)?;
        let size = response.body().size_hint().lower() as usize;
        let held = Arc::new((Share::force(&self.used, size), caller.must_read(size, self.patience)));
        let charge = move |data: Bytes| cover(data, held.clone());
        Ok(response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&charge)))))
    }
}

impl Receive {
    pub(super) fn new(limits: &Limits, capacity: usize) -> Self {
        Self {
            largest: limits.max_request_size,
            capacity,
            used: Arc::default(),
            patience: limits.request_timeout,
        }
    }

    /// Bytes count as they arrive, so that a caller cannot take others' room just by declaring a length.
    async fn read(&self, mut body: Body, method: &str) -> Result<Received, Status> {
        let mut buffer = Vec::new();
        while buffer.len() < PREFIX {
            buffer.extend_from_slice(&more_data(&mut body).await?);
        }
        let length = declared_length(&buffer)?;
        metrics::SIZE.with_label_values(&[method]).observe(length as f64);
        self.admit(length)?;

        let mut share = Share::force(&self.used, 0);
        share.grow(buffer.len() - PREFIX, self.capacity)?;
        buffer.reserve_exact((PREFIX + length).saturating_sub(buffer.len()));
        while buffer.len() < PREFIX + length {
            let data = more_data(&mut body).await?;
            share.grow(data.len(), self.capacity)?;
            buffer.extend_from_slice(&data);
        }
        if buffer.len() > PREFIX + length || next_data(&mut body).await?.is_some() {
            return Err(status::invalid("", "the call holds more than one message"));
        }
        Ok(Received(cover(buffer, share)))
    }

    /// Refuses a request that cannot fit, before its caller has sent it.
    fn admit(&self, length: usize) -> Result<(), Status> {
        let limits = [(self.largest, "--max-request-size"), (self.capacity, "a quarter of --memory-budget")];
        if let Some((limit, name)) = limits.into_iter().find(|(limit, _)| length > *limit) {
            return Err(status::too_large(format!("the request has {length} bytes, and {name} is {limit}")));
        }
        if self.used.load(Relaxed) + length > self.capacity {
            return Err(status::shed("memory-budget"));
        }
        Ok(())
    }

    /// Sheds the calls of a connection that leaves its answers unread, before they take everyone's room.
    fn require_reader(&self, caller: &Caller) -> Result<(), Status> {
        if caller.unread() > self.capacity / 4 { Err(status::shed("memory-budget")) } else { Ok(()) }
    }
}

fn declared_length(buffer: &[u8]) -> Result<usize, Status> {
    match *buffer {
        [0, a, b, c, d, ..] => Ok(u32::from_be_bytes([a, b, c, d]) as usize),
        [1, ..] => Err(Status::unimplemented("compressed requests are not supported")),
        _ => Err(status::invalid("", "the call does not hold a gRPC message")),
    }
}

async fn more_data(body: &mut Body) -> Result<Bytes, Status> {
    next_data(body).await?.ok_or_else(|| status::invalid("", "the request is cut short"))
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

/// Keeps `held` alive for as long as any part of `data` is.
fn cover(data: impl AsRef<[u8]> + Send + 'static, held: impl Send + 'static) -> Bytes {
    struct Covered<T, H> {
        data: T,
        _held: H,
    }
    impl<T: AsRef<[u8]>, H> AsRef<[u8]> for Covered<T, H> {
        fn as_ref(&self) -> &[u8] {
            self.data.as_ref()
        }
    }
    Bytes::from_owner(Covered { data, _held: held })
}

/// Bytes of the budget, given back on drop.
struct Share {
    used: Arc<AtomicUsize>,
    size: usize,
    reported: Held,
}

impl Share {
    /// For memory that is already in use. While the budget is overdrawn, nothing is admitted.
    fn force(used: &Arc<AtomicUsize>, size: usize) -> Self {
        used.fetch_add(size, Relaxed);
        Self { used: used.clone(), size, reported: Held::new(&metrics::RESERVED, size) }
    }

    fn grow(&mut self, more: usize, capacity: usize) -> Result<(), Status> {
        let fits = |used: usize| Some(used + more).filter(|total| *total <= capacity);
        self.used.fetch_update(Relaxed, Relaxed, fits).map_err(|_| status::shed("memory-budget"))?;
        self.size += more;
        self.reported.grow(more);
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used.fetch_sub(self.size, Relaxed);
    }
}
