//! A config for any other project, from its build system and the tests that lie about.

use std::collections::BTreeSet;
use std::path::Path;

use opwatch_corpus::formats::files;
use opwatch_model::base::text::count;
use opwatch_model::config::{CorpusSource, Suite};

use super::survey::{Survey, seen_from};
use super::{Draft, quoted};

/// How many files are opened in the search for each format.
const OPENED: usize = 5000;

const CARGO_KEYS: &str = r#"# Workers build in a sandbox, which sees no home folder. Cargo needs its registry, and a toolchain
# that is not under /usr needs `mounts` and a PATH in `env`.
network = true
caches = ["CARGO_HOME"]
"#;

const CTEST: &str = r#"
# The project's own tests. Format "report" runs any command, and reads the results that it writes.
[[project.suite]]
name = "ctest"
format = "report"
command = 'ctest --test-dir build --output-junit "$OPWATCH_RESULTS"'
"#;

const CARGO_TEST: &str = r#"
# The project's own tests, turned into TAP. Format "report" runs any command, and reads its results.
[[project.suite]]
name = "tests"
format = "report"
command = '''
cargo test --offline --tests --no-fail-fast | awk '
    /^running [0-9]+ test/ { planned += $2 }
    /^test .* [.][.][.] / { print ($NF == "FAILED" ? "not ok" : "ok"), "-", $2, (/[.] ignored/ ? "\043 SKIP" : "") }
    END { print "1.." planned + 0 }'
'''
"#;

const UPLOADS: &str = r#"
# With no `command`, a suite takes the results files that your CI uploads with `opwatch import`.
[[project.suite]]
name = "ci"
format = "report"
# command = "make check"    # prints TAP, JUnit XML, lit's JSON, or Automake's or DejaGnu's results

# For a verdict on each instruction, list them in a CSV file with the columns `asm` and `bytes`.
# [[project.suite]]
# name = "encoder"
# kind = "encode"
# format = "table"
# corpus = { dir = "corpus" }
# driver = "lines"
# command = "./asm"    # reads an instruction a line, and prints its bytes in hex
"#;

/// The build system, its command and the folder where its programs land.
fn build(survey: &Survey) -> Option<(&'static str, &'static str, &'static str)> {
    let systems = [
        ("CMakeLists.txt", ("CMake", "cmake -S . -B build && cmake --build build -j\"$(nproc)\"", "build")),
        ("Cargo.toml", ("Cargo", "cargo build --all-targets", "target/debug")),
        ("meson.build", ("Meson", "meson setup build && ninja -C build", "build")),
        ("configure", ("configure", "./configure && make", ".")),
        ("configure.ac", ("Autoconf", "autoreconf -i && ./configure && make", ".")),
        ("GNUmakefile", ("Make", "make", ".")),
        ("Makefile", ("Make", "make", ".")),
        ("makefile", ("Make", "make", ".")),
    ];
    systems.into_iter().find(|(file, _)| survey.has(file)).map(|(_, system)| system)
}

fn with_extension<'a>(survey: &'a Survey, extensions: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let wanted = |file: &&str| {
        let known = |(_, own): (_, &str)| extensions.iter().any(|known| known.eq_ignore_ascii_case(own));
        !file.split('/').any(|part| part.starts_with('.')) && file.rsplit_once('.').is_some_and(known)
    };
    survey.files.iter().map(String::as_str).filter(wanted).take(OPENED)
}

/// The keys that choose exactly these files.
fn corpus(survey: &Survey, base: &Path, format: &str, files: &[&str]) -> String {
    let holds_all = |folder: &&Path| files.iter().all(|file| Path::new(file).starts_with(folder));
    let folder = Path::new(files[0]).ancestors().skip(1).find(holds_all).unwrap_or(Path::new(""));
    let root = survey.root.join(folder);
    let mut keys = if files.iter().any(|file| survey.untracked.contains(*file)) {
        format!("corpus = {{ dir = {} }}    # not committed, so read from the disk\n", quoted(&seen_from(base, &root)))
    } else {
        format!("corpus = {{ tree = {} }}    # from each tested commit\n", quoted(&seen_from(&survey.root, &root)))
    };
    let names: BTreeSet<&str> =
        files.iter().filter_map(|file| Path::new(file).strip_prefix(folder).ok()?.to_str()).collect();
    let usual = files::list(&Suite::new("", format, CorpusSource::default()), &root);
    if !usual.is_ok_and(|usual| usual.iter().map(|file| &*file.name).collect::<BTreeSet<_>>() == names) {
        let escape = |c: char| if "*?[]{}\\".contains(c) { format!("\\{c}") } else { c.into() };
        let lines =
            names.iter().map(|name| format!("    {},\n", quoted(&name.chars().map(escape).collect::<String>())));
        keys += &format!("include = [    # globs; the folder holds other files too\n{}]\n", lines.collect::<String>());
    }
    keys
}

/// The command that most likely is the assembler.
fn assembler(survey: &Survey, programs: &str) -> String {
    let named = |name: &str| name.ends_with("asm") && !name.contains("dis") || ["as", "assembler"].contains(&name);
    let built = ["Makefile", "makefile", "GNUmakefile", "CMakeLists.txt", "meson.build", "Cargo.toml"]
        .map(|file| survey.head(file));
    let words = built.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)));
    let target = words.filter(|word| !word.contains('.') && *word != "as").find(|word| named(word));
    let script = |file: &String| {
        let name = file.strip_prefix("bin/").unwrap_or(file);
        let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
        let runners = [("", "./"), ("sh", "sh "), ("py", "python3 "), ("pl", "perl "), ("awk", "awk -f ")];
        let plain = stem.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let runner = runners.iter().find(|(own, _)| *own == extension && plain && named(stem));
        runner.map(|(_, runner)| format!("{runner}{file}"))
    };
    let made = |target| format!("{programs}/{target}");
    target.map(made).or_else(|| survey.files.iter().find_map(script)).unwrap_or(made("asm"))
}

pub fn draft(survey: &Survey, base: &Path) -> Draft {
    let (mut draft, build) = (Draft::default(), build(survey));
    let (system, _, programs) = build.unwrap_or(("", "", "."));
    draft.found.extend(build.map(|_| format!("a project built with {system}")));
    draft.project = match build {
        Some((_, command, _)) => format!("build = {}    # run in the checkout\n", quoted(command)),
        None => "# build = \"make\"    # run in the checkout\n".into(),
    };
    draft.project += if system == "Cargo" { CARGO_KEYS } else { "" };

    let encodes = Suite::new("", "table", CorpusSource::default());
    let is_table = |file: &&str| opwatch_corpus::validate(&encodes, &survey.root.join(file)).is_ok();
    let tables: Vec<&str> = with_extension(survey, &["csv", "tsv", "tab"]).filter(is_table).collect();
    if !tables.is_empty() {
        draft.found.push(format!("{} of instructions", count(tables.len(), "table")));
        draft.suites += &format!(
            "\n[[project.suite]]\nname = \"encoder\"\nkind = \"encode\"    # or \"decode\"\nformat = \"table\"\n{}\
             # A guess. The command reads an instruction a line, and prints its bytes in hex.\n\
             driver = \"lines\"\ncommand = {}\n",
            corpus(survey, base, "table", &tables),
            quoted(&assembler(survey, programs))
        );
    }

    let format_of = |file| match survey.head(file) {
        text if !text.contains("RUN:") => None,
        text => Some((file, if text.contains("--- pipeline.yaml") { "offload" } else { "lit" })),
    };
    let scripts: Vec<_> = with_extension(survey, &["s", "txt", "ll", "test", "mir"]).filter_map(format_of).collect();
    for format in ["lit", "offload"] {
        let files: Vec<&str> = scripts.iter().filter(|(_, own)| *own == format).map(|(file, _)| *file).collect();
        if !files.is_empty() {
            draft.found.push(count(files.len(), &format!("{format} file")));
            let corpus = corpus(survey, base, format, &files);
            draft.suites += &format!("\n[[project.suite]]\nname = \"{format}\"\nformat = \"{format}\"\n{corpus}");
            draft.suites += &format!("tools = {}    # the folder that goes first on PATH\n", quoted(programs));
        }
    }

    if draft.suites.is_empty() {
        let cmake = survey.head("CMakeLists.txt").to_lowercase();
        let has_ctest = ["enable_testing", "include(ctest"].iter().any(|call| cmake.contains(call));
        draft.suites += match system {
            "CMake" if has_ctest => CTEST,
            "Cargo" => CARGO_TEST,
            _ => UPLOADS,
        };
    }
    draft
}
