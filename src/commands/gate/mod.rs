//! `opwatch gate`: asks a server whether a commit breaks an instruction, and waits for the answer.

pub mod outputs;

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use backon::{BackoffBuilder, ExponentialBuilder};
use opwatch_git::Repo;
use opwatch_model::findings::gate::{GateState, Verdict};
use opwatch_worker::Stop;
use reqwest::Method;
use serde_json::json;

use self::outputs::Outputs;
use crate::support::client::{Server, outlasting, patiently};
use crate::support::print::Progress;

/// For one request, during which the server may have to fetch the commit.
const REQUEST_TIME: Duration = Duration::from_secs(5 * 60);

#[derive(clap::Args)]
pub struct Args {
    /// A revision of this working tree, or a full id or ref that the project's repository has
    #[arg(value_name = "REV", default_value = "HEAD")]
    commit: String,
    /// The branch or revision that it is to be merged into [default: the first watched branch]
    #[arg(long, value_name = "REV")]
    against: Option<String>,
    /// Seconds after which there is no verdict
    #[arg(long, value_name = "SECONDS", default_value_t = 7200)]
    timeout: u32,
    /// Seconds for which a server that is down at the start is tried again
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    patience: u32,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    server: Server,
}

#[derive(serde::Deserialize)]
struct Gate {
    id: i64,
    #[serde(flatten)]
    verdict: Verdict,
}

/// What the server is asked about. A ref that isn't known here may be one of the forge's.
fn commit(revision: &str) -> Result<String> {
    let local = (!revision.starts_with("refs/")).then(|| Repo::open(".").resolve(revision)).flatten();
    ensure!(local.is_some() || revision != "HEAD", "this folder is no git working tree; name the commit to test");
    Ok(local.unwrap_or(revision.into()))
}

/// Keeps the server's latest answer in `latest`.
fn wait(args: &Args, stop: &Stop, latest: &mut Verdict) -> Result<()> {
    let (server, started) = (&args.server, Instant::now());
    let deadline = started + Duration::from_secs(args.timeout.into());
    let left = || deadline.saturating_duration_since(Instant::now());
    let ask = |request: reqwest::blocking::RequestBuilder| {
        server.send::<Gate>(request.timeout(left().clamp(Duration::from_secs(1), REQUEST_TIME)))
    };
    let against = args.against.as_deref().filter(|against| !against.is_empty());
    let body = json!({ "commit": commit(&args.commit)?, "against": against });
    let patience = started + Duration::from_secs(args.patience.into());
    let (path, mut gate) = outlasting(patience, deadline, stop, || {
        let gates = format!("/{}/gates", server.project()?);
        let gate = ask(server.request(Method::POST, &gates)?.json(&body))?;
        Ok((format!("{gates}/{}", gate.id), gate))
    })?;
    let (mut progress, longest) = (Progress::new(), Duration::from_secs(3));
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_factor(1.5);
    let mut pauses = pauses.with_max_delay(longest).without_max_times().build();
    loop {
        *latest = gate.verdict;
        if latest.state != GateState::Pending {
            return Ok(());
        }
        progress.step(outputs::inert(&latest.headline()));
        let late = format!("no answer came within {} s", args.timeout);
        ensure!(!left().is_zero(), "{late}: {}", latest.reason);
        stop.sleep(pauses.next().unwrap_or(longest).min(left()));
        ensure!(!stop.requested(), "interrupted");
        let answer = patiently(deadline, stop, || ask(server.request(Method::GET, &path)?));
        gate = if left().is_zero() { answer.context(late)? } else { answer? };
    }
}

pub fn run(args: Args, stop: &Stop) -> Result<u8> {
    let mut verdict = Verdict::empty();
    if let Err(error) = wait(&args, stop, &mut verdict) {
        (verdict.state, verdict.reason) = (GateState::NoVerdict, format!("{error:#}"));
    }
    if args.json {
        writeln!(std::io::stdout(), "{}", serde_json::to_string(&verdict)?)?;
    }
    args.outputs.deliver(&verdict, args.json)
}
