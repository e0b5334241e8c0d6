//! Capstone's architecture, modes and options, and the variant that names them.

use std::collections::BTreeSet;

/// The usual names of an architecture with some of its modes. The first that fits is used.
const NAMES: [(&str, &str, &[&str]); 11] = [
    ("x16", "x86", &["16"]),
    ("x32", "x86", &["32"]),
    ("x64", "x86", &["64"]),
    ("cortexm", "arm", &["thumb", "mclass"]),
    ("thumb", "arm", &["thumb"]),
    ("arm64", "aarch64", &[]),
    ("ppc32", "ppc", &["32"]),
    ("ppc64", "ppc", &["64"]),
    ("riscv32", "riscv", &["riscv32"]),
    ("riscv64", "riscv", &["riscv64"]),
    ("systemz", "systemz", &[]),
];

/// Options that join the name with no `+`, in their order.
const SUFFIXES: [(&str, &str); 3] = [("att", "att"), ("v8", "v8"), ("be", "big_endian")];

/// Names are Capstone's own, in lower case and without `CS_ARCH_`, `CS_MODE_`, `CS_OPT_` or `CS_OPT_SYNTAX_`.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub arch: String,
    pub options: BTreeSet<String>,
}

impl Setting {
    /// From the words of a test. Like cstest, it passes over those that are not Capstone's, such as LLVM's features.
    pub fn of_test<'a>(arch: &str, words: impl Iterator<Item = &'a str>) -> Self {
        let arch = match &*arch.trim_start_matches("CS_ARCH_").to_lowercase() {
            "arm64" => "aarch64".to_owned(),
            "sysz" => "systemz".to_owned(),
            arch => arch.to_owned(),
        };
        let short = |word: &str| {
            ["CS_MODE_", "CS_OPT_SYNTAX_", "CS_OPT_"]
                .iter()
                .find_map(|start| word.strip_prefix(start))
                .map(str::to_lowercase)
        };
        let changes_text = |name: &String| match name.as_str() {
            "little_endian" | "arm" | "default" | "intel" | "detail_real" => false,
            "detail" => arch == "tms320c64x",
            _ => true,
        };
        let options = words.filter_map(short).filter(changes_text).collect();
        Self { arch, options }
    }

    /// Reads a variant such as `x64att` or `mipsbe+mips32r2+noregname`.
    pub fn parse(variant: &str) -> Self {
        let mut words = variant.split('+');
        let mut name = words.next().unwrap_or_default();
        let mut options: BTreeSet<String> = words.map(str::to_owned).collect();
        for (suffix, option) in SUFFIXES.iter().rev() {
            if let Some(shorter) = name.strip_suffix(suffix) {
                name = shorter;
                options.insert((*option).to_owned());
            }
        }
        let (arch, modes) = NAMES.iter().find(|own| own.0 == name).map_or((name, &[][..]), |own| (own.1, own.2));
        options.extend(modes.iter().map(|&mode| mode.to_owned()));
        Self { arch: arch.to_owned(), options }
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.contains(option)
    }

    /// The width to which cstest wraps a negative number.
    pub fn bits(&self) -> u32 {
        match () {
            () if self.arch == "aarch64" || self.has("64") || self.has("mips64") => 64,
            () if self.has("16") => 16,
            () => 32,
        }
    }
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let named = NAMES.iter().find(|(_, arch, modes)| *arch == self.arch && modes.iter().all(|mode| self.has(mode)));
        let (name, modes) = named.map_or((&*self.arch, &[][..]), |own| (own.0, own.2));
        f.write_str(name)?;
        SUFFIXES.iter().filter(|(_, option)| self.has(option)).try_for_each(|(suffix, _)| f.write_str(suffix))?;
        let is_left =
            |option: &&String| !modes.contains(&option.as_str()) && SUFFIXES.iter().all(|own| own.1 != *option);
        self.options.iter().filter(is_left).try_for_each(|option| write!(f, "+{option}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Setting;

    #[test]
    fn a_variant_gives_back_all_that_a_test_set() {
        for (arch, words, variant) in [
            ("CS_ARCH_X86", "CS_OPT_SYNTAX_ATT CS_MODE_32 CS_OPT_DETAIL", "x32att"),
            ("AArch64", "+sve CS_OPT_ONLY_OFFSET_BRANCH", "arm64+only_offset_branch"),
            ("arm", "CS_MODE_ARM CS_MODE_BIG_ENDIAN CS_MODE_V8 CS_MODE_THUMB", "thumbv8be"),
            (
                "CS_ARCH_MIPS",
                "CS_MODE_MIPS32R2 CS_MODE_BIG_ENDIAN CS_OPT_SYNTAX_NOREGNAME",
                "mipsbe+mips32r2+noregname",
            ),
        ] {
            let setting = Setting::of_test(arch, words.split(' '));
            assert_eq!((&*setting.to_string(), Setting::parse(variant)), (variant, setting.clone()));
        }
    }
}
