//! The client of a server's API.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use backon::{BlockingRetryable, ExponentialBuilder};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::protocol::DATABASE_DOWN;
use opwatch_worker::Stop;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(clap::Args)]
pub struct Server {
    /// The server's URL
    #[arg(long = "server", value_name = "URL", env = "OPWATCH_SERVER", default_value = DEFAULT_URL, global = true)]
    url: String,
    /// An access token
    #[arg(long, env = "OPWATCH_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// The project [default: the server's only one]
    #[arg(long, global = true)]
    project: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The server is down, restarting or busy, which may pass.
    #[error(transparent)]
    Unavailable(anyhow::Error),
    /// The server is there, so its address is right, but its database is not.
    #[error("{DATABASE_DOWN}")]
    DatabaseDown,
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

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
    pub fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ApiError> {
        let read = |response: Response| Ok((response.status(), response.bytes()?));
        let (status, body) = request.send().and_then(read).map_err(|error| {
            let cause = format!("can't reach {}", self.url());
            let lasting = error.is_builder() || error.is_redirect();
            let error = anyhow::Error::new(error.without_url()).context(cause);
            if lasting { ApiError::Failed(error) } else { ApiError::Unavailable(error) }
        })?;
        if status.is_success() {
            return Ok(serde_json::from_slice(if status == StatusCode::NO_CONTENT { b"null" } else { &body })
                .with_context(|| format!("{} answered {status}, but not as opwatch does", self.url()))?);
        }
        let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
        let cause = problem["detail"].as_str().map_or(format!("the server answered {status}"), |text| clip(text, 2000));
        if status == StatusCode::SERVICE_UNAVAILABLE && cause == DATABASE_DOWN {
            return Err(ApiError::DatabaseDown);
        }
        if status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status) {
            return Err(ApiError::Unavailable(anyhow!(cause)));
        }
        Err(anyhow!(cause).into())
    }

    /// The project named, or else the server's only one.
    pub fn project(&self) -> Result<String, ApiError> {
        if let Some(name) = &self.project {
            return Ok(name.clone());
        }
        let list: Value = self.send(self.request(Method::GET, "")?.timeout(Duration::from_secs(30)))?;
        let projects = list["items"].as_array().into_iter().flatten();
        match &projects.filter_map(|project| project["name"].as_str()).map(printable).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            names => Err(anyhow!("choose a project with --project: {}", names.join(", ")).into()),
        }
    }
}

/// Tries again while the server is unavailable, until the deadline.
pub fn patiently<T>(deadline: Instant, stop: &Stop, attempt: impl FnMut() -> Result<T, ApiError>) -> Result<T> {
    outlasting(deadline, deadline, stop, attempt)
}

/// Tries again until `deadline` while the server's database is down, and until `patience` while the
/// server is unavailable in another way, which may be due to a wrong address or config.
pub fn outlasting<T>(
    patience: Instant,
    deadline: Instant,
    stop: &Stop,
    attempt: impl FnMut() -> Result<T, ApiError>,
) -> Result<T> {
    let may_pass = |error: &ApiError| match error {
        ApiError::Unavailable(_) => Instant::now() < patience,
        ApiError::DatabaseDown => true,
        ApiError::Failed(_) => false,
    };
    let (left, own_stop) = (move || deadline.saturating_duration_since(Instant::now()), stop.clone());
    let first = Duration::from_millis(200);
    let done = attempt
        .retry(
            ExponentialBuilder::new().with_min_delay(first).with_max_delay(Duration::from_secs(5)).without_max_times(),
        )
        .sleep(move |pause: Duration| own_stop.sleep(pause.min(left())))
        .when(|error| may_pass(error) && !left().is_zero() && !stop.requested())
        .notify(|error, pause| {
            if pause == first {
                eprintln!("{}; trying again", printable(&error.to_string()));
            }
        })
        .call();
    anyhow::ensure!(done.is_ok() || !stop.requested(), "interrupted");
    Ok(done?)
}

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7878";

pub const DEFAULT_URL: &str = "http://127.0.0.1:7878";
