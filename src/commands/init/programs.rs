//! The programs that a checkout has or builds, and which of them may be the tool under test.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use opwatch_corpus::regex;
use regex::Regex;

use super::build::Build;
use super::draft::word;
use super::survey::{Survey, name_of};

/// Folders in which build systems keep programs of their own.
const PRIVATE: [&str; 7] = [".git", "CMakeFiles", "meson-private", "deps", "incremental", "node_modules", "_deps"];

const RUNNERS: [(&str, &str); 6] =
    [("sh", "sh "), ("py", "python3 "), ("pl", "perl "), ("awk", "awk -f "), ("rb", "ruby "), ("js", "node ")];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Assembler,
    Disassembler,
    Simulator,
}

#[derive(Debug)]
pub struct Program {
    pub path: String,
    /// The shell command that starts it.
    pub command: String,
}

impl Program {
    fn new(path: &str) -> Self {
        let runner = RUNNERS.iter().find(|(ending, _)| path.rsplit_once('.').is_some_and(|(_, own)| own == *ending));
        let start = runner.map_or(if path.contains('/') { "" } else { "./" }, |(_, runner)| runner);
        Self { path: path.into(), command: format!("{start}{}", word(path)) }
    }

    /// Its file's name without any ending, in lower case.
    pub fn name(&self) -> String {
        name_of(&self.path).split('.').next().unwrap_or_default().to_lowercase()
    }
}

/// What a program's name says that it is.
pub fn role_of(name: &str) -> Option<Role> {
    static ROLES: LazyLock<[(Option<Role>, Regex); 4]> = LazyLock::new(|| {
        [
            (None, r"test|^gen|gen$|bench|example|fuzz|setup|conf|make|build|install|clean|release"),
            (Some(Role::Disassembler), r"disas|.dasm|^dis|dis$|objdump|decod|unasm"),
            (Some(Role::Assembler), r"asm|assembl|encod|(?:^|[-_\d])as(?:$|[-_\d])|as$"),
            (Some(Role::Simulator), r"emu|sim|vm$|iss$"),
        ]
        .map(|(role, names)| (role, regex(names)))
    });
    ROLES.iter().find(|(_, names)| names.is_match(name))?.0
}

fn is_executable(path: &Path) -> bool {
    let mut start = [0; 4];
    path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

/// The files that a build has left in a checkout, the least deep first.
pub fn built(survey: &Survey) -> Vec<String> {
    let is_public = |entry: &walkdir::DirEntry| {
        PRIVATE.iter().all(|name| entry.file_name() != *name) && !entry.path().ends_with("debug/build")
    };
    let entries = walkdir::WalkDir::new(&survey.root)
        .max_depth(5)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_public)
        .flatten();
    let names = entries
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| Some(entry.path().strip_prefix(&survey.root).ok()?.to_str()?.to_owned()));
    let mut all: Vec<String> = names.filter(|name| !survey.has(name) || survey.untracked.contains(name)).collect();
    all.sort_by_key(|name| name.matches('/').count());
    all
}

pub struct Programs(pub Vec<Program>);

impl Programs {
    /// Those that are built, and the project's scripts. With no build to look at, the build files name the likely ones.
    pub fn find(survey: &Survey, build: &Build) -> Self {
        let is_program = |file: &&String| {
            !name_of(file).contains('.')
                && !["libtool", "configure", "compile", "depcomp", "missing", "install-sh"].contains(&name_of(file))
        };
        let mut paths: Vec<String> = built(survey)
            .iter()
            .filter(is_program)
            .filter(|file| is_executable(&survey.root.join(file)))
            .cloned()
            .collect();
        if paths.is_empty() {
            let texts = [
                "Makefile",
                "makefile",
                "GNUmakefile",
                "Makefile.in",
                "Makefile.am",
                "CMakeLists.txt",
                "meson.build",
                "Cargo.toml",
            ]
            .map(|file| survey.head(file));
            let words =
                texts.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)));
            let names: std::collections::BTreeSet<&str> = words
                .filter(|own| {
                    own.len() > 3 && !own.contains('.') && !own.contains(char::is_uppercase) && own.contains("asm")
                })
                .collect();
            paths.extend(
                names.iter().map(|name| format!("{}/{name}", build.programs).trim_start_matches("./").to_owned()),
            );
            paths.sort_by_key(String::len);
        }
        let scripts = survey.files.iter().filter(|file| file.matches('/').count() < 2).map(|file| Program::new(file));
        // A script is only run if it is named as a tool and nothing else, and takes arguments.
        let (plain, takes) = (
            regex(r"^[a-z0-9]+(?:[-_](?:asm?|dis\w*|assembler|emu|sim))?$"),
            regex(r#"(?i)argv|argparse|click|getopt|"\$[1@]|stdin|<>|BEGIN"#),
        );
        let is_tool = |own: &Program| {
            let runs = own.command.contains(' ') && !own.command.starts_with(['\'', '.'])
                || is_executable(&survey.root.join(&own.path));
            let name = own.name();
            runs && role_of(&name).is_some() && plain.is_match(&name) && takes.is_match(&survey.lines(&own.path))
        };
        Self(
            paths
                .iter()
                .map(|path| Program::new(path))
                .chain(scripts.filter(|own| is_tool(own) && !paths.contains(&own.path)))
                .collect(),
        )
    }

    /// The few that are most likely to have a role: by their names, or else by being the project's only ones.
    pub fn likely(&self, role: Role) -> Vec<&Program> {
        let mut named: Vec<&Program> = self.0.iter().filter(|own| role_of(&own.name()) == Some(role)).collect();
        named.sort_by_key(|own| (own.command.contains(' '), own.name().len()));
        let others = self.0.iter().filter(|own| role_of(&own.name()).is_none() && !own.name().contains("test"));
        let others: Vec<&Program> = others.collect();
        named.into_iter().take(3).chain(others.iter().copied().filter(|_| others.len() <= 2)).collect()
    }

    pub fn named(&self, name: &str) -> Option<&Program> {
        self.0.iter().find(|own| own.name() == name)
    }
}
