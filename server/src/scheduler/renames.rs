//! Telling a renamed suite from a new one.

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::ProjectId;
use opwatch_model::config::{Recipe, Suite};

use crate::error::Result;
use crate::queries::coverage::explored;
use crate::store::setups::{Setup, config_digest};
use crate::store::{self, Db};

/// A suite of the config.
pub struct Configured {
    pub recipe: Recipe,
    pub suite: Suite,
    /// `None` while its corpus can't be read.
    pub corpus_digest: Option<String>,
}

impl Configured {
    fn has_config_of(&self, old: &Setup) -> bool {
        config_digest(&self.recipe, &Suite { name: old.spec.suite.name.clone(), ..self.suite.clone() })
            == old.config_digest
    }

    fn has_cases_of(&self, old: &Setup) -> bool {
        // Where a command prints the cases or writes a results file, it is the command that chooses the tests.
        let chooser = |suite: &Suite| {
            (suite.generate.clone(), suite.results.clone().map(|results| (results, suite.command.clone())))
        };
        let (own, other) = (&self.suite, &old.spec.suite);
        self.corpus_digest.as_ref() == Some(&old.corpus_digest)
            && (own.kind(), &own.format, &own.variant, chooser(own))
                == (other.kind(), &other.format, &other.variant, chooser(other))
            && (&own.corpus, &own.include, &own.exclude) == (&other.corpus, &other.include, &other.exclude)
    }
}

/// The signs that a suite is an old one under a new name, the best first. Of a suite that went in an
/// earlier edit, the config alone is too little.
const EVIDENCE: [fn(&Setup, &Configured) -> bool; 5] = [
    |old, own| old.is_current && own.has_config_of(old) && own.has_cases_of(old),
    |old, own| old.is_current && own.has_config_of(old),
    |old, own| old.is_current && own.has_cases_of(old),
    |old, own| !old.is_current && own.has_config_of(old) && own.has_cases_of(old),
    |old, own| !old.is_current && own.has_cases_of(old),
];

/// Gives each suite whose name is new the history of a suite whose name has gone, if the two alone have
/// the same config or the same cases. Returns whether any was renamed.
pub async fn follow(db: &mut Db, project: ProjectId, setups: &[Setup], mut new: Vec<Configured>) -> Result<bool> {
    let has_gone = |old: &&Setup| new.iter().all(|own| own.suite.name != old.suite);
    let mut gone: Vec<&Setup> = setups.iter().filter(has_gone).collect();
    gone.dedup_by_key(|newest| newest.suite_id);
    new.retain(|own| setups.iter().all(|setup| setup.suite != own.suite.name));
    let before = gone.len();
    for alike in EVIDENCE {
        let pairs: Vec<(&Setup, String)> = gone
            .iter()
            .flat_map(|&old| {
                new.iter().filter(move |own| alike(old, own)).map(move |own| (old, own.suite.name.clone()))
            })
            .collect();
        for (old, name) in &pairs {
            if pairs.iter().filter(|(other, own)| other.id == old.id || own == name).count() == 1 {
                rename(db, project, old, name).await?;
                gone.retain(|other| other.id != old.id);
                new.retain(|other| other.suite.name != *name);
            }
        }
    }
    Ok(gone.len() < before)
}

async fn rename(db: &mut Db, project: ProjectId, old: &Setup, name: &str) -> Result<()> {
    store::setups::rename_suite(db, old.suite_id, name).await?;
    store::coverage::rename_source(db, project, &explored(&old.suite), &explored(name)).await
}
