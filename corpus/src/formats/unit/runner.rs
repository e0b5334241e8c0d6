//! Asking ctest, Meson or Cargo which test programs a project has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::framework::Framework;
use crate::base::files::File;
use crate::base::host::{Call, Exit, Finished, Host};
use crate::base::scrub::gist;
use crate::formats::report::{self, Results};
use crate::tool::driver::{CouldNotRun, missing_program};

/// A program whose tests can be run one by one.
pub struct Program {
    /// Tells it from the project's others.
    pub name: String,
    pub framework: Framework,
    /// Starts it, if more arguments are added.
    pub start: Call,
    /// The arguments that choose which of its tests there are.
    pub paths: Vec<String>,
}

/// A project's tests.
#[derive(Default)]
pub struct Tests {
    pub programs: Vec<Program>,
    /// The results of the tests that only pass or fail as a whole.
    pub whole: Option<Results>,
}

pub struct Runner<'a> {
    pub host: &'a dyn Host,
    pub command: &'a str,
    pub timeout: Duration,
}

#[derive(Deserialize)]
struct Ctest {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

#[derive(Deserialize)]
struct MesonTest {
    name: String,
    cmd: Vec<String>,
    env: BTreeMap<String, String>,
    workdir: Option<PathBuf>,
}

/// The properties that leave it to a ctest test's program to say whether it passed.
const PLAIN_PROPERTIES: [&str; 6] = ["WORKING_DIRECTORY", "ENVIRONMENT", "LABELS", "TIMEOUT", "COST", "PROCESSORS"];

impl Runner<'_> {
    fn run(&self, command: &str, arguments: &[&str]) -> Result<Finished> {
        let finished = self.host.run(Call::shell(command, arguments, self.timeout))?;
        self.host.log(&finished.err());
        if let Some(said) = missing_program(&finished).filter(|_| matches!(finished.exit, Exit::Code(126 | 127))) {
            bail!(CouldNotRun::Missing(said));
        }
        ensure!(finished.exit != Exit::TimedOut, "`{command}` took over its limit of {} s", self.timeout.as_secs());
        Ok(finished)
    }

    fn ask(&self, command: &str, arguments: &[&str]) -> Result<String> {
        let finished = self.run(command, arguments)?;
        ensure!(finished.exit == Exit::Code(0), "`{command}` ended with {}: {}", finished.exit, gist(&finished.err()));
        Ok(finished.out().into_owned())
    }

    /// A test that is a program of a known framework, with no arguments that might choose among its cases.
    fn program(
        &self,
        name: &str,
        argv: &[String],
        cwd: Option<PathBuf>,
        env: Vec<(String, String)>,
    ) -> Option<Program> {
        let [path] = argv else { return None };
        let framework = Framework::of_program(&std::fs::read(self.host.find(path)?).ok()?)?;
        Some(Program {
            name: name.into(),
            framework,
            start: Call { argv: argv.into(), env, cwd, ..Call::default() },
            paths: Vec::new(),
        })
    }

    fn results(&self, path: PathBuf, finished: &Finished) -> Result<Option<Results>> {
        let bytes = File { path, name: "".into() }.bytes();
        let bytes = bytes
            .with_context(|| format!("`{}` ended with {}: {}", self.command, finished.exit, gist(&finished.err())))?;
        report::read(&bytes, "tests").map(Some)
    }

    fn ctest(&self) -> Result<Tests> {
        let listed: Value = serde_json::from_str(&self.ask(self.command, &["--show-only=json-v1"])?)?;
        let (mut tests, mut has_others) = (Tests::default(), false);
        for test in Vec::<Ctest>::deserialize(&listed["tests"])? {
            let value =
                |name: &str| test.properties.iter().find(|own| own.name == name).map_or(&Value::Null, |own| &own.value);
            let env =
                value("ENVIRONMENT").as_array().into_iter().flatten().filter_map(|own| own.as_str()?.split_once('='));
            let env = env.map(|(name, value)| (name.into(), value.into())).collect();
            let is_plain = test.properties.iter().all(|own| PLAIN_PROPERTIES.contains(&&*own.name));
            match self
                .program(&test.name, &test.command, value("WORKING_DIRECTORY").as_str().map(Into::into), env)
                .filter(|_| is_plain)
            {
                Some(program) => tests.programs.push(program),
                None => has_others = true,
            }
        }
        if has_others {
            let dir = tempfile::tempdir()?;
            let results = dir.path().join("results.xml");
            let left_out: Vec<String> =
                tests.programs.iter().map(|own| format!("^{}$", regex::escape(&own.name))).collect();
            let (path, left_out) = (results.to_string_lossy().into_owned(), left_out.join("|"));
            let arguments = ["--output-junit", &path, "--exclude-regex", &left_out];
            tests.whole =
                self.results(results, &self.run(self.command, &arguments[..if left_out.is_empty() { 2 } else { 4 }])?)?;
        }
        Ok(tests)
    }

    fn meson(&self, words: &[String]) -> Result<Tests> {
        let folder =
            self.host.checkout().join(words.iter().skip_while(|word| *word != "-C").nth(1).map_or(".", |own| own));
        let listed = File { path: folder.join("meson-info/intro-tests.json"), name: "".into() }.bytes()?;
        let (mut tests, mut others) = (Tests::default(), vec!["--no-rebuild".to_owned()]);
        for test in serde_json::from_slice::<Vec<MesonTest>>(&listed)? {
            match self.program(
                &test.name,
                &test.cmd,
                test.workdir.or(Some(folder.clone())),
                test.env.into_iter().collect(),
            ) {
                Some(program) => tests.programs.push(program),
                None => others.push(test.name),
            }
        }
        if others.len() > 1 {
            let (results, arguments) =
                (folder.join("meson-logs/testlog.junit.xml"), Vec::from_iter(others.iter().map(String::as_str)));
            let _ = std::fs::remove_file(&results);
            tests.whole = self.results(
                results,
                &self.run(self.command, &arguments[..if tests.programs.is_empty() { 1 } else { arguments.len() }])?,
            )?;
        }
        Ok(tests)
    }

    fn cargo(&self) -> Result<Tests> {
        let program = |line: &str| {
            let built: Value =
                serde_json::from_str(line).ok().filter(|built: &Value| built["profile"]["test"] == true)?;
            let (target, folder) = (&built["target"], Path::new(built["manifest_path"].as_str()?).parent()?);
            let env = vec![("CARGO_MANIFEST_DIR".into(), folder.to_string_lossy().into_owned())];
            let start = Call {
                argv: vec![built["executable"].as_str()?.into()],
                env,
                cwd: Some(folder.into()),
                ..Call::default()
            };
            let name = format!("{} {}", target["kind"][0].as_str()?, target["name"].as_str()?);
            Some(Program { name, framework: Framework::Libtest, start, paths: Vec::new() })
        };
        let built = self.ask(self.command, &["--no-run", "--message-format=json-render-diagnostics"])?;
        Ok(Tests { programs: built.lines().filter_map(program).collect(), whole: None })
    }

    /// Finds the tests that the command would run. Those that can't be split are run now.
    pub fn tests(&self) -> Result<Tests> {
        let words = shlex::split(self.command).unwrap_or_default();
        let place = |name: &str| words.iter().position(|word| word.rsplit('/').next() == Some(name));
        let one = |program| Ok(Tests { programs: vec![program], whole: None });
        match ["ctest", "meson", "cargo", "pytest"].into_iter().find_map(|name| Some((name, place(name)?))) {
            Some(("ctest", _)) => self.ctest(),
            Some(("meson", _)) => self.meson(&words),
            Some(("cargo", _)) => self.cargo(),
            Some((_, at)) => {
                let (paths, flags): (Vec<String>, Vec<String>) = words[at + 1..].iter().cloned().partition(|word| self.host.checkout().join(word).exists());
                // Long lines keep a failure's message whole.
                let argv = [&["env".into(), "COLUMNS=1000".into()], &words[..=at], &flags].concat();
                one(Program { name: String::new(), framework: Framework::Pytest, start: Call { argv, ..Call::default() }, paths })
            }
            None if words.len() == 1 && self.host.find(&words[0]).is_none() => bail!(CouldNotRun::Missing(format!("{} is not there", words[0]))),
            None => one(self.program("", &words, None, Vec::new()).context(
                "format `unit` takes a command of ctest, meson, cargo or pytest, or a program of Catch2 or GoogleTest with no arguments; use format `report` for any other",
            )?),
        }
    }
}
