//! The right to write: election by a Lease, in the way of Kubernetes' own controllers.
//!
//! No two machines' clocks are compared. A standby takes the Lease once it has *seen* it unchanged for its
//! whole duration. The leader writes only for two thirds of that, counted from before it sent its last
//! renewal, which leaves a third for writes in flight to land.

mod lease;

use std::{
    env, fs,
    time::{Duration, Instant},
};

use kube::Client;
use prometheus::IntGauge;
use sluice_runtime::duration;
use tokio::{
    sync::watch,
    time::{error::Elapsed, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::lease::{Claim, Lease};
use crate::{causes::causes, metrics};

/// How often a standby looks, and how soon a failed renewal is repeated.
const POLL: Duration = Duration::from_millis(500);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, clap::Args)]
#[group(id = "election")]
pub(crate) struct Args {
    /// Write only while holding a Lease
    #[arg(long, env = "SLUICE_LEADER_ELECT", value_name = "BOOL", action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = true, default_missing_value = "true")]
    leader_elect: bool,

    /// The Lease's name
    #[arg(long, env = "SLUICE_LEASE_NAME", value_name = "NAME", default_value = "sluice-actuator")]
    pub(crate) lease_name: String,

    /// The Lease's namespace [default: the pod's, or the kubeconfig's]
    #[arg(long, env = "SLUICE_LEASE_NAMESPACE", value_name = "NAMESPACE")]
    lease_namespace: Option<String>,

    /// How long a standby waits for a silent leader, in whole seconds
    #[arg(long, env = "SLUICE_LEASE_DURATION", value_name = "DURATION", default_value = "15s")]
    #[arg(value_parser = lease_duration)]
    lease_duration: Duration,

    /// This actuator's name in the Lease, before a random suffix [default: the host's name]
    #[arg(long, env = "SLUICE_LEASE_IDENTITY", value_name = "NAME")]
    lease_identity: Option<String>,
}

impl Args {
    /// Sluice's own namespace, which has the Lease.
    pub(crate) fn namespace(&self, client: &Client) -> String {
        self.lease_namespace.as_deref().unwrap_or(client.default_namespace()).into()
    }
}

/// Whether this actuator may write.
#[derive(Debug, Clone)]
pub(crate) struct Leadership(Option<watch::Receiver<Instant>>);

impl Leadership {
    pub(crate) const ALWAYS: Self = Self(None);

    /// Reads the clock itself, so it is right even when the process has just been frozen for a while.
    pub(crate) fn is_held(&self) -> bool {
        self.0.as_ref().is_none_or(|until| Instant::now() < *until.borrow())
    }
}

/// Another actuator has led since this one did, so what this one remembers cannot be trusted.
#[derive(Debug, thiserror::Error)]
#[error("lost the Lease; exiting, to start again as a standby")]
pub struct Deposed;

pub(crate) struct Election {
    /// `None` with `--leader-elect=false`.
    lease: Option<Lease>,
    duration: Duration,
    /// When the right to write ends.
    until: watch::Sender<Instant>,
    /// When the last hold on the Lease that this actuator knows of ends, whether its own or another's.
    anyone_until: watch::Sender<Instant>,
    leading: IntGauge,
}

impl Election {
    pub(crate) fn new(client: &Client, args: &Args) -> Self {
        let namespace = args.namespace(client);
        // The suffix keeps two processes from ever taking each other's Lease for their own.
        let identity =
            format!("{}_{:08x}", args.lease_identity.clone().unwrap_or_else(hostname), fastrand::u32(..));
        let lease = Lease::new(client, &namespace, &args.lease_name, identity, args.lease_duration);
        Self {
            lease: args.leader_elect.then_some(lease),
            duration: args.lease_duration,
            until: watch::Sender::new(Instant::now()),
            anyone_until: watch::Sender::new(Instant::now()),
            leading: metrics::gauge("sluice_leader", "1 while this actuator may write."),
        }
    }

    pub(crate) fn leadership(&self) -> Leadership {
        Leadership(self.lease.as_ref().map(|_| self.until.subscribe()))
    }

    /// Held while any replica leads, and through a handover.
    pub(crate) fn anyones_leadership(&self) -> Leadership {
        Leadership(self.lease.as_ref().map(|_| self.anyone_until.subscribe()))
    }

    /// Calls `stand_by` now and then until elected, runs `work` to its end, and hands the Lease on.
    pub(crate) async fn lead(
        mut self,
        stop: &CancellationToken,
        stand_by: impl FnMut(),
        work: impl Future<Output = ()>,
    ) -> Result<(), Deposed> {
        let Some(mut lease) = self.lease.take() else {
            self.leading.set(1);
            work.await;
            return Ok(());
        };
        if !self.acquire(&mut lease, stop, stand_by).await {
            return Ok(());
        }
        let result = tokio::select! {
            () = work => Ok(()),
            deposed = self.renew(&mut lease) => Err(deposed),
        };
        self.write_until(Instant::now());
        result?;
        match flatten(timeout(RELEASE_TIMEOUT, lease.release()).await) {
            Ok(()) => info!("released the Lease"),
            Err(error) => warn!(error, "cannot release the Lease; it will expire"),
        }
        Ok(())
    }

    /// False if stopped first. An attempt is never cut short by `stop`, which could orphan the Lease.
    async fn acquire(&self, lease: &mut Lease, stop: &CancellationToken, mut stand_by: impl FnMut()) -> bool {
        let mut reported = None;
        while !stop.is_cancelled() {
            let asked = Instant::now();
            let claim = flatten(timeout(self.duration / 3, lease.acquire()).await);
            stand_by();
            if let Some(until) = lease.anothers_until() {
                self.someone_leads_until(until);
            }
            match &claim {
                Ok(Claim::Held) => {
                    self.write_until(asked + self.term());
                    info!(lease = lease.path(), identity = lease.identity(), "leading");
                    return true;
                }
                _ if reported.as_ref() == Some(&claim) => {}
                Ok(Claim::Taken(leader)) => info!(lease = lease.path(), leader, "standing by"),
                Err(error) => warn!(lease = lease.path(), error, "cannot take the Lease; retrying"),
            }
            reported = Some(claim);
            stop.run_until_cancelled(sleep(POLL)).await;
        }
        false
    }

    /// If renewals fail and later succeed, nobody else has led meanwhile, and writing goes on.
    async fn renew(&self, lease: &mut Lease) -> Deposed {
        let interval = self.duration / 8;
        let (mut pause, mut lapsed) = (interval, false);
        loop {
            sleep(pause).await;
            let asked = Instant::now();
            let renewal = lease.renew(asked < *self.until.borrow());
            match flatten(timeout(self.duration / 3, renewal).await) {
                Ok(Claim::Held) => {
                    self.write_until(asked + self.term());
                    if std::mem::take(&mut lapsed) {
                        info!("renewed the Lease; writing again");
                    }
                    pause = interval;
                }
                Ok(Claim::Taken(leader)) => {
                    warn!(leader, "the Lease is no longer ours");
                    return Deposed;
                }
                Err(error) => {
                    if !lapsed && Instant::now() >= *self.until.borrow() {
                        lapsed = true;
                        self.leading.set(0);
                        warn!(error, "cannot renew the Lease; writing nothing until it is renewed");
                    }
                    pause = interval.min(POLL);
                }
            }
        }
    }

    fn term(&self) -> Duration {
        self.duration * 2 / 3
    }

    fn write_until(&self, until: Instant) {
        self.until.send_replace(until);
        self.someone_leads_until(until);
        self.leading.set((Instant::now() < until).into());
    }

    fn someone_leads_until(&self, until: Instant) {
        self.anyone_until.send_modify(|known| *known = until.max(*known));
    }
}

fn flatten<T>(result: Result<kube::Result<T>, Elapsed>) -> Result<T, String> {
    result.map_err(|_| "no answer from the API server")?.map_err(|error| match error {
        kube::Error::Api(status) => status.message,
        other => causes(&other),
    })
}

fn hostname() -> String {
    let name = env::var("HOSTNAME").or_else(|_| fs::read_to_string("/proc/sys/kernel/hostname"));
    name.as_deref().unwrap_or("sluice-actuator").trim().into()
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text).map_err(|error| error.to_string())?;
    let fits = duration.subsec_nanos() == 0 && (1..=3600).contains(&duration.as_secs());
    fits.then_some(duration).ok_or_else(|| "expected whole seconds, from 1s to 1h".into())
}
