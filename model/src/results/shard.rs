//! The parts into which a run is split.

use serde::{Deserialize, Serialize};

use crate::base::digest;

/// One of the parts that together make a suite's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    /// From 0.
    pub index: u16,
    pub of: u16,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, of: 1 };
    /// The most shards of one run.
    pub const MOST: u16 = 256;

    /// Whether a file or an input belongs to this shard. It does so at every commit.
    pub fn holds(self, name: &str) -> bool {
        self.of == 1 || u128::from_le_bytes(digest::digest([name])) % u128::from(self.of) == u128::from(self.index)
    }
}

impl std::str::FromStr for Shard {
    type Err = String;

    /// Reads `2/4`, which counts from 1.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(nth, of)| Some((nth.parse::<u16>().ok()?, of.parse().ok()?)));
        let valid = numbers.filter(|&(nth, of)| (1..=of).contains(&nth) && of <= Self::MOST);
        let shard = valid.map(|(nth, of)| Self { index: nth - 1, of });
        shard.ok_or(format!("a shard is K/N, with K from 1 to N and N at most {}", Self::MOST))
    }
}
