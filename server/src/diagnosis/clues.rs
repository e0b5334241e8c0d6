//! What a commit's text says of its hunks before any is built: which are likely, and which belong together.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use opwatch_corpus::regex;
use opwatch_git::edits::{Change, Changes, Edit, Entry};
use opwatch_model::isa::instruction::family;
use opwatch_model::plan::hunks::Hunk;
use regex::Regex;

/// How many lines before a hunk are read for the name of what it is part of.
const LEAD: usize = 8;

/// The most unchanged lines between two hunks that `git diff` shows as one.
const NEAR: usize = 6;

static PROSE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)\.(md|rst|adoc|html|1)$|(^|/)(docs?|tests?|testsuite|\.github)/|(^|/)(readme|change|news|licen)[^/]*$")
});
static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(//|/\*|\* |# |; |$)"));
static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"([A-Za-z_]\w+)(?:\s*\(([^()]*))?"));

/// The names in some lines. One that is called is also named with its number of arguments.
fn names<'a>(lines: impl Iterator<Item = &'a Vec<u8>>) -> HashSet<String> {
    let mut names = HashSet::new();
    for line in lines.map(|line| String::from_utf8_lossy(line)).filter(|line| !COMMENT.is_match(line)) {
        let mut start = 0;
        while let Some(found) = NAME.captures_at(&line, start) {
            names.insert(found[1].to_owned());
            let arguments =
                found.get(2).map(|own| own.as_str().split(',').filter(|own| !own.trim().is_empty()).count());
            names.extend(arguments.map(|arguments| format!("{}/{arguments}", &found[1])));
            start = found.get(1).map_or(line.len(), |own| own.end());
        }
    }
    names
}

fn stem(entry: &Entry) -> String {
    entry.name().rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default().to_owned()
}

/// Puts two hunks' groups together.
fn join(groups: &mut [usize], one: usize, other: usize) {
    let (one, other) = (groups[one], groups[other]);
    groups.iter_mut().filter(|own| **own == one.max(other)).for_each(|own| *own = one.min(other));
}

struct Text {
    /// In lower case: the changed lines, and those before them with the file's name.
    changed: String,
    around: String,
    /// It changes only prose, tests or comments.
    is_idle: bool,
}

pub struct Clues {
    pub hunks: Vec<Hunk>,
    texts: Vec<Text>,
}

impl Clues {
    /// Hunks belong together if they are near, or share a name that the commit brings in or does away with.
    pub fn read(changes: &Changes) -> Self {
        let is_prose = |file: usize| changes.files[file].sides.iter().flatten().any(|own| PROSE.is_match(&own.name()));
        let code = || (0..changes.files.len()).filter(|&file| !is_prose(file)).map(|file| &changes.files[file]);
        let known = [0, 1].map(|side| names(code().flat_map(|file| &file.lines[side])));
        let (mut groups, mut firsts, mut texts) = (Vec::from_iter(0..changes.hunks.len()), HashMap::new(), Vec::new());
        for (at, hunk) in changes.hunks.iter().enumerate() {
            let edits = &changes.edits[hunk.clone()];
            let (file, is_prose) = (&changes.files[edits[0].file], is_prose(edits[0].file));
            let lines = |side: usize| {
                edits.iter().flat_map(move |edit| match &edit.change {
                    Change::Lines(ranges) => &file.lines[side][ranges[side].clone()],
                    Change::Whole => &file.lines[side][..],
                    Change::Entry => &[],
                })
            };
            for side in [0, 1].into_iter().filter(|_| !is_prose) {
                let mut own = names(lines(side));
                own.extend(file.sides[side].iter().filter(|_| !matches!(edits[0].change, Change::Lines(_))).map(stem));
                for name in own.into_iter().filter(|name| !known[1 - side].contains(name)) {
                    join(&mut groups, at, *firsts.entry(name).or_insert(at));
                }
            }
            if let Some(Edit { file, change: Change::Lines([before, _]) }) = changes.edits[..hunk.start].last()
                && matches!(&edits[0].change, Change::Lines([own, _]) if *file == edits[0].file && own.start - before.end <= NEAR)
            {
                join(&mut groups, at, at - 1);
            }
            let lower = |lines: Vec<&Vec<u8>>| {
                String::from_utf8_lossy(&lines.into_iter().flatten().copied().collect::<Vec<u8>>()).to_lowercase()
            };
            let start = if let Change::Lines([_, new]) = &edits[0].change { new.start } else { 0 };
            let name = file.sides.iter().flatten().map(stem).collect::<Vec<_>>().join(" ").to_lowercase();
            let changed = lower(lines(0).chain(lines(1)).collect());
            let is_idle = is_prose || !changed.is_empty() && changed.lines().all(|line| COMMENT.is_match(line));
            texts.push(Text {
                changed,
                around: lower(file.lines[1][start.saturating_sub(LEAD)..start].iter().collect()) + &name,
                is_idle,
            });
        }
        let hunks =
            changes.hunks.iter().zip(groups).map(|(edits, group)| Hunk { edits: edits.clone(), group }).collect();
        Self { hunks, texts }
    }

    /// How likely each hunk is to have broken a case of an opcode. `case` holds its input and its answers.
    pub fn weights(&self, opcode: &str, case: &str) -> Vec<u64> {
        let (opcode, case) = (family(opcode).to_lowercase(), case.to_lowercase());
        let others: Vec<&str> =
            case.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3 && **word != opcode).collect();
        let has = |text: &str, word: &str| {
            let is_alone = |(at, _)| {
                !text[..at].ends_with(char::is_alphabetic) && !text[at + word.len()..].starts_with(char::is_alphabetic)
            };
            text.match_indices(word).any(is_alone)
        };
        // A clue that many hunks have says little of each.
        type Clue<'a> = &'a dyn Fn(&Text) -> bool;
        let clues: [(u64, Clue); 3] = [
            (400, &|own| has(&own.changed, &opcode)),
            (150, &|own| has(&own.around, &opcode)),
            (150, &|own| others.iter().any(|word| own.changed.contains(word))),
        ];
        let mut weights: Vec<u64> = self.texts.iter().map(|own| if own.is_idle { 5 } else { 100 }).collect();
        let all: u64 = weights.iter().sum();
        for (percent, clue) in clues {
            let holders: Vec<usize> =
                (0..weights.len()).filter(|&at| !self.texts[at].is_idle && clue(&self.texts[at])).collect();
            holders.iter().for_each(|&at| weights[at] += all * percent / 200 / holders.len() as u64);
        }
        weights
    }
}
