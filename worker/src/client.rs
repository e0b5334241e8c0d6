//! The worker's side of the HTTP protocol.

use std::time::Duration;

use anyhow::Context;
use opwatch_git::{Remote, Tag};
use opwatch_model::protocol::{Hello, Job, LEASE_HEADER, LargeFileRequest, LogEnds, Receipt, Release, Submodule};
use reqwest::StatusCode;
use reqwest::blocking::{RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The server turned the request down, and would do so again.
    #[error("the server refused ({status}): {detail}")]
    Refused { status: StatusCode, detail: String },
    /// The server is busy or has failed, which may pass.
    #[error("the server answered {status}: {detail}")]
    Unavailable { status: StatusCode, detail: String },
    #[error(transparent)]
    Unreachable(#[from] reqwest::Error),
    #[error("the worker can't read its job ({0}); run the same opwatch release as the server")]
    UnreadableJob(serde_json::Error),
}

type Result<T> = std::result::Result<T, ClientError>;

pub struct Client {
    http: reqwest::blocking::Client,
    base: String,
    token: SecretString,
    loopback: bool,
}

impl Client {
    pub fn new(server: &str, token: SecretString) -> anyhow::Result<Self> {
        let url = reqwest::Url::parse(server).with_context(|| format!("{server:?} is not a URL"))?;
        let loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let builder = reqwest::blocking::Client::builder()
            .timeout(Duration::from_secs(900))
            .connect_timeout(Duration::from_secs(10));
        let http = if loopback { builder.no_proxy() } else { builder }.build()?;
        Ok(Self { http, base: format!("{}/worker/v1", server.trim_end_matches('/')), token, loopback })
    }

    fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.bearer_auth(self.token.expose_secret()).send()?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem: serde_json::Value = response.json().unwrap_or_default();
        let detail = problem["detail"].as_str().unwrap_or("no reason given").to_owned();
        if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS {
            return Err(ClientError::Refused { status, detail });
        }
        Err(ClientError::Unavailable { status, detail })
    }

    fn on_job(&self, job: &Job, action: &str) -> RequestBuilder {
        self.http.post(format!("{}/jobs/{}/{action}", self.base, job.lease))
    }

    /// Renews a lease that can't exist. Only a worker's token gets as far as being told so.
    fn knock(&self) -> Result<Response> {
        self.send(self.http.post(format!("{}/jobs/none/renew", self.base)).timeout(Duration::from_secs(10)))
    }

    /// Whether the server, or its database, can't be reached just now.
    pub fn is_down(&self) -> bool {
        matches!(self.knock(), Err(ClientError::Unavailable { .. } | ClientError::Unreachable(_)))
    }

    pub fn check(&self) -> anyhow::Result<()> {
        match self.knock() {
            Err(ClientError::Refused { status: StatusCode::GONE, .. }) => Ok(()),
            Err(error) => Err(error.into()),
            Ok(_) => anyhow::bail!("what answers there is no opwatch server"),
        }
    }

    /// Waits a moment for a job.
    pub fn lease(&self, hello: &Hello, lease: &str) -> Result<Option<Job>> {
        let request = self.http.post(format!("{}/lease", self.base)).header(LEASE_HEADER, lease).json(hello);
        let reply = self.send(request.timeout(Duration::from_secs(30)))?.bytes()?;
        serde_json::from_slice(&reply).map_err(ClientError::UnreadableJob)
    }

    /// Keeps a lease. It is refused with 410 once the job is no longer this worker's.
    pub fn renew(&self, job: &Job, logs: &LogEnds) -> Result<()> {
        self.send(self.on_job(job, "renew").json(logs).timeout(Duration::from_secs(10))).map(drop)
    }

    pub fn release(&self, lease: &str, fault: Option<String>) -> Result<()> {
        self.send(
            self.http
                .post(format!("{}/jobs/{lease}/release", self.base))
                .timeout(Duration::from_secs(10))
                .json(&Release { fault }),
        )
        .map(drop)
    }

    pub fn submodules(&self, job: &Job) -> Result<Vec<Submodule>> {
        Ok(self.send(self.on_job(job, "submodules").json(&job.commit))?.json()?)
    }

    pub fn tags(&self, job: &Job) -> Result<Vec<Tag>> {
        Ok(self.send(self.on_job(job, "tags").json(&job.commit))?.json()?)
    }

    pub fn large_file(&self, job: &Job, wanted: &LargeFileRequest) -> Result<Response> {
        self.send(self.on_job(job, "large-file").json(wanted))
    }

    pub fn corpus(&self, job: &Job, digest: &str) -> Result<Response> {
        self.send(self.on_job(job, "corpus").json(digest))
    }

    /// Refused with 409 when the server doesn't know the run that the upload differs from.
    pub fn upload(&self, job: &Job, body: Vec<u8>) -> Result<Receipt> {
        Ok(self.send(self.on_job(job, "result").body(body))?.json()?)
    }

    /// The server's mirror of a project.
    pub fn remote(&self, project: &str) -> Remote {
        let header = format!("Authorization: Bearer {}", self.token.expose_secret());
        let remote = Remote::new(&format!("{}/git/{project}", self.base))
            .with("http.extraHeader", header)
            .with("protocol.version", "2");
        if self.loopback { remote.with("http.proxy", "") } else { remote }
    }
}
