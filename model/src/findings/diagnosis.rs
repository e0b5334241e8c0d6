//! A culprit's guilty hunks, and the repair that undoes them.

use serde::{Deserialize, Serialize};

use crate::base::named::named;
use crate::base::text::{clip, count, fenced, printable, short, some_of};

/// The most hunks that a message spells out, and the most bytes of each.
const SPELT_OUT: usize = 5;
const PATCH_BYTES: usize = 3000;

named! {
    /// How far a diagnosis has come.
    #[derive(Default)]
    pub enum DiagnosisState {
        /// Parts of the commit are being built, or wait for an idle worker.
        #[default]
        Searching,
        /// The hunks are known, and the repair is being built and run.
        Proving,
        Done,
    }
}

/// Some changed lines that a regression needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct GuiltyHunk {
    pub path: String,
    /// The first line that it changes, as the commit numbers them.
    pub line: u32,
    /// A diff, which applies to the commit's parent.
    pub patch: String,
    /// Hunks with the same number break their cases together. From 1.
    pub cause: u32,
    pub opcodes: Vec<String>,
}

/// A change that was built and run, with which the regression's cases pass and no other gets worse.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Repair {
    /// The commit on which it was proven, and at which `git apply` takes it.
    pub base: String,
    pub patch: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DiagnosisProgress {
    pub state: DiagnosisState,
    /// How many hunks the commit has, and how many parts of it were built.
    pub hunks: u32,
    pub builds: u32,
    /// False if the budget ran out first.
    pub is_smallest: bool,
    /// Why there are no hunks, or why there is no repair.
    pub obstacle: Option<String>,
    /// The request that was opened with the repair.
    pub request: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Diagnosis {
    /// Empty until the search has ended.
    pub guilty: Vec<GuiltyHunk>,
    pub repair: Option<Repair>,
    /// Null where none is made: with no culprit, or with `explain = false`.
    #[serde(rename = "diagnosis")]
    pub progress: Option<DiagnosisProgress>,
}

/// A patch's lines as they are shown: none that only git needs, and not too many.
fn shown(patch: &str) -> Vec<String> {
    let lines = patch.split("GIT binary patch").next().unwrap_or_default().lines();
    let shown = lines.filter(|line| !["diff --git ", "index "].iter().any(|start| line.starts_with(start)));
    shown.take(200).map(|line| printable(&clip(line, 400))).collect()
}

impl GuiltyHunk {
    /// What it does to its opcodes. One of several may be there only so that another builds.
    pub fn role(&self, all: &[Self]) -> String {
        match all.iter().filter(|own| own.cause == self.cause).count() {
            0 | 1 => "breaks".into(),
            hunks => format!("is one of {hunks} hunks that together break"),
        }
    }

    /// Without the diff's header, unless that is all that it has.
    pub fn lines(&self) -> Vec<String> {
        shown(self.patch.find("\n@@ ").map_or(&self.patch, |at| &self.patch[at + 1..]))
    }
}

impl Repair {
    pub fn lines(&self) -> Vec<String> {
        shown(&self.patch)
    }
}

/// Some hunks, with all that came from the repository in code spans and fences.
pub fn hunks_as_markdown(hunks: &[GuiltyHunk]) -> String {
    let block = |own: &GuiltyHunk| {
        let (place, opcodes) =
            (fenced(&printable(&format!("{}:{}", own.path, own.line)), None), some_of(&own.opcodes, 6));
        format!(
            "\n{place} {} {}:\n\n{}\n",
            own.role(hunks),
            fenced(&opcodes, None),
            fenced(&clip(&own.lines().join("\n"), PATCH_BYTES), Some("diff"))
        )
    };
    let more = hunks.len().checked_sub(SPELT_OUT).filter(|&more| more > 0);
    hunks
        .iter()
        .take(SPELT_OUT)
        .map(block)
        .chain(more.map(|more| format!("\nAnd {}.\n", count(more, "more hunk"))))
        .collect()
}

impl Diagnosis {
    /// What is known of the hunks, in a sentence.
    pub fn headline(&self) -> Option<String> {
        let DiagnosisProgress { state, hunks, builds, is_smallest, .. } = self.progress.as_ref()?;
        let mut places: Vec<_> = self.guilty.iter().map(|own| (&own.path, own.line)).collect();
        places.sort_unstable();
        places.dedup();
        let (builds, doubt) = (
            count(*builds, "build"),
            if *is_smallest { "" } else { " The budget ran out, so this may not be the smallest set." },
        );
        Some(match state {
            DiagnosisState::Searching => {
                format!("The guilty hunks are looked for when a worker is idle: {builds} so far.")
            }
            _ if places.is_empty() => "The guilty hunks could not be looked for.".into(),
            _ => format!("{} of {hunks}, found in {builds}.{doubt}", count(places.len(), "guilty hunk")),
        })
    }

    /// What is known of the repair, in a sentence that holds nothing from the repository.
    pub fn repair_headline(&self) -> Option<String> {
        match (&self.repair, self.progress.as_ref()?.state) {
            (Some(repair), _) => Some(format!(
                "A repair is proven on {}: the cases pass, and nothing else gets worse.",
                short(&repair.base)
            )),
            (None, DiagnosisState::Proving) => {
                Some("A repair is built and run on the branch's head when a worker is idle.".into())
            }
            (None, _) => self.obstacle().filter(|_| !self.guilty.is_empty()).map(|_| "There is no repair.".into()),
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.progress.as_ref().is_some_and(|own| own.state != DiagnosisState::Done)
    }

    pub fn request(&self) -> Option<&str> {
        self.progress.as_ref()?.request.as_deref()
    }

    pub fn obstacle(&self) -> Option<&str> {
        self.progress.as_ref()?.obstacle.as_deref()
    }

    pub fn markdown(&self) -> String {
        let Some(headline) = self.headline().filter(|_| !self.guilty.is_empty()) else { return String::new() };
        let mut text = format!("\n{headline}\n{}", hunks_as_markdown(&self.guilty));
        text.extend(self.repair_headline().map(|own| format!("\n{own}\n")));
        text.extend(self.obstacle().map(|own| format!("\n{}\n", fenced(own, Some("text")))));
        let fitting = self.repair.iter().filter(|own| own.patch.len() <= SPELT_OUT * PATCH_BYTES);
        text.extend(fitting.map(|own| format!("\n{}\n", fenced(printable(&own.patch).trim_end(), Some("diff")))));
        text
    }
}
