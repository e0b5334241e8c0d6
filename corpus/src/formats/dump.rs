//! Holding a disassembly or a listing against its expected lines, with a verdict for each instruction.
//!
//! Lines are paired without their addresses, so that an instruction of another size fails alone.

use std::collections::VecDeque;
use std::mem::discriminant;
use std::ops::Range;
use std::time::{Duration, Instant};

use opwatch_model::isa::instruction::{identity, normalise, opcode, parts};
use opwatch_model::{Case, Difference, Kind, Outcome, Status};
use similar::DiffTag;
use similar::algorithms::{Capture, Replace, myers};

use super::each_file::{SUCCESS, unanswered};
use crate::base::scrub::scrub;
use crate::tool::driver::Answer;

/// Why a case has no verdict of its own.
pub const MOVED: &str = "another instruction of its file has changed in size, which may have moved what it refers to";

pub const OVERSHADOWED: &str = "the file can't be compared as a whole while one of its instructions fails";

/// Lines that can't be paired in this time are paired less well.
const PATIENCE: Duration = Duration::from_secs(20);

/// An instruction as a line shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shown {
    /// Groups of hex digits, set apart by spaces.
    pub words: String,
    /// Empty on a line that only continues the one before.
    pub text: String,
}

impl Shown {
    fn digits(&self) -> String {
        self.words.replace(' ', "").to_lowercase()
    }

    fn answer(&self) -> String {
        match self.digits() {
            digits if digits.is_empty() => self.text.clone(),
            digits if digits.len() > 2 && !self.words.contains(' ') => format!("0x{digits}"),
            digits => digits,
        }
    }

    fn join(mut self, more: &Self) -> Self {
        self.words = normalise(&format!("{} {}", self.words, more.words));
        self.text = normalise(&format!("{} {}", self.text, more.text));
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Instruction(Shown),
    /// More bytes, or a relocation, of the instruction before.
    More(Shown),
    /// An error about an instruction: its text, and the message.
    Refusal(String, String),
    Other,
}

impl Role {
    /// Whether it shows an instruction, or a part of one.
    pub fn is_code(&self) -> bool {
        matches!(self, Self::Instruction(_) | Self::More(_))
    }

    /// Its role after the line that stands right before it. More bytes of no instruction are part of no case.
    pub fn after(self, before: Option<&Want>) -> Self {
        if self.is_more() && !before.is_some_and(|want| want.role.is_code()) { Self::Other } else { self }
    }

    fn is_more(&self) -> bool {
        matches!(self, Self::More(_))
    }

    fn opcode(&self) -> Option<&str> {
        match self {
            Self::Instruction(Shown { text, .. }) | Self::Refusal(text, _) => Some(parts(text).opcode),
            _ => None,
        }
    }
}

/// An expected line.
#[derive(Clone, Debug)]
pub struct Want {
    pub line: u32,
    pub role: Role,
    /// Any lines may come before it.
    pub after_gap: bool,
    pub optional: bool,
}

/// What is expected of a tool's output.
pub struct Dump<'a> {
    pub wants: &'a [Want],
    /// Any lines may come after the last.
    pub open_end: bool,
    /// Whether a line is the one wanted at some place, whatever its address.
    pub fits: &'a dyn Fn(usize, &str) -> bool,
    pub read: &'a dyn Fn(&str) -> Role,
    /// Whether an instruction's text refers to another place.
    pub has_target: &'a dyn Fn(&str) -> bool,
}

/// Each case with its line and its outcome, and the outcome of all the other lines.
pub struct Verdicts {
    pub cases: Vec<(u32, Case, Outcome)>,
    pub rest: Outcome,
}

/// The expected lines of one case.
fn groups(wants: &[Want]) -> impl Iterator<Item = (Range<usize>, Case, String, Shown)> {
    wants.iter().enumerate().filter(|(_, want)| !want.optional).filter_map(|(at, want)| {
        let more =
            wants[at + 1..].iter().map_while(|own| if let Role::More(more) = &own.role { Some(more) } else { None });
        let (kind, input, expected, shown, lines) = match &want.role {
            Role::Instruction(own) => {
                let whole = more.clone().fold(own.clone(), Shown::join);
                (Kind::Encode, &own.text, whole.answer(), whole, 1 + more.count())
            }
            Role::Refusal(input, said) => (Kind::Reject, input, said.clone(), Shown::default(), 1),
            _ => return None,
        };
        let case = Case::new(kind, input.clone(), opcode(input));
        Some((at..at + lines, case, expected, shown))
    })
}

/// Gives every case the same outcome, as when the whole test has passed or could not be run.
pub fn uniformly(wants: &[Want], outcome: impl Fn(&str) -> Outcome) -> Vec<(u32, Case, Outcome)> {
    groups(wants).map(|(own, case, expected, _)| (wants[own.start].line, case, outcome(&expected))).collect()
}

/// Lets the library's diff ask whether a line fits.
struct Printed<'a>(&'a Dump<'a>, &'a str);

impl PartialEq<usize> for Printed<'_> {
    fn eq(&self, want: &usize) -> bool {
        (self.0.fits)(*want, self.1)
    }
}

/// For each expected line, whether it was found, and the lines that stand in its place.
type Pairs = Vec<(bool, Vec<usize>)>;

impl Dump<'_> {
    /// Stretches of expected lines and of printed ones, and whether they fit.
    fn stretches(&self, lines: &[&str]) -> Vec<(bool, Range<usize>, Range<usize>)> {
        let (count, is_plain) = (self.wants.len(), self.wants.iter().all(|want| !want.after_gap && !want.optional));
        let (wants, printed) = (Vec::from_iter(0..count), Vec::from_iter(lines.iter().map(|line| Printed(self, line))));
        let in_step: Option<Vec<_>> = (is_plain && count == lines.len())
            .then(|| (0..count).map(|at| (printed[at] == at, at..at + 1, at..at + 1)).collect());
        let missed = |all: &[(bool, Range<usize>, Range<usize>)]| {
            all.iter().filter(|own| !own.0).map(|own| own.1.len()).sum::<usize>()
        };
        let mut diff = Replace::new(Capture::new());
        let Ok(()) = myers::diff_deadline(
            &mut diff,
            &wants,
            0..count,
            &printed,
            0..lines.len(),
            Some(Instant::now() + PATIENCE),
        );
        let ops = diff.into_inner().into_ops();
        let shifted: Vec<_> =
            ops.iter().map(|op| (op.tag() == DiffTag::Equal, op.old_range(), op.new_range())).collect();
        // A wrong line may be what its neighbour expects. That is no reason to think that lines have moved.
        in_step.filter(|in_step| missed(in_step) <= 2 * missed(&shifted)).unwrap_or(shifted)
    }

    /// Also gives the lines that nothing accounts for.
    fn pair(&self, lines: &[&str]) -> (Pairs, Vec<usize>) {
        let (mut pairs, mut extra): (Pairs, _) = (vec![Default::default(); self.wants.len()], Vec::new());
        let mut last: Option<usize> = None;
        for (fit, wants, printed) in self.stretches(lines) {
            if fit {
                last = wants.clone().next_back();
                wants.zip(printed).for_each(|(at, line)| pairs[at] = (true, vec![line]));
                continue;
            }
            let is_open =
                (wants.start..=wants.end).any(|at| self.wants.get(at).map_or(self.open_end, |want| want.after_gap));
            let roles: Vec<Role> = printed.clone().map(|line| (self.read)(lines[line])).collect();
            let mut waiting: VecDeque<usize> = wants.filter(|&at| !self.wants[at].role.is_more()).collect();
            let mut to_come = roles.iter().filter(|role| !role.is_more()).count();
            for (line, role) in printed.zip(&roles) {
                if !role.is_more() {
                    // Where lines are missing, those that are there go with their own opcodes.
                    let spare = waiting.len().saturating_sub(to_come);
                    let roles = || waiting.iter().map(|&at| &self.wants[at].role);
                    let same =
                        roles().take(spare + 1).position(|own| own.opcode().is_some() && own.opcode() == role.opcode());
                    let alike = || {
                        roles()
                            .take(if is_open { 1 } else { usize::MAX })
                            .position(|own| discriminant(own) == discriminant(role))
                    };
                    last = same.or_else(alike).and_then(|place| waiting.drain(..=place).next_back());
                    to_come -= 1;
                }
                match last {
                    Some(at) if !is_open || !pairs[at].0 => {
                        pairs[at].0 = false;
                        pairs[at].1.push(line);
                    }
                    None if !is_open => extra.push(line),
                    _ => {}
                }
            }
        }
        (pairs, extra)
    }

    /// Judges the lines of a test that has failed. `missing` says what became of an instruction that is not there.
    pub fn judge(&self, lines: &[&str], missing: &dyn Fn(&Case) -> Answer) -> Verdicts {
        let (pairs, mut extra) = self.pair(lines);
        let is_found = |at: usize| pairs[at].0 || self.wants[at].optional && pairs[at].1.is_empty();
        let (mut cases, mut movable, mut resized) = (Vec::new(), Vec::new(), false);
        for (own, case, expected, right) in groups(self.wants) {
            let roles: Vec<Role> =
                pairs[own.clone()].iter().flat_map(|pair| &pair.1).map(|&line| (self.read)(lines[line])).collect();
            let shown = roles
                .iter()
                .filter_map(|role| if let Role::Instruction(own) | Role::More(own) = role { Some(own) } else { None });
            let given = shown.fold(Shown::default(), Shown::join);
            let outcome = match roles.first() {
                _ if own.clone().all(is_found) => Outcome::passed(&expected),
                Some(Role::Refusal(_, said)) => Outcome::failed(Difference::Other, &expected, said),
                _ if case.kind == Kind::Reject => Outcome::failed(Difference::Accepted, &expected, "no such error"),
                None => unanswered(&expected, &missing(&case)),
                Some(_) if given.digits() == right.digits() && !given.words.is_empty() => {
                    Outcome::failed(Difference::OtherText, &expected, format!("{} ({})", given.answer(), given.text))
                }
                Some(_) if right.words.is_empty() => Outcome::failed(Difference::OtherText, &expected, &given.text),
                Some(_) if identity(&given.text) == identity(&right.text) => {
                    Outcome::failed(Difference::OtherBytes, &expected, given.answer())
                }
                Some(_) => Outcome::failed(Difference::OtherBytes, &expected, given.answer())
                    .noting(format!("shown as “{}”", given.text)),
            };
            if outcome.status != Status::Pass && case.kind == Kind::Encode {
                let is_padding = case.opcode.contains("nop");
                let has_target = [&right.text, &given.text].iter().all(|text| (self.has_target)(text));
                if is_padding || has_target && opcode(&given.text) == case.opcode {
                    movable.push(cases.len());
                } else {
                    resized |= given.digits().len() != right.digits().len() || right.words.is_empty();
                }
            }
            cases.push((self.wants[own.start].line, case, outcome));
        }
        for at in movable.into_iter().filter(|_| resized) {
            cases[at].2 = Outcome::new(Status::Unsupported, &cases[at].2.expected, MOVED);
        }
        let has_failure = cases.iter().any(|(.., outcome)| outcome.status.failing());
        // A failing instruction may have brought more of them, or have been taken for its neighbour.
        let is_code = |line: &mut usize| has_failure && (self.read)(lines[*line]).is_code();
        let has_more_code = extra.extract_if(.., is_code).count() > 0;
        let lacking = (0..pairs.len()).find(|&at| self.wants[at].role == Role::Other && !is_found(at));
        let quoted = |line: usize| scrub(lines[line]);
        let fault = match (lacking.map(|at| (self.wants[at].line, pairs[at].1.first())), extra.first()) {
            (Some((_, Some(&line))), _) | (None, Some(&line)) => {
                Some((format!("unexpected line: {}", quoted(line)), lacking))
            }
            (Some((_, None)), _) => Some(("an expected line is missing".into(), lacking)),
            (None, None) => (!has_failure).then(|| ("the lines have other addresses".into(), None)),
        };
        let rest = match fault {
            None if has_more_code => Outcome::new(Status::Unsupported, SUCCESS, OVERSHADOWED),
            None => Outcome::passed(SUCCESS),
            Some(_) if resized => Outcome::new(Status::Unsupported, SUCCESS, MOVED),
            Some((said, at)) => Outcome::failed(Difference::Other, SUCCESS, said)
                .noting(at.map(|at| format!("line {} is expected there", self.wants[at].line)).unwrap_or_default()),
        };
        Verdicts { cases, rest }
    }
}
