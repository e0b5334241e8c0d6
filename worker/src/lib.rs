//! Workers lease jobs over HTTP, check out, build, test and upload. They never see the database.

mod analysis;
mod bubblewrap;
mod build_cache;
mod builds;
mod client;
mod job;
mod live_logs;
pub mod machine;
mod meter;
mod order;
mod process;
mod sandbox;
mod source;
pub mod suite;
mod toolchain;
mod upkeep;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use opwatch_model::protocol::{Hello, PROTOCOL};
use reqwest::StatusCode;
use secrecy::SecretString;

pub use self::bubblewrap::{check_bubblewrap, forbids_nesting};
use self::client::{Client, ClientError};
pub use self::sandbox::sees_program;
pub use self::toolchain::fingerprint;
pub use self::upkeep::free_bytes;

/// Asks running work to stop.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicU8>);

impl Stop {
    pub fn request(&self) {
        self.0.fetch_max(1, Ordering::Relaxed);
    }

    /// Requests a stop with no grace.
    pub fn insist(&self) {
        self.0.store(2, Ordering::Relaxed);
    }

    pub fn requested(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }

    pub fn insisted(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 1
    }

    /// Sleeps, and wakes early when a stop is requested.
    pub fn sleep(&self, duration: Duration) {
        let until = Instant::now() + duration;
        while !self.requested() && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

pub struct Options {
    pub server: String,
    pub token: SecretString,
    pub name: String,
    /// Where mirrors, builds and caches are kept. One worker at a time may use it.
    pub dir: PathBuf,
    /// Other folders that a sandbox must not show, even where one of its mounts holds them.
    pub hidden: Vec<PathBuf>,
    /// How many jobs run at once.
    pub slots: u32,
    pub environment: String,
    /// What it offers besides its operating system and architecture.
    pub labels: Vec<String>,
    /// The most that cached builds may take, apart from those in use.
    pub cache_bytes: u64,
    /// How long a cache entry is kept after its last use.
    pub cache_age: Duration,
    /// How long jobs in hand go on after a stop is requested.
    pub grace: Duration,
    /// Counts each run of a build command.
    pub builds: Arc<AtomicU32>,
}

struct Worker {
    options: Options,
    client: Client,
    builds: build_cache::BuildCache,
    live_logs: live_logs::LiveLogs,
    upkeep: upkeep::Upkeep,
    /// The last try at making a sandbox failed.
    no_sandbox: AtomicBool,
    stop: Stop,
}

/// This machine's name.
pub fn hostname() -> String {
    nix::unistd::gethostname().map_or_else(|_| "worker".into(), |name| name.to_string_lossy().into_owned())
}

/// Checks that a server answers and takes a token, without leasing a job. It blocks.
pub fn check_server(server: &str, token: SecretString) -> Result<()> {
    Client::new(server, token)?.check()
}

/// Works until a stop is requested, or the server refuses this worker. It blocks.
pub fn run(mut options: Options, stop: &Stop) -> Result<()> {
    std::fs::create_dir_all(&options.dir).with_context(|| format!("can't create {}", options.dir.display()))?;
    options.dir = options.dir.canonicalize()?;
    let lock = std::fs::File::create(options.dir.join("worker.lock"))?;
    lock.try_lock().ok().with_context(|| format!("another worker is using {}", options.dir.display()))?;
    upkeep::recover(&options.dir)?;

    let hello = Hello {
        protocol: PROTOCOL,
        name: options.name.clone(),
        instance: format!("{:016x}", fastrand::u64(..)),
        slots: options.slots,
        environment: options.environment.clone(),
        labels: [std::env::consts::OS, std::env::consts::ARCH]
            .map(String::from)
            .into_iter()
            .chain(options.labels.clone())
            .collect(),
        no_sandbox: false,
    };
    let worker = Worker {
        client: Client::new(&options.server, options.token.clone())?,
        builds: build_cache::BuildCache::open(options.dir.join("builds"))?,
        live_logs: Default::default(),
        upkeep: Default::default(),
        no_sandbox: AtomicBool::default(),
        options,
        stop: stop.clone(),
    };
    // Only the server knows whether a sandbox is needed.
    let _ = worker.check_sandbox();
    std::thread::scope(|scope| {
        let slots: Vec<_> = (0..worker.options.slots).map(|_| scope.spawn(|| worker.serve(&hello))).collect();
        slots.into_iter().try_for_each(|slot| slot.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

impl Worker {
    fn serve(&self, hello: &Hello) -> Result<()> {
        while !self.stop.requested() {
            if let Err(error) = self.tidy() {
                tracing::warn!("can't take a job: {error:#}");
                self.stop.sleep(Duration::from_secs(5));
                continue;
            }
            let lease = format!("{:032x}", fastrand::u128(..));
            let hello = Hello { no_sandbox: self.no_sandbox.load(Ordering::Relaxed), ..hello.clone() };
            match self.client.lease(&hello, &lease) {
                Ok(Some(job)) => job::perform(self, &job),
                Ok(None) => {}
                Err(ClientError::Refused { status: StatusCode::PRECONDITION_FAILED, detail }) if hello.no_sandbox => {
                    self.check_sandbox().context(detail).inspect_err(|_| self.stop.request())?;
                }
                Err(error @ ClientError::Refused { .. }) => {
                    self.stop.request();
                    return Err(error.into());
                }
                Err(error) => {
                    let unread = matches!(error, ClientError::UnreadableJob(_)).then(|| error.to_string());
                    let error = anyhow::Error::from(error);
                    tracing::warn!("can't ask the server for work: {error:#}");
                    self.stop.sleep(Duration::from_secs(1));
                    // The server may have leased a job all the same.
                    self.hand_back(&lease, unread);
                }
            }
        }
        Ok(())
    }

    /// Tries to make a sandbox. The server is told the outcome with each request for a job.
    fn check_sandbox(&self) -> Result<()> {
        let checked = check_bubblewrap();
        self.no_sandbox.store(checked.is_err(), Ordering::Relaxed);
        checked
    }

    /// Gives a lease up, trying until the server answers. After a stop, it is left to run out.
    fn hand_back(&self, lease: &str, fault: Option<String>) {
        while let Err(error) = self.client.release(lease, fault.clone())
            && !matches!(error, ClientError::Refused { .. })
            && !self.stop.requested()
        {
            tracing::warn!("can't reach the server: {:#}", anyhow::Error::from(error));
            self.stop.sleep(Duration::from_secs(2));
        }
    }

    /// Takes a lock that other slots wait for, until the file is dropped.
    fn lock(&self, name: &str) -> Result<std::fs::File> {
        let file = self.lock_file(name)?;
        file.lock()?;
        Ok(file)
    }

    fn lock_file(&self, name: &str) -> Result<std::fs::File> {
        let dir = self.options.dir.join("locks");
        std::fs::create_dir_all(&dir)?;
        Ok(std::fs::File::create(dir.join(name))?)
    }
}
