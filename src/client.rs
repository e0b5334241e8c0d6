//! The client of a server's API.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use opwatch_model::base::text::{clip, printable};
use opwatch_worker::Stop;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(clap::Args)]
pub struct Server {
    /// The server's URL
    #[arg(long = "server", value_name = "URL", env = "OPWATCH_SERVER", default_value = crate::serve::DEFAULT_URL, global = true)]
    url: String,
    /// An access token
    #[arg(long, env = "OPWATCH_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// The project [default: the server's only one]
    #[arg(long, global = true)]
    project: Option<String>,
}

/// A failure that may pass: the server is down, restarting or busy.
#[derive(Debug)]
pub struct Unavailable(String);

impl std::fmt::Display for Unavailable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

impl Server {
    /// Without a password, and so fit to print.
    pub fn url(&self) -> String {
        opwatch_git::without_credentials(self.url.trim_end_matches('/'))
    }

    /// A request to a path under `/api/v1/projects`. It has no timeout.
    pub fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let client = reqwest::blocking::Client::builder().timeout(None).connect_timeout(Duration::from_secs(10));
        let request =
            client.build()?.request(method, format!("{}/api/v1/projects{path}", self.url.trim_end_matches('/')));
        Ok(self.token.iter().fold(request, |request, token| request.bearer_auth(token.trim())))
    }

    /// The reply's JSON, or the server's reason for refusing.
    pub fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let read = |response: Response| Ok((response.status(), response.bytes()?));
        let (status, body) = request.send().and_then(read).map_err(|error| {
            let cause = format!("can't reach {}", self.url());
            let lasting = error.is_builder() || error.is_redirect();
            let error = anyhow::Error::new(error.without_url());
            if lasting { error.context(cause) } else { error.context(Unavailable(cause)) }
        })?;
        if status.is_success() {
            return serde_json::from_slice(if status == StatusCode::NO_CONTENT { b"null" } else { &body })
                .with_context(|| format!("{} answered {status}, but not as opwatch does", self.url()));
        }
        let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
        let cause = problem["detail"].as_str().map_or(format!("the server answered {status}"), |text| clip(text, 2000));
        if status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status) {
            bail!(Unavailable(cause));
        }
        bail!(cause)
    }

    /// The project named, or else the server's only one.
    pub fn project(&self) -> Result<String> {
        if let Some(name) = &self.project {
            return Ok(name.clone());
        }
        let list: Value = self.send(self.request(Method::GET, "")?.timeout(Duration::from_secs(30)))?;
        let projects = list["items"].as_array().into_iter().flatten();
        match &projects.filter_map(|project| project["name"].as_str()).map(printable).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            names => bail!("choose a project with --project: {}", names.join(", ")),
        }
    }
}

/// Tries again while the server is [`Unavailable`], until the deadline.
pub fn patiently<T>(deadline: Instant, stop: &Stop, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut pause = Duration::from_millis(200);
    loop {
        let left = || deadline.saturating_duration_since(Instant::now());
        match attempt() {
            Err(error) if error.is::<Unavailable>() && !left().is_zero() => {
                if pause < Duration::from_millis(400) {
                    eprintln!("{}; trying again", printable(&error.to_string()));
                }
                stop.sleep(pause.min(left()));
                anyhow::ensure!(!stop.requested(), "interrupted");
                pause = (pause * 2).min(Duration::from_secs(5));
            }
            done => return done,
        }
    }
}
