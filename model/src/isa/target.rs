//! What a variant, or an object file's format, says about an instruction set.

/// The instruction sets whose habits opwatch knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    X86,
    Arm,
    Thumb,
    Aarch64,
    Riscv,
    LoongArch,
    Mips,
    PowerPc,
    S390,
    Sparc,
    M68k,
    Amdgpu,
    Hexagon,
    Avr,
    Xtensa,
    #[default]
    Other,
}

/// How the names of each family start. The first that fits counts.
const NAMES: [(Family, &[&str]); 15] = [
    (Family::X86, &["x86", "i386", "i486", "i586", "i686", "i8086", "ia32", "amd64", "x16", "x32", "x64"]),
    (Family::Aarch64, &["aarch64", "arm64"]),
    (Family::Thumb, &["thumb", "cortexm", "t32"]),
    (Family::Arm, &["arm", "a32"]),
    (Family::Riscv, &["riscv", "rv32", "rv64"]),
    (Family::LoongArch, &["loongarch"]),
    (Family::Mips, &["mips"]),
    (Family::PowerPc, &["powerpc", "ppc"]),
    (Family::S390, &["s390", "systemz", "sysz"]),
    (Family::Sparc, &["sparc"]),
    (Family::M68k, &["m68k"]),
    (Family::Amdgpu, &["amdgcn", "amdgpu", "gfx"]),
    (Family::Hexagon, &["hexagon"]),
    (Family::Avr, &["avr"]),
    (Family::Xtensa, &["xtensa"]),
];

/// An instruction set, and the order in which it stores an instruction's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Isa {
    pub family: Family,
    /// `None` if nothing tells.
    pub big_endian: Option<bool>,
}

fn family_named(name: &str) -> Family {
    let found = NAMES.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start)));
    found.map_or(Family::Other, |(family, _)| *family)
}

impl Isa {
    /// From a variant as any driver takes it, such as `mips64el-linux-gnu`, `--triple=thumbv7` or `arm -EB`.
    pub fn of(variant: &str) -> Self {
        let variant = variant.to_lowercase();
        let words: Vec<&str> = variant.split([' ', '=', '+', ',']).collect();
        let name = words.iter().find(|word| family_named(word) != Family::Other).map_or("", |word| word);
        let name = name.split('-').next().unwrap_or(name);
        let has = |flags: &[&str]| words.iter().any(|word| flags.contains(word));
        let family = match family_named(name) {
            Family::Arm if has(&["-mthumb", "-mforce-thumb", "thumb-mode", "thumb"]) => Family::Thumb,
            Family::Arm if name.starts_with("armv") && (name.ends_with('m') || name.contains("m.")) => Family::Thumb,
            family => family,
        };
        let big = has(&["-eb", "big", "-mbig", "-mbig-endian"]) || name.contains("eb") || name.ends_with("be");
        let little =
            has(&["-el", "little", "-mlittle", "-mlittle-endian"]) || name.ends_with("el") || name.ends_with("le");
        Self::new(family, (big || little).then_some(big))
    }

    /// From the `file format` of a listing, such as `elf32-tradbigmips`. The variant fills in what that leaves open.
    pub fn with_format(self, format: &str) -> Self {
        let name = format.to_lowercase();
        let family = name.char_indices().map(|(at, _)| family_named(&name[at..])).find(|&own| own != Family::Other);
        let big =
            name.contains("big") || name.ends_with("-be") || ["hppa", "or1k"].iter().any(|own| name.contains(own));
        let little = name.contains("little") || name.ends_with("le") || name.ends_with("el");
        let said = (big || little).then_some(big);
        match family {
            Some(Family::Arm) if self.family == Family::Thumb => Self::new(self.family, said.or(self.big_endian)),
            Some(family) if family != self.family => Self::new(family, said),
            _ => Self::new(self.family, said.or(self.big_endian)),
        }
    }

    fn new(family: Family, big_endian: Option<bool>) -> Self {
        use Family::*;
        let big_endian = match family {
            // Whatever order their data has.
            X86 | Aarch64 | Riscv | LoongArch | Amdgpu | Hexagon => Some(false),
            Arm | Thumb => big_endian.or(Some(false)),
            Mips | PowerPc | S390 | Sparc | M68k => big_endian.or(Some(true)),
            Avr | Xtensa | Other => big_endian,
        };
        Self { family, big_endian }
    }

    /// Whether its manuals print instructions as numbers whose lowest byte comes first in memory.
    pub fn reverses_words(self) -> bool {
        self.big_endian == Some(false) && self.family != Family::X86
    }

    /// Turns the bytes of a number, as it is printed, into their order in memory, or back.
    pub fn store(self, word: &mut [u8]) {
        // The upper part of a long Thumb or prefixed PowerPC instruction comes first.
        let unit = match self.family {
            Family::Thumb => 2,
            Family::Arm | Family::Aarch64 | Family::Mips | Family::PowerPc | Family::LoongArch | Family::Hexagon => 4,
            _ => word.len().max(1),
        };
        if self.reverses_words() {
            word.chunks_mut(unit).for_each(<[u8]>::reverse);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Family::*;
    use super::*;

    #[test]
    fn every_drivers_variants_are_understood() {
        for (variant, family, big_endian) in [
            ("aarch64_be -march=all", Aarch64, false),
            ("--triple=thumbv7-linux-gnueabi", Thumb, false),
            ("arm -mthumb -EB", Thumb, true),
            ("armv8m.main", Thumb, false),
            ("arm --endian=big", Arm, true),
            ("armebv7", Arm, true),
            ("mips64el-linux-gnuabi64", Mips, false),
            ("mips", Mips, true),
            ("powerpc64le", PowerPc, false),
            ("amdgcn gfx1100 +xnack", Amdgpu, false),
            ("intel i386", X86, false),
        ] {
            assert_eq!(Isa::of(variant), Isa { family, big_endian: Some(big_endian) }, "{variant}");
        }
        assert_eq!(Isa::of("sm_52"), Isa::default());
    }

    #[test]
    fn a_listings_format_comes_before_the_variant() {
        for (variant, format, family, big_endian) in [
            ("", "elf32-tradlittlemips", Mips, Some(false)),
            ("mipsel", "elf32-mips", Mips, Some(false)),
            ("", "elf64-bigaarch64", Aarch64, Some(false)),
            ("arm", "elf32-bigarm", Arm, Some(true)),
            ("thumb", "elf32-littlearm", Thumb, Some(false)),
            ("", "mach-o arm64", Aarch64, Some(false)),
            ("s390x", "binary", S390, Some(true)),
            ("", "elf32-msp430", Other, None),
        ] {
            assert_eq!(Isa::of(variant).with_format(format), Isa { family, big_endian }, "{format}");
        }
    }
}
