//! `opwatch import`: a results file of an existing CI, printed or uploaded.

use std::collections::BTreeMap;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use opwatch_corpus::formats::report;
use opwatch_corpus::formats::report::Results;
use opwatch_corpus::{FILE_BYTES, File};
use opwatch_git::Repo;
use opwatch_model::base::text::{count, printable, short, thousands};
use opwatch_model::results::shard::Shard;
use opwatch_worker::Stop;
use reqwest::Method;
use reqwest::header::CONTENT_ENCODING;
use serde_json::Value;

use crate::support::client::{Server, patiently};

/// For one upload, and the server's storing of it.
const UPLOAD_TIME: Duration = Duration::from_secs(15 * 60);

#[derive(clap::Args)]
pub struct Args {
    /// lit's JSON, JUnit XML, a DejaGnu .sum, TAP, or the output of Automake's `make check` or of `check --json`; - is standard input
    file: PathBuf,
    /// Print the file's cases, and upload nothing
    #[arg(long)]
    dry_run: bool,
    /// Print one JSON object a line for each case, or after an upload the server's reply
    #[arg(long)]
    json: bool,
    /// The suite [default: the project's only one that takes uploads]
    #[arg(long)]
    suite: Option<String>,
    /// The commit that was tested: a revision of this working tree, or a full id
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    commit: String,
    /// The file is part K of N, from 1
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Seconds for which a server that is down is tried again
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    patience: u32,
    #[command(flatten)]
    server: Server,
}

fn bytes(path: &Path) -> Result<Vec<u8>> {
    if path != "-" {
        return File { path: path.to_owned(), name: "".into() }.bytes();
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn run(args: Args, stop: &Stop) -> Result<()> {
    let name = if args.file == Path::new("-") { "standard input".into() } else { args.file.to_string_lossy() };
    let bytes = bytes(&args.file)?;
    let results = report::read(&bytes, &name)?;
    let incomplete = results.incomplete.iter().map(|cause| format!("{name} is incomplete: {cause}"));
    for warning in incomplete.chain(results.notes.iter().map(|note| format!("{name}: {note}"))) {
        eprintln!("warning: {}", printable(&warning));
    }
    if args.dry_run { print(results, args.json) } else { upload(&args, &bytes, stop) }
}

/// With `json` the totals go to standard error.
fn print(results: Results, json: bool) -> Result<()> {
    let (format, mut statuses) = (results.format, BTreeMap::<_, u64>::new());
    let mut out = BufWriter::new(std::io::stdout().lock());
    for line in results.lines() {
        *statuses.entry(line.status).or_default() += 1;
        let text = match &*line.variant {
            _ if json => serde_json::to_string(&line)?,
            "" => printable(&format!("{}: {}", line.status, line.input)),
            variant => printable(&format!("{}: {} ({variant})", line.status, line.input)),
        };
        writeln!(out, "{text}")?;
    }
    let parts: Vec<String> = statuses.iter().map(|(status, tests)| format!("{} {status}", thousands(*tests))).collect();
    let totals = format!("{format}: {}: {}", count(statuses.values().sum::<u64>(), "result"), parts.join(", "));
    out.flush()?;
    let mut out: Box<dyn Write> = if json { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
    Ok(writeln!(out, "{}", totals.trim_end_matches([':', ' ']))?)
}

fn upload(args: &Args, bytes: &[u8], stop: &Stop) -> Result<()> {
    let given = Some(args.commit.to_lowercase()).filter(|id| opwatch_git::is_id(id));
    let commit = given.or_else(|| Repo::open(".").resolve(&args.commit)).with_context(|| {
        format!("{:?} is no revision of this folder; give the commit's full id with --commit", args.commit)
    })?;
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes)?;
    let (packed, server) = (packed.finish()?, &args.server);
    let shard = args.shard.map(|shard| format!("{}/{}", shard.index + 1, shard.of));
    let reply: Value = patiently(Instant::now() + Duration::from_secs(args.patience.into()), stop, || {
        let request = server.request(Method::POST, &format!("/{}/commits/{commit}/results", server.project()?))?;
        let request = request.query(&[("suite", args.suite.as_deref()), ("shard", shard.as_deref())]);
        server.send(request.header(CONTENT_ENCODING, "gzip").body(packed.clone()).timeout(UPLOAD_TIME))
    })?;
    ensure!(reply["state"].is_string(), "{} did not answer as opwatch does", server.url());
    let (cases, commit) = (count(reply["cases"].as_u64().unwrap_or(0), "case"), short(&commit));
    let said = match reply["state"].as_str() {
        _ if args.json => reply.to_string(),
        Some("waiting") => format!("Kept {cases} until {commit} is pushed."),
        Some("duplicate") => format!("The server already has this file for {commit}."),
        _ => format!("Stored {cases} for {commit}."),
    };
    Ok(writeln!(std::io::stdout(), "{said}")?)
}
