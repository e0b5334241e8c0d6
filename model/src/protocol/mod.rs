//! What workers and the server say to each other. `docs/workers.md` describes the exchange.

use std::io::Write;

use serde::{Deserialize, Serialize};

use crate::base::ids::RunId;
use crate::base::named::named;
use crate::base::text::{clip, printable};
use crate::config::{Recipe, Suite};
use crate::findings::audit::Audit;
use crate::findings::inquiry::Question;
use crate::isa::fields::Fields;
use crate::plan::Analysis;
use crate::results::case::{CaseKey, CaseResult};
use crate::results::coverage::Inventory;
use crate::results::shard::Shard;

/// A worker and a server work together only when they agree on this.
pub const PROTOCOL: u32 = 2;

/// A lease that is not renewed for this long is lost.
pub const LEASE_SECONDS: u64 = 60;

/// The header in which a worker that asks for a job names the lease.
pub const LEASE_HEADER: &str = "opwatch-lease";

/// The most that is kept of a log.
pub const LOG_BYTES: usize = 512 << 10;

/// The most that is sent of a log that is still growing.
pub const LIVE_LOG_BYTES: usize = 16 << 10;

/// The most that is kept of an input, an expectation or an answer.
pub const TEXT_BYTES: usize = 8 << 10;

/// Why a job that may not build did not run.
pub const NOT_CACHED: &str = "its build is no longer cached";

/// What a server says with a 503 that is due to its database. Such an outage is waited out.
pub const DATABASE_DOWN: &str = "The database is down, busy or full. Try again in a moment.";

/// A worker asking for a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub name: String,
    /// Random, and new at each start. Leases of an earlier instance are given up at once.
    pub instance: String,
    pub slots: u32,
    /// The worker's own account of its compilers and libraries. A new one is a boundary in history.
    pub environment: String,
    /// What it offers to the suites that ask for it.
    #[serde(default)]
    pub labels: Vec<String>,
    /// It can't make a sandbox, and so is refused if any of its projects needs one.
    #[serde(default)]
    pub no_sandbox: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub lease: String,
    /// How many earlier attempts were lost or had to be given up.
    pub attempt: u32,
    pub project: String,
    pub commit: String,
    /// Names the suite, in this database and no other. Uploads for one suite can be differences.
    pub suite_id: String,
    pub recipe: Recipe,
    pub suite: Suite,
    pub corpus: Corpus,
    pub build: BuildMode,
    pub work: Work,
    pub shard: Shard,
    /// No watched branch holds the commit, so the job may not write to any cache.
    pub isolated: bool,
    /// Asks where the cases are written. It is the digest of the places that the server holds.
    pub places: Option<String>,
}

named! {
    /// Which builds a job may use.
    pub enum BuildMode {
        /// Any cached build, or a new one that may be incremental.
        Any,
        /// Only one from a fresh checkout.
        Clean,
        /// A new one from a fresh checkout, whatever is cached.
        Fresh,
        /// Only one that is cached. Without it, the run does not happen.
        Cached,
    }
}

/// Where a job's corpus is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "kebab-case")]
pub enum Corpus {
    /// In the checkout.
    Checkout { path: String },
    /// In another commit.
    Commit { commit: String, path: String },
    /// In an archive that the server holds.
    Archive { digest: String, path: String },
    /// An inquiry's cases, as CSV.
    Table { text: String },
}

impl Corpus {
    /// Where one of its files is in the repository, if it is there.
    pub fn path_in_repo(&self, file: &str) -> Option<String> {
        let (Self::Checkout { path } | Self::Commit { path, .. }) = self else { return None };
        Some(match path.trim_end_matches('/') {
            "." | "" => file.to_owned(),
            folder if folder.ends_with(file) => folder.to_owned(),
            folder => format!("{folder}/{file}"),
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case")]
pub enum Work {
    /// Run every case.
    All,
    /// Run some cases once, and report their outcomes.
    Only(Selection),
    /// Run some cases or all of them once, on a commit that is in no history.
    Trial { only: Option<Selection> },
    /// Run some cases several times, and report how often each failed.
    Repeat {
        selection: Selection,
        times: u32,
        /// Do the same on this commit first, with both built under one toolchain.
        beside: Option<Beside>,
    },
    /// Say how these answers of a later build differ from the right ones.
    Explain { case_results: Vec<CaseResult> },
    Analysis {
        analysis: Analysis,
        /// For an audit: the examples of the findings that stand.
        again: Vec<Question>,
    },
}

/// The older of a job's two commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Beside {
    pub commit: String,
    pub corpus: Corpus,
    /// How it was built before and where that put the tool, for use if it does not run in the job's way.
    pub own_way: Option<Box<(Recipe, Suite)>>,
}

/// Some of a suite's cases.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub keys: Vec<CaseKey>,
    /// The files in which they were first seen. They may have moved since.
    pub files: Vec<String>,
}

named! {
    /// How a run ended.
    pub enum Ending {
        Done,
        BuildFailed,
        /// The suite could not be run: its corpus is wrong, a tool is missing, or time ran out.
        SuiteFailed,
        /// The tool hung on no input, or a program that it needs is missing. The run is tried again.
        CouldNotRun,
        Cancelled,
        /// A maintainer took an upload back.
        Withdrawn,
    }
}

/// The first line of an upload. Each later line is an [`Entry`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub ending: Ending,
    /// Why the run did not happen.
    pub reason: String,
    /// The run that the entries are differences from. Without one they are complete.
    pub base: Option<RunId>,
    /// The build was made from a fresh checkout.
    pub clean: bool,
    /// This job ran the build command, and did not find the build cached.
    pub built: bool,
    pub seconds: f32,
    pub build_log: String,
    pub tool_log: String,
    /// What became of the older commit, in a job that has two.
    #[serde(default)]
    pub older: Option<OlderRun>,
    /// The digest of where the cases are written, if the job asked.
    #[serde(default)]
    pub places: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OlderRun {
    pub clean: bool,
    pub built: bool,
    /// This many entries, the first, are its own.
    pub entries: usize,
}

impl Report {
    /// The report of a run that did not happen.
    pub fn not_run(ending: Ending, reason: String) -> Self {
        let (build_log, tool_log, older, places) = Default::default();
        Self {
            ending,
            reason,
            base: None,
            clean: false,
            built: false,
            seconds: 0.0,
            build_log,
            tool_log,
            older,
            places,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    /// Uploads that wait for their commits are stored with this tag.
    #[serde(rename = "verdict")]
    CaseResult(CaseResult),
    /// The base run had this case, and this one doesn't.
    Removed(CaseKey),
    Tally {
        key: CaseKey,
        failures: u32,
        unsteady: bool,
        /// A digest of its first answer.
        answer: u64,
        /// Its first run timed out.
        #[serde(default)]
        hung: bool,
        /// Its first run.
        #[serde(default)]
        first: Option<CaseResult>,
    },
    /// Where the cases of a file are written, as each one's key and line.
    Places {
        file: String,
        lines: Vec<(CaseKey, u32)>,
    },
    /// What an analysis job found to exist.
    Inventory(Inventory),
    /// What exploration learned of one opcode and its other encodings.
    Fields(Learned),
    Audit(Audit),
}

/// The fields of one opcode's family under one variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learned {
    pub variant: String,
    pub family: String,
    /// The corpus writes an encoding as one number, which decides how its bits are numbered.
    pub word: bool,
    pub fields: Fields,
}

/// The reply to an upload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub run: RunId,
}

/// The ends of a job's logs so far, which a worker sends when it renews the lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogEnds {
    pub build: String,
    pub tool: String,
}

/// A worker handing a job back, through no fault of the commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    /// What went wrong. `None` when the worker is only stopping.
    pub fault: Option<String>,
}

/// A submodule's commit, which the project's mirror now holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submodule {
    pub path: String,
    pub commit: String,
}

/// A worker asking for the content of a file in Git LFS.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LargeFileRequest {
    /// A commit of the project.
    pub commit: String,
    /// The path of its submodule, if that is what has the file.
    pub submodule: Option<String>,
    pub oid: String,
}

named! {
    /// What a token allows. Each also allows reading its project.
    pub enum Scope {
        Read,
        /// Asking for gates, and uploading results files.
        Ci,
        Triage,
        Worker,
        Admin,
    }
}

impl Scope {
    pub fn allows(self, needed: Self) -> bool {
        self == needed || self == Self::Admin || needed == Self::Read
    }
}

impl Entry {
    /// Writes it as one line.
    pub fn write(&self, out: &mut dyn Write) -> std::io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        out.write_all(b"\n")
    }
}

/// The most places that are reported for a case.
const LOCATIONS: usize = 20;

impl CaseResult {
    /// Cuts its outcome's texts to the size that is stored.
    pub fn storable(mut self) -> Self {
        for text in [&mut self.outcome.expected, &mut self.outcome.observed, &mut self.outcome.note] {
            *text = printable(&clip(text, TEXT_BYTES));
        }
        self.locations.truncate(LOCATIONS);
        self
    }

    /// Whether [`Self::storable`] is sure to leave it as it is.
    pub fn is_storable(&self) -> bool {
        let fits = |text: &&String| text.len() <= TEXT_BYTES && !text.contains(char::is_control);
        let texts = [&self.outcome.expected, &self.outcome.observed, &self.outcome.note];
        texts.iter().all(fits) && self.locations.len() <= LOCATIONS
    }
}
