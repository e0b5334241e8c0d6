//! A gate's verdict in words.

use super::{AnswerChange, BrokenCase, GateState, Verdict};
use crate::base::text::{clip, count, fenced, printable, short, some_of, thousands};
use crate::isa::instruction::normalise;
use crate::results::case::Difference;

/// A forge's comment holds a little more than this.
const MARKDOWN_BYTES: usize = 55_000;
const MARKDOWN_CASES: usize = 50;
const MARKDOWN_OPCODES: usize = 30;
const FIELD_BYTES: usize = 400;

/// With its ellipsis, it fits a commit status.
const HEADLINE_BYTES: usize = 135;

fn one_line(text: &str, limit: usize) -> String {
    clip(&normalise(&printable(text)), limit)
}

fn span(text: &str) -> String {
    fenced(&Some(one_line(text, FIELD_BYTES)).filter(|text| !text.is_empty()).unwrap_or("?".into()), None)
}

impl BrokenCase {
    /// The case in a few aligned lines, each of which starts with a label or a blank.
    pub fn describe(&self) -> String {
        let place = format!("{}:{} in suite {}", self.file, self.line, self.suite);
        let fields = [
            (self.kind.name(), self.input.as_str()),
            ("variant", &self.variant),
            ("expected", &self.expected),
            ("observed", &self.observed),
            (Difference::bits_are(self.difference), self.wrong_bits.as_deref().unwrap_or_default()),
            ("kind", self.difference.map_or(self.status.name(), Difference::describe)),
            ("at", &place),
        ];
        aligned(&fields)
    }
}

impl AnswerChange {
    /// In the form of [`BrokenCase::describe`].
    pub fn describe(&self) -> String {
        aligned(&[(self.kind.name(), &self.input), ("variant", &self.variant), ("old", &self.old), ("new", &self.new)])
    }
}

fn aligned(fields: &[(&str, &str)]) -> String {
    let line = |(name, text): &(&str, &str)| {
        format!("{name:9} {}", printable(&clip(text, FIELD_BYTES)).replace('\n', "\n          "))
    };
    fields.iter().filter(|(_, text)| !text.is_empty()).map(line).collect::<Vec<_>>().join("\n")
}

impl Verdict {
    /// The verdict, with none of anyone's text.
    fn title(&self) -> String {
        match self.state {
            GateState::Pending => "Testing".into(),
            GateState::Pass if self.overridden.is_some() => "Passed by a maintainer's override".into(),
            GateState::Pass if self.counts.cases == 0 => {
                "Not tested, since it changes none of the watched paths".into()
            }
            GateState::Pass => format!("Nothing broke in {}", count(self.counts.cases, "case")),
            GateState::Fail => format!("{} broke", count(self.counts.broke, "case")),
            GateState::NoVerdict => "No verdict".into(),
        }
    }

    /// One line of plain text, of at most 140 characters.
    pub fn headline(&self) -> String {
        let detail = match self.state {
            GateState::Pass => self.overridden.as_ref().map_or_else(|| self.caveats(), |own| own.reason.clone()),
            GateState::Fail => some_of(&self.opcodes, 5),
            GateState::Pending | GateState::NoVerdict => self.reason.clone(),
        };
        let title = self.title();
        one_line(&if detail.is_empty() { title } else { format!("{title}: {detail}") }, HEADLINE_BYTES)
    }

    /// What a reviewer should know of a pass.
    fn caveats(&self) -> String {
        let counts = self.counts;
        let changed =
            (counts.answers_changed > 0).then(|| format!("{} changed", count(counts.answers_changed, "answer")));
        let parts = [(counts.flaky, "set aside as flaky"), (counts.untested, "not tested")];
        let parts =
            parts.iter().filter(|(cases, _)| *cases > 0).map(|(cases, what)| format!("{} {what}", thousands(*cases)));
        changed.into_iter().chain(parts).collect::<Vec<_>>().join(", ")
    }

    /// A sentence on what differs or fails, and doesn't fail the gate.
    pub fn aside(&self) -> Option<String> {
        let counts = self.counts;
        let parts = [
            (counts.fixed, "fixed"),
            (counts.known, "failing before"),
            (counts.flaky, "flaky"),
            (counts.environment, "failing at the base too since the environment changed"),
            (counts.untested, "missing or skipped"),
            (counts.intended, "changed as intended or allowed"),
            (counts.added_failing, "new and failing"),
            (counts.expectation_changed, "with an edited expectation"),
        ];
        let parts = parts.iter().filter(|(cases, _)| *cases > 0);
        let parts: Vec<String> = parts.map(|(cases, what)| format!("{} {what}", thousands(*cases))).collect();
        (!parts.is_empty()).then(|| format!("Not counted as broken: {}.", parts.join(", ")))
    }

    /// Under 60,000 characters. All that came from a repository or a tool stands in code spans and fences.
    pub fn markdown(&self) -> String {
        let mut parts = vec![format!("### {}", self.title())];
        parts.extend((!self.reason.is_empty()).then(|| span(&self.reason)));
        let commit = |sha: &String| span(short(sha));
        parts.extend(match (&self.commit, &self.base) {
            (Some(new), Some(base)) => Some(format!("Commit {}, against {}.", commit(new), commit(base))),
            (new, _) => new.as_ref().map(|new| format!("Commit {}.", commit(new))),
        });
        parts.extend(self.inherited_from.as_ref().map(|ancestor| {
            format!("It changes none of the watched paths, so {} was tested in its place.", commit(ancestor))
        }));
        parts.extend(self.unbuilt_base.as_ref().map(|unbuilt| {
            format!("Its merge base {} does not build, so the last commit that does stands for it.", commit(unbuilt))
        }));
        parts.extend(
            self.overridden.as_ref().map(|own| format!("{} let it pass: {}", span(&own.by), span(&own.reason))),
        );
        if !self.opcodes.is_empty() {
            let opcodes = self.opcodes.iter().map(|opcode| span(&clip(opcode, 100)));
            parts.push(format!("Opcodes: {}.", some_of(&opcodes.collect::<Vec<_>>(), MARKDOWN_OPCODES)));
        }
        parts.extend(self.aside());
        let fits_a_link = |url: &&String| {
            url.starts_with("http")
                && url.len() < 2000
                && url.chars().all(|c| c.is_ascii_graphic() && !"<>\\".contains(c))
        };
        parts.extend(self.url.as_ref().filter(fits_a_link).map(|url| format!("[All that changed](<{url}>)")));

        let mut text = parts.join("\n\n") + "\n";
        if !self.guilty.is_empty() {
            text += &format!(
                "\n#### The guilty lines\n{}\n#### The cases\n",
                crate::findings::diagnosis::hunks_as_markdown(&self.guilty)
            );
        }
        list(&mut text, self.broken.iter().map(BrokenCase::describe), self.counts.broke, "broken case");
        if self.counts.answers_changed > 0 {
            text += &format!("\n#### {} changed\n", count(self.counts.answers_changed, "answer"));
            let changed = self.changed.iter().map(AnswerChange::describe);
            list(&mut text, changed, self.counts.answers_changed, "changed answer");
        }
        text
    }
}

/// Adds as many cases as there is room for, and says how many of `total` that leaves out.
fn list(text: &mut String, cases: impl Iterator<Item = String>, total: u64, noun: &str) {
    let mut listed = 0;
    for block in cases.take(MARKDOWN_CASES).map(|case| format!("\n{}\n", fenced(&case, Some("text")))) {
        if text.len() + block.len() > MARKDOWN_BYTES {
            break;
        }
        *text += &block;
        listed += 1;
    }
    if total > listed {
        *text += &format!("\nNot listed: {}.\n", count(total - listed, noun));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::gate::GateCounts;
    use crate::results::case::{Kind, Status};

    fn failed(text: &str, cases: usize) -> Verdict {
        let [suite, file, variant, opcode, input, expected, observed] = [text; 7].map(String::from);
        let (kind, status, difference, wrong_bits) = (Kind::Encode, Status::Fail, None, None);
        let case = BrokenCase {
            id: None,
            suite,
            file,
            line: 7,
            kind,
            variant,
            opcode,
            input,
            expected,
            observed,
            status,
            difference,
            wrong_bits,
        };
        let [suite, variant, opcode, input, old, new] = [text; 6].map(String::from);
        Verdict {
            guilty: Vec::new(),
            state: GateState::Fail,
            unbuilt_base: None,
            overridden: None,
            changed: vec![
                AnswerChange {
                    suite,
                    id: None,
                    file: String::new(),
                    line: 0,
                    kind,
                    variant,
                    opcode,
                    input,
                    old,
                    new
                };
                cases
            ],
            reason: text.into(),
            commit: Some("1234567890".into()),
            base: Some("abcdef0123".into()),
            inherited_from: None,
            counts: GateCounts {
                cases: 5000,
                broke: cases as u64,
                flaky: 2,
                answers_changed: 1,
                ..GateCounts::default()
            },
            opcodes: vec![text.into(); cases],
            broken: vec![case; cases],
            url: Some(format!("http://x/{text}")),
        }
    }

    #[test]
    fn a_verdict_names_what_broke() {
        let verdict = failed("TLDS", 1);
        assert_eq!(verdict.headline(), "1 case broke: TLDS");
        let text = verdict.markdown();
        for part in
            ["### 1 case broke\n", "`1234567`, against `abcdef0`", "Opcodes: `TLDS`.", "2 flaky", "encode    TLDS"]
        {
            assert!(text.contains(part), "{text}");
        }
        assert_eq!(
            Verdict { state: GateState::Pass, ..verdict }.headline(),
            "Nothing broke in 5,000 cases: 1 answer changed, 2 set aside as flaky"
        );
    }

    /// What is left of Markdown when its code spans and fences are taken out.
    fn prose(mut text: &str) -> String {
        let mut prose = String::new();
        let run = |text: &str| text.len() - text.trim_start_matches('`').len();
        while let Some(start) = text.find('`') {
            prose += &text[..start];
            let opening = run(&text[start..]);
            text = &text[start + opening..];
            loop {
                text = &text[text.find('`').expect("it is closed")..];
                let closing = run(text);
                text = &text[closing..];
                if closing >= opening {
                    break;
                }
            }
        }
        prose + text
    }

    #[test]
    fn any_text_stays_in_code_and_within_the_limits() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["`", "```", "\n", "\r", "\n\n", "@all", "<b>", "é", " ", "\n/close"];
        let mut texts = vec!["`".repeat(9000), "\n".repeat(9000) + "@all", "\0".repeat(9000)];
        texts.extend((0..200).map(|_| (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect()));
        for (at, text) in texts.iter().enumerate() {
            let verdict = failed(&format!("{text} "), if at < 3 { 100 } else { 2 });
            let (markdown, headline) = (verdict.markdown(), verdict.headline());
            assert!(markdown.len() < 60_000 && !markdown.contains("\n/close"), "{text:?}");
            assert!(!prose(&markdown).contains(['@', '<', 'é']), "{markdown}");
            assert!(headline.chars().count() <= 140 && !headline.contains(['\n', '\r']));
        }
    }
}
