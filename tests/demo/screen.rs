//! What the viewer sees.

use std::io::IsTerminal;
use std::time::Duration;

use sluice_tests::Cluster;

/// Time to read, given only to a person.
const BEAT: Duration = Duration::from_millis(1200);

fn is_watched() -> bool {
    std::io::stdout().is_terminal()
}

fn styled(code: u8, text: &str) -> String {
    if is_watched() && std::env::var_os("NO_COLOR").is_none() {
        format!("\x1b[{code}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

pub(crate) fn title(text: &str) {
    println!("\n{}", styled(1, &format!("== {text}")));
}

pub(crate) fn say(text: &str) {
    println!("\n{text}");
}

/// Shows something read from the cluster.
pub(crate) async fn show(text: &str) {
    for line in text.lines() {
        println!("{}", format!("    {line}").trim_end());
    }
    if is_watched() {
        tokio::time::sleep(BEAT).await;
    }
}

pub(crate) fn prompt(line: &str) {
    println!("\n    {}", styled(36, &format!("$ kubectl {line}")));
}

pub(crate) async fn kubectl(cluster: &Cluster, line: &str) {
    let args: Vec<_> = line.split(' ').collect();
    let command = match &args[..] {
        ["sluice", rest @ ..] => cluster.kubectl_sluice(rest),
        _ => cluster.kubectl(&args),
    };
    prompt(line);
    show(&command.stdout().await).await;
}
