//! Workers lease jobs over HTTP, check out, build, test and upload. They never see the database.

mod builds;
mod client;
mod job;
mod process;
mod sandbox;
mod source;
pub mod suite;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use opwatch_model::wire::{Hello, PROTOCOL};
use secrecy::SecretString;

use self::client::{Client, Refused};
pub use self::sandbox::check_bubblewrap;

/// Asks running work to stop.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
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
    /// How many jobs run at once.
    pub slots: u32,
    pub environment: String,
    /// What it offers besides its operating system and architecture.
    pub labels: Vec<String>,
    /// The most that cached builds may take, apart from those in use.
    pub cache_bytes: u64,
    /// Counts each run of a build command.
    pub builds: Arc<AtomicU32>,
}

struct Worker {
    options: Options,
    client: Client,
    stop: Stop,
}

/// This machine's name.
pub fn hostname() -> String {
    nix::unistd::gethostname().map_or_else(|_| "worker".into(), |name| name.to_string_lossy().into_owned())
}

/// Works until a stop is requested, or the server refuses this worker. It blocks.
pub fn run(mut options: Options, stop: &Stop) -> Result<()> {
    std::fs::create_dir_all(&options.dir).with_context(|| format!("can't create {}", options.dir.display()))?;
    options.dir = options.dir.canonicalize()?;
    let lock = std::fs::File::create(options.dir.join("worker.lock"))?;
    lock.try_lock().ok().with_context(|| format!("another worker is using {}", options.dir.display()))?;
    builds::remove_tree(&options.dir.join("scratch"))?;
    std::fs::create_dir(options.dir.join("scratch"))?;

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
    };
    let worker = Worker { client: Client::new(&options.server, options.token.clone())?, options, stop: stop.clone() };
    std::thread::scope(|scope| {
        let slots: Vec<_> = (0..worker.options.slots).map(|_| scope.spawn(|| worker.serve(&hello))).collect();
        slots.into_iter().try_for_each(|slot| slot.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

impl Worker {
    fn serve(&self, hello: &Hello) -> Result<()> {
        while !self.stop.requested() {
            match self.client.lease(hello) {
                Ok(Some(job)) => job::perform(self, &job),
                Ok(None) => {}
                Err(error) if error.is::<Refused>() => {
                    self.stop.request();
                    return Err(error);
                }
                Err(error) => {
                    tracing::warn!("can't ask the server for work: {error:#}");
                    self.stop.sleep(Duration::from_secs(2));
                }
            }
        }
        Ok(())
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
