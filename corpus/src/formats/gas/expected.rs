//! The expected lines of a `.d` or `.l` file, and whether a tool's output has them.

use std::cell::OnceCell;
use std::sync::LazyLock;

use opwatch_model::Case;
use opwatch_model::isa::instruction::normalise;
use regex::Regex;

use super::pattern::{ANY, Compiled, Pattern, role_of};
use crate::base::pattern::regex;
use crate::base::printed::Printed;
use crate::base::row::LineError;
use crate::base::statements::Statements;
use crate::formats::dump::{Dump, Role, Verdicts, Want};
use crate::tool::driver::Answer;

static ERROR: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:.*?:(\d+))?.*?:? ?Error: ?(.*)"));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:-- |operands |opcode |instruction )`([^']+)'"));

/// What the lines show.
#[derive(Clone, Copy)]
pub enum Shows<'a> {
    Disassembly,
    /// Messages about a source.
    Errors(&'a Statements<'a>),
    Other,
}

struct Matcher {
    pattern: Pattern,
    exact: Compiled,
    at_any_address: OnceCell<Option<Compiled>>,
    negated: bool,
}

#[derive(Default)]
pub struct Expected {
    pub wants: Vec<Want>,
    matchers: Vec<Matcher>,
    /// `#pass`: what follows the last line doesn't count.
    open_end: bool,
    /// `#failif`: the output must not match.
    pub inverted: bool,
}

/// An error names its instruction by its line, or by quoting it.
fn refusal(text: &str, source: &Statements) -> Option<Role> {
    let found = ERROR.captures(text)?;
    let line = found.get(1).and_then(|number| number.as_str().parse::<usize>().ok());
    let placed = source.all.iter().find(|own| Some(own.line + 1) == line).map(|own| own.text.clone());
    let input = placed
        .or_else(|| Some(QUOTED.captures(text)?[1].to_owned()).filter(|own| own.starts_with(char::is_alphabetic)))?;
    Some(Role::Refusal(input, normalise(&format!("error: {}", found[2].trim_end_matches(ANY)))))
}

impl Expected {
    pub fn read(text: &str, shows: Shows) -> Result<Self, LineError> {
        let (mut expected, mut after_gap) = (Self::default(), false);
        for (content, line) in text.lines().zip(1..) {
            let optional = content.strip_prefix("#?");
            match content {
                "#pass" => {
                    after_gap = true;
                    break;
                }
                "#..." => after_gap = true,
                "#failif" => expected.inverted = true,
                _ if content.is_empty() || content.starts_with('#') && optional.is_none() => {}
                _ => {
                    let content = optional.unwrap_or(content);
                    let (negated, pattern) =
                        (content.starts_with('!'), Pattern::parse(content.strip_prefix('!').unwrap_or(content)));
                    let wrong = |error| LineError(line, format!("the regular expression can't be read: {error}"));
                    let exact = Compiled::new(&pattern.exact()).map_err(wrong)?;
                    let role = match shows {
                        _ if negated || expected.inverted => Role::Other,
                        Shows::Disassembly => pattern.role(),
                        Shows::Errors(source) => refusal(&pattern.sample(), source).unwrap_or(Role::Other),
                        Shows::Other => Role::Other,
                    };
                    let role = role.after(expected.wants.last().filter(|_| !after_gap));
                    expected.wants.push(Want {
                        line,
                        role,
                        after_gap: std::mem::take(&mut after_gap),
                        optional: optional.is_some(),
                    });
                    expected.matchers.push(Matcher { pattern, exact, at_any_address: OnceCell::new(), negated });
                }
            }
        }
        Ok(Self { open_end: after_gap, ..expected })
    }

    /// Whether the test passes, by DejaGnu's rules.
    pub fn accepts(&self, output: &str) -> bool {
        let mut lines = output.lines().filter(|line| !line.is_empty()).peekable();
        let all = self.wants.iter().zip(&self.matchers).all(|(want, matcher)| {
            let fits = |line: &&str| matcher.exact.is_match(line) != matcher.negated;
            if want.after_gap { lines.any(|line| fits(&line)) } else { lines.next_if(fits).is_some() || want.optional }
        });
        (all && (self.open_end || lines.next().is_none())) != self.inverted
    }

    /// Says which lines are at fault, in an output that it doesn't accept.
    pub fn judge(&self, output: &str, shows: Shows, missing: &dyn Fn(&Case) -> Answer) -> Verdicts {
        let fits = |at: usize, line: &str| {
            let own = &self.matchers[at];
            let is_placed = self.wants[at].role.is_code();
            let loose = || {
                (is_placed && matches!(own.exact, Compiled::Plain(_)))
                    .then(|| Compiled::new(&own.pattern.at_any_address()).ok())
                    .flatten()
            };
            own.at_any_address.get_or_init(loose).as_ref().unwrap_or(&own.exact).is_match(line) != own.negated
        };
        let read = |line: &str| match shows {
            // objdump prints this for a run of zeros.
            Shows::Disassembly if line.trim() == "..." => role_of("00", ""),
            Shows::Disassembly => Printed::by_objdump(line).map_or(Role::Other, |own| role_of(own.words, own.text)),
            Shows::Errors(source) => refusal(line, source).unwrap_or(Role::Other),
            Shows::Other => Role::Other,
        };
        let has_target = &|text: &str| text.contains('<') || text.contains(" R_");
        let lines: Vec<&str> = output.lines().filter(|line| !line.is_empty()).collect();
        Dump { wants: &self.wants, open_end: self.open_end, fits: &fits, read: &read, has_target }
            .judge(&lines, missing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_directive_follows_dejagnus_rule() {
        for (expected, output, passes) in [
            ("#name: x\n\na+\nb", "aa\n\nb\n", true),
            ("a", "a\nb\n", false),
            ("a\n#pass\nc", "a\nb\n", true),
            ("#...\nc\n#...", "a\nc\nd\n", true),
            ("#...\nc", "a\nb\n", false),
            ("#?x\na\n#?b", "a\nb\n", true),
            ("!a", "b\n", true),
            ("#failif\n#...\nb\n#pass", "a\nb\n", false),
        ] {
            assert_eq!(Expected::read(expected, Shows::Other).unwrap().accepts(output), passes, "{expected}");
        }
    }

    /// Faults of every kind in one opcode, at random places, fail that opcode's lines and no others.
    #[test]
    fn a_fault_in_one_opcode_is_laid_on_it_alone() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..400 {
            let program: Vec<(usize, u8)> = (0..rng.usize(1..25)).map(|_| (rng.usize(..3), rng.u8(..4))).collect();
            let (fault, names) = (rng.usize(..5), ["xor", "sub", "mul"]);
            let dump = |fault: usize| {
                let (mut text, mut address) = ("0000 <top>:\n".to_owned(), 0);
                for &(opcode, register) in &program {
                    let (bytes, name, more) = match (opcode, fault) {
                        (0, 0) => continue,
                        (0, 1) => (format!("66 00 0{register}"), "xor", ""),
                        (0, 2) => (format!("01 0{register}"), "sub", ""),
                        (0, 3) => (format!("00 0{register}"), "xor", "   9:\t00 00 \n"),
                        (0, 4) => (format!("00 0{register}"), "xnor", ""),
                        _ => (format!("0{opcode} 0{register}"), names[opcode], ""),
                    };
                    text += &format!("{address:4x}:\t{bytes} \t{name} r{register}\n{more}");
                    address += bytes.len().div_ceil(3);
                }
                text
            };
            let expected = Expected::read(&dump(9), Shows::Disassembly).unwrap();
            if !expected.accepts(&dump(fault)) {
                let verdicts = expected.judge(&dump(fault), Shows::Disassembly, &|_| Answer::Rejected("no".into()));
                let failing: Vec<bool> = verdicts.cases.iter().map(|(.., outcome)| outcome.status.failing()).collect();
                assert_eq!(failing, program.iter().map(|own| own.0 == 0).collect::<Vec<_>>(), "{fault}: {program:?}");
                assert!(!verdicts.rest.status.failing(), "{fault}: {program:?}");
            }
        }
    }
}
