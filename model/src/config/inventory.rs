//! `[[project.inventory]]`.

use std::path::PathBuf;

use serde::Deserialize;

use super::{KeyError, Suite, globs, require};
use crate::results::coverage::InventoryFormat;

/// Where a list of what an instruction set has comes from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InventorySource {
    /// Outside the repository.
    pub file: Option<PathBuf>,
    /// Prints the list. It runs in a built checkout, as a suite's tools do.
    pub command: Option<String>,
    #[serde(default)]
    pub format: InventoryFormat,
    /// Names or globs of the variants that it describes. Empty means all.
    #[serde(default)]
    pub variants: Vec<String>,
    /// The suite whose build, `tools` and `env` the command gets. The first, unless given.
    pub suite: Option<String>,
}

impl InventorySource {
    /// What it is stored and shown under.
    pub fn name(&self) -> String {
        let file = self.file.as_deref().map(|file| file.to_string_lossy().into_owned());
        self.command.clone().or(file).unwrap_or_default()
    }

    pub(super) fn check(&self, suites: &[Suite]) -> Result<(), KeyError> {
        require(self.file.is_some() != self.command.is_some(), "inventory", || {
            "an inventory takes either `file` or `command`".into()
        })?;
        globs(&self.variants).map_err(|error| ("inventory", error.to_string()))?;
        let unknown = self.suite.iter().find(|name| suites.iter().all(|suite| suite.name != **name));
        unknown
            .map_or(Ok(()), |name| Err(("inventory", format!("the inventory names no suite of the project: {name:?}"))))
    }
}
