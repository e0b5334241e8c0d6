//! Judging an answer that a tool once gave against what is expected of it now.

use std::collections::BTreeMap;

use super::case::{Difference, Kind, Outcome, Status};
use crate::isa::encoding::Encoding;
use crate::isa::flags;
use crate::isa::instruction::{identity, split_extras};
use crate::isa::value::{Assignment, Rule};

/// What a tool made of a case, apart from how that was written and what was expected.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    /// Bytes, text or values.
    Given(String),
    /// A test that judges itself passed.
    Passed,
    /// A rejection, a crash or a hang, whose wording doesn't count. Or a test's own failure, with its words.
    Failed(Difference, String),
    Skipped,
}

impl Answer {
    pub fn of(kind: Kind, outcome: &Outcome) -> Self {
        use Difference::{Crash, Other, Rejected, Timeout};
        match outcome.difference {
            _ if outcome.status == Status::Unsupported => Self::Skipped,
            Some(difference @ (Rejected | Crash | Timeout)) => Self::Failed(difference, String::new()),
            difference if difference == Some(Other) || kind == Kind::Test && outcome.status.failing() => {
                Self::Failed(difference.unwrap_or(Other), identity(&outcome.observed))
            }
            None if matches!(kind, Kind::Test | Kind::Reject) => Self::Passed,
            _ => Self::written(kind, &outcome.observed),
        }
    }

    fn written(kind: Kind, text: &str) -> Self {
        let bytes = Encoding::parse(text).filter(|_| matches!(kind, Kind::Encode | Kind::Roundtrip));
        Self::Given(bytes.map_or_else(|| identity(text), |bytes| bytes.hex()))
    }

    fn is_rejection(&self) -> bool {
        matches!(self, Self::Failed(Difference::Rejected, _))
    }

    pub fn is_given(&self) -> bool {
        matches!(self, Self::Given(_))
    }
}

/// Everything that says what one case should give at one commit.
#[derive(Clone, Copy)]
pub struct Expectations<'a> {
    pub kind: Kind,
    /// What the corpus expects today, if it may have been edited since the run.
    pub written: Option<&'a str>,
    /// Outcomes hold the tool's whole answer. One that passed a pattern may hold only the pattern.
    pub whole_answers: bool,
    /// The failures that people have accepted. Each leads from its expected answer to its observed one.
    pub accepted: &'a [Outcome],
    /// What the build that was named as good gave.
    pub at_good_end: Option<&'a Outcome>,
    /// The verdict at the commit before.
    pub before: Option<&'a Outcome>,
}

/// An answer that a build once gave, and that later ones are held to.
struct Precedent<'a> {
    shown: &'a str,
    answer: Answer,
}

impl<'a> Expectations<'a> {
    /// The verdict on a run's outcome. `None` if the tool must be asked again to tell.
    pub fn judge(&self, ran: &'a Outcome) -> Option<Outcome> {
        let written = self.written.unwrap_or(&ran.expected);
        let by_corpus = if written == ran.expected { ran.clone() } else { self.against_text(ran, written)? };
        let (answer, watched) = (Answer::of(self.kind, ran), written == Outcome::NOT_GIVEN);
        let mut precedent = if watched { self.first_answer(ran) } else { None };

        // Once the commit before has an accepted answer, the one that it replaced is no longer right.
        let from = |precedent: &Option<Precedent<'a>>| precedent.as_ref().map_or(written, |own| own.shown);
        let mut taken = if watched { self.accepted.iter().collect() } else { self.accepted_after(written) };
        taken.retain(|own| self.before.is_some_and(|before| before.expected == own.observed));
        precedent = taken.first().map(|own| self.precedent(own)).or(precedent);
        let mut next = self.accepted_after(from(&precedent)).into_iter().map(|own| self.precedent(own));
        precedent = next.find(|own| own.answer == answer).or(precedent);

        Some(match precedent {
            // Passing the corpus's test again ends an accepted rejection, crash or failure.
            Some(own) if watched || own.answer.is_given() || by_corpus.status != Status::Pass => {
                self.against_precedent(ran, &own)
            }
            _ => by_corpus,
        })
    }

    fn precedent(&self, outcome: &'a Outcome) -> Precedent<'a> {
        Precedent { shown: &outcome.observed, answer: Answer::of(self.kind, outcome) }
    }

    /// What a case with no expected answer is held to.
    fn first_answer(&self, ran: &'a Outcome) -> Option<Precedent<'a>> {
        let usable = |own: &Precedent| own.answer.is_given() || own.answer.is_rejection();
        let inherited = self.before.filter(|before| before.expected != Outcome::NOT_GIVEN).map(|before| {
            let shown = if before.status == Status::Pass { &before.observed } else { &before.expected };
            Precedent { shown, answer: Answer::written(self.kind, shown) }
        });
        let named = self.at_good_end.map(|good| self.precedent(good)).filter(usable);
        named.or(inherited).or(Some(self.precedent(ran)).filter(|own| own.answer.is_given()))
    }

    /// The accepted failures that follow from an expectation, one after another.
    fn accepted_after(&self, expected: &str) -> Vec<&'a Outcome> {
        let (mut left, mut found): (Vec<&Outcome>, Vec<&Outcome>) = (self.accepted.iter().collect(), Vec::new());
        let follows = |own: &Outcome, text: &str| identity(&own.expected) == identity(text);
        found.extend(left.extract_if(.., |own| follows(own, expected)));
        let mut done = 0;
        while let Some(&earlier) = found.get(done) {
            found.extend(left.extract_if(.., |own| follows(own, &earlier.observed)));
            done += 1;
        }
        found
    }

    fn against_precedent(&self, ran: &Outcome, Precedent { shown, answer: right }: &Precedent) -> Outcome {
        let difference = match Answer::of(self.kind, ran) {
            answer if answer == *right => return Outcome::passed(shown),
            Answer::Skipped => return Outcome { expected: (*shown).into(), ..ran.clone() },
            Answer::Failed(difference, _) => difference,
            _ if right.is_rejection() => Difference::Accepted,
            _ => match self.kind {
                Kind::Encode | Kind::Roundtrip => Difference::OtherBytes,
                Kind::Decode => Difference::OtherText,
                Kind::Execute => Difference::WrongValue,
                Kind::Reject | Kind::Test => Difference::Other,
            },
        };
        Outcome::failed(difference, *shown, &ran.observed)
    }

    /// Relocations and details count only where some are expected.
    fn passes_without_extras(&self, ran: &Outcome, expected: &str) -> bool {
        let (bare, extras) = split_extras(&ran.observed);
        !extras.is_empty()
            && Answer::of(self.kind, ran).is_given()
            && Answer::written(self.kind, bare) == Answer::written(self.kind, expected)
    }

    fn against_text(&self, ran: &Outcome, expected: &str) -> Option<Outcome> {
        let answer = Answer::of(self.kind, ran);
        match self.kind {
            _ if !self.whole_answers => None,
            Kind::Encode | Kind::Decode if expected == Outcome::NOT_GIVEN && answer.is_given() => {
                Some(Outcome::new(Status::Pass, expected, &ran.observed))
            }
            Kind::Encode | Kind::Decode if self.passes_without_extras(ran, expected) => {
                Some(Outcome::new(Status::Pass, expected, &ran.observed))
            }
            Kind::Encode | Kind::Decode => {
                Some(self.against_precedent(
                    ran,
                    &Precedent { shown: expected, answer: Answer::written(self.kind, expected) },
                ))
            }
            Kind::Execute if answer.is_given() => values_again(ran, expected),
            _ => None,
        }
    }
}

/// Compares the values that an instruction computed with its outputs, which `expected` spells.
/// Drift inside a tolerance passes, and stays on record in what was observed.
pub fn compare_values(outputs: &[Assignment], expected: &str, values: &BTreeMap<String, Vec<u8>>) -> Outcome {
    let is_exact = |output: &Assignment| {
        !output.value.scalar.is_float() && values.get(&output.name).is_some_and(|bytes| *bytes == output.bytes())
    };
    if expected != Outcome::NOT_GIVEN && outputs.iter().all(is_exact) {
        return Outcome::passed(expected);
    }
    let (mut passes, mut observed, mut notes) = (true, BTreeMap::new(), BTreeMap::new());
    for output in outputs {
        let Some(bytes) = values.get(&output.name) else {
            return Outcome::failed(Difference::Other, expected, format!("no value for {}", output.name));
        };
        let mut compared = output.value.compare(&output.name, bytes);
        if let (false, [Some(right)], [given]) = (compared.passes, &output.value.elements[..], &compared.elements[..]) {
            let flags = flags::named(&output.name, right ^ given, |other| values.contains_key(other));
            compared.note.extend((!flags.is_empty()).then(|| format!(" ({})", flags.join(", "))));
        }
        observed.insert(&output.name, output.show(Some(&compared.elements)));
        if expected != Outcome::NOT_GIVEN {
            passes &= compared.passes;
            notes.extend(Some((&output.name, compared.note)).filter(|(_, note)| !note.is_empty()));
        }
    }
    let observed = observed.into_values().collect::<Vec<_>>().join(" ");
    if passes {
        Outcome::new(Status::Pass, expected, observed)
    } else {
        Outcome::failed(Difference::WrongValue, expected, observed)
    }
    .noting(notes.into_values().collect::<Vec<_>>().join("\n"))
}

/// Judges stored values anew, if they hold every bit that is now expected.
fn values_again(ran: &Outcome, expected: &str) -> Option<Outcome> {
    let (outputs, observed) = (Assignment::parse_all(expected).ok()?, Assignment::parse_all(&ran.observed).ok()?);
    let whole = |own: &&Assignment| !matches!(own.value.rule, Rule::Mask(_)) && !own.value.elements.contains(&None);
    let value = |output: &Assignment| {
        let own = observed.iter().filter(whole).find(|own| own.name == output.name && own.size() == output.size())?;
        // The register may be narrower, and its value was then extended to suit the old expectation.
        let (old, new) = (own.bytes(), output.bytes());
        let is_extended =
            |bytes: &[u8], from| [0, 0xff].iter().any(|fill| bytes[from..].iter().all(|byte| byte == fill));
        let may_match = |&from: &usize| {
            from < new.len() && old[..from] == new[..from] && is_extended(&old, from) && is_extended(&new, from)
        };
        (old == new || ![1, 2, 4].iter().any(may_match)).then(|| (own.name.clone(), old))
    };
    Some(compare_values(&outputs, expected, &outputs.iter().map(value).collect::<Option<_>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: Expectations = Expectations {
        kind: Kind::Encode,
        written: None,
        whole_answers: true,
        accepted: &[],
        at_good_end: None,
        before: None,
    };

    /// What a worker reports when the tool gives `answer`.
    fn ran(expected: &str, answer: &str) -> Outcome {
        match answer {
            "error" => Outcome::failed(Difference::Rejected, expected, answer),
            "crash" => Outcome::failed(Difference::Crash, expected, answer),
            _ if answer == expected || expected == Outcome::NOT_GIVEN => Outcome::new(Status::Pass, expected, answer),
            _ => Outcome::failed(Difference::OtherBytes, expected, answer),
        }
    }

    /// For each commit of a line, `ok` or the answer that it should have given.
    fn verdicts(expectations: Expectations, expected: &str, answers: &str) -> String {
        let mut before: Option<Outcome> = None;
        let verdict = |answer| {
            let now = Expectations { before: before.as_ref(), ..expectations }.judge(&ran(expected, answer)).unwrap();
            let said = if now.status == Status::Pass { "ok".to_owned() } else { now.expected.clone() };
            before = Some(now);
            said
        };
        answers.split(' ').map(verdict).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_corrected_expectation_gives_what_a_new_run_would() {
        let texts = ["01", "02", Outcome::NOT_GIVEN];
        for (old, new) in texts.iter().flat_map(|old| texts.map(|new| (old, new))) {
            for answer in ["01", "02", "03", "error", "crash"] {
                let again = Expectations { written: Some(new), ..NONE }.judge(&ran(old, answer));
                assert_eq!(again, NONE.judge(&ran(new, answer)), "{old} to {new}: {answer}");
            }
        }
        let pattern = Expectations { written: Some("02"), whole_answers: false, ..NONE };
        assert_eq!(pattern.judge(&ran("01", "01")), None);
    }

    #[test]
    fn a_case_with_no_expected_answer_is_held_to_the_first_that_it_gave() {
        assert_eq!(verdicts(NONE, Outcome::NOT_GIVEN, "error 01 01 02 crash 01"), "(not given) ok ok 01 01 ok");
        let refused = ran(Outcome::NOT_GIVEN, "error");
        assert_eq!(
            verdicts(Expectations { at_good_end: Some(&refused), ..NONE }, Outcome::NOT_GIVEN, "error 01"),
            "ok error"
        );
    }

    #[test]
    fn relocations_count_unless_the_corpus_gives_bytes_alone() {
        let [one, other] = ["01 with R_A", "01 with R_B"].map(|answer| ran(Outcome::NOT_GIVEN, answer));
        let before = NONE.judge(&one);
        assert_eq!(Expectations { before: before.as_ref(), ..NONE }.judge(&other).unwrap().status, Status::Fail);
        let status = |written| Expectations { written: Some(written), ..NONE }.judge(&one).unwrap().status;
        assert_eq!(["01", "01 with R_A", "01 with R_B"].map(status), [Status::Pass, Status::Pass, Status::Fail]);
    }

    #[test]
    fn an_acceptance_covers_its_own_change_and_no_other() {
        let accepted = &[ran("01", "02"), ran("02", "03")];
        for expected in ["01", Outcome::NOT_GIVEN] {
            let one = Expectations { accepted: &accepted[..1], ..NONE };
            assert_eq!(verdicts(one, expected, "01 04 02 02 03 01 02"), "ok 01 ok ok 02 02 ok");
            assert_eq!(verdicts(Expectations { accepted, ..NONE }, expected, "01 03 02"), "ok ok 03");
        }
        assert_eq!(verdicts(Expectations { accepted, ..NONE }, "07", "02"), "07");
        let removed = Expectations { accepted: &[ran("01", "error")], ..NONE };
        assert_eq!(verdicts(removed, "01", "01 error crash error 01"), "ok ok error ok ok");
        assert_eq!(verdicts(removed, Outcome::NOT_GIVEN, "01 error error"), "ok ok ok");
    }

    #[test]
    fn an_accepted_failure_of_a_test_covers_no_other() {
        let failed = |words: &str| Outcome::failed(Difference::Other, "pass", words);
        let expectations = Expectations { kind: Kind::Test, accepted: &[failed("3 != 4")], ..NONE };
        let status = |words| expectations.judge(&failed(words)).unwrap().status;
        assert_eq!([status("3 != 4"), status("no such file")], [Status::Pass, Status::Fail]);
    }

    #[test]
    fn values_are_judged_again_unless_a_mask_has_hidden_some_bits() {
        let judge = |old: &str, observed, new| {
            let expectations = Expectations { kind: Kind::Execute, written: Some(new), ..NONE };
            expectations.judge(&Outcome::failed(Difference::WrongValue, old, observed)).map(|now| now.status)
        };
        assert_eq!(judge("x:f32=1.0", "x:f32=1.0000001", "x:f32=1.0~ulp:2"), Some(Status::Pass));
        assert_eq!(judge("x=1", "x=2", "x=3"), Some(Status::Fail));
        assert_eq!(judge("x=1~mask:0xf", "x=2~mask:0xf", "x=2"), None);
        assert_eq!(judge("x=1", "x=2", "x=2 y=0"), None);
        assert_eq!(judge("x=1", "x=0xffffffff", "x=-1"), None);
    }
}
