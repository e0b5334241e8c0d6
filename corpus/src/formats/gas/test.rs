//! One run of a `.d` test: assembling its sources, and holding the messages and the dump to what it expects.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use opwatch_model::isa::instruction::{normalise, opcode};
use opwatch_model::{Case, CaseResult, Difference, Location, Outcome, Status};

use super::expected::{Expected, Shows};
use super::options::Options;
use super::pattern::{Compiled, Pattern};
use super::target::Target;
use crate::base::files::File;
use crate::base::host::{Call, Exit, Finished, Host};
use crate::base::row::LineError;
use crate::base::scrub::gist;
use crate::base::statements::Statements;
use crate::evaluate::xfail;
use crate::formats::dump::{OVERSHADOWED, Verdicts, uniformly};
use crate::formats::each_file::{SUCCESS, stem, unanswered, whole_test};
use crate::tool::assembler::Assembled;
use crate::tool::driver::{Answer, BatchFailure, CouldNotRun, ended};
use crate::tool::salvage::{Attempt, Keeps, salvage};

pub struct Test<'a> {
    pub host: &'a dyn Host,
    pub target: &'a Target<'a>,
    pub file: &'a File,
    pub folder: &'a Path,
    pub options: &'a Options,
    pub flags: &'a str,
    pub timeout: Duration,
}

/// A source file, its own flags, and the name of its object.
struct Source {
    path: PathBuf,
    flags: String,
    object: String,
}

/// What became of each instruction that was refused or left out.
type Unmade = BTreeMap<usize, Answer>;

/// What the tools made of the sources.
struct Made {
    assembled: Finished,
    /// `None` if the test has none, or there was no object to dump.
    dump: Option<Finished>,
}

impl Test<'_> {
    /// Splits flags into words, with the test's folder for DejaGnu's variables.
    fn words(&self, flags: &str) -> Result<Vec<String>> {
        let (folder, above) =
            (self.folder.to_string_lossy(), self.folder.ancestors().nth(2).unwrap_or(self.folder).to_string_lossy());
        let expand = |word: String| word.replace("$srcdir/$subdir", &folder).replace("$srcdir", &above);
        let plain = flags.replace("${srcdir}", "$srcdir").replace("${subdir}", "$subdir");
        Ok(shlex::split(&plain)
            .with_context(|| format!("the flags {flags:?} have a quote that is not closed"))?
            .into_iter()
            .map(expand)
            .collect())
    }

    fn call(&self, dir: &Path, tool: &str, arguments: Vec<String>, timeout: Duration) -> Result<Finished> {
        let argv = [self.target.tool(tool)?.to_string_lossy().into_owned()].into_iter().chain(arguments).collect();
        let env = vec![("LC_ALL".into(), "C".into())];
        self.host.run(Call { argv, env, cwd: Some(dir.into()), timeout, merge_stderr: tool == "as", ..Call::default() })
    }

    fn sources(&self) -> Result<Vec<Source>> {
        let (own, mut sources) = (format!("{}.s", stem(self.file)), Vec::<Source>::new());
        for text in self.options.all("source").chain(self.options.get("source").is_none().then_some(&*own)) {
            let (name, flags) = text.split_once([' ', '\t']).unwrap_or((text, ""));
            let path = self.folder.join(self.words(name)?.concat());
            ensure!(path.is_file() || self.options.expects_error(), "its source {name} does not exist");
            let mut object = format!("tmpdir/{}.o", path.file_stem().unwrap_or_default().display());
            if sources.iter().any(|other| other.object == object) {
                object.insert_str(object.len() - 2, &sources.len().to_string());
            }
            sources.push(Source { path, flags: flags.replace("RUN_OBJCOPY", ""), object });
        }
        Ok(sources)
    }

    /// Runs the tools. `first` stands in for the first source, and with `in_spite` an error still gives an object.
    fn make(&self, sources: &[Source], first: Option<String>, in_spite: bool, timeout: Duration) -> Result<Made> {
        let scratch = tempfile::tempdir()?;
        // Tests of debug information expect the folder in which DejaGnu runs.
        let (dir, mut assembled) = (
            &scratch.path().join("gas/testsuite"),
            Finished { exit: Exit::Code(0), stdout: Vec::new(), stderr: Vec::new() },
        );
        std::fs::create_dir_all(dir.join("tmpdir"))?;
        let stand_in = dir.join(sources[0].path.file_name().unwrap_or_default());
        first.as_ref().map(|text| std::fs::write(&stand_in, text)).transpose()?;
        for (at, source) in sources.iter().enumerate() {
            let path = if at == 0 && first.is_some() { &stand_in } else { &source.path };
            let own = self.words(&format!("{} {} {}", self.flags, source.flags, if in_spite { "-Z" } else { "" }))?;
            let files = vec!["-o".into(), source.object.clone(), path.to_string_lossy().into_owned()];
            let finished = self.call(dir, "as", [self.target.flags.clone(), own, files].concat(), timeout)?;
            assembled.stdout.extend(finished.stdout);
            assembled.exit = if assembled.exit == Exit::Code(0) { finished.exit } else { assembled.exit };
        }
        let mut object = sources[0].object.clone();
        let Some(dumper) = self.options.dumper()?.filter(|_| dir.join(&object).exists()) else {
            return Ok(Made { assembled, dump: None });
        };
        let option = |name| self.words(&self.options.get(name).unwrap_or_default());
        if self.options.get("ld").is_some() {
            let objects = sources.iter().map(|source| source.object.clone()).collect();
            object = "tmpdir/dump".into();
            let arguments = [option("ld")?, vec!["-o".into(), object.clone()], objects, option("ld_after_inputfiles")?];
            assembled.stdout.extend(self.call(dir, "ld", arguments.concat(), timeout)?.stderr);
        }
        for name in
            ["objcopy_objects", "objcopy_linked_file"].into_iter().filter(|name| self.options.get(name).is_some())
        {
            assembled
                .stdout
                .extend(self.call(dir, "objcopy", [option(name)?, vec![object.clone()]].concat(), timeout)?.stderr);
        }
        let dump = self.call(dir, dumper, [option(dumper)?, vec![object]].concat(), timeout)?;
        Ok(Made { assembled, dump: Some(dump) })
    }

    /// A file beside the test, and what it expects.
    fn expected(&self, name: Option<String>, shows: Shows) -> Result<(File, Expected)> {
        let beside = |name: String| {
            let shown = Path::new(&*self.file.name).with_file_name(&name).to_string_lossy().into();
            File { path: self.folder.join(name), name: shown }
        };
        let file = name.map_or_else(|| self.file.clone(), beside);
        let expected = Expected::read(&file.text()?, shows)
            .map_err(|LineError(line, cause)| anyhow!("{}:{line}: {cause}", file.name))?;
        Ok((file, expected))
    }

    /// Whether the assembler said what a test with no file of messages expects, which is mostly nothing.
    fn said_right(&self, said: &str) -> Result<bool> {
        let Some(pattern) = self.options.get("error").or(self.options.get("warning")) else {
            return Ok(said.is_empty());
        };
        Ok(Compiled::new(&format!("(?s){}", Pattern::parse(&pattern).anywhere()))
            .map_err(anyhow::Error::msg)?
            .is_match(said.trim_end_matches('\n')))
    }

    /// Runs the tools, and again without any instruction that kills one. Also gives what became of each instruction
    /// that was refused or left out.
    fn make_what_can_be(
        &self,
        sources: &[Source],
        text: &str,
        statements: &Statements,
    ) -> Result<Result<(Made, Unmade), Answer>> {
        let attempt = |keeps: Keeps, timeout| {
            let is_whole = (0..statements.all.len()).all(keeps);
            let first = (!is_whole)
                .then(|| statements.rewrite(text, |at, _| (!keeps(at)).then(|| statements.all[at].label.into())));
            let mut made = self.make(sources, first.clone(), false, timeout)?;
            if made.dump.is_none() && ended(&made.assembled) && self.options.dumper()?.is_some() {
                made.dump = self.make(sources, first, true, timeout)?.dump;
            }
            let is_fatal = |own: &&Finished| !ended(own) || own.out().contains("Internal error");
            let lacks_dump = made.dump.is_none() && self.options.dumper()?.is_some();
            let fatal = [&made.assembled].into_iter().chain(&made.dump).find(is_fatal).cloned();
            match fatal.or_else(|| lacks_dump.then(|| made.assembled.clone())) {
                Some(own) => Attempt::failed(BatchFailure::of(
                    &Finished { stderr: [&own.stderr[..], &own.stdout].concat(), ..own },
                    None,
                )),
                None => Ok(Attempt::Made(made)),
            }
        };
        let salvaged = salvage(statements.all.len(), self.timeout, attempt)?;
        let is_stalled =
            || anyhow::Ok(self.call(self.folder, "as", vec!["--version".into()], self.timeout)?.exit == Exit::TimedOut);
        ensure!(!matches!(salvaged, Err(Answer::TimedOut)) || !is_stalled()?, CouldNotRun::Hangs);
        Ok(salvaged.map(|(made, mut gone)| {
            let mut errors = Assembled { finished: made.assembled.clone(), output: None }.errors();
            errors.retain(|_, said| said.starts_with("Error") && !self.options.expects_error());
            let refused =
                statements.all.iter().enumerate().filter_map(|(at, own)| Some((at, errors.remove(&(own.line + 1))?)));
            gone.extend(refused.map(|(at, said)| (at, Answer::Rejected(said))));
            (made, gone)
        }))
    }

    /// Whether the tools ended and spoke as they should. A file of messages, and any failing case, is judged apart.
    fn of_messages(&self, Made { assembled, dump }: &Made, has_file: bool, has_failure: bool) -> Result<Outcome> {
        let failed =
            |exit: Exit, said: &str| Outcome::failed(Difference::Other, SUCCESS, format!("{exit}: {}", gist(said)));
        let (expects_error, has_error) = (self.options.expects_error(), assembled.exit != Exit::Code(0));
        Ok(match dump.as_ref().filter(|dump| dump.exit != Exit::Code(0) || !dump.stderr.is_empty()) {
            Some(dump) => failed(dump.exit, &dump.err()),
            None if expects_error && !has_error && !has_failure => {
                Outcome::failed(Difference::Accepted, SUCCESS, "no error")
            }
            None if !has_file && !self.said_right(&assembled.out())? || has_error && !expects_error => failed(
                assembled.exit,
                assembled.out().split_once("Assembler messages:").map_or(&assembled.out(), |(_, said)| said),
            ),
            None => Outcome::passed(SUCCESS),
        })
    }

    pub fn run(&self) -> Result<Vec<CaseResult>> {
        let (sources, dumper) = (self.sources()?, self.options.dumper()?);
        let first = Some(File { path: sources[0].path.clone(), name: "".into() }).filter(|own| own.path.exists());
        let text = first.map(|own| own.text()).transpose()?.unwrap_or_default();
        let statements = Statements::find(&text);
        let dump_flags = dumper.and_then(|name| self.options.get(name)).unwrap_or_default();
        let disassembles = |flag: &str| {
            flag.starts_with("--disassemble")
                || flag
                    .strip_prefix('-')
                    .is_some_and(|own| !own.starts_with(['-', 'M', 'm', 'j']) && own.contains(['d', 'D', 'S']))
        };
        let shows = if dumper == Some("objdump") && dump_flags.split(' ').any(disassembles) {
            Shows::Disassembly
        } else {
            Shows::Other
        };
        let messages = self.options.get("error_output").or(self.options.get("warning_output"));
        let messages = messages.map(|name| self.expected(Some(name), Shows::Errors(&statements))).transpose()?;
        let dump = dumper.map(|_| self.expected(self.options.get("dump"), shows)).transpose()?;

        let others = [("ld", "ld"), ("objcopy_objects", "objcopy"), ("objcopy_linked_file", "objcopy")];
        let mut tools =
            others.into_iter().filter(|(option, _)| self.options.get(option).is_some()).map(|own| own.1).chain(dumper);
        let made = match tools.find_map(|tool| self.target.tool(tool).err()) {
            Some(missing) => Err(Answer::Unsupported(missing.to_string())),
            None => self.make_what_can_be(&sources, &text, &statements)?,
        };
        let (mut cases, mut rests) = (Vec::new(), Vec::new());
        for (own, shows, is_dump) in [(&dump, shows, true), (&messages, Shows::Errors(&statements), false)] {
            let Some((file, expected)) = own else { continue };
            let verdicts = match &made {
                Err(answer) => Verdicts {
                    cases: uniformly(&expected.wants, |own| unanswered(own, answer)),
                    rest: Outcome::passed(SUCCESS),
                },
                Ok((made, gone)) => {
                    let output = made.dump.as_ref().filter(|_| is_dump).unwrap_or(&made.assembled).out();
                    let missing = |case: &Case| {
                        let alike = gone.iter().find(|(at, _)| opcode(&statements.all[**at].text) == case.opcode);
                        alike
                            .or(gone.first_key_value())
                            .map_or(Answer::Nonsense("it is not in the output".into()), |own| own.1.clone())
                    };
                    match expected.accepts(&output) {
                        true => Verdicts {
                            cases: uniformly(&expected.wants, Outcome::passed),
                            rest: Outcome::passed(SUCCESS),
                        },
                        false if expected.inverted => Verdicts {
                            cases: Vec::new(),
                            rest: Outcome::failed(Difference::Other, SUCCESS, "the output has what `#failif` forbids"),
                        },
                        false => expected.judge(&output, shows, &missing),
                    }
                }
            };
            cases.extend(
                verdicts
                    .cases
                    .into_iter()
                    .map(|(line, case, outcome)| (Location { file: file.name.clone(), line }, case, outcome)),
            );
            rests.push(verdicts.rest);
        }
        let failing = cases.iter().filter(|(.., outcome)| outcome.status.failing());
        let failing: BTreeSet<&str> = failing.map(|(_, case, _)| &*case.opcode).collect();
        rests.push(match &made {
            Err(answer) => unanswered(SUCCESS, answer),
            Ok((made, gone)) if gone.is_empty() => self.of_messages(made, messages.is_some(), !failing.is_empty())?,
            Ok((_, gone)) if failing.is_empty() => gone
                .values()
                .map(|answer| unanswered(SUCCESS, answer))
                .next()
                .unwrap_or_else(|| Outcome::passed(SUCCESS)),
            Ok((made, gone)) => {
                let is_told = gone.keys().all(|&at| failing.contains(&*opcode(&statements.all[at].text)));
                let has_more = messages.is_none() && made.assembled.out().contains(": Warning: ");
                if is_told && !has_more {
                    Outcome::passed(SUCCESS)
                } else {
                    Outcome::new(Status::Unsupported, SUCCESS, OVERSHADOWED)
                }
            }
        });
        let rest = rests
            .into_iter()
            .max_by_key(|own| (own.status.failing(), own.status != Status::Pass))
            .unwrap_or_else(|| Outcome::passed(SUCCESS));

        let variant =
            normalise(&format!("{} {} | {} {dump_flags}", self.target.triplet, self.flags, dumper.unwrap_or("as")));
        let of_case = |(location, case, outcome)| CaseResult {
            case: Case { variant: variant.clone(), ..case },
            outcome,
            locations: vec![location],
        };
        let mut case_results: Vec<CaseResult> =
            cases.into_iter().map(of_case).chain([whole_test(self.file, &variant, rest)]).collect();
        if self.options.holding("xfail", self.target)?.contains(&true) {
            xfail::expect_failure(&mut case_results);
        }
        Ok(case_results)
    }
}
