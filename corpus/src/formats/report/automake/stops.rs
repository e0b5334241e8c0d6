//! What `make`'s own errors say about tests that never started, and that no summary counts.

use crate::formats::report::Results;

#[derive(Default)]
pub struct Stops {
    /// A summary has come since `make` last moved on, so its errors are those of failed tests.
    summed: bool,
    /// The line on which a folder failed before its tests.
    unbuilt: Option<u32>,
    /// The line on which the walk through the folders failed.
    stopped: Option<u32>,
    /// `make` has shown that it runs with `-k`.
    kept_going: bool,
}

impl Stops {
    pub fn summary(&mut self) {
        self.summed = true;
    }

    pub fn follow(&mut self, line: &str, number: u32) {
        let fails = |target| line.contains(": *** [") && line.contains(target);
        if line.starts_with("Making check in ") || line.contains(": Entering directory ") {
            self.summed = false;
        } else if fails("check-am]") && !self.summed {
            self.unbuilt.get_or_insert(number);
        } else if fails("check-recursive]") {
            self.stopped.get_or_insert(number);
        }
        self.kept_going |= line.ends_with(" not remade because of errors.");
    }

    pub fn settle(self, results: &mut Results) {
        let unbuilt = self.unbuilt.map(|line| format!("make failed at line {line}, before a folder's tests ran"));
        results.incomplete = results.incomplete.take().or(unbuilt);
        results.notes.extend(self.stopped.filter(|_| !self.kept_going).map(|line| {
            format!("make stopped at line {line}, so the tests of later folders may be missing; use `make -k check`")
        }));
    }
}
