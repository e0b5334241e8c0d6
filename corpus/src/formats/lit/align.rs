//! Finding out which instructions are to blame once FileCheck would fail.
//!
//! FileCheck takes the first match and stops at the first miss, so one wrong line can make it
//! slide onto a later, identical one and miss somewhere else. Here each instruction's checks
//! match or miss as a whole, and the reading of the output with the best score wins.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::assign::Words;
use super::filecheck::{Check, Checks, Rule};
use super::output::Output;

const MATCH: i64 = 100;
/// For a match that the tool's own diagnostics say belongs to another instruction.
const DOUBTFUL_MATCH: i64 = 35;
/// The most that a miss earns for standing opposite a line that resembles it.
const STAND_IN: i64 = 30;
/// How many readings are kept at each step.
const BEAM: usize = 40;
/// How many lines ahead a missed check's line is looked for.
const LOOKAHEAD: usize = 8;

/// Consecutive checks of one statement, or one check of none.
pub struct Group {
    pub checks: Range<usize>,
    /// The statement's line.
    pub subject: Option<u32>,
}

#[derive(Clone)]
pub enum Found {
    /// Where each check that is no NOT matched.
    Match(Vec<Range<usize>>),
    /// The lines that stand where the match should.
    Miss(Range<usize>),
}

struct Reading {
    at: usize,
    score: i64,
    /// Its last step, in the list of all steps.
    step: Option<usize>,
}

pub struct Aligner<'a> {
    pub checks: &'a Checks,
    pub output: &'a Output<'a>,
    /// For each output line, the source line that it is a diagnostic of.
    pub subjects: &'a [Option<u32>],
    /// Source lines that the tool turned down in a stream that is not being checked.
    pub silenced: &'a BTreeMap<u32, String>,
}

impl Aligner<'_> {
    fn positive(&self, group: &Group) -> impl Iterator<Item = &Check> {
        self.checks.list[group.checks.clone()].iter().filter(|check| check.rule != Rule::Not)
    }

    /// The first place from `from` at which the whole group matches.
    fn find(&self, group: &Group, mut from: usize) -> Option<Vec<Range<usize>>> {
        let text = self.output.text;
        'attempts: for _ in 0..LOOKAHEAD {
            let (mut places, mut ordered_end): (Vec<Range<usize>>, usize) = (Vec::new(), from);
            for check in self.positive(group) {
                if check.rule == Rule::Dag {
                    places.push(check.find_apart(text, ordered_end..text.len(), &places)?);
                    places.sort_by_key(|place| place.start);
                    continue;
                }
                let at = places.last().map_or(from, |last| last.end);
                let place = check.find(text, at..text.len())?;
                if !places.is_empty() && !check.may_follow(&text[at..place.start]) {
                    from = (places[0].start + 1).min(text.len());
                    continue 'attempts;
                }
                ordered_end = place.end;
                places.push(place);
            }
            return Some(places);
        }
        None
    }

    fn score(&self, group: &Group, places: &[Range<usize>]) -> i64 {
        let (Some(first), Some(last)) = (places.first(), places.last()) else { return 0 };
        let (first, last) = (self.output.line_at(first.start), self.output.line_at(last.end));
        let misplaced = group.subject.is_some_and(|own| {
            self.silenced.contains_key(&own) || self.subjects[first].is_some_and(|subject| subject != own)
        });
        // Lines that the group passes over, or spreads to, probably belong to other instructions.
        let spread = (last - first).min(20) as i64;
        if misplaced { DOUBTFUL_MATCH } else { MATCH - spread }
    }

    /// The first line that starts at or after `at`.
    fn next_line(&self, at: usize) -> usize {
        let line = self.output.line_at(at);
        line + usize::from(at > self.output.span(line).start)
    }

    /// The lines after `at` that could stand for a group that missed, and what each would earn.
    fn stand_ins(&self, group: &Group, at: usize) -> Vec<(Range<usize>, i64)> {
        let output = self.output;
        let texts: Vec<&str> = self.positive(group).map(|check| check.text.as_str()).collect();
        let wanted = Words::of(texts.join(" ").as_bytes());
        let first = self.next_line(at);
        let usable = |&line: &usize| {
            !output.span(line).is_empty() && self.subjects[line].is_none_or(|subject| Some(subject) == group.subject)
        };
        let likeness = |lines: Range<usize>| {
            let seen = Words::of(&output.text[output.span(lines.start).start..output.span(lines.end - 1).end]);
            (lines, 1 + i64::from(2 * wanted.found_in(seen) + seen.found_in(wanted)) * (STAND_IN - 1) / 300)
        };
        let lines = (first..output.lines().min(first + 4 * LOOKAHEAD)).filter(usable).take(LOOKAHEAD);
        let spans =
            lines.flat_map(|line| (1..=texts.len().min(6)).map(move |count| line..(line + count).min(output.lines())));
        spans.map(likeness).collect()
    }

    /// What was found for each group.
    pub fn align(&self, groups: &[Group]) -> Vec<Found> {
        let mut own_diagnostic: HashMap<u32, usize> = HashMap::new();
        for (line, subject) in self.subjects.iter().enumerate().filter_map(|(line, subject)| Some((line, (*subject)?)))
        {
            own_diagnostic.entry(subject).or_insert(self.output.span(line).start);
        }
        let mut steps: Vec<(Option<usize>, Found)> = Vec::new();
        let mut beam = vec![Reading { at: 0, score: 0, step: None }];
        for group in groups {
            let mut next: Vec<(usize, i64, Option<usize>, Found)> = Vec::new();
            let own_start = group.subject.and_then(|subject| own_diagnostic.get(&subject).copied());
            let own = own_start.and_then(|start| self.find(group, start));
            // The beam is in order, so one search serves every reading that is before its result.
            let mut nearest = self.find(group, beam[0].at);
            for reading in &beam {
                let reachable =
                    |places: &&Vec<Range<usize>>| places.first().is_none_or(|first| first.start >= reading.at);
                if nearest.as_ref().is_some_and(|places| !reachable(&places)) {
                    nearest = self.find(group, reading.at);
                }
                let mut offer = |at, gain, found| next.push((at, reading.score + gain, reading.step, found));
                for places in nearest.iter().chain(&own).filter(reachable) {
                    offer(
                        places.last().map_or(reading.at, |last| last.end),
                        self.score(group, places),
                        Found::Match(places.clone()),
                    );
                }
                let compact = |places: &Vec<Range<usize>>| {
                    places.first().is_none_or(|first| {
                        self.output.line_at(first.start) <= self.next_line(reading.at)
                            && self.score(group, places) == MATCH
                    })
                };
                if nearest.as_ref().is_some_and(|places| places.is_empty()) {
                    continue;
                }
                offer(reading.at, 0, Found::Miss(0..0));
                let silenced = group.subject.is_some_and(|subject| self.silenced.contains_key(&subject));
                let from = own_start.filter(|&start| start >= reading.at).unwrap_or(reading.at);
                if !silenced && !nearest.as_ref().is_some_and(compact) {
                    for (lines, gain) in self.stand_ins(group, from) {
                        offer(self.output.span(lines.end - 1).end, gain, Found::Miss(lines));
                    }
                }
            }
            // A reading that has used more of the output must have scored more to stay.
            next.sort_by_key(|(at, score, _, _)| (*at, -score));
            let mut best = i64::MIN;
            next.retain(|(_, score, _, _)| {
                *score > best && {
                    best = *score;
                    true
                }
            });
            // Too many readings: those furthest behind go first, and then those most like their neighbours.
            next.drain(
                ..next
                    .len()
                    .saturating_sub(BEAM)
                    .min(next.partition_point(|(_, score, _, _)| best - score > 20 * MATCH)),
            );
            while next.len() > BEAM {
                let crowded = (1..next.len() - 1).min_by_key(|&at| next[at].1 - next[at - 1].1);
                next.remove(crowded.unwrap_or(0));
            }
            beam.clear();
            for (at, score, before, found) in next {
                steps.push((before, found));
                beam.push(Reading { at, score, step: Some(steps.len() - 1) });
            }
        }
        let trail = std::iter::successors(beam.last().and_then(|best| best.step), |&step| steps[step].0);
        let mut found: Vec<Found> = trail.map(|step| steps[step].1.clone()).collect();
        found.reverse();
        found
    }

    /// Output that NOT and NEXT checks forbid, as the output line and the source line to blame.
    pub fn intrusions(&self, groups: &[Group], found: &[Found]) -> Vec<(usize, Option<u32>)> {
        let (output, mut intrusions) = (self.output, Vec::new());
        let mut banned: Vec<(&super::pattern::Pattern, Option<u32>)> = Vec::new();
        let scan = |banned: &[(&super::pattern::Pattern, Option<u32>)],
                    gap: Range<usize>,
                    intrusions: &mut Vec<(usize, Option<u32>)>| {
            for (pattern, owner) in
                banned.iter().copied().chain(self.checks.implicit_not.iter().map(|pattern| (pattern, None)))
            {
                let mut from = gap.start;
                while let Some(hit) = pattern.find(output.text, from..gap.end) {
                    let line = output.line_at(hit.start);
                    intrusions.push((line, self.subjects[line].or(owner)));
                    from = output.span(line).end + 1;
                }
            }
        };
        // Where the last match ended, and whose it was. After a miss there is no telling what comes next.
        let (mut at, mut previous): (usize, Option<Option<u32>>) = (0, Some(None));
        for (group, found) in groups.iter().zip(found) {
            let places = match found {
                Found::Match(places) => places,
                Found::Miss(lines) => {
                    if !lines.is_empty() {
                        scan(&[], at..output.span(lines.start).start.max(at), &mut intrusions);
                        at = output.span(lines.end - 1).end;
                    }
                    (previous, banned) = (None, Vec::new());
                    continue;
                }
            };
            let mut places = places.iter();
            for check in &self.checks.list[group.checks.clone()] {
                let Some(place) = (check.rule != Rule::Not).then(|| places.next()).flatten() else {
                    banned.extend(previous.map(|_| (&check.pattern, group.subject)));
                    continue;
                };
                scan(&banned, at..place.start, &mut intrusions);
                if let Some(before) =
                    previous.filter(|_| !check.may_follow(&output.text[at.min(place.start)..place.start]))
                {
                    let line = (output.line_at(at) + 1).min(output.line_at(place.start));
                    intrusions.push((line, self.subjects[line].or(before)));
                }
                (at, previous, banned) = (place.end, Some(group.subject), Vec::new());
            }
        }
        scan(&banned, at..output.text.len(), &mut intrusions);
        intrusions
    }
}
