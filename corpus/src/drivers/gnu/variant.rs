//! What a variant such as `aarch64-linux-gnu -march=armv9-a` or `i386 intel` asks of `as` and of `objdump`.

use opwatch_model::isa::target::{Family, Isa};

/// Other names of a target, and the one that its tools have.
const ALIASES: [(&str, &str); 9] = [
    ("x86-64", "x86_64"),
    ("amd64", "x86_64"),
    ("x86", "i386"),
    ("arm64", "aarch64"),
    ("ppc", "powerpc"),
    ("ppc64", "powerpc64"),
    ("ppc64le", "powerpc64le"),
    ("rv32", "riscv32"),
    ("rv64", "riscv64"),
];

/// The tools of each family that can be told to work for all of it.
const RELATIVES: [(Family, &[&str]); 7] = [
    (Family::X86, &["x86_64-linux-gnu-"]),
    (Family::Arm, &["arm-linux-gnueabihf-", "arm-linux-gnueabi-", "arm-none-eabi-"]),
    (Family::Aarch64, &["aarch64-linux-gnu-", "aarch64-none-elf-"]),
    (Family::Riscv, &["riscv64-linux-gnu-", "riscv64-unknown-elf-"]),
    (Family::Mips, &["mips-linux-gnu-", "mipsel-linux-gnu-", "mips64-linux-gnuabi64-", "mips64el-linux-gnuabi64-"]),
    (Family::PowerPc, &["powerpc64le-linux-gnu-", "powerpc64-linux-gnu-", "powerpc-linux-gnu-"]),
    (Family::S390, &["s390x-linux-gnu-"]),
];

pub struct Variant<'a> {
    pub isa: Isa,
    /// Before the programs' names.
    pub prefix: String,
    pub architecture: &'a str,
    intel: bool,
    flags: Vec<&'a str>,
}

/// The prefixes of other tools that can stand in for those of this one.
pub fn relatives(prefix: &str) -> &'static [&'static str] {
    RELATIVES.iter().find(|(family, _)| *family == Isa::of(prefix).family).map_or(&[], |(_, prefixes)| prefixes)
}

fn is_for_objdump(flag: &str) -> bool {
    ["-M", "--architecture", "--endian"].iter().any(|start| flag.starts_with(start))
}

impl<'a> Variant<'a> {
    pub fn parse(variant: &'a str) -> Self {
        let (flags, names): (Vec<&str>, Vec<&str>) = variant.split_whitespace().partition(|word| word.starts_with('-'));
        let host = std::env::consts::ARCH;
        let target = names.iter().copied().find(|name| !["intel", "att"].contains(name)).unwrap_or(host);
        let target = ALIASES.iter().find(|(alias, _)| *alias == target).map_or(target, |(_, name)| name);
        let (architecture, isa) =
            (target.split('-').next().unwrap_or(target), Isa::of(&format!("{target} {}", flags.join(" "))));
        let prefix = match isa.family {
            _ if target.contains('-') => format!("{}-", target.replacen("thumb", "arm", 1)),
            family if architecture == host || family == Family::X86 && host == "x86_64" => String::new(),
            Family::Arm | Family::Thumb => "arm-linux-gnueabihf-".into(),
            _ => format!("{target}-linux-gnu-"),
        };
        let intel = names.contains(&"intel") || flags.contains(&"-msyntax=intel");
        Self { isa, prefix, architecture, intel, flags }
    }

    fn value(&self, name: &str) -> Option<&'a str> {
        self.flags.iter().rev().find_map(|flag| flag.strip_prefix(name))
    }

    fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(flag))
    }

    /// How wide an address is.
    pub fn bits(&self) -> u32 {
        let named = self
            .value("-march=")
            .or(self.value("-mips"))
            .filter(|_| matches!(self.isa.family, Family::Riscv | Family::Mips));
        let is_wide = named.into_iter().chain([self.architecture]).any(|name| name.contains("64") || name == "s390x");
        let is_narrow = self.has(&["--32", "-a32", "-m31"]) || named.is_some_and(|name| name.starts_with("rv32"));
        if is_wide && !is_narrow || self.has(&["--64", "-a64", "-m64"]) { 64 } else { 32 }
    }

    /// RISC-V's extensions, which objdump learns from the file that it reads.
    pub fn extensions(&self) -> Option<&'a str> {
        let usual = if self.bits() == 64 { "rv64gc" } else { "rv32gc" };
        (self.isa.family == Family::Riscv).then(|| self.value("-march=").unwrap_or(usual))
    }

    /// What comes before the rows in the assembler's input.
    pub fn preamble(&self) -> String {
        let lines = [
            (".intel_syntax noprefix\n", self.intel),
            (".code16\n", self.architecture == "i8086"),
            (".syntax unified\n", matches!(self.isa.family, Family::Arm | Family::Thumb)),
        ];
        lines.iter().filter(|(_, applies)| *applies).map(|(line, _)| *line).collect()
    }

    /// The variant's own flags come last, and so have the last word. `listed` text is as objdump prints it.
    pub fn as_flags(&self, listed: bool) -> Vec<String> {
        let (wide, big) = (self.bits() == 64, self.isa.big_endian == Some(true));
        let order = if big { "-EB" } else { "-EL" };
        let lacks_march = self.value("-march=").or(self.value("-mcpu=")).or(self.value("-mips")).is_none();
        let version =
            self.architecture.split_once('v').map(|(_, version)| match version.strip_suffix(['a', 'r', 'm']) {
                Some(number) if !number.ends_with('e') => format!("-march=armv{number}-{}", &version[number.len()..]),
                _ => format!("-march=armv{}", version.replace("em", "e-m").replace("m.", "-m.")),
            });
        let implied: Vec<Option<&str>> = match self.isa.family {
            Family::X86 => vec![(!wide).then_some("--32")],
            Family::Arm | Family::Thumb => {
                let thumb = (self.isa.family == Family::Thumb).then_some("-mthumb");
                vec![
                    Some(order),
                    thumb,
                    version
                        .as_deref()
                        .filter(|_| lacks_march)
                        .map(|own| if own == "-march=armv7" { "-march=armv7-a" } else { own }),
                ]
            }
            Family::Riscv if !wide => vec![
                lacks_march.then_some("-march=rv32g"),
                Some("-mabi=ilp32").filter(|_| self.value("-march=rv32e").is_none()),
            ],
            Family::Mips => {
                vec![Some(order), (self.architecture.contains("64") && lacks_march).then_some("-march=mips64r2")]
            }
            Family::PowerPc => vec![
                Some(if big { "-mbig" } else { "-mlittle" }),
                Some(if wide { "-a64" } else { "-a32" }),
                listed.then_some("-mregnames"),
            ],
            Family::S390 => vec![(!wide).then_some("-m31")],
            _ => Vec::new(),
        };
        implied.into_iter().flatten().map(str::to_owned).chain(self.own_as_flags()).collect()
    }

    pub fn own_as_flags(&self) -> Vec<String> {
        self.flags.iter().filter(|flag| !is_for_objdump(flag)).map(|&flag| flag.to_owned()).collect()
    }

    /// The name that `objdump -m` takes.
    fn machine(&self) -> String {
        let bits = self.bits();
        match self.isa.family {
            Family::X86 if self.architecture == "i8086" => "i8086".into(),
            Family::X86 => if bits == 64 { "i386:x86-64" } else { "i386" }.into(),
            Family::Arm | Family::Thumb => "arm".into(),
            Family::Aarch64 => "aarch64".into(),
            Family::Riscv => format!("riscv:rv{bits}"),
            Family::LoongArch => format!("Loongarch{bits}"),
            Family::PowerPc => if bits == 64 { "powerpc:common64" } else { "powerpc:common" }.into(),
            Family::S390 => format!("s390:{}-bit", if bits == 64 { 64 } else { 31 }),
            Family::Sparc if bits == 64 => "sparc:v9".into(),
            Family::Mips if self.has(&["-mmicromips"]) => "mips:micromips".into(),
            Family::Mips if self.has(&["-mips16"]) => "mips:16".into(),
            Family::Mips => match self.value("-march=mips").or(self.value("-mips")).filter(|level| level.len() > 1) {
                Some(level) => format!("mips:isa{level}"),
                None => self
                    .value("-march=")
                    .filter(|cpu| !cpu.starts_with("mips"))
                    .map_or(format!("mips:isa{bits}r2"), |cpu| format!("mips:{}", cpu.trim_start_matches('r'))),
            },
            _ => self.architecture.into(),
        }
    }

    pub fn objdump_flags(&self) -> Vec<String> {
        let mut flags = vec![format!("--architecture={}", self.machine())];
        flags.extend(self.isa.big_endian.map(|big| if big { "-EB" } else { "-EL" }.to_owned()));
        flags.extend(self.intel.then(|| "-Mintel".to_owned()));
        flags.extend((self.isa.family == Family::Thumb).then(|| "-Mforce-thumb".to_owned()));
        // These targets' disassemblers take the names of their assemblers' CPUs and extensions.
        let is_shared = |name: &&str| match self.isa.family {
            Family::PowerPc => !["regnames", "big", "little"].iter().any(|other| name.contains(other)),
            Family::Mips => ["msa", "virt", "xpa", "ginv", "loongson-mmi", "loongson-ext"].contains(name),
            Family::S390 => ["esa", "zarch"].contains(name),
            _ => false,
        };
        flags.extend(
            self.flags
                .iter()
                .filter_map(|flag| flag.strip_prefix("-m"))
                .filter(is_shared)
                .map(|name| format!("-M{name}")),
        );
        flags.extend(self.flags.iter().filter(|flag| is_for_objdump(flag)).map(|&flag| flag.to_owned()));
        flags
    }
}
