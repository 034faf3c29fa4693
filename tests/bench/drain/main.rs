//! Moves real pods under real traffic, with Sluice and without, and prints the requests that are lost.

mod drainers;
mod judge;
mod picture;
mod routes;
mod speed;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};
use judge::Judge;
use sluice_tests::nodes::{Mover, RealNodes};

/// Prints the tables of lost requests. Fails if Sluice loses one where it must not, or makes any cell worse.
#[derive(Parser)]
struct Args {
    /// Only this table
    #[arg(long)]
    table: Option<Table>,
    /// Only the routes whose names contain this
    #[arg(long, default_value = "")]
    route: String,
    /// In place of the tables, draw one drain into this SVG file
    #[arg(long)]
    picture: Option<PathBuf>,
    /// Only these
    movers: Vec<Mover>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    Routes,
    Drainers,
    Speed,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Args { table, route, picture, movers } = Args::parse();
    let movers = if movers.is_empty() { Mover::value_variants() } else { &movers };
    let (nodes, mut judge) = (RealNodes::start().await, Judge::default());
    if let Some(file) = picture {
        std::fs::write(file, picture::draw(&nodes).await).expect("write the picture");
        return ExitCode::SUCCESS;
    }
    let is_wanted = |it| table.is_none_or(|table| table == it);
    if is_wanted(Table::Routes) {
        routes::print(&nodes, movers, &route, &mut judge).await;
    }
    if is_wanted(Table::Drainers) {
        drainers::print(&nodes, movers, &mut judge).await;
    }
    if is_wanted(Table::Speed) {
        speed::print(&nodes, movers, &mut judge).await;
    }
    judge.verdict()
}
