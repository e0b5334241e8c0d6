//! Building commits.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use opwatch_corpus::Exit;
use opwatch_git::Tag;
use opwatch_model::protocol::{BuildMode, Job, LOG_BYTES, NOT_CACHED, Work};

use crate::build_cache::Record;
use crate::process::{self, Excess, Limits};
use crate::sandbox::{Step, StepSandbox};
use crate::source::{BuildError, entry_inside};
use crate::upkeep::remove_tree;
use crate::{Stop, Worker};

/// A build that only says it was killed or out of space is believed this many times.
pub const EXCUSED_ATTEMPTS: u32 = 3;

/// A cache entry, which stays in the cache while this is held.
pub struct Build {
    pub place: PathBuf,
    pub record: Record,
    /// It was built just now.
    pub built: bool,
    _in_use: File,
}

fn digest(tags: &[Tag]) -> String {
    if tags.is_empty() {
        String::new()
    } else {
        opwatch_model::digest_hex(tags.iter().flat_map(|(name, id)| [name, id]))
    }
}

impl Worker {
    /// The fingerprint of what a job's build and some more commands may use of this machine.
    pub(crate) fn toolchain(&self, job: &Job, commands: &[&str]) -> String {
        let hidden: Vec<PathBuf> = self.options.hidden.iter().chain([&self.options.dir]).cloned().collect();
        crate::fingerprint(&job.recipe, commands, &hidden)
    }

    /// The job's build, from the cache or made now. An error is the worker's fault, not the commit's.
    pub(crate) fn build(&self, job: &Job, scratch: &Path, stop: &Stop) -> Result<Build> {
        let name = opwatch_model::digest_hex([&job.project, &job.commit, &job.recipe.key(), &self.options.environment]);
        let place = self.builds.place(&name);
        let _deciding = self.lock(&format!("make-{name}"))?;
        let in_use = self.lock_file(&format!("use-{name}"))?;
        in_use.lock_shared()?;
        let compiles = job.recipe.build.is_some() || job.recipe.prebuilt.is_some();
        let fingerprint = || if compiles { self.toolchain(job, &[]) } else { String::new() };
        let toolchain = std::cell::LazyCell::new(fingerprint);
        let limits = serde_json::json!([job.recipe.timeout, job.recipe.limits]).to_string();
        let usable = |record: &Record| -> Result<bool> {
            // Any build may steer a search, but blame needs both commits built alike.
            let must_match = record.failure.is_some() || matches!(job.work, Work::Repeat { beside: Some(_), .. });
            let matches =
                || anyhow::Ok(record.toolchain == *toolchain && record.tags == digest(&self.client.tags(job)?));
            let fits = job.build == BuildMode::Any || job.build == BuildMode::Clean && record.clean;
            let as_limited = record.failure.is_none() || record.limits == limits;
            Ok(job.build == BuildMode::Cached || fits && as_limited && (!must_match || matches()?))
        };
        if let Some(record) = self.builds.record(&name)
            && usable(&record)?
        {
            self.builds.mark_used(&name)?;
            return Ok(Build { place, record, built: false, _in_use: in_use });
        }
        if job.build == BuildMode::Cached && compiles {
            let record = Record { failure: Some(NOT_CACHED.into()), ..Record::default() };
            return Ok(Build { place, record, built: false, _in_use: in_use });
        }

        in_use.lock()?;
        self.builds.remove(&name)?;
        let (toolchain, tags) = (toolchain.clone(), self.client.tags(job)?);
        let mut record = match self.make(job, &tags, &place, scratch, stop) {
            Err(BuildError::Commit(cause)) => Record { failure: Some(cause), clean: true, ..Record::default() },
            Err(error) => {
                remove_tree(&place)?;
                return Err(error.into());
            }
            Ok(record) => record,
        };
        if record.failure.is_some() {
            remove_tree(&place)?;
            fs::create_dir_all(&place)?;
        }
        record.toolchain = if fingerprint() == toolchain { toolchain } else { "changed during the build".into() };
        (record.limits, record.tags) = (limits, digest(&tags));
        self.builds.add(&name, &mut record)?;
        in_use.lock_shared()?;
        self.builds.evict(self.options.cache_bytes, |name| {
            let lock = self.lock_file(&format!("use-{name}"))?;
            Ok(lock.try_lock().is_ok().then_some(lock))
        })?;
        Ok(Build { place, record, built: job.recipe.build.is_some(), _in_use: in_use })
    }

    fn make(&self, job: &Job, tags: &[Tag], place: &Path, scratch: &Path, stop: &Stop) -> Result<Record, BuildError> {
        let recipe = &job.recipe;
        if recipe.incremental && job.build == BuildMode::Any {
            let (workspace, _lock) = self.free_workspace(job)?;
            let clean = !workspace.exists();
            let record = self.compile(job, tags, &workspace, scratch, stop)?;
            if record.failure.is_none() {
                self.keep(job, tags, &workspace, place)?;
                return Ok(Record { clean, ..record });
            }
            // Leftovers of another commit may be the cause, so only a fresh checkout's failure counts.
            if clean {
                return Ok(record);
            }
        }
        if recipe.keep.is_empty() {
            return self.compile(job, tags, place, scratch, stop);
        }
        let workspace = scratch.join("workspace");
        let record = self.compile(job, tags, &workspace, scratch, stop)?;
        if record.failure.is_none() {
            self.keep(job, tags, &workspace, place)?;
        }
        Ok(record)
    }

    fn project_caches(&self, job: &Job) -> PathBuf {
        self.options.dir.join("caches").join(&job.project)
    }

    /// The folder of a job's caches. An isolated job's is a copy, which ends with it.
    pub(crate) fn caches(&self, job: &Job, scratch: &Path) -> PathBuf {
        if job.isolated { scratch.join("caches") } else { self.project_caches(job) }
    }

    /// A tree that earlier incremental builds left, and that no other slot is using.
    fn free_workspace(&self, job: &Job) -> Result<(PathBuf, File)> {
        let recipe = opwatch_model::digest_hex([&job.project, &job.recipe.key(), &self.options.environment]);
        for name in (0..self.options.slots).map(|slot| format!("{recipe}-{slot}")) {
            let lock = self.lock_file(&format!("workspace-{name}"))?;
            if lock.try_lock().is_ok() {
                return Ok((self.options.dir.join("workspaces").join(name), lock));
            }
        }
        bail!("every workspace is in use")
    }

    /// Makes a cache entry of a workspace: a fresh checkout, and the built paths that are to be kept.
    fn keep(&self, job: &Job, tags: &[Tag], workspace: &Path, place: &Path) -> Result<(), BuildError> {
        let copy = |from: PathBuf, to: PathBuf| -> Result<()> {
            let status = Command::new("cp").arg("-a").arg(&from).arg(to).status()?;
            ensure!(status.success(), "can't copy {}", from.display());
            Ok(())
        };
        if job.recipe.keep.is_empty() {
            fs::create_dir_all(place)?;
            copy(workspace.join("tree"), place.join("tree"))?;
            copy(workspace.join("git"), place.join("git"))?;
        }
        self.check_out(job, tags, place)?;
        for path in &job.recipe.keep {
            let (from, to) = (entry_inside(&workspace.join("tree"), path)?, entry_inside(&place.join("tree"), path)?);
            if from.symlink_metadata().is_ok() {
                match to.symlink_metadata() {
                    Ok(old) if old.is_dir() => remove_tree(&to)?,
                    Ok(_) => fs::remove_file(&to)?,
                    Err(_) => {}
                }
                fs::create_dir_all(to.parent().unwrap_or(place))?;
                copy(from, to)?;
            }
        }
        Ok(())
    }

    /// Checks the commit out in `place`, and runs `prebuilt`, or else `build`.
    fn compile(
        &self,
        job: &Job,
        tags: &[Tag],
        place: &Path,
        scratch: &Path,
        stop: &Stop,
    ) -> Result<Record, BuildError> {
        let recipe = &job.recipe;
        let mut record = Record { clean: true, ..Record::default() };
        if let Err(error) = self.check_out(job, tags, place) {
            remove_tree(place)?;
            return Err(error);
        }
        let caches = &self.caches(job, scratch);
        if job.isolated && !caches.exists() && self.project_caches(job).exists() {
            // Another build may be changing them. What can't be copied is only built again.
            Command::new("cp").arg("-a").arg(self.project_caches(job)).arg(caches).output()?;
        }
        for (script, is_build) in [(&recipe.prebuilt, false), (&recipe.build, true)] {
            let Some(script) = script else { continue };
            let tmp = tempfile::tempdir_in(scratch)?;
            let readable = vec![place.join("git"), self.mirror_dir(job).join("objects")];
            let (worker_dir, tree) = (&self.options.dir, &place.join("tree"));
            let (hidden, network, glue) = (&self.options.hidden, recipe.network, self.glue(job, tmp.path())?);
            let sandbox = StepSandbox {
                job,
                own_program: &self.own_program()?,
                worker_dir,
                hidden,
                tree,
                scratch: tmp.path(),
                caches,
                readable,
                glue,
                network,
                gpus: false,
            };
            self.options.builds.fetch_add(is_build.into(), Ordering::Relaxed);
            let (output, logs) = (Excess::DropMiddle(LOG_BYTES / 2), self.live_logs.of(job));
            logs.build.add(format!("$ {script}\n").as_bytes());
            let Step { finished, overrun } = sandbox.run_script(
                script,
                &Limits {
                    timeout: recipe.timeout,
                    output,
                    merge_stderr: true,
                    grace: Duration::ZERO,
                    stop,
                    live: Some(&logs.build),
                },
            )?;
            let log = finished.out();
            record.log += &format!("$ {script}\n{log}");
            if finished.exit == Exit::Code(0) {
                record.failure = None;
                break;
            }
            if overrun.is_none() {
                self.rule_out_own_fault(job, finished.exit, &log)?;
            }
            let how = overrun.unwrap_or_else(|| format!("failed: {}", finished.exit));
            record.failure = Some(format!("the {} command {how}", if is_build { "build" } else { "prebuilt" }));
        }
        Ok(record)
    }

    /// Fails when a step may have failed because of this machine, so that the job is tried again.
    pub(crate) fn rule_out_own_fault(&self, job: &Job, exit: Exit, log: &str) -> Result<()> {
        self.ensure_room()?;
        // The signal that stops the worker may have reached the step too.
        ensure!(!self.stop.requested(), process::Interrupted);
        ensure!(!log.starts_with("bwrap: "), "the sandbox could not start: {}", log.trim());
        if job.attempt < EXCUSED_ATTEMPTS {
            ensure!(!log.contains("No space left on device"), "the step ran out of disk space");
            ensure!(
                exit.signal() != Some(9) && !log.contains("Killed signal terminated"),
                "the step was killed, perhaps for lack of memory"
            );
        }
        Ok(())
    }
}
