//! The builds that a worker has kept, and which of them go when they take too much room.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::Result;
use hashlink::LinkedHashMap;
use serde::{Deserialize, Serialize};

use crate::upkeep::remove_tree;

/// Written last, so an entry without one is incomplete. Its time is that of the entry's last use.
const RECORD: &str = "record.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// Why the build failed, if it did.
    pub failure: Option<String>,
    pub log: String,
    pub clean: bool,
    /// The [`crate::Worker::toolchain`] under which it was built.
    #[serde(default)]
    pub toolchain: String,
    /// The tags that its checkout had, as a digest, or nothing if it had none.
    #[serde(default)]
    pub tags: String,
    /// A build that failed is tried again under other limits.
    #[serde(default)]
    pub limits: String,
    /// The size of the entry.
    pub bytes: u64,
}

/// The size of each entry, least recently used first. With it, a job reads no entry but its own.
#[derive(Default)]
struct Index {
    sizes: LinkedHashMap<String, u64>,
    total: u64,
}

impl Index {
    fn push(&mut self, name: &str, bytes: u64) {
        self.total = self.total + bytes - self.sizes.insert(name.to_owned(), bytes).unwrap_or(0);
    }

    fn remove(&mut self, name: &str) {
        self.total -= self.sizes.remove(name).unwrap_or(0);
    }
}

pub struct BuildCache {
    dir: PathBuf,
    index: Mutex<Index>,
}

impl BuildCache {
    /// Reads the entries of a folder that nobody else is using, and removes the incomplete ones.
    pub fn open(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir)?;
        let (cache, mut entries) = (Self { dir, index: Mutex::default() }, Vec::new());
        for entry in fs::read_dir(&cache.dir)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            match cache.record(&name) {
                Some(record) => {
                    entries.push((cache.place(&name).join(RECORD).metadata()?.modified()?, name, record.bytes));
                }
                None => cache.remove(&name)?,
            }
        }
        entries.sort();
        entries.into_iter().for_each(|(_, name, bytes)| cache.index().push(&name, bytes));
        Ok(cache)
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn place(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn record(&self, name: &str) -> Option<Record> {
        serde_json::from_slice(&fs::read(self.place(name).join(RECORD)).ok()?).ok()
    }

    pub fn mark_used(&self, name: &str) -> Result<()> {
        self.index().sizes.to_back(name);
        Ok(File::open(self.place(name).join(RECORD))?.set_modified(SystemTime::now())?)
    }

    /// Completes the entry whose files are in place.
    pub fn add(&self, name: &str, record: &mut Record) -> Result<()> {
        record.bytes = size(&self.place(name)) + record.log.len() as u64;
        self.index().push(name, record.bytes);
        Ok(fs::write(self.place(name).join(RECORD), serde_json::to_vec(record)?)?)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.index().remove(name);
        let _ = fs::remove_file(self.place(name).join(RECORD));
        remove_tree(&self.place(name))
    }

    /// Stops counting the entries that something else has removed.
    pub fn forget_missing(&self) {
        let mut index = self.index();
        index.sizes.retain(|name, _| self.place(name).exists());
        index.total = index.sizes.values().sum();
    }

    /// Removes the entries used longest ago until the rest fit the limit. `claim` gives a guard that
    /// keeps others away from an entry, or nothing while the entry is in use.
    pub fn evict<G>(&self, limit: u64, claim: impl Fn(&str) -> Result<Option<G>>) -> Result<()> {
        loop {
            let index = self.index();
            let mut unused = index.sizes.keys().take_while(|_| index.total > limit);
            let oldest = unused.find_map(|name| Some((name.clone(), claim(name).transpose()?)));
            let Some((name, guard)) = oldest else { return Ok(()) };
            drop(index);
            let _guard = guard?;
            self.remove(&name)?;
        }
    }
}

fn size(dir: &Path) -> u64 {
    walkdir::WalkDir::new(dir).into_iter().filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::time::Duration;

    use super::*;

    const MIB: u64 = 1 << 20;

    fn filled(dir: &Path, names: &[&str]) -> BuildCache {
        let cache = BuildCache::open(dir.to_owned()).unwrap();
        for (name, age) in names.iter().zip(1..) {
            fs::create_dir(cache.place(name)).unwrap();
            File::create(cache.place(name).join("tool")).unwrap().set_len(MIB).unwrap();
            cache.add(name, &mut Record::default()).unwrap();
            let written = SystemTime::UNIX_EPOCH + Duration::from_secs(age);
            File::open(cache.place(name).join(RECORD)).unwrap().set_modified(written).unwrap();
        }
        cache
    }

    /// Leaves room for so many entries, and returns those that were looked at.
    fn shrink(cache: &BuildCache, entries: u64, in_use: &str) -> Vec<String> {
        let asked = RefCell::new(Vec::new());
        let claim = |name: &str| {
            asked.borrow_mut().push(name.to_owned());
            Ok((name != in_use).then_some(()))
        };
        cache.evict(entries * MIB + MIB / 2, claim).unwrap();
        asked.into_inner()
    }

    fn left(dir: &Path) -> Vec<String> {
        let entries = walkdir::WalkDir::new(dir).min_depth(1).max_depth(1).sort_by_file_name();
        entries.into_iter().map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect()
    }

    #[test]
    fn the_least_recently_used_go_first_and_no_other_is_looked_at() {
        let dir = tempfile::tempdir().unwrap();
        let cache = filled(dir.path(), &["a", "b", "c", "d"]);
        assert!(shrink(&cache, 4, "").is_empty());
        cache.mark_used("a").unwrap();
        assert_eq!(shrink(&cache, 3, "b"), ["b", "c"]);
        assert_eq!(left(dir.path()), ["a", "b", "d"]);
        shrink(&cache, 0, "d");
        assert_eq!(left(dir.path()), ["d"]);
    }

    #[test]
    fn a_restart_keeps_the_order_and_drops_what_is_incomplete() {
        let dir = tempfile::tempdir().unwrap();
        filled(dir.path(), &["c", "b", "a"]).mark_used("c").unwrap();
        fs::create_dir(dir.path().join("half")).unwrap();
        assert_eq!(shrink(&BuildCache::open(dir.path().to_owned()).unwrap(), 2, ""), ["b"]);
        assert_eq!(left(dir.path()), ["a", "c"]);
    }

    #[test]
    fn what_a_sweep_removed_takes_no_room() {
        let dir = tempfile::tempdir().unwrap();
        let cache = filled(dir.path(), &["a", "b", "c"]);
        fs::remove_dir_all(cache.place("c")).unwrap();
        cache.forget_missing();
        assert!(shrink(&cache, 2, "").is_empty());
    }
}
