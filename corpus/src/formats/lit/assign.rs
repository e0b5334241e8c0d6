//! Giving each check to its instruction.
//!
//! This looks only at the file, never at a tool's output. Otherwise a case's expectation would
//! change when the tool breaks, and the break would read as an edited test.

use std::ops::Range;

use super::filecheck::{Check, Rule};
use super::source::Source;

/// How far from the diagonal a long block of checks is matched to its instructions.
const BAND: usize = 150;

/// The likeness from which a check resembles a statement.
const ALIKE: i32 = 35;

/// A text's words, hashed into bits.
#[derive(Clone, Copy, Default)]
pub struct Words {
    all: u128,
    /// Each pair of neighbouring words, which tells `a, b` from `b, a`.
    pairs: u128,
    first: u128,
}

impl Words {
    pub fn of(text: &[u8]) -> Self {
        let (mut words, mut previous) = (Self::default(), 0u32);
        let bit = |hash: u32| 1u128 << (hash.wrapping_mul(0x9e37_79b1) >> 25);
        for word in text.split(|c| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
            let hash =
                word.iter().fold(17u32, |hash, c| hash.wrapping_mul(131).wrapping_add(c.to_ascii_lowercase().into()));
            words.all |= bit(hash);
            if words.first == 0 {
                words.first = bit(hash);
            } else {
                words.pairs |= bit(hash ^ previous.rotate_left(13));
            }
            previous = hash;
        }
        words
    }

    /// From 0 to 100: how much of these words the other text holds.
    pub fn found_in(self, other: Self) -> i32 {
        let share =
            |own: u128, theirs: u128, weight: u32| (weight * (own & theirs).count_ones()).checked_div(own.count_ones());
        let first = share(self.first, other.all, 30).unwrap_or(0);
        (first + share(self.all, other.all, 40).unwrap_or(0) + share(self.pairs, other.pairs, 30).unwrap_or(first))
            as i32
    }
}

fn is_diagnostic(check: &Check) -> bool {
    check.pattern.line.is_some()
        || ["error", "warning:", "invalid instruction"].iter().any(|word| check.text.contains(word))
}

struct Assigner<'a> {
    source: &'a Source,
    checks: &'a [Check],
    statement_words: &'a [Words],
    check_words: Vec<Words>,
    /// Whether each check goes on about the instruction of the one before it.
    continues: Vec<bool>,
    /// For each line, whether it holds a check of any RUN line.
    check_lines: &'a [bool],
}

/// Checks that stand together, with no statement or empty line between them.
struct Block {
    checks: Range<usize>,
    /// The index of the first statement below it.
    below: usize,
    /// Above zero when it seems to be about what is above it, below zero for what is below.
    lean: i32,
}

/// The statement of each check, or `None` where that would be a guess.
pub fn assign(
    source: &Source,
    statement_words: &[Words],
    check_lines: &[bool],
    checks: &[Check],
) -> Vec<Option<usize>> {
    let mut owners: Vec<Option<usize>> =
        checks.iter().map(|check| source.at_line(check.pattern.line.unwrap_or(check.line))).collect();
    if owners.iter().all(Option::is_some) || source.statements.is_empty() {
        return owners;
    }
    // Only a check's bytes can resemble a line of bytes, and only its text an instruction.
    let words = |check: &Check| {
        let (text, bytes) = check.text.split_at(check.text.rfind("[0x").unwrap_or(check.text.len()));
        Words::of(
            if source.decoding && !is_diagnostic(check) { bytes } else { text.trim_end_matches("encoding: ") }
                .as_bytes(),
        )
    };
    let check_words = checks.iter().map(words).collect();
    let assigner =
        Assigner { source, checks, statement_words, check_words, continues: continuations(checks), check_lines };
    for at in 1..checks.len() {
        let adjacent = assigner.below(checks[at - 1].line) == assigner.below(checks[at].line)
            || source.at_line(checks[at - 1].line).is_some();
        if owners[at].is_none()
            && adjacent
            && (assigner.continues[at] || checks[at].rule == Rule::Not)
            && !source.blank[checks[at].line as usize - 1]
        {
            owners[at] = owners[at - 1];
        }
    }

    let unplaced = owners.iter().all(Option::is_none);
    let blocks = assigner.blocks(&owners);
    let usual: i32 = blocks.iter().map(|block| block.lean.clamp(-30, 30)).sum();
    // Each run of statements gets the checks above it that look down, or those below it that look up.
    let mut groups: Vec<(Vec<usize>, usize, bool)> = Vec::new();
    for block in &blocks {
        let looked_down = groups.last().is_some_and(|&(_, below, up)| below == block.below && !up);
        let up = !looked_down && if block.lean.abs() >= 35 { block.lean > 0 } else { usual >= 0 };
        let up = block.below == source.statements.len() || up && block.below > 0;
        match groups.last_mut() {
            Some((checks, below, side)) if (*below, *side) == (block.below, up) => checks.extend(block.checks.clone()),
            _ => groups.push((block.checks.clone().collect(), block.below, up)),
        }
    }
    for (index, (group, below, up)) in groups.iter().enumerate() {
        let limit = if *up {
            groups[..index].iter().rev().find(|other| other.1 < *below).map_or(0, |other| other.1)
        } else {
            groups[index..].iter().find(|other| other.1 > *below).map_or(source.statements.len(), |other| other.1)
        };
        for (check, owner) in group.iter().zip(assigner.pair(group, *below, *up, limit)) {
            owners[*check] = owner;
        }
    }
    let (all_checks, all_statements): (Vec<usize>, _) = ((0..checks.len()).collect(), 0..source.statements.len());
    assigner.one_each(&all_checks, all_statements).filter(|_| unplaced && source.decoding).unwrap_or(owners)
}

fn continuations(checks: &[Check]) -> Vec<bool> {
    let (mut in_diagnostic, mut lead_prefixes) = (false, Vec::new());
    let continues = |(at, check): (usize, &Check)| {
        let text = check.text.trim_start_matches([' ', '\t', '#', '/', ';', '@', '!']);
        let trailing =
            ["encoding", "[0x", "[0b", "fixup", "<MC", "^", "{{^", "R_", "kind:", "value:", "{{.*}}encoding"]
                .iter()
                .any(|start| text.starts_with(start));
        let near = at > 0 && check.line - checks[at - 1].line <= 8;
        let new_diagnostic = is_diagnostic(check) && !text.contains("note:");
        let after_same_kind = at > 0
            && checks[at - 1].text.get(..3) == check.text.get(..3)
            && checks[at - 1].prefix == check.prefix
            && trailing
            && !text.starts_with(['<', 'f', 'R']);
        let other_prefix = !lead_prefixes.is_empty()
            && !lead_prefixes.contains(&check.prefix)
            && checks[at - 1].text.len() < 24
            && checks[at - 1].text.bytes().all(|c| c.is_ascii_hexdigit() || c == b' ');
        let continues = near
            && !new_diagnostic
            && !after_same_kind
            && (trailing
                || other_prefix
                || matches!(check.rule, Rule::Same | Rule::Empty)
                || in_diagnostic && (check.rule != Rule::Plain || checks[at - 1].text != check.text));
        if !continues {
            in_diagnostic = new_diagnostic;
            lead_prefixes.clear();
        }
        lead_prefixes.push(check.prefix);
        continues
    };
    checks.iter().enumerate().map(continues).collect()
}

impl Assigner<'_> {
    fn below(&self, line: u32) -> usize {
        self.source.statements.partition_point(|statement| statement.line <= line)
    }

    fn likeness(&self, check: usize, statement: usize) -> i32 {
        self.statement_words[statement].found_in(self.check_words[check])
    }

    fn blank_between(&self, above: u32, below: u32) -> bool {
        self.source.blank[above as usize + 1..below as usize].contains(&true)
    }

    /// The blocks of the checks that have no owner yet.
    fn blocks(&self, owners: &[Option<usize>]) -> Vec<Block> {
        let (statements, checks) = (&self.source.statements, self.checks);
        let mut blocks: Vec<Block> = Vec::new();
        for at in (0..checks.len()).filter(|&at| owners[at].is_none()) {
            let (line, below) = (checks[at].line, self.below(checks[at].line));
            match blocks.last_mut() {
                Some(block)
                    if block.checks.end == at
                        && block.below == below
                        && (checks[at - 1].line == line || !self.blank_between(checks[at - 1].line, line)) =>
                {
                    block.checks.end += 1
                }
                _ => blocks.push(Block { checks: at..at + 1, below, lean: 0 }),
            }
        }
        for block in &mut blocks {
            let (first, last) = (block.checks.start, block.checks.end - 1);
            let (above, below) =
                (block.below.checked_sub(1), Some(block.below).filter(|&below| below < statements.len()));
            let real = |statement: &usize| statements[*statement].is_instruction;
            let touches_above = above.filter(real).is_some_and(|above| {
                statements[above].line < checks[first].line
                    && !self.blank_between(statements[above].line, checks[first].line)
            });
            let touches_below =
                below.filter(real).is_some_and(|below| !self.blank_between(checks[last].line, statements[below].line));
            let best = |statement: Option<usize>, among: Range<usize>| {
                statement.and_then(|statement| among.map(|check| self.likeness(check, statement)).max()).unwrap_or(0)
            };
            let like_above = best(above, first.max(last.saturating_sub(3))..last + 1);
            let like_below = best(below, first..(last + 1).min(first + 4));
            let nothing = |side: Option<usize>| 20 * i32::from(side.filter(real).is_none());
            let group: Vec<usize> = block.checks.clone().collect();
            let leads = (0..group.len()).filter(|&at| self.is_lead(&group, at)).count();
            let fits = |up: bool| {
                let run = self.candidates(leads, block.below, up, if up { 0 } else { statements.len() });
                40 * i32::from(
                    leads > 1 && statements[run].iter().filter(|statement| statement.is_instruction).count() == leads,
                )
            };
            block.lean =
                fits(true) - fits(false) + 45 * (i32::from(touches_above) - i32::from(touches_below)) + like_above
                    - like_below
                    + nothing(below)
                    - nothing(above);
        }
        blocks
    }

    /// The statements that a group of checks is about, going away from it until `limit`.
    fn candidates(&self, leads: usize, below: usize, up: bool, limit: usize) -> Range<usize> {
        let (statements, all) = (&self.source.statements, if up { limit..below } else { below..limit });
        let away: Vec<usize> = if up {
            all.clone().rev().take(4 * leads + 64).collect()
        } else {
            all.clone().take(4 * leads + 64).collect()
        };
        let (mut instructions, mut reach) = (0, 0);
        for (step, &statement) in away.iter().enumerate() {
            let between = step
                .checked_sub(1)
                .map(|before| [statements[away[before]].line, statements[statement].line])
                .map(|[a, b]| a.min(b) as usize + 1..a.max(b) as usize);
            // Another RUN line's checks end the run, unless there are far too many checks for that.
            let other_checks = between.clone().is_some_and(|lines| self.check_lines[lines].contains(&true))
                && leads <= 4 * instructions + 4;
            let paragraph = between.is_some_and(|lines| self.source.blank[lines].contains(&true))
                && (leads == instructions || leads == 1);
            if instructions > 0 && (other_checks || paragraph) {
                break;
            }
            (instructions, reach) = (instructions + usize::from(statements[statement].is_instruction), step + 1);
        }
        if up { below - reach..below } else { below..below + reach }
    }

    fn is_lead(&self, group: &[usize], at: usize) -> bool {
        let is_not = |check: usize| self.checks[check].rule == Rule::Not;
        !is_not(group[at]) && (!self.continues[group[at]] || group[..at].iter().all(|&check| is_not(check)))
    }

    /// Where the checks start as many times as there are instructions, gives each instruction its own.
    fn one_each(&self, group: &[usize], run: Range<usize>) -> Option<Vec<Option<usize>>> {
        let mut instructions = run.filter(|&statement| self.source.statements[statement].is_instruction).peekable();
        let mut current = instructions.peek().copied();
        let mut owner = |at| {
            if self.is_lead(group, at) {
                current = Some(instructions.next()?);
            }
            Some(current)
        };
        let owners = (0..group.len()).map(&mut owner).collect::<Option<_>>();
        owners.filter(|_| instructions.next().is_none())
    }

    fn is_nop(&self, check: usize) -> bool {
        self.checks[check].text.split_whitespace().next() == Some("nop")
    }

    /// A `nop` before an instruction's own text fills the delay slot of the instruction before.
    fn return_delay_slots(&self, group: &[usize], owners: &mut [usize]) {
        for at in 1..group.len() - 1 {
            if self.is_nop(group[at])
                && owners[at] == owners[at + 1]
                && !self.is_nop(group[at + 1])
                && self.is_lead(group, at + 1)
            {
                owners[at] = owners[at - 1];
            }
        }
    }

    /// An instruction prints its own text once. Where it was given that check twice, and no check
    /// resembles its neighbour, the neighbour is its alias and gets one. Returns the aliases.
    fn part_aliases(&self, group: &[usize], owners: &mut [usize], run: Range<usize>) -> Vec<usize> {
        let mut aliases = Vec::new();
        for second in 1..group.len() {
            let (owner, text) = (owners[second], &self.checks[group[second]].text);
            let span = |of: usize| owners.partition_point(|&at| at < of)..owners.partition_point(|&at| at <= of);
            if self.likeness(group[second], owner) < 100 || !self.is_lead(group, second) {
                continue;
            }
            let Some(first) = (span(owner).start..second).rfind(|&at| self.checks[group[at]].text == *text) else {
                continue;
            };
            let unclaimed = |other: &usize| {
                run.contains(other)
                    && self.source.statements[*other].is_instruction
                    && !aliases.contains(other)
                    && span(*other).all(|at| self.is_nop(group[at]) || self.likeness(group[at], *other) < ALIKE)
            };
            let Some(alias) = [owner.wrapping_sub(1), owner + 1].into_iter().find(unclaimed) else { continue };
            let (own, strays) = (span(owner), span(alias));
            if alias > owner {
                owners[second..own.end].fill(alias);
            } else {
                let before = strays.start.checked_sub(1).map_or(alias, |at| owners[at]);
                owners[strays.start..first].fill(before);
                owners[first..second].fill(alias);
            }
            aliases.push(alias);
        }
        aliases
    }

    /// Pairs a group of checks with statements, keeping the order of both.
    fn pair(&self, group: &[usize], below: usize, up: bool, limit: usize) -> Vec<Option<usize>> {
        let statements = &self.source.statements;
        let is_lead = |at: usize| self.is_lead(group, at);
        let leads = (0..group.len()).filter(|&at| is_lead(at)).count();
        let run = self.candidates(leads, below, up, limit);
        if run.len() <= 1 {
            return vec![run.clone().next(); group.len()];
        }
        let instructions = statements[run.clone()].iter().filter(|statement| statement.is_instruction).count();

        // For each check and each statement in its band: the best score so far, and the statement before.
        let mut table: Vec<(usize, Vec<(i32, usize)>)> = Vec::with_capacity(group.len());
        let skip_cost = |statement: usize| if statements[statement].is_instruction { 6 } else { 0 };
        let directive_cost = |statement: usize| if statements[statement].is_instruction { 0 } else { 35 };
        for (at, &check) in group.iter().enumerate() {
            let middle = run.start + at * run.len() / group.len();
            let band = middle.saturating_sub(BAND).max(run.start)..(middle + BAND).min(run.end);
            let earlier = |statement: usize| {
                table.last().and_then(|(start, row)| row.get(statement.checked_sub(*start)?)).map(|(score, _)| *score)
            };
            // The best way to arrive from an earlier statement. Before the first check, statements far from it are free to skip.
            let mut arrival = if at == 0 { Some((0, 0)) } else { None };
            let mut row = Vec::with_capacity(band.len());
            for statement in table.last().map_or(band.start, |(start, _)| *start)..band.end {
                if statement >= band.start {
                    let (stay_cost, move_cost) = if is_lead(at) { (25, 0) } else { (0, 70) };
                    let options = [
                        arrival.map(|(score, from)| (score - move_cost, from)),
                        earlier(statement).map(|score| (score - stay_cost, statement)),
                    ];
                    let (score, from) = options
                        .into_iter()
                        .flatten()
                        .max_by_key(|(score, _)| *score)
                        .unwrap_or((i32::MIN / 2, statement));

                    row.push((score + self.likeness(check, statement) - directive_cost(statement), from));
                }
                let skipped =
                    arrival.map(|(score, from)| (score - if at == 0 && up { 0 } else { skip_cost(statement) }, from));
                arrival = [earlier(statement).map(|score| (score, statement)), skipped]
                    .into_iter()
                    .flatten()
                    .max_by_key(|(score, _)| *score);
            }
            table.push((band.start, row));
        }
        let (start, last) = &table[group.len() - 1];
        let left_over = |statement: usize| if up { (statement + 1..run.end).map(skip_cost).sum() } else { 0 };
        let mut statement = (*start..start + last.len())
            .rev()
            .max_by_key(|&statement| last[statement - start].0 - left_over(statement))
            .unwrap_or(*start);
        let mut owners = vec![0; group.len()];
        for at in (0..group.len()).rev() {
            owners[at] = statement;
            statement = table[at].1[statement.saturating_sub(table[at].0).min(table[at].1.len() - 1)].1;
        }

        let likeness = |owners: &mut dyn Iterator<Item = usize>| {
            owners.zip(group).map(|(owner, &check)| self.likeness(check, owner)).sum::<i32>()
        };
        let by_count = self.one_each(group, run.clone());
        if let Some(by_count) = by_count.filter(|own| {
            likeness(&mut owners.iter().copied()) - likeness(&mut own.iter().flatten().copied()) < 20 * leads as i32
                && leads > 3
        }) {
            return by_count;
        }

        let aliases = self.part_aliases(group, &mut owners, run);
        self.return_delay_slots(group, &mut owners);

        // Counting settles it when the numbers agree. Otherwise a statement must resemble one of its checks.
        let counted = leads == instructions || instructions == 1 || leads == 1;
        let mut sure = Vec::with_capacity(group.len());
        for same in (0..group.len()).collect::<Vec<_>>().chunk_by(|a, b| owners[*a] == owners[*b]) {
            let alike = same.iter().any(|&at| self.likeness(group[at], owners[at]) >= ALIKE)
                || aliases.contains(&owners[same[0]]);
            sure.extend(same.iter().map(|&at| (counted || alike).then_some(owners[at])));
        }
        sure
    }
}

#[cfg(test)]
mod tests {
    use super::super::filecheck::{Checks, Options, labels};
    use super::super::source;
    use super::*;

    /// The line of each check's instruction.
    fn owners(text: &str, decoding: bool) -> Vec<u32> {
        let (source, checks) =
            (source::read(text, '#', decoding), Checks::parse(Options::parse(&[]).unwrap(), &labels(text)).unwrap());
        let words: Vec<Words> =
            source.statements.iter().map(|statement| Words::of(statement.text.as_bytes())).collect();
        let check_lines: Vec<bool> = ["".to_owned()]
            .into_iter()
            .chain(text.lines().map(str::to_owned))
            .map(|line| line.contains("CHECK"))
            .collect();
        assign(&source, &words, &check_lines, &checks.list)
            .iter()
            .map(|owner| owner.map_or(0, |at| source.statements[at].line))
            .collect()
    }

    #[test]
    fn checks_find_their_instruction_wherever_they_stand() {
        assert_eq!(owners("add a\n# CHECK: add a\n# CHECK: [0x01]\nsub b\n# CHECK: sub b\n", false), [1, 1, 4]);
        assert_eq!(owners("# CHECK: add\n0x01\n# CHECK: sub\n0x02\n", true), [2, 4]);
        assert_eq!(owners("add a # CHECK: x\n# CHECK: :[[@LINE+2]]: error\n# CHECK-NEXT: ^\nbad\n", false), [1, 4, 4]);
        assert_eq!(owners("0x01\n0x02\n0x03\n\n# CHECK: a\n# CHECK: b\n# CHECK: c\n", true), [1, 2, 3]);
        assert_eq!(owners("li a, 9\nnop\nret\n\n# CHECK: lui a\n# CHECK: addi a, 9\n# CHECK: ret\n", false), [1, 1, 3]);
    }

    #[test]
    fn an_alias_beside_its_own_expansion_gets_its_checks() {
        let checks = "# CHECK: jz r1\n# CHECK: nop\n# CHECK: go.s 8\n# CHECK: nop\n# CHECK: go.s 8\n# CHECK: nop\n";
        assert_eq!(owners(&format!("{checks}jz r1\nhop 8\ngo.s 8\n"), false), [7, 7, 8, 8, 9, 9]);
        assert_eq!(owners(&format!("{checks}jz r1\nb 8\ngo.s 8\n"), false), [7, 7, 8, 8, 9, 9]);
        assert_eq!(owners(&format!("{checks}jz r1\ngo.s 8\nhop 8\n"), false), [7, 7, 8, 8, 9, 9]);
    }

    #[test]
    fn a_delay_slot_belongs_to_its_branch() {
        let checks = "# CHECK: jz r1\n# CHECK: nop\n# CHECK: add r2\n# CHECK: nop\n# CHECK: ret\n";
        assert_eq!(owners(&format!("{checks}jz r1\nadd r2\nnop\nret\n"), false), [6, 6, 7, 8, 9]);
    }

    #[test]
    fn an_uneven_block_with_no_likeness_is_not_guessed_at() {
        assert_eq!(owners("0x01\n0x02\n0x03\n\n# CHECK: a\n# CHECK: b\n", true), [0, 0]);
    }
}
