//! `opwatch triage`, a client of the server's API.

use anyhow::Result;
use opwatch_model::base::text;
use opwatch_model::base::text::{printable, short};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::client::Server;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: Server,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the open regressions
    List,
    /// Say that someone has seen it
    Acknowledge { id: i64 },
    /// Say that the change was meant
    Intended { id: i64 },
    /// Take back either of those
    Reset { id: i64 },
    /// Link a bug, by URL or as #123
    Link { id: i64, bug: String },
    /// Add a comment
    Comment { id: i64, text: String },
    /// Build and run both ends of its range again
    Rerun { id: i64 },
    /// Make a regression's new answers the expected ones
    Accept {
        id: i64,
        reason: String,
        /// The id is a gate's
        #[arg(long)]
        gate: bool,
        /// Accept only these opcodes' answers
        #[arg(long = "opcode", value_delimiter = ',', value_name = "OPCODE")]
        opcodes: Vec<String>,
    },
    /// Take back an acceptance
    Undo { acceptance: i64 },
    /// Take back an upload, by the id of its run
    Withdraw { run: i64 },
    /// Let a gate's commit pass, whatever its runs show
    Override { gate: i64, reason: String },
    /// Have the server bisect a range
    Bisect {
        #[arg(long, value_name = "REV")]
        good: String,
        #[arg(long, value_name = "REV")]
        bad: String,
        /// Follow only these opcodes
        #[arg(long = "opcode", value_delimiter = ',', value_name = "OPCODE")]
        opcodes: Vec<String>,
        /// Stop after this many commits have been tried
        #[arg(long, value_name = "N")]
        max_builds: Option<u32>,
    },
}

impl Args {
    /// A POST when there is a body, and a GET when there is none.
    fn call(&self, path: &str, body: Option<Value>) -> Result<Value> {
        let request = match body {
            Some(body) => self.server.request(Method::POST, path)?.json(&body),
            None => self.server.request(Method::GET, path)?,
        };
        Ok(self.server.send(request)?)
    }
}

fn words<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    values.into_iter().filter_map(Value::as_str).map(printable).collect()
}

fn describe(regression: &Value) -> String {
    let opcodes = text::some_of(&words(regression["opcodes"].as_array().into_iter().flatten()), 5);
    let unblamed = if regression["stage"] == "environment" { "caused by the environment" } else { "no culprit yet" };
    let culprit = regression["culprit"].as_str().map_or(unblamed.into(), |sha| format!("broken by {}", short(sha)));
    let facts = words(["state", "triage", "bug"].map(|key| &regression[key]));
    format!("#{} {opcodes}: {culprit}; {}", regression["id"], facts.join(", "))
}

pub fn run(args: Args) -> Result<()> {
    let project = args.server.project()?;
    let (id, body) = match &args.action {
        Action::List => {
            let open = args.call(&format!("/{project}/regressions?state=open&limit=50000"), None)?;
            open["items"].as_array().into_iter().flatten().for_each(|regression| println!("{}", describe(regression)));
            if open["state"] != "done" {
                eprintln!("The newest commit is not fully tested, so there may be more.");
            }
            return Ok(());
        }
        Action::Accept { id, reason, gate, opcodes } => {
            let subject = format!("/{project}/{}/{id}", if *gate { "gates" } else { "regressions" });
            args.call(&format!("{subject}/accept"), Some(json!({ "reason": reason, "opcodes": opcodes })))?;
            let newest = args.call(&subject, None)?["acceptances"][0].take();
            let answers = text::count(newest["cases"].as_u64().unwrap_or_default(), "answer");
            println!("Accepted {answers}. To take that back: opwatch triage undo {}", newest["id"]);
            return Ok(());
        }
        Action::Undo { acceptance } => {
            args.call(&format!("/{project}/acceptances/{acceptance}/undo"), Some(json!({})))?;
            println!("Undid acceptance {acceptance}.");
            return Ok(());
        }
        Action::Withdraw { run } => {
            args.call(&format!("/{project}/runs/{run}/withdraw"), Some(json!({})))?;
            println!("Withdrew run {run}.");
            return Ok(());
        }
        Action::Override { gate, reason } => {
            args.call(&format!("/{project}/gates/{gate}/override"), Some(json!({ "reason": reason })))?;
            println!("Gate {gate} passes by your override.");
            return Ok(());
        }
        Action::Bisect { good, bad, opcodes, max_builds } => {
            args.call(
                &format!("/{project}/bisections"),
                Some(json!({ "good": good, "bad": bad, "opcodes": opcodes, "max_builds": max_builds })),
            )?;
            println!(
                "Bisecting {good}..{bad}. What it finds appears at {}/projects/{project}/regressions",
                args.server.url()
            );
            return Ok(());
        }
        Action::Acknowledge { id } => (id, json!({ "triage": "acknowledged" })),
        Action::Intended { id } => (id, json!({ "triage": "intended" })),
        Action::Reset { id } => (id, json!({ "triage": "new" })),
        Action::Link { id, bug } => (id, json!({ "bug": bug })),
        Action::Comment { id, text } => (id, json!({ "comment": text })),
        Action::Rerun { id } => (id, json!({ "rerun": true })),
    };
    println!("{}", describe(&args.call(&format!("/{project}/regressions/{id}/triage"), Some(body))?));
    Ok(())
}
