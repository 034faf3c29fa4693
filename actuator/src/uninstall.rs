//! `--uninstall`: leaves the cluster as if Sluice had never drained anything in it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    Args, Error,
    api::Api,
    events::Events,
    leader::Leadership,
    slices::{Mode, Settings},
    state::{Shared, State},
    termination::Drainer,
    watch,
};

const PATIENCE: Duration = Duration::from_secs(240);

/// Needs no planner and no Lease, since both may be gone by now.
pub(crate) async fn run(args: &Args, client: kube::Client, stop: CancellationToken) -> Result<(), Error> {
    let no_slices = Settings { mode: Mode::None, ..args.slices.settings() };
    let state = Shared::new(State::new(no_slices).with_drains(args.drains.settings()));
    let api = Api::new(client.clone(), Leadership::ALWAYS);
    let (events, send_events) = Events::new(api.clone());
    let drainer = Drainer::new(state.clone(), client.clone(), api, None, events, &args.drains);
    let work = async {
        state.synced().await;
        tokio::join!(drainer.run(CancellationToken::new()), send_events);
    };
    tokio::select! {
        () = work => {
            info!("every drain is undone and every finalizer released");
            Ok(())
        }
        () = watch::feed(client, state.clone()) => Err(Error::NotUninstalled),
        () = stop.cancelled() => Err(Error::NotUninstalled),
        () = tokio::time::sleep(PATIENCE) => Err(Error::NotUninstalled),
    }
}
