//! `--uninstall`: leaves the cluster as if Sluice had never drained or admitted anything in it.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    Args, Error, admission, feed,
    leader::Leadership,
    live::Live,
    provider::Provider,
    slices::{Mode, Settings},
    state::{Shared, State},
    work::work,
};

const PATIENCE: Duration = Duration::from_secs(240);

/// Needs no planner and no Lease, since both may be gone by now.
pub(crate) async fn run(args: &Args, client: kube::Client, stop: CancellationToken) -> Result<(), Error> {
    // The webhooks go first, so that nothing holds a pod that is being put back.
    admission::unregister(&client, &args.election.namespace(&client)).await?;
    let no_slices = Settings { mode: Mode::None, ..args.slices.settings() };
    let state = Shared::new(State::new(no_slices).with_drains(args.drains.settings()));
    let outside = Arc::new(Live {
        client: client.clone(),
        leadership: Leadership::ALWAYS,
        planner: None,
        provider: args.drains.instance_provider.clone().map(Provider::new),
    });
    let work = async {
        state.synced().await;
        work(state.clone(), outside, args.slices.audit_interval, CancellationToken::new()).await;
    };
    tokio::select! {
        () = work => {
            info!("every drain is undone and every finalizer released");
            Ok(())
        }
        () = feed::index(client, state.clone()) => Err(Error::NotUninstalled),
        () = stop.cancelled() => Err(Error::NotUninstalled),
        () = tokio::time::sleep(PATIENCE) => Err(Error::NotUninstalled),
    }
}
