//! Running the stages of RUN lines, one at a time, with their pipes in memory.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::shell::{Destination, Expect, Stage};
use crate::base::host::{Call, Exit, Finished, Host};

/// LLVM's helpers, which are not under test. Debian installs them as `FileCheck-22` and so on.
const UTILITIES: [&str; 3] = ["FileCheck", "count", "split-file"];

/// How a stage ended.
#[derive(Clone, Debug)]
pub struct Ended {
    pub exit: Exit,
    /// It ended as its RUN line asks.
    pub as_expected: bool,
    /// What it wrote to standard error, wherever that went.
    pub stderr: String,
}

impl Ended {
    pub fn crashed(&self) -> bool {
        !self.as_expected && (self.exit.signal().is_some() || !matches!(self.exit, Exit::Code(_)))
    }
}

/// The state that one file's RUN lines share.
#[derive(Clone)]
pub struct Shell<'a> {
    pub host: &'a dyn Host,
    pub timeout: Duration,
    /// `%s`
    pub source: PathBuf,
    /// `%S`
    folder: PathBuf,
    /// Holds `%t`.
    scratch: PathBuf,
    cwd: PathBuf,
    env: Vec<(String, String)>,
}

/// Where the program of a stage is, or what to tell the user.
pub fn locate(host: &dyn Host, stage: &Stage) -> Result<Option<PathBuf>, String> {
    for (index, word) in stage.words.iter().enumerate() {
        let name: String = word
            .strip_prefix('%')
            .unwrap_or_default()
            .chars()
            .take_while(|c| c.is_alphanumeric() || "_{}-".contains(*c))
            .collect();
        let is_path = name.starts_with(['s', 'S', 'p', 't', 'T']) && (index > 0 || name.len() == 1)
            || name.starts_with("basename_");
        if name.starts_with(|c: char| c.is_alphabetic() || c == '{')
            && !is_path
            && !["sed", "grep", "echo", "printf"].contains(&stage.program())
        {
            return Err(format!("unknown substitution %{name}"));
        }
    }
    let program = stage.words[0].as_str();
    if matches!(program, "cd" | "export" | ":") || program.contains(['%', '/']) {
        return Ok(None);
    }
    let versioned = || (14..40).rev().find_map(|version| host.find(&format!("{program}-{version}")));
    host.find(program)
        .or_else(|| UTILITIES.contains(&program).then(versioned)?)
        .map(Some)
        .ok_or_else(|| format!("missing tool {program}"))
}

impl<'a> Shell<'a> {
    pub fn new(host: &'a dyn Host, timeout: Duration, source: &Path, scratch: &Path) -> Self {
        let folder = source.parent().unwrap_or(source).to_owned();
        Self {
            host,
            timeout,
            source: source.to_owned(),
            folder,
            scratch: scratch.to_owned(),
            cwd: scratch.to_owned(),
            env: Vec::new(),
        }
    }

    /// The same shell on a copy of the file with some lines emptied, and with a `%t` of its own.
    pub fn without_lines(&self, text: &[u8], emptied: impl Fn(u32) -> bool) -> Result<Self> {
        let scratch = self.scratch.join("reduced");
        std::fs::create_dir_all(&scratch)?;
        let source = scratch.join(self.source.file_name().unwrap_or_default());
        let lines = text.split_inclusive(|&byte| byte == b'\n').zip(1..);
        std::fs::write(
            &source,
            lines
                .flat_map(|(line, number)| if emptied(number) { &b"\n"[..] } else { line })
                .copied()
                .collect::<Vec<u8>>(),
        )?;
        Ok(Self { source, scratch, ..self.clone() })
    }

    /// Fills in the substitutions that are paths.
    fn expand(&self, word: &str) -> String {
        if !word.contains('%') {
            return word.to_owned();
        }
        let name = self.source.file_name().unwrap_or_default().to_string_lossy();
        let temporary = self.scratch.join(format!("{name}.tmp"));
        let paths =
            [("s", &self.source), ("S", &self.folder), ("p", &self.folder), ("t", &temporary), ("T", &self.scratch)];
        let mut pieces = word.split('%');
        let mut out = pieces.next().unwrap_or_default().to_owned();
        while let Some(piece) = pieces.next() {
            let known = paths.iter().find_map(|(letter, path)| {
                Some((path.to_string_lossy(), piece.strip_prefix('/').unwrap_or(piece).strip_prefix(letter)?))
            });
            out += &match (known, piece.strip_prefix("basename_t")) {
                (Some((path, rest)), _) => format!("{path}{rest}"),
                (None, Some(rest)) => format!("{name}{rest}"),
                (None, None) if piece.is_empty() => format!("%{}", pieces.next().unwrap_or_default()),
                (None, None) => format!("%{piece}"),
            };
        }
        out
    }

    pub fn read(&self, file: &str) -> std::io::Result<Vec<u8>> {
        std::fs::read(self.cwd.join(self.expand(file)))
    }

    fn start(&mut self, stage: &Stage, stdin: Vec<u8>, merge_stderr: bool) -> Result<Finished> {
        let plain =
            |code, said: String| Ok(Finished { exit: Exit::Code(code), stdout: Vec::new(), stderr: said.into() });
        let mut argv: Vec<String> = stage.words.iter().map(|word| self.expand(word)).collect();
        match (argv[0].as_str(), argv.get(1)) {
            (":", _) => return plain(0, String::new()),
            ("cd", Some(dir)) if self.cwd.join(dir).is_dir() => self.cwd = self.cwd.join(dir),
            ("cd", _) => return plain(1, "cd: no such folder".into()),
            ("export", _) => self.env.extend(
                argv.iter().filter_map(|word| word.split_once('=')).map(|(name, value)| (name.into(), value.into())),
            ),
            _ => {
                let program =
                    locate(self.host, stage).map_err(anyhow::Error::msg)?.unwrap_or_else(|| self.cwd.join(&argv[0]));
                if !program.is_file() {
                    return plain(127, format!("no such program: {}", stage.words[0]));
                }
                argv[0] = program.to_string_lossy().into_owned();
                let own = stage.env.iter().map(|(name, value)| (name.clone(), self.expand(value)));
                // As `not --crash` does: a symbolised stack trace takes seconds, and nothing reads it.
                let env = [("LLVM_DISABLE_SYMBOLIZATION".into(), "1".into())]
                    .into_iter()
                    .chain(self.env.clone())
                    .chain(own)
                    .collect();
                return self.host.run(Call {
                    argv,
                    stdin,
                    env,
                    cwd: Some(self.cwd.clone()),
                    timeout: self.timeout,
                    merge_stderr,
                });
            }
        }
        plain(0, String::new())
    }

    /// Runs one stage on what the one before it piped, and leaves in `pipe` what it pipes on.
    pub fn run(&mut self, stage: &Stage, pipe: &mut Vec<u8>) -> Result<Ended> {
        let piped = std::mem::take(pipe);
        let failed = |said: String| Ok(Ended { exit: Exit::Code(1), as_expected: false, stderr: said });
        let Ok(stdin) = stage.input().map_or(Ok(piped), |file| self.read(file)) else {
            return failed(format!("can't read {}", stage.input().unwrap_or_default()));
        };
        let [out, err] = stage.destinations();
        let finished = self.start(stage, stdin, out == err)?;
        let as_expected = match (stage.expect, finished.exit) {
            (Expect::Anything, exit) => exit != Exit::TimedOut,
            (Expect::Crash, exit) => exit.signal().is_some(),
            (expect, exit @ Exit::Code(code)) => exit.signal().is_none() && (code == 0) == (expect == Expect::Success),
            _ => false,
        };
        let ended = Ended {
            exit: finished.exit,
            as_expected,
            stderr: if out == err { finished.out() } else { finished.err() }.into_owned(),
        };
        for (destination, bytes) in
            [(out, finished.stdout), (err, finished.stderr)].into_iter().take(if out == err { 1 } else { 2 })
        {
            match destination {
                Destination::Pipe => *pipe = bytes,
                Destination::Console => {}
                Destination::File(file, append) => {
                    let opened = std::fs::File::options()
                        .create(true)
                        .write(true)
                        .append(append)
                        .truncate(!append)
                        .open(self.cwd.join(self.expand(file)));
                    if let Err(error) = opened.and_then(|mut opened| opened.write_all(&bytes)) {
                        return failed(format!("can't write {file}: {error}"));
                    }
                }
            }
        }
        Ok(ended)
    }
}
