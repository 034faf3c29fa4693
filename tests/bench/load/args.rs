//! The flags of `make load`.

use std::{fs, path::PathBuf};

use clap::Parser;

pub(crate) const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[derive(Parser)]
pub(crate) struct Args {
    /// How long each case runs, such as 2s [default: as its configuration says]
    #[arg(long)]
    pub(crate) duration: Option<String>,
    /// Where payloads and ghz's reports go [default: target/load]
    #[arg(long)]
    output: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    pub(crate) fn output(&self) -> PathBuf {
        let folder = self.output.clone().unwrap_or_else(|| PathBuf::from(ROOT).join("target/load"));
        fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).expect("make the output folder")
    }
}
