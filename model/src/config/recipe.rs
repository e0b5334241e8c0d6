//! What decides how a commit is built.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Sandbox;
use super::limits::Limits;
use super::suite::Suite;

/// Tells builds and tools where the project's glue is.
pub const GLUE_VARIABLE: &str = "OPWATCH_GLUE";

/// The part of a project's config that decides what a build produces. Suites with the same recipe
/// share their builds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub build: Option<String>,
    pub prebuilt: Option<String>,
    /// The digest of the server's snapshot of the glue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub glue: Option<String>,
    pub sandbox: Sandbox,
    pub env: BTreeMap<String, String>,
    pub mounts: Vec<PathBuf>,
    pub caches: Vec<String>,
    pub network: bool,
    pub submodules: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_lfs: bool,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(default, skip_serializing_if = "Limits::is_default")]
    pub limits: Limits,
    pub incremental: bool,
    pub keep: Vec<String>,
}

impl Recipe {
    /// Whether a suite's tool must be one that this made, and not the machine's own.
    pub fn makes_tool_of(&self, suite: &Suite) -> bool {
        let has_own_path = self.env.contains_key("PATH") || suite.env.contains_key("PATH");
        !has_own_path && (self.build.is_some() || self.prebuilt.is_some())
    }
}
