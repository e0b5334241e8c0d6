//! The flags of llvm-mc, and the variant that they make.

use std::collections::BTreeSet;

/// Flags that change neither what is tested nor the answers.
const IMMATERIAL: [&str; 8] =
    ["show-encoding", "assemble", "o", "filetype", "d", "no-leading-addr", "I", "preserve-comments"];

/// Flags whose value may be the next word.
const VALUED: [&str; 17] = [
    "triple",
    "arch",
    "mcpu",
    "mattr",
    "o",
    "filetype",
    "M",
    "defsym",
    "I",
    "target-abi",
    "output-asm-variant",
    "x86-asm-syntax",
    "dwarf-version",
    "disassembler-options",
    "arch-name",
    "j",
    "mllvm",
];

/// A target, CPU, features and options, however they were spelt. It is written as
/// `amdgcn gfx90a +xnack --show-inst`, which reads back the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    pub triple: String,
    cpu: String,
    features: Vec<String>,
    options: BTreeSet<String>,
    pub decoding: bool,
    pub object: bool,
}

impl Target {
    pub fn parse(words: &[impl AsRef<str>]) -> Self {
        let (mut target, mut words) = (Self::default(), words.iter().map(AsRef::as_ref));
        while let Some(word) = words.next() {
            let flag = word.trim_start_matches('-');
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, value),
                None if flag != word && VALUED.contains(&flag) => (flag, words.next().unwrap_or_default()),
                None if flag != word && flag.starts_with("Mno-") => flag.split_at(1),
                None => (flag, ""),
            };
            match name {
                _ if word.starts_with('%') || flag.is_empty() => {}
                _ if word.starts_with('+') => target.features.extend(word.split(',').map(str::to_owned)),
                _ if flag == word && target.triple.is_empty() => target.triple = word.into(),
                _ if flag == word => target.cpu = word.into(),
                "triple" => target.triple = value.into(),
                "arch" if target.triple.is_empty() => target.triple = value.replace('-', "_"),
                "mcpu" => target.cpu = value.into(),
                "mattr" => target.features.extend(
                    value
                        .split(',')
                        .filter(|name| !name.is_empty())
                        .map(|name| if name.starts_with(['+', '-']) { name.into() } else { format!("+{name}") }),
                ),
                "disassemble" => target.decoding = true,
                "filetype" => target.object = value == "obj",
                "riscv-no-aliases" => drop(target.options.insert("--M=no-aliases".into())),
                _ if IMMATERIAL.contains(&name) || value.contains('%') => {}
                _ => drop(target.options.insert(format!("--{name}{}{value}", if value.is_empty() { "" } else { "=" }))),
            }
            target.decoding |= matches!(name, "mdis" | "cdis");
        }
        while let Some(shorter) = target.triple.strip_suffix("-unknown").or(target.triple.strip_suffix('-')) {
            target.triple.truncate(shorter.len());
        }
        // Order matters only where one feature can undo another.
        if target.features.iter().all(|name| name.starts_with('+'))
            || target.features.iter().all(|name| name.starts_with('-'))
        {
            target.features.sort();
            target.features.dedup();
        }
        target
    }

    pub fn flags(&self) -> Vec<String> {
        let named = [("triple", self.triple.clone()), ("mcpu", self.cpu.clone()), ("mattr", self.features.join(","))];
        let options = self
            .options
            .iter()
            .filter(|option| !["--show-inst", "--hex", "--mdis", "--cdis"].contains(&option.as_str()));
        named
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("--{name}={value}"))
            .chain(options.cloned())
            .collect()
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let spelt = |flag: &str, value: String, bare: bool| {
            if bare || value.is_empty() { value } else { format!("--{flag}={value}") }
        };
        let features =
            spelt("mattr", self.features.join(","), self.features.first().is_some_and(|first| first.starts_with('+')));
        let words = [self.triple.clone(), spelt("mcpu", self.cpu.clone(), !self.triple.is_empty()), features];
        f.write_str(
            &words.iter().chain(&self.options).filter(|word| !word.is_empty()).cloned().collect::<Vec<_>>().join(" "),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Target;

    fn variant(flags: &str) -> String {
        Target::parse(&flags.split_whitespace().collect::<Vec<_>>()).to_string()
    }

    #[test]
    fn respelling_a_run_line_keeps_its_variant() {
        for flags in [
            "-triple=riscv64 -mcpu=x -mattr=+c,+v -M no-aliases -show-encoding %s",
            "%s --mattr v --mattr=+c -riscv-no-aliases --triple riscv64-unknown-unknown -mcpu x -o -",
            "-arch=riscv64 -Mno-aliases -mcpu=x -mattr=+v,+c",
            "riscv64 x +c,+v --M=no-aliases",
        ] {
            assert_eq!(variant(flags), "riscv64 x +c,+v --M=no-aliases", "{flags}");
        }
        assert_eq!(variant(&variant("-mcpu=x -mattr=-sve,+a")), "--mcpu=x --mattr=-sve,+a");
    }
}
