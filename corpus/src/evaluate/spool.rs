//! Folding a run's results by way of a file, since millions of them would not fit in memory.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use opwatch_model::protocol::Selection;
use opwatch_model::{CaseKey, CaseResult};

use super::selection::fold;

pub struct Spool {
    file: BufWriter<File>,
    keys: Vec<CaseKey>,
}

impl Spool {
    pub fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile()?), keys: Vec::new() })
    }

    pub fn add(&mut self, case_results: &[CaseResult]) -> Result<()> {
        self.keys.extend(case_results.iter().map(|case_result| case_result.case.key()));
        Ok(case_results.iter().try_for_each(|case_result| {
            serde_json::to_writer(&mut self.file, case_result)?;
            self.file.write_all(b"\n")
        })?)
    }

    /// Gives what [`fold`] would. Only the cases that occur more than once are held.
    pub fn fold(mut self, only: Option<&Selection>, mut each: impl FnMut(CaseResult) -> Result<()>) -> Result<()> {
        let mut sorted = self.keys.clone();
        sorted.sort_unstable();
        let repeated: HashSet<CaseKey> =
            sorted.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
        let chosen: Option<HashSet<&CaseKey>> = only.map(|only| only.keys.iter().collect());
        self.file.flush()?;
        self.file.get_mut().rewind()?;
        let mut held = Vec::new();
        let case_results =
            BufReader::new(self.file.get_ref()).lines().map(|line| anyhow::Ok(serde_json::from_str(&line?)?));
        for (case_result, key) in case_results.zip(&self.keys) {
            if repeated.contains(key) || chosen.as_ref().is_some_and(|chosen| !chosen.contains(key)) {
                held.push(case_result?);
            } else {
                each(case_result?)?;
            }
        }
        fold(held, only).into_iter().try_for_each(each)
    }
}
