//! Offering a second tool for the project's instruction set, if this machine has one.

use std::path::PathBuf;

use opwatch_corpus::SuiteExt;
use opwatch_corpus::formats::reference::{audited, family};
use opwatch_model::Kind;
use opwatch_model::config::Suite;
use opwatch_model::isa::target::{Family, Isa};

use super::draft::{Draft, quoted};
use super::survey::Survey;

/// Each family's target, with 64 bits and with 32, and the features with which llvm-mc knows its usual instructions.
const TARGETS: [(Family, [&str; 2], &str); 9] = [
    (Family::X86, ["x86_64", "i386"], ""),
    (Family::Aarch64, ["aarch64"; 2], " +all"),
    (Family::Arm, ["armv7a"; 2], ""),
    (Family::Thumb, ["thumbv7a"; 2], ""),
    (Family::Riscv, ["riscv64", "riscv32"], " +m,+a,+f,+d,+c"),
    (Family::Mips, ["mips64", "mips"], ""),
    (Family::PowerPc, ["powerpc64", "powerpc"], ""),
    (Family::S390, ["s390x"; 2], ""),
    (Family::LoongArch, ["loongarch64", "loongarch32"], ""),
];

/// The family that the project's names and README speak of far more than of any other, and those words.
fn spoken_of(survey: &Survey) -> Option<(Family, String)> {
    let text = survey
        .files
        .iter()
        .cloned()
        .chain([survey.description()])
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase()
        .replace("risc-v", "riscv")
        .replace("x86-64", "x86_64");
    let words: Vec<&str> = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let of = |family: Family| words.iter().copied().filter(|word| Isa::of(word).family == family).collect::<Vec<_>>();
    let mut found: Vec<(Family, Vec<&str>)> = TARGETS.iter().map(|own| (own.0, of(own.0))).collect();
    found.sort_by_key(|(_, words)| std::cmp::Reverse(words.len()));
    (found[0].1.len() > 3 * found[1].1.len()).then(|| (found[0].0, found[0].1.join(" ")))
}

/// The folder on `PATH` that holds a program, or else that of the newest LLVM.
fn installed(program: &str) -> Option<PathBuf> {
    let of_llvm = (14..40).rev().map(|release| PathBuf::from(format!("/usr/lib/llvm-{release}/bin")));
    std::env::split_paths(&std::env::var_os("PATH")?)
        .chain(of_llvm)
        .find(|dir| dir.is_absolute() && dir.join(program).is_file())
}

fn keys(suite: &Suite, spoken: Option<&(Family, String)>) -> Option<String> {
    let own = Some((family(suite), suite.variant.clone().unwrap_or("64".into()))).filter(|own| own.0 != Family::Other);
    let (family, words) = own.as_ref().or(spoken)?;
    let (_, targets, features) = TARGETS.iter().find(|own| own.0 == *family)?;
    let target = targets[usize::from(!words.contains("64") && (words.contains("32") || words.contains("386")))];
    if audited(suite) == Kind::Execute {
        let program = if target.contains("v7") { "arm" } else { target };
        let driver = if target == std::env::consts::ARCH {
            "native"
        } else {
            installed(&format!("qemu-{program}")).map(|_| "qemu")?
        };
        return Some(format!("driver = \"{driver}\", variant = \"{target}\""));
    }
    if suite.asking("", audited(suite))?.driver.as_deref() == Some("llvm-mc") {
        let program = if *family == Family::X86 { "objdump".into() } else { format!("{target}-linux-gnu-objdump") };
        return installed(&program).map(|_| format!("driver = \"gnu\", variant = \"{target}\""));
    }
    let tools = quoted(&installed("llvm-mc")?.to_string_lossy());
    Some(format!("driver = \"llvm-mc\", variant = \"{target}{features}\", tools = {tools}"))
}

/// Adds a `reference` to each suite that could take one, as a comment. Says whether there was any.
pub fn offer(survey: &Survey, draft: &mut Draft) -> bool {
    let (spoken, mut offered) = (spoken_of(survey), false);
    for proposal in &mut draft.suites {
        let suite = toml::from_str::<Suite>(&format!("name = 'own'\n{}", proposal.keys)).ok();
        let suite = suite.filter(|own| own.asking("", audited(own)).is_some());
        if let Some(keys) = suite.and_then(|own| keys(&own, spoken.as_ref())) {
            proposal.keys += &format!("# reference = {{ {keys} }}    # a second tool, for `opwatch audit`\n");
            offered = true;
        }
    }
    offered
}
