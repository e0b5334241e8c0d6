//! A toy assembler in a real git repository, and the real binary run on it.

pub mod browser;
mod ci;
pub mod database;
mod service;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub use self::ci::Ci;
pub use self::service::{Service, eventually};

/// Looks each instruction up in the table that the build copied. Some entries misbehave on demand.
const ASSEMBLER: &str = r#"while read -r op rest; do
    answer="error: unknown"
    while read -r name value; do [ "$name" = "$op" ] && answer=$value; done <built
    case $answer in
        crash) kill -SEGV $$ ;;
        hang) sleep 100 ;;
        chatter) echo one; echo two ;;
        silent) ;;
        flaky) [ $(($(od -An -N1 -tu1 /dev/urandom) % 2)) = 0 ] && echo 04 || echo ff ;;
        *) echo "$answer" ;;
    esac
done
"#;

pub const OPCODES: [(&str, &str); 6] =
    [("add", "01"), ("sub", "02"), ("mul", "03"), ("div", "04"), ("and", "05"), ("xor", "06")];

/// An assembler that turns a source file into a binary file.
pub const TOYASM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures/toyasm");

pub const SUITE: &str = r#"
[[project.suite]]
name = "encoder"
kind = "encode"
format = "table"
corpus = { dir = "corpus" }
driver = "lines"
command = "sh asm.sh"
"#;

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        assert_eq!(self.code, 0, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `line status difference` for each case that doesn't pass.
    pub fn failures(&self) -> Vec<String> {
        let describe = |case: &Value| {
            format!("{} {} {}", case["line"], text(&case["status"]), text(&case["difference"])).trim_end().to_owned()
        };
        self.lines().iter().filter(|case| case["status"] != "pass").map(describe).collect()
    }

    /// `opcode status` for the cases that don't pass, each once.
    pub fn troubled(&self) -> Vec<String> {
        let all = self.lines().into_iter().filter(|case| case["status"] != "pass");
        let all = all.map(|case| format!("{} {}", text(&case["opcode"]), text(&case["status"])));
        assert!(self.code < 2, "{}", self.stderr);
        all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    #[track_caller]
    pub fn refused(&self, message: &str) {
        assert!(self.code == 2 && self.stderr.contains(message), "exit {}: {}", self.code, self.stderr);
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A folder in which opwatch is run.
pub struct Place(tempfile::TempDir);

impl Place {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn write_program(&self, name: &str, script: &str) {
        self.write(&format!("{name}.text"), &format!("#!/bin/sh\n{script}\n"));
        // Copied by another process, since a file that this one has open for writing can't be run.
        assert!(
            Command::new("install")
                .arg(self.path(&format!("{name}.text")))
                .arg(self.path(name))
                .status()
                .unwrap()
                .success()
        );
    }

    /// Sets a variable for every command that is run here from now on.
    pub fn set_env(&self, name: &str, value: &str) {
        self.write(&format!("env/{name}"), value);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_opwatch"));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env_remove("DATABASE_URL")
            .env("XDG_CACHE_HOME", self.path("cache"))
            // Git means to make this its default.
            .env("GIT_CONFIG_PARAMETERS", "'safe.bareRepository=explicit'")
            .env("TOY_SECRET", "secret");
        for file in std::fs::read_dir(self.path("env")).into_iter().flatten().flatten() {
            command.env(file.file_name(), std::fs::read_to_string(file.path()).unwrap());
        }
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.run_with(arguments, &[])
    }

    pub fn run_with(&self, arguments: &[&str], env: &[(&str, &str)]) -> Ran {
        let output = self.command(arguments).envs(env.iter().copied()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// A new token of the database under `data`.
    pub fn token(&self, flags: &[&str]) -> String {
        database::provide(self);
        let ran = self.run(&[&["token", "create", "--data", "data"], flags].concat());
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        ran.stdout.trim().to_owned()
    }

    /// Checks one suite, whose keys are given, on a table.
    pub fn check_table(&self, keys: &str, table: &str) -> Ran {
        self.write("cases.tsv", table);
        self.check_suite(&format!("format = 'table'\ncorpus = {{ dir = 'cases.tsv' }}\n{keys}"))
    }

    /// Checks one suite, whose keys are given.
    pub fn check_suite(&self, keys: &str) -> Ran {
        self.write(
            "opwatch.toml",
            &format!("[[project]]\nname = 'p'\nrepo = '.'\n[[project.suite]]\nname = 's'\n{keys}"),
        );
        self.run(&["check", "--json"])
    }
}

pub fn git_in(dir: &Path, arguments: &[&str]) -> String {
    let identity = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@opwatch.invalid",
        "-c",
        "protocol.file.allow=always",
        "-c",
        "commit.gpgsign=false",
    ];
    let output = Command::new("git").args(identity).args(arguments).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// The repository `repo`, its corpus and its config.
pub struct Toy(Place);

impl std::ops::Deref for Toy {
    type Target = Place;

    fn deref(&self) -> &Place {
        &self.0
    }
}

impl Toy {
    /// Its first commit is tagged `good`. `keys` are added to the project's.
    pub fn new(keys: &str) -> Self {
        let toy = Self(Place::new());
        toy.write("repo/asm.sh", ASSEMBLER);
        toy.write("repo/.gitignore", "built\n");
        for (name, bytes) in OPCODES {
            toy.write(&format!("repo/ops/{name}"), &format!("{name} {bytes}\n"));
        }
        toy.write("corpus/cases.tsv", &Self::table());
        toy.configure(keys, SUITE);
        toy.git(&["init", "--quiet", "--initial-branch=main"]);
        toy.commit("Start");
        toy.git(&["tag", "good"]);
        toy
    }

    pub fn table() -> String {
        OPCODES
            .iter()
            .fold("asm\tbytes\n".to_owned(), |table, (name, bytes)| format!("{table}{name} r1, r2\t{bytes}\n"))
    }

    pub fn configure(&self, keys: &str, suites: &str) {
        let build = if keys.contains("build =") {
            ""
        } else {
            "build = 'echo building; test ! -e BROKEN && cat ops/* >built'\n"
        };
        // Most tests count builds and messages.
        let explain = if keys.contains("explain") { "" } else { "explain = false\n" };
        self.write("opwatch.toml", &format!("[[project]]\nname = 'toy'\nrepo = 'repo'\n{build}webhook = {{ forge = 'github', secret_env = 'TOY_SECRET' }}\n{keys}\n{explain}{suites}"));
    }

    /// Makes each build create the file `building`, and then wait while there is a file `hold`.
    pub fn hold_builds(&self, keys: &str) {
        let [building, hold] = ["building", "hold"].map(|name| self.path(name).display().to_string());
        let build = format!("touch {building}; while [ -e {hold} ]; do sleep 0.05; done; cat ops/* >built");
        self.configure(&format!("sandbox = 'none'\nbuild = '{build}'\n{keys}"), SUITE);
        self.write("hold", "");
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        git_in(&self.path("repo"), arguments)
    }

    pub fn commit(&self, message: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Commits a new answer for an opcode.
    pub fn set(&self, opcode: &str, answer: &str) -> String {
        self.write(&format!("repo/ops/{opcode}"), &format!("{opcode} {answer}\n"));
        self.commit(&format!("Make {opcode} {answer}"))
    }

    /// Commits that change nothing that matters.
    pub fn idle(&self, commits: usize) -> Vec<String> {
        (0..commits).map(|_| self.commit(&format!("Tidy {}", fastrand::u64(..)))).collect()
    }

    pub fn bisect(&self, more: &[&str]) -> Ran {
        database::provide(self);
        self.run(&[&["bisect", "--data", "data", "--json", "--good", "good", "--bad", "HEAD"], more].concat())
    }
}

/// Each regression as its opcodes and its culprit.
pub fn blame(regressions: &Value) -> Vec<(String, String)> {
    let opcodes =
        |regression: &Value| regression["opcodes"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(" ");
    let mut found: Vec<_> = regressions
        .as_array()
        .unwrap()
        .iter()
        .map(|regression| (opcodes(regression), text(&regression["culprit"]).to_owned()))
        .collect();
    found.sort();
    found
}

pub fn pair(opcodes: &str, culprit: &str) -> (String, String) {
    (opcodes.into(), culprit.into())
}
