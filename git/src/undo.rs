//! Undoing some edits of an older commit on a later one, in which their lines may have moved.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use crate::edits::{Change, ChangedFile, Changes, Entry, Writes, lines_of};
use crate::{Repo, run};

/// How many lines on either side may be needed to tell a block's new place from a look-alike.
const CONTEXT: usize = 3;

type Lines = Vec<Vec<u8>>;

/// Where some lines are, once some runs of lines have changed, unless they are among those.
fn shifted(runs: &[[Range<usize>; 2]], own: &Range<usize>) -> Option<Range<usize>> {
    let overlaps = |old: &Range<usize>| old.start < own.end && own.start < old.end;
    let before = runs.iter().rfind(|[old, _]| old.end <= own.start);
    let start = before.map_or(own.start, |[old, new]| own.start - old.end + new.end);
    runs.iter().all(|[old, _]| !overlaps(old)).then_some(start..start + own.len())
}

/// The one place of `now` that has some lines of `then`. A gap is found by the lines around it.
fn sought(then: &Lines, own: &Range<usize>, now: &Lines) -> Option<Range<usize>> {
    let mut margins = (0..=CONTEXT).flat_map(|lines| [(lines, lines), (lines, 0), (0, lines)]);
    margins.find_map(|(before, after)| {
        let block = then
            .get(own.start.checked_sub(before)?..own.end + after)
            .filter(|block| block.concat().trim_ascii().len() > 8)?;
        let mut places =
            now.windows(block.len()).enumerate().filter(|(_, lines)| *lines == block).map(|(at, _)| at + before);
        places.next().filter(|_| places.next().is_none()).map(|start| start..start + own.len())
    })
}

/// The files of the later commit that are being edited: each with its lines, and what is to replace some.
type Edited = BTreeMap<Vec<u8>, (Entry, Lines, Vec<(Range<usize>, Lines)>)>;

impl Repo {
    /// A file of `from`, under the name that `head` has for it.
    fn follow(&self, from: &str, own: &Entry, head: &str) -> Result<Option<Entry>> {
        if let Some(same) = self.entries(head, &own.path)?.into_iter().find(|entry| entry.path == own.path) {
            return Ok(Some(same));
        }
        Ok(self.differing(from, head)?.into_iter().find(|[old, _]| old.as_ref() == Some(own)).and_then(|[_, new]| new))
    }

    /// The one file of `head` that holds the longest of some lines.
    fn holder(&self, head: &str, lines: &[Vec<u8>]) -> Result<Option<Entry>> {
        let Some(line) =
            lines.iter().map(|line| line.trim_ascii()).max_by_key(|line| line.len()).filter(|line| line.len() > 8)
        else {
            return Ok(None);
        };
        let listed = run(self.git().args(["grep", "-I", "-l", "-z", "-F", "-f", "-", head]), line).unwrap_or_default();
        let names: Vec<&[u8]> = listed.split(|&byte| byte == 0).filter_map(|name| name.get(head.len() + 1..)).collect();
        Ok(if let [only] = names[..] { self.entries(head, only)?.pop() } else { None })
    }

    /// Notes where a run of changed lines is now. Says whether it was found.
    fn place_lines(
        &self,
        file: &ChangedFile,
        [old, new]: &[Range<usize>; 2],
        now: Option<&Entry>,
        head: &str,
        edited: &mut Edited,
    ) -> Result<bool> {
        let (then, around) = (&file.lines[1], new.start.saturating_sub(usize::from(new.is_empty()))..new.end);
        let mut place = |entry: Entry, runs: Option<Vec<[Range<usize>; 2]>>| -> Result<bool> {
            let lines = lines_of(&self.blob(&entry.id)?);
            let Some(range) = runs.and_then(|runs| shifted(&runs, new)).or_else(|| sought(then, new, &lines)) else {
                return Ok(false);
            };
            let is_there = lines.get(range.clone()) == Some(&then[new.clone()]);
            let own = edited.entry(entry.path.clone()).or_insert((entry, lines, Vec::new()));
            own.2.extend(is_there.then(|| (range, file.lines[0][old.clone()].to_vec())));
            Ok(is_there)
        };
        if let Some((now, own)) = now.filter(|own| own.is_regular()).zip(file.sides[1].as_ref())
            && place(now.clone(), Some(self.changed_runs(&own.id, &now.id)?))?
        {
            return Ok(true);
        }
        self.holder(head, &then[around])?.filter(Entry::is_regular).map_or(Ok(false), |other| place(other, None))
    }

    /// What undoes some edits on `head`, or else what stands in the way.
    pub fn undo(&self, changes: &Changes, chosen: &BTreeSet<usize>, head: &str) -> Result<Result<Writes, String>> {
        let (mut writes, mut edited, mut renamed) = (Writes::new(), Edited::new(), Vec::new());
        let edits: Vec<_> = chosen.iter().map(|&at| &changes.edits[at]).collect();
        for own in edits.chunk_by(|a, b| a.file == b.file) {
            let file @ ChangedFile { sides: [old, new], .. } = &changes.files[own[0].file];
            let name = new.iter().chain(old).map(Entry::name).next().unwrap_or_default();
            let now = match (old, new) {
                (_, Some(new)) => self.follow(&changes.new, new, head)?,
                (old, None) => {
                    old.as_ref().map(|old| self.entries(head, &old.path)).transpose()?.and_then(|mut own| own.pop())
                }
            };
            let mut runs: Vec<[Range<usize>; 2]> = Vec::new();
            for edit in own {
                match (&edit.change, runs.last_mut()) {
                    (Change::Lines([gone, come]), Some([old, new]))
                        if (old.end, new.end) == (gone.start, come.start) =>
                    {
                        (old.end, new.end) = (gone.end, come.end)
                    }
                    (Change::Lines(run), _) => runs.push(run.clone()),
                    (Change::Whole, _) if now.as_ref().map(|own| &own.id) == new.as_ref().map(|own| &own.id) => {
                        let path = now.iter().chain(old).map(|own| own.path.clone()).next().unwrap_or_default();
                        writes.insert(path.clone(), old.clone().map(|own| Entry { path, ..own }));
                    }
                    (Change::Entry, _) if let Some(both) = now.clone().zip(old.clone()) => renamed.push(both),
                    _ => return Ok(Err(format!("{name} has changed since"))),
                }
            }
            for run in &runs {
                if !self.place_lines(file, run, now.as_ref(), head, &mut edited)? {
                    return Ok(Err(format!("the lines at {name}:{} have changed since", run[1].start + 1)));
                }
            }
        }
        for (path, (entry, mut lines, mut splices)) in edited {
            splices.sort_by_key(|(range, _)| (range.start, range.end));
            if splices.windows(2).any(|pair| pair[0].0.end > pair[1].0.start) {
                return Ok(Err(format!("the lines of {} have been moved into one another", entry.name())));
            }
            splices.into_iter().rev().for_each(|(range, with)| drop(lines.splice(range, with)));
            writes.insert(path, Some(Entry { id: self.write_blob(&lines.concat())?, ..entry }));
        }
        for (now, old) in renamed {
            let id = writes.insert(now.path, None).flatten().map_or(now.id, |own| own.id);
            writes.insert(old.path.clone(), Some(Entry { id, ..old }));
        }
        Ok(Ok(writes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit(repo: &Repo, parent: &str, path: &str, lines: &[String]) -> String {
        let id = repo.write_blob(lines.concat().as_bytes()).unwrap();
        let file = Entry { path: path.into(), mode: "100644".into(), id };
        let writes = [(b"table".to_vec(), None), (file.path.clone(), Some(file))].into_iter().collect();
        repo.write_commit(parent, &repo.write_tree(parent, &writes).unwrap(), "A step").unwrap()
    }

    #[test]
    fn undoing_some_edits_where_their_lines_have_moved_leaves_just_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::ensure_bare(&folder.path().join("repo"), "").unwrap();
        let empty = crate::text(repo.git().arg("mktree"), b"").unwrap();
        let identity = ["-c", "user.name=a", "-c", "user.email=a@opwatch.invalid", "commit-tree", empty.trim()];
        let root = crate::text(repo.git().args(identity), b"Start").unwrap();
        let read = |tree: &str, path: &str| {
            String::from_utf8(repo.blob(&repo.entries(tree, path.as_bytes()).unwrap()[0].id).unwrap()).unwrap()
        };
        for seed in 0..12 {
            let (mut random, end) = (fastrand::Rng::with_seed(seed), ["\n", "\r\n"][seed as usize % 2]);
            let old: Vec<String> = (0..60).map(|at| format!("the old line {at}{end}")).collect();
            let mut new = old.clone();
            for at in (5..55).rev().step_by(5) {
                let (gone, come) = (random.usize(..3), random.usize(..3));
                new.splice(at..at + gone, (0..come).map(|own| format!("the new line {at}.{own}{end}")));
            }
            let good = commit(&repo, root.trim(), "table", &old);
            let bad = commit(&repo, &good, "table", &new);
            let (name, lead) = (if seed % 3 == 0 { "renamed" } else { "table" }, format!("a later line{end}"));
            let head = commit(&repo, &bad, name, &[vec![lead.clone()], new.clone()].concat());

            let changes = repo.changes(&good, &bad).unwrap();
            let all: BTreeSet<usize> = (0..changes.edits.len()).collect();
            assert_eq!(read(&repo.tree_with(&changes, &all).unwrap(), "table"), new.concat());
            let is_chosen = |&at: &usize| matches!(&changes.edits[at].change, Change::Lines([old, _]) if (old.start + 1) / 5 % 2 == 0);
            let (undone, kept): (BTreeSet<usize>, BTreeSet<usize>) = all.into_iter().partition(is_chosen);
            let repaired = repo.write_tree(&head, &repo.undo(&changes, &undone, &head).unwrap().unwrap()).unwrap();
            assert_eq!(
                read(&repaired, name),
                lead + &read(&repo.tree_with(&changes, &kept).unwrap(), "table"),
                "{seed}"
            );
        }
    }
}
