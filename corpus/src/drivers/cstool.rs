//! Capstone's `cstool`: what each release calls a variant, and what it prints.

use std::collections::HashSet;
use std::sync::LazyLock;

use opwatch_model::base::text::count;
use opwatch_model::isa::instruction::{WITH, normalise, split_extras};
use opwatch_model::isa::target::{Family, Isa};
use regex::{Captures, Regex};

use crate::base::capstone::Setting;
use crate::base::pattern::regex;
use crate::base::printed::Printed;
use crate::base::row::Row;
use crate::base::{branches, numbers};
use crate::tool::driver::{Answer, bytes_of};

/// An instruction's number moves whenever another is added. Its name follows in brackets.
static ID: LazyLock<Regex> = LazyLock::new(|| regex(r"^(ID|Is alias): \d+"));

static ARM_REGISTER: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(?:sb|sl|fp|ip)\b"));
static PPC_REGISTER: LazyLock<Regex> = LazyLock::new(|| regex(r"([ (])(?:r|f|q|vs?|cr)(\d+)\b"));

/// The instructions, and then any details that `-d` asked for. `None` if there is no instruction.
pub fn read(row: &Row, output: &str) -> Option<String> {
    let (mut texts, mut details, mut size) = (Vec::new(), Vec::new(), 0);
    for line in output.lines().filter(|line| !line.trim().is_empty()) {
        match Printed::in_columns(line).filter(|_| !line.starts_with('\t')) {
            Some(printed) => {
                texts.push(printed.text);
                size += printed.size() as usize;
            }
            None if !texts.is_empty() => details.push(ID.replace(&normalise(line), "$1:").into_owned()),
            None => {}
        }
    }
    let extras = if details.is_empty() { String::new() } else { format!("{WITH}{}", details.join("; ")) };
    (!texts.is_empty()).then(|| unless_partial(row, size, texts.join("; ") + &extras))
}

/// Capstone stops in silence at bytes that it can't decode. Only its own tests allow for that.
pub fn unless_partial(row: &Row, decoded_bytes: usize, text: String) -> String {
    if decoded_bytes >= bytes_of(row).len() || row.numbers.is_some() {
        return text;
    }
    format!("error: only the first {} decode, as {}", count(decoded_bytes, "byte"), split_extras(&text).0)
}

/// How a cstool is set to a variant.
pub struct Words {
    /// In the place of `{variant}`.
    pub name: String,
    pub flags: Vec<&'static str>,
}

/// Options that follow the name, as Capstone and as cstool call them.
const PLUS: [(&str, &str); 9] = [
    ("att", "+att"),
    ("masm", "+masm"),
    ("noregname", "+noregname"),
    ("motorola", "+moto"),
    ("cs_reg_alias", "+regalias"),
    ("percent", "+percentage"),
    ("no_dollar", "+nodollar"),
    ("mips_nofloat", "+nofloat"),
    ("mips_ptr64", "+ptr64"),
];

/// What releases of cstool call an architecture with exactly these modes, which are joined by spaces.
fn names(arch: &str, modes: &str, big: bool, has_mipsel: bool) -> Vec<String> {
    let (be, el) = if big { ("be", "") } else { ("", "el") };
    let all = |names: &[&str]| names.iter().map(|name| name.replace('*', be).replace('~', el)).collect();
    let last = modes.rsplit('_').next().unwrap_or_default();
    match (arch, modes) {
        ("x86", bits) => all(&[&format!("x{bits}")]),
        ("aarch64", "") => all(&["aarch64*", "arm64*"]),
        ("arm", "" | "v8") => all(&[&format!("arm{modes}*")]),
        ("arm", "thumb" | "thumb v8") => all(&[&format!("{}*", modes.replace(' ', ""))]),
        ("arm", "mclass thumb" | "mclass thumb v8") => all(&[&format!("cortexm{}*", &modes[12..].trim())]),
        ("mips", "micro" | "micro mips32") if has_mipsel => all(&["micromips~"]),
        ("mips", "micro mips32r3" | "micro mips32r6") if has_mipsel => all(&[&format!("micromips~{}", &modes[12..])]),
        ("mips", "mips32") if has_mipsel => all(&["mips~"]),
        ("mips", "octeon" | "octeonp") => all(&[&format!("{modes}{}", if big { "" } else { "le" })]),
        ("mips", _) if has_mipsel => all(&[&modes.replacen("mips", "mips~", 1)]),
        ("mips", "mips32") => all(&["mips*"]),
        ("mips", "micro mips32") => all(&["mips*micro"]),
        ("mips", "mips32r6") => all(&["mips*32r6"]),
        ("mips", "micro mips32r6") => all(&["mips*32r6micro"]),
        ("mips", "mips64") => all(&["mips64*"]),
        ("ppc", _) => {
            let bits = if modes.starts_with("64") { "64" } else { "32" };
            all(&[&format!("ppc{bits}*{}", modes.trim_start_matches(bits).trim())])
        }
        ("riscv", _) => all(&[modes.trim_end_matches(" riscvc")]),
        ("sparc", _) => all(&[&format!("sparc{modes}")]),
        ("systemz", "") => all(&["systemz"]),
        // Each of these machines is the first with an edition of the architecture.
        ("systemz", _) => {
            let edition = ["z10", "z196", "zec12", "z13", "z14", "z15", "z16"].iter().position(|name| *name == last);
            all(&[&edition.map_or(modes.to_owned(), |at| format!("systemz_arch{}", at + 8))])
        }
        ("bpf", "" | "bpf_classic") => all(&["bpf*"]),
        ("bpf", "bpf_extended") => all(&["ebpf*"]),
        ("tricore", _) => all(&[&format!("tc{last}")]),
        ("hppa", _) => all(&[&format!("hppa{last}*")]),
        ("m68k", "m68k_040") => all(&["m68k40"]),
        ("m680x", _) => all(&[&format!("m{last}"), &format!("hd{last}"), last]),
        ("mos65xx", _) => all(&[if last == "mx" { "65816" } else { last }]),
        ("loongarch", _) => all(&[modes]),
        ("sh", "sh2" | "sh2a") if big => all(&[modes]),
        ("sh", "sh2a shfpu") if big => all(&["sh2a-fpu"]),
        ("sh", "sh4 shfpu" | "sh4a shfpu") => all(&[&modes.replace(" shfpu", "*")]),
        ("alpha" | "xtensa", "" | "xtensa") => all(&[&format!("{arch}*")]),
        (_, "") => all(&[arch]),
        _ => Vec::new(),
    }
}

/// How the cstool that printed this usage is set to a variant, or why it can't be.
pub fn words(variant: &str, usage: &str) -> Result<Words, String> {
    let known: HashSet<&str> =
        usage.lines().filter_map(|line| line.split([' ', ':']).find(|word| !word.is_empty())).collect();
    let mut own = variant.split('+');
    let is_own =
        own.next().is_some_and(|name| known.contains(name)) && own.all(|option| known.contains(&*format!("+{option}")));
    if is_own || !usage.contains("<arch+") {
        return Ok(Words { name: variant.to_owned(), flags: Vec::new() });
    }
    let Setting { arch, mut options } = Setting::parse(variant);
    options.remove(OFFSETS);
    let flags = [("unsigned", "-u"), ("skipdata", "-s"), ("detail", "-d")]
        .iter()
        .filter(|own| options.remove(own.0))
        .map(|own| own.1)
        .collect();
    let mut more: String =
        PLUS.iter().filter(|own| known.contains(own.1) && options.remove(own.0)).map(|own| own.1).collect();
    // `settle` numbers these targets' registers.
    options.retain(|option| option != "noregname" || !["arm", "ppc"].contains(&&*arch));
    more += if options.remove("att") { "att" } else { "" };
    let big = options.remove("big_endian");
    let candidates = names(&arch, &Vec::from_iter(options).join(" "), big, known.contains("mipsel"));
    // The usage leaves a few names out.
    let name = candidates.iter().find(|name| known.contains(name.as_str())).or(candidates.first());
    name.map(|name| Words { name: format!("{name}{more}"), flags }).ok_or_else(|| unnamed(variant))
}

fn unnamed(variant: &str) -> String {
    format!("this cstool has no name for `{variant}`; driver `capstone` needs none")
}

/// The option that prints a branch's offset in place of its target. cstool doesn't have it.
const OFFSETS: &str = "only_offset_branch";

/// Whether a row expects an offset where cstool has printed a target.
fn lacks_offsets(row: &Row, text: &str) -> bool {
    let family = Isa::of(&row.variant).family;
    let differ_in_target = |(own, given): (&str, &str)| {
        let start = |text: &str| branches::last_number(text).map(|(span, _)| text[..span.start].to_lowercase());
        numbers::agree(own, given, 64) || branches::reach(family, given).is_some() && start(own) == start(given)
    };
    row.variant.contains(OFFSETS) && row.asm.split("; ").zip(text.split("; ")).all(differ_in_target)
}

/// The text as Capstone prints it with `noregname`, which cstool has only from version 6 on.
fn with_numbered_registers(variant: &str, text: &str) -> String {
    match Isa::of(variant).family {
        Family::PowerPc => PPC_REGISTER.replace_all(text, "$1$2").into_owned(),
        Family::Arm | Family::Thumb => {
            let number = |name: &Captures| {
                ["sb", "sl", "fp", "ip"].iter().position(|own| *own == &name[0]).unwrap_or_default() + 9
            };
            ARM_REGISTER.replace_all(text, |name: &Captures| format!("r{}", number(name))).into_owned()
        }
        _ => text.to_owned(),
    }
}

/// A row's answer, given that cstool lacks some of the options that Capstone's tests set.
pub fn settle(row: &Row, answer: Answer) -> Answer {
    match &answer {
        Answer::Rejected(said) if said.contains("Invalid <arch") || said.contains("cs_open") => {
            Answer::Unsupported(unnamed(&row.variant))
        }
        Answer::Text(text) if !row.is_text(text) => {
            let numbered = with_numbered_registers(&row.variant, text);
            if row.variant.contains("noregname") || row.any_register_names && row.is_text(&numbered) {
                Answer::Text(numbered)
            } else if lacks_offsets(row, text) {
                Answer::Unsupported("cstool can't print a branch's offset; driver `capstone` can".into())
            } else {
                answer
            }
        }
        _ => answer,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_release_gets_its_own_name_for_a_variant() {
        let usage = |names: &str| format!("Syntax: cstool <arch+mode>\n  {}", names.replace(' ', ": mode\n  "));
        let [old, new] =
            ["x64 x64att arm64 mips mipsbe", "x64 aarch64 mips mipsel mips32r2 +att +noregname"].map(usage);
        for (variant, in_old, in_new) in [
            ("x64att", "x64att", "x64+att"),
            ("arm64+only_offset_branch", "arm64", "aarch64"),
            ("mips+mips32", "mips", "mipsel"),
            ("mipsbe+mips32", "mipsbe", "mips"),
            ("mipsbe+mips32r2+noregname", "", "mips32r2+noregname"),
        ] {
            let name = |usage: &str| super::words(variant, usage).map(|own| own.name).unwrap_or_default();
            assert_eq!([name(&old), name(&new)], [in_old, in_new]);
        }
    }
}
