//! Folding a run's results by way of a file, since millions of them would not fit in memory.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use opwatch_model::protocol::{Entry, Selection};
use opwatch_model::{CaseKey, CaseResult};

use super::selection::fold;
use crate::base::parallel::parallel;

/// So many results are written out by one thread at a time.
const CHUNK: usize = 4096;

/// Holds results as the lines of an upload.
pub struct Spool {
    file: BufWriter<File>,
    /// Each line's case, and whether its texts can be stored as they are.
    lines: Vec<(CaseKey, bool)>,
    jobs: usize,
    /// The first, which is kept for the end.
    fault: Option<anyhow::Error>,
}

impl Spool {
    pub fn new(jobs: usize) -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile()?), lines: Vec::new(), jobs, fault: None })
    }

    pub fn add(&mut self, case_results: &[CaseResult]) {
        let write = |chunk: &&[CaseResult]| {
            let mut text = Vec::new();
            for case_result in *chunk {
                text.extend(br#"{"verdict":"#);
                serde_json::to_writer(&mut text, case_result)?;
                text.extend(b"}\n");
            }
            anyhow::Ok((text, chunk.iter().map(|own| (own.case.key(), own.is_storable())).collect::<Vec<_>>()))
        };
        let written = parallel(self.jobs, &case_results.chunks(CHUNK).collect::<Vec<_>>(), write);
        let kept = written.into_iter().try_for_each(|chunk| {
            let (text, lines) = chunk?;
            self.lines.extend(lines);
            anyhow::Ok(self.file.write_all(&text)?)
        });
        self.fault = self.fault.take().or(kept.err());
    }

    /// Writes what [`fold`] would give, an entry on each line. Only the cases that occur more than once are held.
    pub fn fold(mut self, only: Option<&Selection>, out: &mut dyn Write) -> Result<()> {
        self.fault.map_or(Ok(()), Err)?;
        let mut sorted: Vec<u128> = self.lines.iter().map(|(key, _)| u128::from_le_bytes(key.0)).collect();
        sorted.sort_unstable();
        let repeated = sorted.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| CaseKey(pair[0].to_le_bytes()));
        let repeated: HashSet<CaseKey> = repeated.collect();
        let chosen: Option<HashSet<&CaseKey>> = only.map(|only| only.keys.iter().collect());
        self.file.flush()?;
        self.file.get_mut().rewind()?;
        let (mut file, mut line, mut held) = (BufReader::new(self.file.get_ref()), Vec::new(), Vec::new());
        for (key, is_storable) in &self.lines {
            line.clear();
            file.read_until(b'\n', &mut line)?;
            if *is_storable && !repeated.contains(key) && chosen.as_ref().is_none_or(|chosen| chosen.contains(key)) {
                out.write_all(&line)?;
            } else if let Entry::CaseResult(case_result) = serde_json::from_slice(&line)? {
                held.push(case_result);
            }
        }
        fold(held, only).into_iter().try_for_each(|own| Ok(Entry::CaseResult(own.storable()).write(out)?))
    }
}
