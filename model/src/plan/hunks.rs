//! The search for the smallest part of a commit that shows its regression.
//!
//! It keeps no state. Each time it is made again from the start, with the trials that are known, until it needs one
//! that is not. The same trials always lead it the same way.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Some of a commit's edits, by their numbers.
pub type Edits = BTreeSet<usize>;

/// With no more parts than this, each is left out in turn.
const FEW: usize = 6;

/// How many cuts that don't build are stepped around in one halving. Further ones count as clear.
const DETOURS: usize = 2;

/// The most builds that are spent on the lines of one cause.
const FOR_LINES: usize = 6;

#[derive(Clone, Debug)]
pub struct Hunk {
    pub edits: Range<usize>,
    /// The same for hunks that seem to build only together.
    pub group: usize,
}

/// What a case gave with some of the edits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// The answer that it gives with all of them.
    Shows,
    Clear,
    /// They did not build, or gave a third answer.
    Unknown,
}

pub struct Question<'a> {
    pub hunks: &'a [Hunk],
    pub cases: usize,
    /// How likely each hunk is to have broken a case.
    pub weights: &'a dyn Fn(usize) -> Vec<u64>,
    /// What each case gave with some edits, if that has been tried.
    pub tried: &'a dyn Fn(&Edits) -> Option<Vec<Seen>>,
    pub budget: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub edits: Edits,
    pub cases: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Search {
    /// The trial that it needs, and until which there are no causes.
    pub next: Option<Edits>,
    pub causes: Vec<Cause>,
    pub builds: usize,
    /// No hunk of any cause can be left out.
    pub is_smallest: bool,
}

enum Pause {
    Needs(Edits),
    Spent,
}

#[derive(Clone)]
struct Part {
    edits: Edits,
    weight: u64,
}

fn union<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Edits {
    parts.into_iter().flat_map(|part| &part.edits).copied().collect()
}

struct Searcher<'a> {
    question: &'a Question<'a>,
    /// The whole commit, and then each trial.
    asked: Vec<(Edits, Vec<Seen>)>,
    limit: usize,
}

impl Searcher<'_> {
    fn test(&mut self, edits: Edits, cases: &[usize]) -> Result<Seen, Pause> {
        if edits.is_empty() {
            return Ok(Seen::Clear);
        }
        let at = self.asked.iter().position(|own| own.0 == edits).unwrap_or(self.asked.len());
        if at == self.asked.len() {
            if at > self.limit {
                return Err(Pause::Spent);
            }
            let Some(seen) = (self.question.tried)(&edits) else { return Err(Pause::Needs(edits)) };
            self.asked.push((edits, seen));
        }
        let seen = |wanted| cases.iter().filter(|&&case| self.asked[at].1[case] == wanted).count();
        Ok(if seen(Seen::Shows) == cases.len() {
            Seen::Shows
        } else if seen(Seen::Clear) > 0 {
            Seen::Clear
        } else {
            Seen::Unknown
        })
    }

    /// The smallest edits that are known to show some cases.
    fn best(&self, cases: &[usize]) -> &(Edits, Vec<Seen>) {
        let showing = self.asked.iter().filter(|(_, seen)| cases.iter().all(|&case| seen[case] == Seen::Shows));
        showing.min_by_key(|(edits, _)| edits.len()).expect("the whole commit shows every case")
    }

    /// The length of the shortest start of `parts` that shows the cases beside `kept`. All of them do, and none doesn't.
    fn boundary(&mut self, kept: &[Part], parts: &[Part], cases: &[usize]) -> Result<usize, Pause> {
        let mass: Vec<u64> = [0]
            .into_iter()
            .chain(parts.iter().scan(0, |sum, part| Some(*sum + part.weight).inspect(|own| *sum = *own)))
            .collect();
        let (mut clear, mut shows, mut unknown) = (0, parts.len(), Vec::new());
        while shows - clear > 1 {
            let mut marks: Vec<usize> =
                unknown.iter().copied().filter(|own| (clear..shows).contains(own)).chain([clear, shows]).collect();
            marks.sort_unstable();
            let gaps = marks.windows(2).filter(|gap| gap[1] - gap[0] > 1);
            let Some(gap) = gaps.max_by_key(|gap| mass[gap[1]] - mass[gap[0]]) else { break };
            let middle = mass[gap[0]].midpoint(mass[gap[1]]);
            let cut = (gap[0] + 1..gap[1]).min_by_key(|&cut| mass[cut].abs_diff(middle)).unwrap_or(gap[0] + 1);
            match self.test(union(kept.iter().chain(&parts[..cut])), cases)? {
                Seen::Shows => shows = cut,
                Seen::Unknown if unknown.len() < DETOURS => unknown.push(cut),
                _ => clear = cut,
            }
        }
        Ok(shows)
    }

    /// Leaves out each part that is not needed, the least likely first. Two that don't build without each other
    /// are left out together.
    fn trim(&mut self, mut parts: Vec<Part>, cases: &[usize]) -> Result<(), Pause> {
        'smaller: loop {
            let without = |gone: &[usize]| -> Vec<Part> {
                parts.iter().enumerate().filter(|(at, _)| !gone.contains(at)).map(|(_, part)| part.clone()).collect()
            };
            let (mut tries, mut bound): (Vec<Vec<usize>>, Vec<usize>) =
                ((0..parts.len()).map(|at| vec![at]).collect(), Vec::new());
            while let Some(gone) = tries.pop() {
                match (self.test(union(&without(&gone)), cases)?, &gone[..]) {
                    (Seen::Shows, _) => {
                        parts = without(&gone);
                        continue 'smaller;
                    }
                    (Seen::Unknown, &[at]) if parts.len() <= FEW => {
                        tries.splice(0..0, bound.iter().map(|&other| vec![at, other]));
                        bound.push(at);
                    }
                    _ => {}
                }
            }
            return Ok(());
        }
    }

    /// Looks for fewer parts that show the cases, as all of them do.
    fn reduce(&mut self, mut parts: Vec<Part>, cases: &[usize], may_halve: bool) -> Result<(), Pause> {
        parts.sort_by_key(|part| std::cmp::Reverse(part.weight));
        if !may_halve && parts.len() <= FEW {
            return self.trim(parts, cases);
        }
        let (mut kept, before) = (Vec::new(), self.asked.len());
        while !parts.is_empty() && self.test(union(&kept), cases)? != Seen::Shows {
            parts.truncate(self.boundary(&kept, &parts, cases)?);
            kept.splice(0..0, parts.pop());
        }
        // Where every trial was evidence, each part was shown to be needed when it was kept.
        let is_unsure =
            self.asked[before..].iter().any(|(_, seen)| cases.iter().any(|&case| seen[case] == Seen::Unknown));
        if is_unsure { self.trim(kept, cases) } else { Ok(()) }
    }

    /// The best edits for a case so far, as parts. `part_of` names the part of a hunk's edit.
    fn parts(&self, cases: &[usize], part_of: impl Fn(usize, &Hunk, usize) -> usize) -> Vec<Part> {
        let (best, weights, mut parts) = (&self.best(cases).0, (self.question.weights)(cases[0]), BTreeMap::new());
        for (at, hunk) in self.question.hunks.iter().enumerate() {
            for edit in hunk.edits.clone().filter(|edit| best.contains(edit)) {
                let part = parts.entry(part_of(at, hunk, edit)).or_insert(Part { edits: Edits::new(), weight: 0 });
                part.weight +=
                    if part.edits.last().is_some_and(|last| hunk.edits.contains(last)) { 0 } else { weights[at] };
                part.edits.insert(edit);
            }
        }
        parts.into_values().collect()
    }

    /// A case that the edits of no lead show.
    fn unexplained(&self, leads: &[usize]) -> Option<usize> {
        let seen: Vec<&Vec<Seen>> = leads.iter().map(|&lead| &self.best(&[lead]).1).collect();
        (0..self.question.cases).find(|&case| seen.iter().all(|own| own[case] != Seen::Shows))
    }

    /// Finds each cause's groups of hunks before it takes any group apart. `leads` gets one case of each cause.
    fn find_hunks(&mut self, leads: &mut Vec<usize>) -> Result<(), Pause> {
        for done in 0.. {
            while let Some(case) = self.unexplained(leads) {
                leads.push(case);
                self.reduce(self.parts(&[case], |_, hunk, _| hunk.group), &[case], true)?;
            }
            let Some(&lead) = leads.get(done) else { break };
            let (groups, hunks) = (self.parts(&[lead], |_, hunk, _| hunk.group), self.parts(&[lead], |at, _, _| at));
            if hunks.len() > groups.len() {
                self.reduce(hunks, &[lead], false)?;
            }
        }
        Ok(())
    }

    /// Gives each case to the smallest edits of a lead that show it.
    fn causes(&self, mut leads: Vec<usize>) -> Vec<Cause> {
        while let Some(case) = self.unexplained(&leads) {
            leads.push(case);
        }
        let mut found: Vec<_> = leads.iter().map(|&lead| self.best(&[lead])).collect();
        found.sort_by_key(|(edits, _)| edits.len());
        let mut left: Vec<usize> = (0..self.question.cases).collect();
        let cause = |(edits, seen): &(Edits, Vec<Seen>)| Cause {
            edits: edits.clone(),
            cases: left.extract_if(.., |case| seen[*case] == Seen::Shows).collect(),
        };
        found.into_iter().map(cause).filter(|cause| !cause.cases.is_empty()).collect()
    }
}

pub fn search(question: &Question) -> Search {
    let whole = question.hunks.iter().flat_map(|hunk| hunk.edits.clone()).collect();
    let mut searcher =
        Searcher { question, asked: vec![(whole, vec![Seen::Shows; question.cases])], limit: question.budget };
    let paused = |searcher: &Searcher, edits| Search {
        next: Some(edits),
        builds: searcher.asked.len() - 1,
        ..Search::default()
    };
    let mut leads = Vec::new();
    let is_smallest = match searcher.find_hunks(&mut leads) {
        Err(Pause::Needs(edits)) => return paused(&searcher, edits),
        ended => ended.is_ok(),
    };
    let mut causes = searcher.causes(leads);
    for cause in &mut causes {
        searcher.limit = question.budget.min(searcher.asked.len() - 1 + FOR_LINES);
        let lines = searcher.parts(&cause.cases, |_, _, edit| edit);
        let has_lines = lines.len() > searcher.parts(&cause.cases, |at, _, _| at).len();
        if has_lines && let Err(Pause::Needs(edits)) = searcher.reduce(lines, &cause.cases, true) {
            return paused(&searcher, edits);
        }
        cause.edits = searcher.best(&cause.cases).0.clone();
    }
    Search { next: None, causes, builds: searcher.asked.len() - 1, is_smallest }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;

    use super::*;

    /// Each case is broken by all of some hunks. `needs` pairs a hunk with one that it doesn't build without.
    fn run(count: usize, faults: &[Edits], needs: &[(usize, usize)], is_linked: bool, budget: usize) -> Search {
        let group = |at: usize| needs.iter().find(|own| is_linked && own.0 == at).map_or(at, |own| own.1);
        let hunks: Vec<Hunk> = (0..count).map(|at| Hunk { edits: at..at + 1, group: group(at) }).collect();
        let known = RefCell::new(BTreeSet::new());
        let tried = |edits: &Edits| {
            let builds = needs.iter().all(|(user, used)| !edits.contains(user) || edits.contains(used));
            let seen = |fault: &Edits| {
                if !builds {
                    Seen::Unknown
                } else if fault.is_subset(edits) {
                    Seen::Shows
                } else {
                    Seen::Clear
                }
            };
            known.borrow().contains(edits).then(|| faults.iter().map(seen).collect())
        };
        let question =
            Question { hunks: &hunks, cases: faults.len(), weights: &|_| vec![1; count], tried: &tried, budget };
        loop {
            let found = search(&question);
            assert_eq!(found.builds, known.borrow().len(), "a replay takes the same way");
            let Some(next) = found.next else { return found };
            known.borrow_mut().insert(next);
        }
    }

    fn edits_of(found: &Search, case: usize) -> &Edits {
        &found.causes.iter().find(|cause| cause.cases.contains(&case)).unwrap().edits
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() })]

        #[test]
        fn two_faults_in_100_hunks_each_get_their_own(a in 0..100usize, b in 0..100usize, users in prop::collection::btree_set(50..100usize, 0..20)) {
            let needs: Vec<(usize, usize)> = users.iter().map(|&user| (user, user - 50)).collect();
            let found = run(100, &[[a].into(), [b].into()], &needs, true, 24);
            prop_assert!(found.is_smallest);
            for (case, fault) in [a, b].into_iter().enumerate() {
                let whole: Edits = [fault].into_iter().chain(users.contains(&fault).then(|| fault - 50)).collect();
                prop_assert_eq!(edits_of(&found, case), &whole);
            }
        }

        #[test]
        fn what_is_given_always_shows_the_fault_and_keeps_to_the_budget(
            fault in prop::collection::btree_set(0..40usize, 1..4),
            needs in prop::collection::vec((0..40usize, 0..40usize), 0..6),
            budget in 0..30usize,
        ) {
            let found = run(40, std::slice::from_ref(&fault), &needs, false, budget);
            let edits = edits_of(&found, 0);
            prop_assert!(found.builds <= budget && fault.is_subset(edits));
            prop_assert!(needs.iter().all(|(user, used)| !edits.contains(user) || edits.contains(used)));
            let is_needed = |edit: &usize| fault.contains(edit) || needs.iter().any(|(user, used)| used == edit && edits.contains(user));
            prop_assert!(!found.is_smallest || edits.iter().all(is_needed));
        }
    }

    #[test]
    fn a_likely_hunk_takes_one_build_and_a_lone_one_none() {
        let hunks: Vec<Hunk> = (0..39).map(|at| Hunk { edits: at..at + 1, group: at }).collect();
        let tried = |edits: &Edits| Some(vec![if edits.contains(&30) { Seen::Shows } else { Seen::Clear }]);
        let weights = |_| (0..39).map(|at| if at == 30 { 50 } else { 1 }).collect();
        let found = search(&Question { hunks: &hunks, cases: 1, weights: &weights, tried: &tried, budget: 24 });
        assert_eq!((found.builds, edits_of(&found, 0)), (1, &[30].into()));
        assert_eq!(run(1, &[[0].into()], &[], true, 24).builds, 0);
    }
}
