//! `opwatch triage`, a client of the server's API.

use anyhow::{Context, Result, bail};
use opwatch_model::text::{printable, short};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// The server's URL
    #[arg(long, env = "OPWATCH_SERVER", default_value = crate::serve::DEFAULT_URL, global = true)]
    server: String,
    /// A token with the scope `triage`
    #[arg(long, env = "OPWATCH_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// The project [default: the server's only one]
    #[arg(long, global = true)]
    project: Option<String>,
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
        let (client, url) = (
            reqwest::blocking::Client::builder().timeout(None).build()?,
            format!("{}/api/v1/projects{path}", self.server.trim_end_matches('/')),
        );
        let request = body.map_or_else(|| client.get(&url), |body| client.post(&url).json(&body));
        let response = self.token.iter().fold(request, |request, token| request.bearer_auth(token)).send();
        let response =
            response.with_context(|| format!("can't reach {}", opwatch_git::without_credentials(&self.server)))?;
        let status = response.status();
        let reply: Value =
            response.json().with_context(|| format!("the server answered {status}, and not with JSON"))?;
        if !status.is_success() {
            bail!("{}", reply["detail"].as_str().unwrap_or(status.as_str()));
        }
        Ok(reply)
    }

    fn project(&self) -> Result<String> {
        if let Some(name) = &self.project {
            return Ok(name.clone());
        }
        match &words(self.call("", None)?["items"].as_array().into_iter().flatten().map(|project| &project["name"]))[..]
        {
            [only] => Ok(only.clone()),
            names => bail!("choose a project with --project: {}", names.join(", ")),
        }
    }
}

fn words<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    values.into_iter().filter_map(Value::as_str).map(printable).collect()
}

fn describe(regression: &Value) -> String {
    let opcodes = opwatch_model::text::some_of(&words(regression["opcodes"].as_array().into_iter().flatten()), 5);
    let culprit =
        regression["culprit"].as_str().map_or("no culprit yet".into(), |sha| format!("broken by {}", short(sha)));
    let facts = words(["state", "triage", "bug"].map(|key| &regression[key]));
    format!("#{} {opcodes}: {culprit}; {}", regression["id"], facts.join(", "))
}

pub fn run(args: Args) -> Result<()> {
    let project = args.project()?;
    let (id, body) = match &args.action {
        Action::List => {
            let open = args.call(&format!("/{project}/regressions?state=open&limit=50000"), None)?;
            open["items"].as_array().into_iter().flatten().for_each(|regression| println!("{}", describe(regression)));
            return Ok(());
        }
        Action::Bisect { good, bad, opcodes, max_builds } => {
            args.call(
                &format!("/{project}/bisections"),
                Some(json!({ "good": good, "bad": bad, "opcodes": opcodes, "max_builds": max_builds })),
            )?;
            println!(
                "Bisecting {good}..{bad}. What it finds appears at {}/projects/{project}/regressions",
                args.server.trim_end_matches('/')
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
