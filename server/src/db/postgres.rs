//! A PostgreSQL cluster of our own, for when there is no `DATABASE_URL`.
//!
//! Every process of the cluster inherits a locked descriptor of its folder. The lock says whether
//! any of them is alive, which a process id can't after `kill -9`. The descriptor also lets the
//! unprivileged user that root runs them as reach a folder under `/root`.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use sqlx::postgres::PgConnectOptions;

pub const OLDEST_VERSION: u32 = 15;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Cluster {
    dir: PathBuf,
    bin: PathBuf,
    /// Who runs it, when we are root.
    user: Option<User>,
    socket: tempfile::TempDir,
    postmaster: Option<Child>,
}

fn options(socket: &Path) -> PgConnectOptions {
    PgConnectOptions::new_without_pgpass()
        .socket(socket)
        .port(5432)
        .username("opwatch")
        .database("postgres")
        .ssl_mode(sqlx::postgres::PgSslMode::Disable)
}

/// The process id and socket folder in a cluster's lock file, and whether it takes connections.
fn status(dir: &Path) -> Option<(Pid, PathBuf, bool)> {
    let text = fs::read_to_string(dir.join("cluster/postmaster.pid")).ok()?;
    let lines: Vec<&str> = text.lines().collect();
    let ready = lines.get(7).is_some_and(|state| state.trim() == "ready");
    Some((Pid::from_raw(lines.first()?.parse().ok()?), lines.get(4)?.into(), ready))
}

/// How to reach the cluster that another opwatch is running in `dir`.
pub fn attach(dir: &Path) -> Option<PgConnectOptions> {
    status(dir).filter(|(_, _, ready)| *ready).map(|(_, socket, _)| options(&socket))
}

/// The major version that made the cluster in `dir`, if there is one.
pub fn made_by(dir: &Path) -> Option<u32> {
    fs::read_to_string(dir.join("cluster/PG_VERSION")).ok()?.trim().parse().ok()
}

/// Where the cluster of a major version is kept once another has replaced it.
pub fn retired(dir: &Path, major: u32) -> PathBuf {
    dir.join(format!("cluster-{major}"))
}

/// Puts the cluster in `other` in the place of the one in `dir`. Neither may be running.
pub fn replace(dir: &Path, other: &Path) -> Result<()> {
    fs::rename(other.join("cluster"), dir.join("successor"))?;
    finish_replacing(dir)
}

/// Replacing takes several steps, so every start first completes one that was cut short.
pub fn finish_replacing(dir: &Path) -> Result<()> {
    if dir.join("successor").exists() {
        if let Some(major) = made_by(dir) {
            fs::rename(dir.join("cluster"), retired(dir, major))?;
        }
        fs::rename(dir.join("successor"), dir.join("cluster"))?;
        File::open(dir)?.sync_all()?;
    }
    Ok(())
}

/// Each installed copy of one of Postgres's programs, with its major version, oldest first.
pub fn installed(program: &str) -> Vec<(u32, PathBuf)> {
    let mut dirs: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    for parent in ["/usr/lib/postgresql", "/opt/homebrew/opt", "/usr/local/opt", "/usr"] {
        dirs.extend(fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path().join("bin")));
    }
    let version = |file: PathBuf| {
        let said = Command::new(&file).arg("-V").output().ok()?.stdout;
        let major: u32 = String::from_utf8_lossy(&said)
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse().ok())?;
        Some((major, file))
    };
    let files = dirs.into_iter().map(|dir| dir.join(program)).filter(|file| file.is_file());
    // Debian's wrapper only picks among the copies that are found here anyway.
    let is_wrapper = |file: &PathBuf| file.canonicalize().is_ok_and(|real| real.ends_with("pg_wrapper"));
    let mut found: Vec<_> = files.filter(|file| !is_wrapper(file)).filter_map(version).collect();
    found.sort();
    found
}

/// The version and folder of the newest installed server, or of the one that made the cluster.
pub fn find_binaries(wanted: Option<u32>) -> Result<(u32, PathBuf)> {
    let servers = installed("initdb").into_iter().filter_map(|(major, file)| Some((major, file.parent()?.to_owned())));
    let fitting = servers.filter(|(major, _)| *major >= OLDEST_VERSION && wanted.is_none_or(|wanted| wanted == *major));
    fitting.max().with_context(|| match wanted {
        Some(major) => format!("the data folder needs PostgreSQL {major}, which is not installed; install it beside any newer one, and then `opwatch upgrade-database` can move the data to that"),
        None => format!("PostgreSQL {OLDEST_VERSION} or later is not installed; install it (`apt-get install postgresql`) or set DATABASE_URL"),
    })
}

impl Cluster {
    /// Starts the cluster in `dir`, creating or recovering it first. It blocks. The caller makes
    /// sure that no other opwatch uses the folder.
    pub fn start(dir: &Path) -> Result<Self> {
        finish_replacing(dir)?;
        let made_by = made_by(dir);
        let unprivileged = || ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
        let user = Uid::effective()
            .is_root()
            .then(|| unprivileged().context("Postgres refuses root, and there is no user `postgres` or `nobody`"));
        // A socket's path must be short, so it can't be under the data folder.
        let socket = tempfile::Builder::new().prefix("opwatch-").tempdir_in("/tmp")?;
        let mut cluster = Self {
            dir: dir.to_owned(),
            bin: find_binaries(made_by)?.1,
            user: user.transpose()?,
            socket,
            postmaster: None,
        };
        fs::create_dir_all(dir)?;
        for private in [dir, cluster.socket.path()] {
            fs::set_permissions(private, fs::Permissions::from_mode(0o700))?;
            if let Some(user) = &cluster.user {
                chown(private, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
            }
        }
        if made_by.is_none() {
            cluster.create()?;
        }
        cluster.launch()?;
        Ok(cluster)
    }

    pub fn options(&self) -> PgConnectOptions {
        options(self.socket.path())
    }

    /// Starts the cluster again if it has died.
    pub fn keep_alive(&mut self) -> Result<()> {
        if self.postmaster.as_mut().is_none_or(|child| !matches!(child.try_wait(), Ok(None))) {
            tracing::warn!("the database stopped; starting it again");
            self.postmaster = None;
            self.launch()?;
        }
        Ok(())
    }

    /// Waits for the folder's lock, stopping a cluster that a killed opwatch left running.
    fn lock(&self) -> Result<File> {
        let (folder, started) = (File::open(&self.dir)?, Instant::now());
        let mut left_behind = None;
        while folder.try_lock().is_err() {
            if let Some((pid, socket, _)) =
                status(&self.dir).filter(|(_, socket, _)| UnixStream::connect(socket.join(".s.PGSQL.5432")).is_ok())
            {
                kill(pid, Signal::SIGINT)?;
                left_behind = Some(socket);
            }
            ensure!(started.elapsed() < PATIENCE, "an earlier database in {} does not stop", self.dir.display());
            std::thread::sleep(Duration::from_millis(100));
        }
        let _ = left_behind.map(fs::remove_dir);
        Ok(folder)
    }

    /// One of Postgres's programs, working on the cluster named `name`.
    fn command(&self, program: &str, name: &str) -> Result<Command> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "exec 9<&0 0</dev/null; exec \"$@\"", "sh"]).stdin(self.lock()?);
        let mut data = self.dir.join(name);
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            data = Path::new("/proc/self/fd/9").join(name);
        }
        let log = File::create(self.dir.join("log"))?;
        command.arg(self.bin.join(program)).arg("-D").arg(data).stdout(log.try_clone()?).stderr(log);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C").current_dir("/").process_group(0);
        Ok(command)
    }

    fn complaint(&self) -> String {
        let log = fs::read_to_string(self.dir.join("log")).unwrap_or_default();
        log.lines().rev().take(8).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join("\n")
    }

    fn create(&self) -> Result<()> {
        let mut initdb = self.command("initdb", "unfinished")?;
        let _ = fs::remove_dir_all(self.dir.join("unfinished"));
        let status = initdb.args(["--username=opwatch", "--auth=trust", "--encoding=UTF8", "--no-locale"]).status()?;
        ensure!(status.success(), "can't create the database:\n{}", self.complaint());
        Ok(fs::rename(self.dir.join("unfinished"), self.dir.join("cluster"))?)
    }

    fn launch(&mut self) -> Result<()> {
        let mut postgres = self.command("postgres", "cluster")?;
        for stale in [self.dir.join("cluster/postmaster.pid"), self.socket.path().join(".s.PGSQL.5432.lock")] {
            let _ = fs::remove_file(stale);
        }
        postgres.arg("-k").arg(self.socket.path()).args(["-p", "5432", "-c", "listen_addresses=", "-c", "jit=off"]);
        let (child, started) = (self.postmaster.insert(postgres.spawn()?), Instant::now());
        while attach(&self.dir).is_none() {
            if child.try_wait()?.is_some() || started.elapsed() > PATIENCE {
                bail!("can't start the database:\n{}", self.complaint());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(child) = &mut self.postmaster
            && matches!(child.try_wait(), Ok(None))
        {
            let _ = kill(Pid::from_raw(child.id() as i32), Signal::SIGINT);
            let _ = child.wait();
        }
    }
}
