//! Keeping the worker's folder in order: old caches, free space, and its own program.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use opwatch_model::protocol::{Corpus, Job};

use crate::Worker;

/// With less free space than this, no step's result is believed.
const LOW_DISK_BYTES: u64 = 64 << 20;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);

/// The folders whose entries can be made again. Builds come before the repositories that they borrow from.
const CACHES: [&str; 7] = ["builds", "workspaces", "caches", "corpora", "baselines", "repos", "locks"];

#[derive(Default)]
pub struct Upkeep {
    /// Jobs share it, and a sweep holds it alone.
    folder: RwLock<()>,
    swept: Mutex<Option<Instant>>,
}

/// Removes a folder if it is there, even where a build made it read-only.
pub fn remove_tree(dir: &Path) -> Result<()> {
    if dir.exists() && fs::remove_dir_all(dir).is_err() {
        Command::new("chmod").args(["-R", "u+rwX"]).arg(dir).status()?;
        fs::remove_dir_all(dir).with_context(|| format!("can't remove {}", dir.display()))?;
    }
    Ok(())
}

/// How long ago an entry, or anything directly in it, last changed.
fn idle_for(entry: &Path) -> Duration {
    let stamps = walkdir::WalkDir::new(entry).max_depth(1).into_iter();
    let newest = stamps.filter_map(|found| found.ok()?.metadata().ok()?.modified().ok()).max();
    newest.and_then(|newest| newest.elapsed().ok()).unwrap_or_default()
}

fn sweep(dir: &Path, caches: &[&str], kept: Duration) -> Result<usize> {
    let entries = caches.iter().flat_map(|name| fs::read_dir(dir.join(name)).into_iter().flatten());
    let mut removed = 0;
    for entry in entries {
        let path = entry?.path();
        if idle_for(&path) >= kept {
            // Moved first, so that a kill leaves no half of an entry.
            let doomed = dir.join("scratch/doomed");
            remove_tree(&doomed)?;
            fs::rename(&path, &doomed)?;
            if doomed.is_dir() {
                remove_tree(&doomed)?
            } else {
                fs::remove_file(&doomed)?
            }
            removed += 1;
        }
    }
    Ok(removed)
}

/// The space left on a folder's disk.
pub fn free_bytes(dir: &Path) -> Result<u128> {
    let disk = nix::sys::statvfs::statvfs(dir)?;
    Ok(u128::from(disk.blocks_available()) * u128::from(disk.fragment_size()))
}

impl Worker {
    /// Marks what a job uses as recent, and keeps sweeps away while the guard lasts.
    pub(crate) fn occupy(&self, job: &Job) -> RwLockReadGuard<'_, ()> {
        let (guard, dir) = (self.upkeep.folder.read().unwrap_or_else(PoisonError::into_inner), &self.options.dir);
        let mut used = vec![self.mirror_dir(job), dir.join("caches").join(&job.project)];
        if let Corpus::Archive { digest, .. } = &job.corpus {
            used.push(dir.join("corpora").join(digest));
        }
        used.extend(job.recipe.glue.iter().map(|digest| dir.join("corpora").join(digest)));
        for path in used {
            let _ = File::open(path).and_then(|folder| folder.set_modified(SystemTime::now()));
        }
        guard
    }

    /// The file of this very program, which runs suites. Once an upgrade has replaced that, it is a copy of what still runs.
    pub(crate) fn own_program(&self) -> Result<PathBuf> {
        let installed = std::env::current_exe()?;
        if installed.exists() {
            return Ok(installed);
        }
        let (_lock, copy) = (self.lock("own-program")?, self.options.dir.join("scratch/opwatch"));
        if !copy.exists() {
            // A file can't be run while a fork of this process has it open for writing, so another writes it.
            let (running, fresh) = (format!("/proc/{}/exe", std::process::id()), copy.with_extension("new"));
            ensure!(Command::new("cp").arg(running).arg(&fresh).status()?.success(), "can't copy the worker's program");
            fs::rename(fresh, &copy)?;
        }
        Ok(copy)
    }

    pub(crate) fn ensure_room(&self) -> Result<()> {
        ensure!(free_bytes(&self.options.dir)? >= LOW_DISK_BYTES.into(), "the worker's disk is full");
        Ok(())
    }

    /// While no job runs, removes old caches, or on a full disk all builds. Fails if the disk stays full.
    pub(crate) fn tidy(&self) -> Result<()> {
        let mut swept = self.upkeep.swept.lock().unwrap_or_else(PoisonError::into_inner);
        let (full, due) = (self.ensure_room().is_err(), swept.is_none_or(|at| at.elapsed() >= SWEEP_EVERY));
        if (full || due)
            && let Ok(_alone) = self.upkeep.folder.try_write()
        {
            *swept = Some(Instant::now());
            let mut removed = if full { sweep(&self.options.dir, &CACHES[..2], Duration::ZERO)? } else { 0 };
            removed += sweep(&self.options.dir, &CACHES, self.options.cache_age)?;
            if removed > 0 {
                self.builds.forget_missing();
                tracing::info!(removed, disk_full = full, "removed cache entries");
            }
        }
        self.ensure_room()
    }
}

/// Clears what an earlier worker left in its folder when it was killed.
pub fn recover(dir: &Path) -> Result<()> {
    remove_tree(&dir.join("scratch"))?;
    fs::create_dir(dir.join("scratch"))?;
    opwatch_git::clear_stale_locks(&dir.join("repos"))
}
