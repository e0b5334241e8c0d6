//! A commit's changes as single edits, any of which can be made without the others.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};

use crate::{Repo, run, text};

/// The most files of a commit that are taken apart, and the largest that is split into lines.
const MOST_FILES: usize = 1000;
const FILE_BYTES: usize = 16 << 20;

/// A file in a tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub path: Vec<u8>,
    pub mode: String,
    pub id: String,
}

impl Entry {
    pub fn is_regular(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }
}

/// A file that differs between two trees, with its lines on each side. A binary file has none.
pub struct ChangedFile {
    pub sides: [Option<Entry>; 2],
    pub lines: [Vec<Vec<u8>>; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The file is added or deleted, or has other contents that are no lines.
    Whole,
    /// It gets another name or mode.
    Entry,
    /// Some old lines give way to some new ones.
    Lines([Range<usize>; 2]),
}

pub struct Edit {
    pub file: usize,
    pub change: Change,
}

pub struct Changes {
    pub old: String,
    pub new: String,
    pub files: Vec<ChangedFile>,
    pub edits: Vec<Edit>,
    /// Each hunk's edits. A hunk has no unchanged line inside it.
    pub hunks: Vec<Range<usize>>,
}

/// What to do to a tree, by path. `None` deletes the file.
pub type Writes = BTreeMap<Vec<u8>, Option<Entry>>;

pub fn lines_of(bytes: &[u8]) -> Vec<Vec<u8>> {
    bytes.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect()
}

/// The lines of `@@ -7,2 +9 @@`, from 0.
fn ranges(header: &str) -> Option<[Range<usize>; 2]> {
    let range = |word: &str| {
        let (start, length) = word[1..].split_once(',').unwrap_or((&word[1..], "1"));
        let (start, length): (usize, usize) = (start.parse().ok()?, length.parse().ok()?);
        let start = start - usize::from(length > 0);
        Some(start..start + length)
    };
    let mut words = header.strip_prefix("@@ ")?.split(' ');
    Some([range(words.next()?)?, range(words.next()?)?])
}

/// A run of changed lines as single lines, where its two sides can be paired.
fn singly([old, new]: [Range<usize>; 2]) -> Vec<[Range<usize>; 2]> {
    let one = |side: &Range<usize>, at: usize| {
        if side.is_empty() { side.clone() } else { side.start + at..side.start + at + 1 }
    };
    let can_pair = old.len() == new.len() || old.is_empty() || new.is_empty();
    if can_pair {
        (0..old.len().max(new.len())).map(|at| [one(&old, at), one(&new, at)]).collect()
    } else {
        vec![[old, new]]
    }
}

impl Repo {
    pub fn blob(&self, id: &str) -> Result<Vec<u8>> {
        run(self.git().args(["cat-file", "blob", id]), b"")
    }

    pub fn write_blob(&self, bytes: &[u8]) -> Result<String> {
        Ok(text(self.git().args(["hash-object", "-w", "--no-filters", "--stdin"]), bytes)?.trim().to_owned())
    }

    /// The files of a commit at or under a path.
    pub fn entries(&self, sha: &str, path: &[u8]) -> Result<Vec<Entry>> {
        let listed = run(
            self.git().args(["--literal-pathspecs", "ls-tree", "-r", "-z", sha, "--"]).arg(OsStr::from_bytes(path)),
            b"",
        )?;
        let entry = |record: &[u8]| {
            let tab = record.iter().position(|&byte| byte == b'\t')?;
            let words: Vec<&str> = str::from_utf8(&record[..tab]).ok()?.split(' ').collect();
            Some(Entry {
                path: record[tab + 1..].to_vec(),
                mode: (*words.first()?).into(),
                id: (*words.last()?).into(),
            })
        };
        Ok(listed.split(|&byte| byte == 0).filter_map(entry).collect())
    }

    /// Each file that differs between two commits, on each side.
    pub(crate) fn differing(&self, old: &str, new: &str) -> Result<Vec<[Option<Entry>; 2]>> {
        let listed = run(
            self.git().args(["diff-tree", "-r", "-z", "-M", "--no-abbrev", "--ignore-submodules=none", old, new]),
            b"",
        )?;
        let (mut fields, mut found) = (listed.split(|&byte| byte == 0), Vec::new());
        while let Some(head) = fields.next().filter(|head| !head.is_empty()) {
            let words: Vec<&str> = str::from_utf8(&head[1..])?.split(' ').collect();
            let first = fields.next().context("git named no file")?;
            let second = if words[4].starts_with('R') { fields.next().context("git named no file")? } else { first };
            let side = |at: usize, path: &[u8]| {
                (words[at] != "000000").then(|| Entry {
                    path: path.to_vec(),
                    mode: words[at].into(),
                    id: words[at + 2].into(),
                })
            };
            found.push([side(0, first), side(1, second)]);
        }
        Ok(found)
    }

    /// The runs of lines that differ between two blobs. Binary ones have none.
    pub(crate) fn changed_runs(&self, old: &str, new: &str) -> Result<Vec<[Range<usize>; 2]>> {
        let flags = [
            "diff",
            "-U0",
            "--inter-hunk-context=0",
            "--diff-algorithm=myers",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
        ];
        Ok(text(self.git().args(flags).args([old, new]), b"")?.lines().filter_map(ranges).collect())
    }

    /// What `new` changes against `old`, whichever of its ancestors that is.
    pub fn changes(&self, old: &str, new: &str) -> Result<Changes> {
        let differing = self.differing(old, new)?;
        ensure!(
            differing.len() <= MOST_FILES,
            "it changes {} files, which is over the limit of {MOST_FILES}",
            differing.len()
        );
        let mut changes =
            Changes { old: old.into(), new: new.into(), files: Vec::new(), edits: Vec::new(), hunks: Vec::new() };
        for (file, sides) in differing.into_iter().enumerate() {
            let mut lines = [Vec::new(), Vec::new()];
            for (own, side) in lines.iter_mut().zip(&sides) {
                let bytes =
                    side.as_ref().filter(|side| side.is_regular()).map(|side| self.blob(&side.id)).transpose()?;
                *own = lines_of(&bytes.filter(|own| own.len() <= FILE_BYTES && !own.contains(&0)).unwrap_or_default());
            }
            let mut hunks: Vec<Vec<Change>> = Vec::new();
            match &sides {
                [Some(old), Some(new)] if old.is_regular() && new.is_regular() => {
                    hunks.extend(((&old.path, &old.mode) != (&new.path, &new.mode)).then(|| vec![Change::Entry]));
                    let is_text = old.id != new.id && lines.iter().all(|own| !own.is_empty());
                    let runs = if is_text { self.changed_runs(&old.id, &new.id)? } else { Vec::new() };
                    hunks.extend((runs.is_empty() && old.id != new.id).then(|| vec![Change::Whole]));
                    hunks.extend(runs.into_iter().map(|run| singly(run).into_iter().map(Change::Lines).collect()));
                }
                _ => hunks.push(vec![Change::Whole]),
            }
            for hunk in hunks {
                changes.hunks.push(changes.edits.len()..changes.edits.len() + hunk.len());
                changes.edits.extend(hunk.into_iter().map(|change| Edit { file, change }));
            }
            changes.files.push(ChangedFile { sides, lines });
        }
        Ok(changes)
    }

    /// The old tree with some of the edits made.
    pub fn tree_with(&self, changes: &Changes, chosen: &BTreeSet<usize>) -> Result<String> {
        let (edits, mut writes) = (Vec::from_iter(chosen.iter().map(|&at| &changes.edits[at])), Writes::new());
        for own in edits.chunk_by(|a, b| a.file == b.file) {
            let ChangedFile { sides: [old, new], lines } = &changes.files[own[0].file];
            let has = |change: Change| own.iter().any(|edit| edit.change == change);
            let made = match (old, new) {
                (Some(old), Some(new)) if old.is_regular() && new.is_regular() => {
                    let (mut bytes, mut done) = (Vec::new(), 0);
                    for edit in own {
                        let Change::Lines([gone, come]) = &edit.change else { continue };
                        bytes.extend(lines[0][done..gone.start].iter().chain(&lines[1][come.clone()]).flatten());
                        done = gone.end;
                    }
                    bytes.extend(lines[0][done..].iter().flatten());
                    let id = match own {
                        _ if has(Change::Whole) => new.id.clone(),
                        [Edit { change: Change::Entry, .. }] => old.id.clone(),
                        _ => self.write_blob(&bytes)?,
                    };
                    Some(Entry { id, ..if has(Change::Entry) { new } else { old }.clone() })
                }
                _ => new.clone(),
            };
            old.iter().for_each(|old| _ = writes.entry(old.path.clone()).or_default());
            writes.extend(made.map(|made| (made.path.clone(), Some(made))));
        }
        self.write_tree(&changes.old, &writes)
    }

    pub fn write_tree(&self, base: &str, writes: &Writes) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let git = |arguments: &[&str], input: &[u8]| {
            text(self.git().env("GIT_INDEX_FILE", folder.path().join("index")).args(arguments), input)
        };
        let record = |(path, entry): (&Vec<u8>, &Option<Entry>)| {
            let head = entry
                .as_ref()
                .map_or(format!("0 {}\t", "0".repeat(base.len())), |own| format!("{} {}\t", own.mode, own.id));
            [head.as_bytes(), path, b"\0"].concat()
        };
        git(&["read-tree", base], b"")?;
        git(&["update-index", "-z", "--index-info"], &writes.iter().flat_map(record).collect::<Vec<u8>>())?;
        Ok(git(&["write-tree"], b"")?.trim().to_owned())
    }

    /// A commit on no branch. The same arguments always give the same one.
    pub fn write_commit(&self, parent: &str, tree: &str, message: &str) -> Result<String> {
        let (date, mut command) =
            (text(self.git().args(["log", "-1", "--no-show-signature", "--format=%cI", parent]), b"")?, self.git());
        for role in ["AUTHOR", "COMMITTER"] {
            let values = [("NAME", "opwatch"), ("EMAIL", "opwatch@opwatch.invalid"), ("DATE", date.trim())];
            command.envs(values.map(|(name, value)| (format!("GIT_{role}_{name}"), value)));
        }
        Ok(text(command.args(["commit-tree", "--no-gpg-sign", "-p", parent, tree]), message.as_bytes())?
            .trim()
            .to_owned())
    }

    /// A patch from one tree to another. Where the text is no UTF-8, its files are written as binary ones are.
    pub fn patch(&self, from: &str, to: &str) -> Result<String> {
        let flags = ["diff-tree", "-r", "-p", "-M", "--binary", "--full-index", "--ignore-submodules=none", from, to];
        let as_text = String::from_utf8(run(self.git().args(flags), b"")?);
        as_text.or_else(|_| {
            text(self.git().args(["-c", "core.bigFileThreshold=0", "-c", "core.quotePath=true"]).args(flags), b"")
        })
    }
}
