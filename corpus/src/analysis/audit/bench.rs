//! A suite's tool and its references, ready to be asked.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use opwatch_model::Kind;
use opwatch_model::config::Reference;
use opwatch_model::isa::instruction::parts;
use opwatch_model::isa::target::Family;

use super::spelling::{Spelling, bare};
use crate::analysis::probe::ask::Asker;
use crate::analysis::probe::isolate::{Input, Question};
use crate::analysis::probe::{Build, discover};
use crate::base::host::{Elsewhere, Host};
use crate::base::request::Request;
use crate::base::row::Row;
use crate::evaluate::judge::direction;
use crate::evaluate::tool::show;
use crate::formats::reference;
use crate::tool::apart::leaves_state;
use crate::tool::driver::{Answer, Direction};

/// Text that might change the rows after it costs a process, so only this many are assembled at a time.
const MOST_ALONE: usize = 100;

/// A few moves and sums, which tell Intel's syntax from AT&T's.
const X86_SAMPLES: [[u8; 2]; 4] = [[0x89, 0xd8], [0x01, 0xc8], [0x29, 0xd3], [0x31, 0xf7]];

/// A reference, and the place where it runs.
pub struct Second {
    pub name: String,
    pub request: Request,
    pub host: Box<dyn Host>,
    pub tools: Option<PathBuf>,
}

pub struct Bench<'a> {
    pub build: Build<'a>,
    pub kind: Kind,
    pub family: Family,
    /// The tool's.
    pub variant: String,
    pub references: Vec<Second>,
}

impl Second {
    fn new(build: Build, own: &Reference) -> Result<Self> {
        let (suite, tools) = (&build.request.suite, own.tools.as_deref());
        ensure!(tools.is_none_or(Path::is_dir), "its `tools` is not a folder");
        // A driver's own programs are looked for in the working folder too, where the build's are.
        let cwd = if own.command.is_some() { build.host.checkout() } else { tools.unwrap_or(Path::new("/")) };
        let host = build.host.other(Elsewhere { cwd, tools, env: &own.env, without: &suite.env })?;
        let request = Request::new(reference::as_suite(suite, own), PathBuf::new());
        Ok(Self { name: own.name(), request, host, tools: own.tools.clone() })
    }

    fn variant(&self) -> &str {
        self.request.suite.variant.as_deref().unwrap_or_default()
    }

    fn asker(&self, kind: Kind, variant: &str) -> Result<Asker<'_>> {
        let kind = if kind == Kind::Execute { kind } else { Kind::Decode };
        Asker::of(Build { request: &self.request, host: &*self.host }, kind, variant, self.host.jobs())
    }
}

impl<'a> Bench<'a> {
    pub fn open(build: Build<'a>) -> Result<Self> {
        let suite = &build.request.suite;
        let (kind, family, variant) = (reference::audited(suite), reference::family(suite), reference::variant(suite));
        let mut bench = Self { build, kind, family, variant, references: Vec::new() };
        let tool = Asker::of(build, kind, &bench.variant, build.host.jobs())?;
        for own in &suite.references {
            let second = Second::new(build, own).and_then(|second| bench.suit(second, &tool));
            bench.references.push(second.with_context(|| format!("the reference {} can't be used", own.name()))?);
        }
        ensure!(!bench.references.is_empty(), "the suite has no `reference`");
        Ok(bench)
    }

    /// Checks that a reference is another program than the tool, and sets it to the tool's syntax.
    fn suit(&self, mut second: Second, tool: &Asker) -> Result<Second> {
        let plain = second.asker(self.kind, second.variant())?;
        let asked = if self.kind == Kind::Execute { Direction::Execute } else { Direction::Decode };
        if let Some(program) = plain.program(asked) {
            let (shown, checkout) = (program.display(), self.build.host.checkout());
            match &second.tools {
                Some(tools) => {
                    ensure!(program.starts_with(tools), "its `tools` lacks the program, and only {shown} was found")
                }
                None => ensure!(
                    self.build.request.built_in.is_none() || !program.starts_with(checkout),
                    "{shown} is the build's own, and a build can't be its own judge; set the reference's `tools`"
                ),
            }
        }
        let Some(words) = plain.descriptor.intel.filter(|_| self.family == Family::X86) else {
            drop(plain);
            return Ok(second);
        };
        let intel = format!("{} {words}", second.variant()).trim().to_owned();
        let prefers_intel = self.shared(&second.asker(self.kind, &intel)?, tool)? > self.shared(&plain, tool)?;
        drop(plain);
        if prefers_intel {
            second.request.suite.variant = Some(intel);
        }
        Ok(second)
    }

    /// On how many of [`X86_SAMPLES`] two tools plainly agree.
    fn shared(&self, reference: &Asker, tool: &Asker) -> Result<usize> {
        let samples = || X86_SAMPLES.iter().map(|bytes| &bytes[..]);
        let texts: Vec<String> = decode(reference, samples())?.into_iter().map(Option::unwrap_or_default).collect();
        Ok(if self.kind == Kind::Encode {
            let given = assemble(tool, texts.iter().map(String::as_str))?;
            given.iter().zip(samples()).filter(|(given, own)| given.as_deref() == Some(own)).count()
        } else {
            let given = decode(tool, samples())?.into_iter().zip(&texts);
            given
                .filter(|(given, own)| {
                    given.as_ref().is_some_and(|text| Spelling::new(bare(text)) == Spelling::new(own))
                })
                .count()
        })
    }

    /// The tool under test. `known` is some encodings that it may have.
    pub fn tool(&self, known: &[&[u8]]) -> Result<Asker<'a>> {
        let mut tool = Asker::of(self.build, self.kind, &self.variant, self.build.host.jobs())?;
        if direction(self.kind, &Row::default()) == Direction::Decode
            && let Some(answer) = tool.prepare(known)?
        {
            bail!("the tool can't decode: {}", show(&Row::default(), &answer));
        }
        Ok(tool)
    }

    pub fn reference(&self, at: usize) -> Result<Asker<'_>> {
        let second = &self.references[at];
        let mut asker = second.asker(self.kind, second.variant())?;
        if self.kind != Kind::Execute {
            discover::prepare(&mut asker, self.family)
                .with_context(|| format!("the reference {} can't decode", second.name))?;
        }
        Ok(asker)
    }
}

/// The text of each encoding that decodes.
pub fn decode<'a>(asker: &Asker, encodings: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Option<String>>> {
    let question = |bytes| Question { input: Input::Bytes(bytes), group: ("", "all"), change: 0 };
    let answers = asker.ask(&encodings.map(question).collect::<Vec<_>>())?.into_iter();
    Ok(answers.map(|answer| if let Some(Answer::Text(text)) = answer { Some(text) } else { None }).collect())
}

/// The bytes of each text that assembles, and leaves nothing to a linker.
pub fn assemble<'a>(asker: &Asker, texts: impl Iterator<Item = &'a str>) -> Result<Vec<Option<Vec<u8>>>> {
    let (can, mut alone) = (asker.can_encode(), 0..MOST_ALONE);
    let mut is_asked = |text: &&str| can && is_plain(text) && (!leaves_state(text) || alone.next().is_some());
    let texts: Vec<Option<&str>> = texts.map(|text| Some(text).filter(&mut is_asked)).collect();
    let question = |text: &'a str| Question { input: Input::Text(text), group: (parts(text).opcode, ""), change: 0 };
    let mut answers = asker.ask(&texts.iter().flatten().copied().map(question).collect::<Vec<_>>())?.into_iter();
    let bytes = |text: &Option<&str>| match text.and_then(|_| answers.next().flatten()) {
        Some(Answer::Bytes(bytes)) if !bytes.is_empty() => Some(bytes),
        _ => None,
    };
    Ok(texts.iter().map(bytes).collect())
}

/// Whether a tool's text may go to an assembler, which would obey a directive in it.
fn is_plain(text: &str) -> bool {
    !text.is_empty()
        && !text.contains(['"', '\\', '\n'])
        && !text.contains("/*")
        && !text.split(';').any(|own| own.trim_start().starts_with(['.', '%', '[']))
}
