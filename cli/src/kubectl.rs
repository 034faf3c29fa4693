//! What every command shares with kubectl: its common flags, and its ways of naming objects.

use std::path::PathBuf;

use sluice_names::{Selector, SelectorError};

use crate::{Error, output::Format};

/// The flags that kubectl users expect on every command.
#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Common {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) context: Option<String>,
    /// The namespace of the Services or workloads
    #[arg(short, long, global = true)]
    pub(crate) namespace: Option<String>,
    /// Choose by label: the nodes, for `plan` the Services, or for `check` the pods
    #[arg(short = 'l', long, global = true, value_parser = selector)]
    pub(crate) selector: Option<Selector>,
    /// Print data in place of text for people
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub(crate) output: Option<Format>,
}

/// An empty selector matches everything: `drain -l "$UNSET"` must not empty the cluster.
fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Err("the selector is empty".into());
    }
    text.parse().map_err(|error: SelectorError| error.to_string())
}

/// Checks that there are either names or a selector, as kubectl does.
pub(crate) fn need_nodes(names: &[String], common: &Common) -> Result<(), Error> {
    match (names, &common.selector) {
        ([], None) => Err(Error::Usage("name a node, or choose some with -l".into())),
        ([_, ..], Some(_)) => Err(Error::Usage("give names or -l, not both".into())),
        _ => Ok(()),
    }
}

/// The name in `service/NAME`, in any of kubectl's spellings.
pub(crate) fn service_name(argument: &str) -> Option<&str> {
    name_of(argument, ["service", "services", "svc"])
}

/// The name in `NAME` or `node/NAME`.
pub(crate) fn node_name(argument: &str) -> &str {
    name_of(argument, ["node", "nodes", "no"]).unwrap_or(argument)
}

fn name_of<'a>(argument: &'a str, kinds: [&str; 3]) -> Option<&'a str> {
    let (kind, name) = argument.split_once('/')?;
    kinds.iter().any(|known| kind.eq_ignore_ascii_case(known)).then_some(name)
}
