//! What makes the benchmark fail.

use std::process::ExitCode;

use sluice_tests::nodes::Tally;

#[derive(Default)]
pub(crate) struct Judge {
    cells: usize,
    faults: Vec<String>,
}

impl Judge {
    pub(crate) fn loses_nothing(&mut self, cell: &str, with: &Tally) {
        self.require(with.lost() == 0, format!("{cell} lost requests: {with:#?}"));
    }

    pub(crate) fn is_no_worse(&mut self, cell: &str, with: &Tally, without: &Tally) {
        self.require(!with.is_worse_than(without), format!("{cell} is worse with Sluice: {with:#?}"));
    }

    /// A zero means nothing if the client never talked to a pod that left, or never to one that stayed.
    pub(crate) fn spans_the_move(&mut self, cell: &str, tally: &Tally) {
        self.require(tally.answered.len() >= 2, format!("{cell} was answered by one pod: {tally:#?}"));
    }

    pub(crate) fn verdict(self) -> ExitCode {
        assert!(self.cells > 0, "the arguments leave nothing to run");
        self.faults.iter().for_each(|fault| eprintln!("{fault}"));
        if self.faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn require(&mut self, holds: bool, fault: String) {
        self.cells += 1;
        self.faults.extend((!holds).then_some(fault));
    }
}
