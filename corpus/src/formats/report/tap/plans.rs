//! Checking test points against their plans, in a file that may join several streams.

use std::collections::HashSet;

use opwatch_model::base::text::{count, thousands};

use super::point::leading_number;
use crate::base::row::LineError;
use crate::formats::report::{Results, TESTS, too_many};

/// How many tests a line plans, and the comment behind that.
pub fn plan(line: &str) -> Option<(usize, &str)> {
    let (tests, rest) = leading_number(line.strip_prefix("1..")?)?;
    let rest = rest.trim();
    (rest.is_empty() || rest.starts_with('#') || rest.starts_with("todo")).then_some((tests, rest))
}

/// The output of one test program.
#[derive(Default)]
struct Stream {
    /// The line of its first plan or point.
    start: Option<u32>,
    planned: Option<usize>,
    /// The plan came behind the points.
    late: bool,
    /// The plan repeats the one before it. Some harnesses give theirs both first and last.
    echo: bool,
    reported: usize,
    numbers: HashSet<usize>,
    last: usize,
    /// The highest number, with its line.
    highest: (usize, u32),
    /// The first number that came twice, with its second line.
    repeated: Option<(usize, u32)>,
}

#[derive(Default)]
pub struct Plans {
    stream: Stream,
    /// How many streams have ended, and how many tests they had.
    streams: usize,
    earlier: usize,
    unreported: usize,
    incomplete: Option<String>,
    note: Option<String>,
}

impl Plans {
    /// Whether the current stream has reported all that it planned.
    pub fn fulfilled(&self) -> bool {
        self.stream.planned.is_some_and(|planned| self.stream.reported >= planned)
    }

    pub fn plan(&mut self, tests: usize, line: u32) -> Result<(), LineError> {
        if let Some(planned) = self.stream.planned {
            let echo = planned == tests && !self.stream.late && self.fulfilled();
            self.end_stream();
            self.stream.echo = echo;
        }
        if !self.stream.echo && self.earlier.saturating_add(tests) > TESTS {
            return Err(too_many(line));
        }
        self.stream.start.get_or_insert(line);
        (self.stream.planned, self.stream.late) = (Some(tests), self.stream.reported > 0);
        Ok(())
    }

    /// Counts a point, and returns its number in the whole file.
    pub fn point(&mut self, number: Option<usize>, line: u32) -> usize {
        if self.fulfilled() && (self.stream.late || number == Some(1)) {
            self.end_stream();
        }
        let stream = &mut self.stream;
        stream.start.get_or_insert(line);
        stream.reported += 1;
        stream.last = number.unwrap_or(stream.last.saturating_add(1));
        stream.highest = stream.highest.max((stream.last, line));
        if !stream.numbers.insert(stream.last) {
            stream.repeated.get_or_insert((stream.last, line));
        }
        self.earlier.saturating_add(stream.last)
    }

    pub fn end_stream(&mut self) {
        let Stream { start, planned, late, echo, reported, highest, repeated, .. } = std::mem::take(&mut self.stream);
        let Some(start) = start.filter(|_| !echo || reported > 0) else { return };
        let it = if self.streams == 0 { "it".into() } else { format!("the stream at line {start}") };
        self.streams += 1;
        self.earlier += reported.max(planned.unwrap_or(0));
        self.unreported += planned.unwrap_or(0).saturating_sub(reported);
        let against =
            |planned| format!("{it} plans {} and reports {}", count(planned, "test"), thousands(reported as u64));
        let (finding, said) = match (planned, repeated, highest) {
            (None, ..) => {
                (&mut self.incomplete, format!("{it} has no plan such as `1..9`, so the run was interrupted"))
            }
            (Some(planned), ..) if planned > reported => (&mut self.incomplete, against(planned)),
            (Some(planned), Some((1, line)), _) if late && planned < reported => (
                &mut self.incomplete,
                format!("the tests before line {line} have no plan, so their run was interrupted"),
            ),
            (Some(planned), ..) if planned < reported => (&mut self.note, against(planned)),
            (Some(planned), _, (number, line)) if number > planned => {
                (&mut self.incomplete, format!("test {number} at line {line} is outside the plan `1..{planned}`"))
            }
            (_, Some((number, line)), _) => (&mut self.note, format!("line {line} repeats the test number {number}")),
            _ => return,
        };
        finding.get_or_insert(said);
    }

    /// Says what is missing, unless `results` already has a reason to be incomplete.
    pub fn settle(mut self, results: &mut Results) {
        self.end_stream();
        let empty = (self.streams == 0).then(|| "it has no plan such as `1..9`, so the run was interrupted".into());
        results.incomplete = results.incomplete.take().or(self.incomplete).or(empty);
        results.unreported = self.unreported;
        results.notes.extend(self.note);
    }
}

#[cfg(test)]
mod tests {
    use crate::formats::report::tests::{notes, outline, refusal};

    #[test]
    fn plans_say_what_is_missing() {
        for (text, tests, incomplete) in [
            ("1..0 # SKIP no target", 0, ""),
            ("1..1\nok\n1..1\n", 1, ""),
            ("1..3\nok 3\nok 1\nok 2\n", 3, ""),
            ("ok\n", 1, "it has no plan such as `1..9`, so the run was interrupted"),
            ("TAP version 14\n", 0, "it has no plan such as `1..9`, so the run was interrupted"),
            ("1..2\nok 1\nok 5\n", 2, "test 5 at line 3 is outside the plan `1..2`"),
        ] {
            let (read, cause) = outline(text);
            assert_eq!((read.len(), &*cause), (tests, incomplete), "{text}");
        }
        assert_eq!(notes("1..2\nok 2\nok 2\n"), ["line 3 repeats the test number 2"]);
        assert_eq!(notes("1..1\nok 1\nok 2\n"), ["it plans 1 test and reports 2"]);
        assert_eq!(refusal("\n1..99999999999999999999999"), "r:2: the file is over the limit of 2,000,000 tests");
    }

    #[test]
    fn each_of_several_streams_answers_to_its_own_plan() {
        for (text, incomplete) in [
            ("1..1\nok\n1..1\nok\n", ""),
            ("ok 1\n1..1\nok 1\n1..1\n", ""),
            ("1..1\nok 1\nok 1\n1..1\n", ""),
            ("1..0\nok 1\n1..1\n1..1\nok 1\n", ""),
            ("1..1\nok\nTAP version 14\n1..1\n", "the stream at line 4 plans 1 test and reports 0"),
            ("ok 1\n1..1\nok 1\n", "the stream at line 3 has no plan such as `1..9`, so the run was interrupted"),
        ] {
            let (read, cause) = outline(text);
            assert_eq!((read.len(), &*cause), (2, incomplete), "{text}");
            assert!(read[1].ends_with("test 2"), "{text}");
        }
        assert_eq!(outline("1..2\nok 1\n1..1\nok 1\nok 2\n").1, "it plans 2 tests and reports 1");
        assert!(outline("ok 1\nok 1\n1..1\n").1.starts_with("the tests before line 2 have no plan"));
    }
}
