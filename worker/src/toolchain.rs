//! Noticing that the programs on a machine have changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use opwatch_model::config::Recipe;

/// These change whenever a package or a library does.
const INDEXES: [&str; 4] =
    ["/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/lib/apk/db/installed", "/etc/ld.so.cache"];

/// The endings of glue that is given to an interpreter, and so may not be executable.
const SCRIPTS: [&str; 8] = ["sh", "py", "pl", "rb", "js", "awk", "cmake", "mk"];

/// The most files of one mount that are looked at.
const MOUNT_FILES: usize = 200_000;

/// The programs and scripts that a shell command names by their whole paths.
fn named_in(command: &str) -> impl Iterator<Item = PathBuf> {
    let words = command.split(|c: char| c.is_whitespace() || "\"'=:;|&<>()`".contains(c)).map(Path::new);
    let runs = |path: &&Path| {
        path.extension().is_some_and(|ending| SCRIPTS.iter().any(|script| ending == *script))
            || path.metadata().is_ok_and(|file| file.mode() & 0o111 != 0)
    };
    words.filter(|path| path.is_absolute()).filter(runs).map(Path::to_owned)
}

/// A digest of the names, sizes and times of all that a recipe and some more commands may use from
/// outside the checkout: the programs on `PATH`, the packages, the mounts, and what they name.
/// Nothing under `hidden` counts.
pub fn fingerprint(recipe: &Recipe, commands: &[&str], hidden: &[PathBuf]) -> String {
    let search_path = crate::sandbox::search_path(recipe);
    let programs = std::env::split_paths(&search_path).filter(|dir| dir.is_absolute()).map(|dir| (dir, 1));
    let mounts = recipe.mounts.iter().map(|mount| (mount.clone(), usize::MAX));
    let hidden: Vec<PathBuf> = hidden.iter().filter_map(|dir| dir.canonicalize().ok()).collect();
    let listed = programs.chain(mounts).flat_map(|(dir, depth)| {
        // Whole paths sort as their last parts do, and need no parsing.
        let walk =
            walkdir::WalkDir::new(dir).max_depth(depth).sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
        let walk = walk.into_iter();
        let shown =
            walk.filter_entry(|entry| entry.file_name() != ".git" && !hidden.iter().any(|dir| dir == entry.path()));
        shown.flatten().take(MOUNT_FILES).map(walkdir::DirEntry::into_path)
    });
    let scripts = recipe.build.iter().chain(&recipe.prebuilt).chain(recipe.env.values()).map(String::as_str);
    let named = scripts.chain(commands.iter().copied()).flat_map(named_in);
    opwatch_model::digest_hex(listed.chain(named).chain(INDEXES.map(PathBuf::from)).filter_map(|path| {
        let file = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
        Some(format!("{} {} {}.{}", path.display(), file.len(), file.mtime(), file.mtime_nsec()))
    }))
}
