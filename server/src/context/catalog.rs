//! Each suite's cases by opcode, variant and kind, kept in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use opwatch_model::base::ids::SuiteId;
use opwatch_model::{CaseId, Kind};
use tokio::sync::Mutex;

use crate::error::Result;
use crate::store::{self, Db};

/// Cases that share an opcode, a variant and a kind.
#[derive(Clone, Debug)]
pub struct Series {
    pub opcode: Arc<str>,
    pub variant: String,
    pub kind: Kind,
    pub cases: Vec<CaseId>,
}

#[derive(Clone, Default)]
pub struct Catalog {
    pub series: Vec<Series>,
    /// Each opcode's series.
    pub opcodes: BTreeMap<Arc<str>, Vec<usize>>,
    series_of_case: Vec<u32>,
    /// How often cases had been given other opcodes when it was read.
    regroupings: i32,
}

impl Catalog {
    /// The place of a case's series in [`Self::series`].
    pub fn series_number(&self, case: CaseId) -> usize {
        self.series_of_case[case as usize] as usize
    }

    pub fn series_of(&self, case: CaseId) -> &Series {
        &self.series[self.series_number(case)]
    }

    pub fn opcode(&self, case: CaseId) -> &str {
        &self.series_of(case).opcode
    }

    pub fn series_named<'a>(&'a self, opcode: &str) -> impl Iterator<Item = &'a Series> + use<'a> {
        self.opcodes.get(opcode).into_iter().flatten().map(|&index| &self.series[index])
    }

    fn add(&mut self, new: store::cases::Series) -> Result<()> {
        let (opcode, kind): (Arc<str>, Kind) = (new.opcode.into(), new.kind.parse()?);
        let siblings = self.opcodes.entry(opcode.clone()).or_default();
        let same = siblings
            .iter()
            .copied()
            .find(|&index| self.series[index].variant == new.variant && self.series[index].kind == kind);
        let index = same.unwrap_or_else(|| {
            siblings.push(self.series.len());
            self.series.push(Series { opcode, variant: new.variant, kind, cases: Vec::new() });
            self.series.len() - 1
        });
        for case in new.ids {
            self.series_of_case.resize(self.series_of_case.len().max(case as usize + 1), 0);
            self.series_of_case[case as usize] = index as u32;
            self.series[index].cases.push(case as CaseId);
        }
        self.series[index].cases.sort_unstable();
        Ok(())
    }
}

#[derive(Default)]
pub struct Catalogs(Mutex<HashMap<SuiteId, Arc<Catalog>>>);

impl Catalogs {
    /// The suite's catalog, with every case stored so far.
    pub async fn get(&self, db: &mut Db, suite: SuiteId) -> Result<Arc<Catalog>> {
        let mut catalogs = self.0.lock().await;
        let catalog = catalogs.entry(suite).or_default();
        let regroupings = store::cases::regroupings(db, suite).await?;
        if regroupings > catalog.regroupings {
            *catalog = Arc::new(Catalog { regroupings, ..Catalog::default() });
        }
        for series in store::cases::series_from(db, suite, catalog.series_of_case.len() as CaseId).await? {
            Arc::make_mut(catalog).add(series)?;
        }
        Ok(catalog.clone())
    }
}
