//! The commands that may build a checkout, going by its build system.

use std::collections::BTreeSet;

use opwatch_corpus::regex;

use super::draft::word;
use super::survey::{Survey, name_of};

const CARGO_KEYS: &str = r#"# Workers build in a sandbox, which sees no home folder. Cargo needs its registry, and a toolchain
# that is not under /usr needs `mounts` and a PATH in `env`.
network = true
caches = ["CARGO_HOME"]
"#;

const LARGE_KEYS: &str = "incremental = true    # builds on top of an earlier commit's build\n";

#[derive(Clone, Debug, Default)]
pub struct Build {
    pub system: &'static str,
    /// Empty if there is nothing to build.
    pub command: String,
    /// Where its programs are likely to land.
    pub programs: String,
    /// The command that runs its unit tests, if it has any.
    pub tests: Option<String>,
    /// More keys for the project.
    pub keys: &'static str,
}

/// What the tests that were found ask of a build.
#[derive(Default)]
pub struct Needs<'a> {
    /// A file of theirs, in a repository of several projects.
    pub near: Option<&'a str>,
    /// The programs that they run.
    pub programs: BTreeSet<String>,
    pub shared_library: bool,
}

fn mentions(survey: &Survey, name: &str, wanted: &str) -> bool {
    let wanted = regex(wanted);
    survey.files.iter().filter(|file| name_of(file) == name).take(500).any(|file| wanted.is_match(&survey.head(file)))
}

fn cmake(survey: &Survey, source: &str, into: &str, needs: &Needs) -> Vec<Build> {
    let (large, text) = (survey.is_large, survey.head(&format!("{source}/CMakeLists.txt")));
    let flags = [(large, " -DCMAKE_BUILD_TYPE=Release"), (needs.shared_library, " -DBUILD_SHARED_LIBS=ON")];
    let flags: String = flags.iter().filter(|(applies, _)| *applies).map(|(_, flag)| *flag).collect();
    // Of a large project, only the programs that the tests run are built.
    let is_own =
        |file: &&String| large && name_of(file) == "CMakeLists.txt" && (source == "." || file.starts_with(source));
    let (added, mut targets) = (regex(r"(?m)^\s*add_\w+\(\s*([\w-]+)"), BTreeSet::new());
    for text in survey.files.iter().filter(is_own).map(|file| survey.head(file)) {
        let calls = added.captures_iter(&text).filter(|call| !call[0].contains("add_subdirectory"));
        targets.extend(calls.filter_map(|call| needs.programs.get(&call[1])));
    }
    let targets: String = targets
        .iter()
        .enumerate()
        .map(|(at, name)| format!("{} {}", if at == 0 { " --target" } else { "" }, word(name)))
        .collect();
    let option = regex(r"(?i)\boption\s*\(\s*(\w*TEST(?:S|ING)?)\s+\x22[^\x22]*\x22\s*(?:OFF|FALSE)?\s*\)");
    let options: Vec<String> =
        option.captures_iter(&text).map(|found| found[1].to_owned()).filter(|_| !large).collect();
    let has_tests = !large && mentions(survey, "CMakeLists.txt", r"(?i)enable_testing|include\s*\(\s*ctest");
    let build = |value: &str| {
        let options: String = options.iter().map(|name| format!(" -D{name}={value}")).collect();
        Build {
            system: "CMake",
            command: format!(
                "cmake -S {} -B {into}{flags}{options} && cmake --build {into} -j\"$(nproc)\"{targets}",
                word(source)
            ),
            programs: if large { format!("{into}/bin") } else { into.into() },
            tests: has_tests.then(|| format!("ctest --test-dir {into}")),
            keys: "",
        }
    };
    // Tests may need a library that this machine lacks.
    [build("ON")].into_iter().chain((!options.is_empty()).then(|| build("OFF"))).collect()
}

/// The ways to build the project in a folder, the likeliest first.
fn in_folder(survey: &Survey, folder: &str, needs: &Needs) -> Vec<Build> {
    let has = |name: &str| survey.has(&if folder.is_empty() { name.into() } else { format!("{folder}/{name}") });
    let is_taken = survey.files.iter().any(|file| file.starts_with("build/") && !survey.untracked.contains(file))
        || survey.has("build");
    let (source, into) =
        (if folder.is_empty() { "." } else { folder }, if is_taken { "opwatch-build" } else { "build" });
    let there =
        |command: &str| if folder.is_empty() { command.into() } else { format!("(cd {} && {command})", word(folder)) };
    let plain =
        |system, command: &str| Build { system, command: there(command), programs: source.into(), ..Build::default() };
    let mut all = Vec::new();
    if has("Cargo.toml") {
        let manifest =
            if folder.is_empty() { String::new() } else { format!(" --manifest-path {}/Cargo.toml", word(folder)) };
        all.push(Build {
            system: "Cargo",
            command: format!("cargo build --workspace --all-targets{manifest}"),
            programs: format!("{source}/target/debug").trim_start_matches("./").into(),
            tests: Some(format!("cargo test --workspace --offline{manifest}")),
            keys: CARGO_KEYS,
        });
    }
    if has("meson.build") {
        all.push(Build {
            command: format!("meson setup {into} {} && ninja -C {into}", word(source)),
            programs: into.into(),
            tests: mentions(survey, "meson.build", r"\btest\s*\(").then(|| format!("meson test -C {into}")),
            ..plain("Meson", "")
        });
    }
    if has("CMakeLists.txt") {
        // A failed attempt with Meson has left its files in the usual folder.
        all.extend(cmake(survey, source, if has("meson.build") { "build-cmake" } else { into }, needs));
    }
    let starts = [
        ("configure", ""),
        ("autogen.sh", "sh autogen.sh && "),
        ("configure.ac", "autoreconf -i && "),
        ("configure.in", "autoreconf -i && "),
    ];
    let configured = starts.iter().find(|(file, _)| has(file));
    all.extend(configured.map(|(_, start)| plain("Autotools", &format!("{start}./configure && make -j\"$(nproc)\""))));
    if configured.is_none() && ["GNUmakefile", "Makefile", "makefile"].into_iter().any(has) {
        all.push(plain("Make", "make"));
    }
    // A small program may have no build system at all.
    let sources: Vec<&str> = survey.beside(folder).filter(|file| file.ends_with(".c")).collect();
    if let (true, [main]) =
        (all.is_empty(), &sources.iter().filter(|file| survey.has_main(file)).collect::<Vec<_>>()[..])
    {
        let name = name_of(main).trim_end_matches(".c");
        all.extend((!name.contains("test")).then(|| plain("cc", &format!("cc -O1 -o {} *.c -lm", word(name)))));
    }
    all
}

pub fn candidates(survey: &Survey, needs: &Needs) -> Vec<Build> {
    let above = needs.near.into_iter().flat_map(|file| file.match_indices('/').map(move |(at, _)| &file[..at]));
    let mut all = [""]
        .into_iter()
        .chain(above.take(1))
        .chain(["src", "source"])
        .map(|folder| in_folder(survey, folder, needs))
        .find(|own| !own.is_empty())
        .unwrap_or_default();
    for build in all.iter_mut().filter(|build| build.keys.is_empty() && survey.is_large) {
        build.keys = LARGE_KEYS;
    }
    all
}
