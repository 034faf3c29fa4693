//! `--uninstall` and `--undo`: leave the cluster as if Sluice had never drained or admitted anything in it.

use std::{fmt::Debug, sync::Arc, time::Duration};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{coordination::v1::Lease, core::v1::ConfigMap},
};
use kube::Resource;
use serde::de::DeserializeOwned;
use sluice_objects::{delays, history, status};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    Args, Error, admission,
    cluster::Real,
    lead::lead,
    slices::{Mode, Settings},
    state::{Shared, State},
    watch::{careful, feed},
};

const PATIENCE: Duration = Duration::from_secs(240);

/// Needs no planner and no Lease, since both may be gone by now.
pub(crate) async fn run(args: &Args, client: kube::Client, stop: CancellationToken) -> Result<(), Error> {
    if args.drains.uninstall {
        // The webhooks go first, so that nothing holds a pod that is being put back.
        admission::unregister(&client, &args.election.namespace(&client)).await?;
        for name in [status::NAME, history::NAME, delays::NAME] {
            remove::<ConfigMap>(&client, args, name).await?;
        }
        remove::<Lease>(&client, args, &args.election.lease_name).await?;
    }
    let no_slices = Settings { mode: Mode::None, ..args.slices.settings() };
    let state = Shared::new(State::new(no_slices).with_drains(args.drains.settings()));
    let outside = Arc::new(Real {
        provider: args.drains.provider()?,
        node_claims: args.drains.settings().node_claims,
        ..Real::alone(client.clone())
    });
    let work = async {
        state.synced().await;
        lead(state.clone(), outside, args.slices.audit_interval, CancellationToken::new()).await;
    };
    let (watching, sink) = (careful(client), |event| state.apply(event));
    tokio::select! {
        () = work => {
            info!("every drain is undone and every finalizer released");
            Ok(())
        }
        () = feed::always(&watching, &sink) => Err(Error::NotUninstalled),
        () = stop.cancelled() => Err(Error::NotUninstalled),
        () = tokio::time::sleep(PATIENCE) => Err(Error::NotUninstalled),
    }
}

async fn remove<K>(client: &kube::Client, args: &Args, name: &str) -> Result<(), Error>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug,
{
    let api = kube::Api::<K>::namespaced(client.clone(), &args.election.namespace(client));
    match api.delete(name, &Default::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        answer => answer.map(drop).map_err(Error::Remove),
    }
}
