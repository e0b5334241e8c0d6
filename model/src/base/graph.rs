//! A repository's commit graph.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

/// A commit's number within its project. Every parent has a lower number than its children.
pub type Commit = u32;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Every commit's parents in one list, and where each commit's end.
    parents: Vec<Commit>,
    ends: Vec<u32>,
    /// For each commit, the oldest of the stretch up to it in which each is the only parent of the next.
    starts: Vec<Commit>,
}

impl Graph {
    /// Adds a commit whose parents are already there.
    pub fn push(&mut self, parents: &[Commit]) -> Commit {
        let commit = self.len();
        assert!(parents.iter().all(|&parent| parent < commit), "parents come before their children");
        self.parents.extend(parents);
        let goes_on = matches!(parents, [parent] if parent + 1 == commit);
        self.starts.push(if goes_on { self.starts[commit as usize - 1] } else { commit });
        self.ends.push(self.parents.len() as u32);
        commit
    }

    pub fn len(&self) -> Commit {
        self.ends.len() as Commit
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn parents(&self, commit: Commit) -> &[Commit] {
        let start = commit.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        &self.parents[start as usize..self.ends[commit as usize] as usize]
    }

    /// The commit, its first parent, and so on back to a root.
    pub fn first_parents(&self, commit: Commit) -> impl Iterator<Item = Commit> + '_ {
        std::iter::successors(Some(commit), |&commit| self.parents(commit).first().copied())
    }

    /// The commits and all their ancestors.
    pub fn reachable(&self, heads: impl IntoIterator<Item = Commit>) -> RoaringBitmap {
        let (mut seen, mut front): (RoaringBitmap, Vec<Commit>) = (RoaringBitmap::new(), heads.into_iter().collect());
        while let Some(commit) = front.pop() {
            let start = self.starts[commit as usize];
            if !seen.contains(start) {
                front.extend(self.parents(start));
            }
            seen.insert_range(start..=commit);
        }
        seen
    }

    /// Whether `old` is `new` or one of its ancestors.
    pub fn is_ancestor(&self, old: Commit, new: Commit) -> bool {
        old <= new && (self.starts[new as usize] <= old || self.descendants(old, new)[(new - old) as usize])
    }

    /// For each commit from `old` to `new`, whether it is `old` or descends from it.
    fn descendants(&self, old: Commit, new: Commit) -> Vec<bool> {
        let mut marks = vec![true];
        for commit in old + 1..=new {
            marks.push(self.parents(commit).iter().any(|&parent| parent >= old && marks[(parent - old) as usize]));
        }
        marks
    }

    /// The line of descent from `old` (left out) to `new`, oldest first. It keeps to first parents
    /// wherever they lead to `old`. `None` unless `old` is an ancestor of `new`.
    pub fn path(&self, old: Commit, new: Commit) -> Option<Vec<Commit>> {
        let marks = self.descendants(old, new);
        let descends = |commit: Commit| commit >= old && marks[(commit - old) as usize];
        if !descends(new) {
            return None;
        }
        let step = |&commit: &Commit| self.parents(commit).iter().copied().find(|&parent| descends(parent));
        let mut path: Vec<Commit> =
            std::iter::successors(Some(new), step).take_while(|&commit| commit != old).collect();
        path.reverse();
        Some(path)
    }

    /// Walks back from both commits, newest first, until only ancestors of `old` are left. Returns
    /// what only `new` reaches, and the first commit met that both do.
    fn compare(&self, old: Commit, new: Commit) -> (Vec<Commit>, Option<Commit>) {
        const OLD: u8 = 1;
        const NEW: u8 = 2;
        let mut front = BTreeMap::from([(old, OLD)]);
        *front.entry(new).or_default() |= NEW;
        let (mut only_new, mut base) = (Vec::new(), None);
        while let Some((commit, sides)) = front.pop_last() {
            if sides == NEW {
                only_new.push(commit);
            } else if sides == OLD | NEW {
                base = base.or(Some(commit));
            }
            for &parent in self.parents(commit) {
                *front.entry(parent).or_default() |= sides;
            }
            if base.is_some() && front.values().all(|&sides| sides != NEW) {
                break;
            }
        }
        only_new.reverse();
        (only_new, base)
    }

    /// What git writes as `old..new`, oldest first.
    pub fn range(&self, old: Commit, new: Commit) -> Vec<Commit> {
        self.compare(old, new).0
    }

    /// The common ancestors that no other descends from, newest first. Merges that cross give several.
    pub fn merge_bases(&self, a: Commit, b: Commit) -> Vec<Commit> {
        let own = self.range(a, b);
        let boundary =
            own.iter().flat_map(|&commit| self.parents(commit)).filter(|parent| own.binary_search(parent).is_err());
        let boundary: std::collections::BTreeSet<Commit> =
            boundary.copied().chain(own.is_empty().then_some(b)).collect();
        let mut bases: Vec<Commit> = Vec::new();
        for commit in boundary.into_iter().rev() {
            if !bases.iter().any(|&newer| self.is_ancestor(commit, newer)) {
                bases.push(commit);
            }
        }
        bases
    }

    /// A newest common ancestor.
    pub fn merge_base(&self, a: Commit, b: Commit) -> Option<Commit> {
        self.compare(a, b).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_agree_with_reachability_on_random_graphs() {
        for seed in 0..60 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut graph = Graph::default();
            graph.push(&[]);
            for n in 1..25 {
                let parents: Vec<Commit> =
                    (0..[0, 1, 1, 1, 1, 2, 2, 3][rng.usize(..8)]).map(|_| rng.u32(..2 * n).min(n - 1)).collect();
                graph.push(&parents);
            }
            for (a, b) in (0..25).flat_map(|a| (0..25).map(move |b| (a, b))) {
                let (of_a, of_b) = (graph.reachable([a]), graph.reachable([b]));
                let of_parents = graph.reachable(graph.parents(b).iter().copied());
                assert_eq!(of_b, of_parents | RoaringBitmap::from([b]));
                assert_eq!(graph.is_ancestor(a, b), of_b.contains(a));
                assert_eq!(graph.range(a, b), (&of_b - &of_a).iter().collect::<Vec<_>>());
                assert_eq!(graph.merge_base(a, b), (&of_a & &of_b).max());
                assert_eq!(graph.reachable(graph.merge_bases(a, b)), &of_a & &of_b);
                let Some(path) = graph.path(a, b) else {
                    assert!(!of_b.contains(a));
                    continue;
                };
                let steps: Vec<Commit> = std::iter::once(a).chain(path).collect();
                assert_eq!(steps.last(), Some(&b));
                assert!(steps.windows(2).all(|pair| graph.parents(pair[1]).contains(&pair[0])));
            }
        }
    }
}
