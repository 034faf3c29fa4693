//! Shell completion: a script for `kubectl-sluice`, and suggestions to kubectl for `kubectl sluice`.

use std::{env, path::Path, time::Duration};

use clap::{CommandFactory, FromArgMatches};

use crate::{
    Error,
    args::Args,
    cluster::Cluster,
    kubectl::Common,
    output::{self, Text, Tone},
};

/// kubectl runs a program of this name with the words typed so far.
const COMPLETER: &str = "kubectl_complete-sluice";
/// The last line of the suggestions tells the shell whether to offer files.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";
/// How long the cluster gets to list its nodes. It is short because a person is waiting at the prompt.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) fn script(shell: clap_complete::Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "kubectl-sluice", &mut script);
    output::raw(&script)
}

/// The words typed so far, if kubectl is asking.
pub(crate) fn asked_by_kubectl() -> Option<Vec<String>> {
    let mut words = env::args_os();
    let asks = Path::new(&words.next()?).file_stem()? == COMPLETER;
    asks.then(|| words.map(|word| word.to_string_lossy().into_owned()).collect())
}

pub(crate) async fn suggest(words: &[String]) -> Result<(), Error> {
    let (partial, typed) = words.split_last().map_or(("", words), |(last, typed)| (last, typed));
    let mut text = Text::default();
    let candidates = candidates(typed, partial).await;
    for candidate in candidates.iter().flatten().filter(|candidate| candidate.starts_with(partial)) {
        text.line(Tone::Plain, candidate);
    }
    text.line(Tone::Plain, if candidates.is_some() { NO_FILES } else { FILES });
    text.print()
}

/// `None` where a file is wanted.
async fn candidates(typed: &[String], partial: &str) -> Option<Vec<String>> {
    let mut root = Args::command();
    root.build();
    let command = typed.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let values =
        |arg: &clap::Arg| arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let is_last_word = |arg: &&clap::Arg| {
        let spellings =
            [arg.get_long().map(|it| format!("--{it}")), arg.get_short().map(|it| format!("-{it}"))];
        spellings.iter().flatten().any(|spelling| Some(spelling) == typed.last())
    };
    if let Some(flag) = command.get_arguments().find(is_last_word).filter(|it| it.get_action().takes_values())
    {
        let wants_file = flag.get_value_names().is_some_and(|names| names.iter().any(|name| name == "FILE"));
        return (!wants_file).then(|| values(flag));
    }
    Some(match command.get_name() {
        _ if partial.starts_with('-') => {
            command.get_arguments().filter_map(|arg| Some(format!("--{}", arg.get_long()?))).collect()
        }
        "drain" | "explain" | "cancel" => {
            tokio::time::timeout(PATIENCE, node_names(typed)).await.ok().flatten().unwrap_or_default()
        }
        "completion" => command.get_positionals().flat_map(values).collect(),
        _ => command.get_subcommands().map(|command| command.get_name().to_owned()).collect(),
    })
}

async fn node_names(typed: &[String]) -> Option<Vec<String>> {
    let words = std::iter::once(COMPLETER).chain(typed.iter().map(String::as_str));
    let matches = Args::command().ignore_errors(true).try_get_matches_from(words).ok()?;
    let cluster = Cluster::connect(&Common::from_arg_matches(&matches).ok()?).await.ok()?;
    Some(cluster.nodes().await.ok()?.into_iter().map(|node| node.metadata.name).collect())
}
