//! Turning a CPU's decoded instructions into rows for a simulator: which may run, what they read and what is undefined.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use opwatch_model::isa::instruction::parts;
use opwatch_model::isa::target::Family;
use opwatch_model::isa::value::{Assignment, Rule, Scalar};
use regex::Regex;

use super::spelling::{Spelling, Value};
use crate::analysis::probe::words::shape;
use crate::base::branches;
use crate::base::pattern::regex;
use crate::base::row::Row;

/// The memory that a case may use.
pub const WINDOW: std::ops::Range<u128> = 0x1000_0000..0x1001_0000;

/// Where every memory operand is made to point.
const DATA: i128 = 0x1000_8000;

/// x86's status flags.
const FLAGS: [(&str, u128); 6] = [("cf", 1), ("pf", 4), ("af", 0x10), ("zf", 0x40), ("sf", 0x80), ("of", 0x800)];

/// The flags that x86 leaves undefined, for some values at least.
static UNDEFINED: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    [
        (r"i?mul", "sf zf af pf"),
        (r"i?div", "cf of sf zf af pf"),
        (r"and|or|xor|test", "af"),
        (r"s[ah][lr]|sh[lr]d", "af of"),
        (r"(s[ah]l|shr) (byte|word|[a-d][lhx]|[sd]il?|[sb]pl?|r\d+[bw])", "cf"),
        (r"r[oc][lr]", "of"),
        (r"bs[fr]", "cf of sf af pf"),
        (r"[lt]zcnt|bt[crs]?", "of sf af pf"),
        (r"andn|blsi|blsr|blsmsk|bzhi", "af pf"),
        (r"bextr", "af sf pf"),
        (r"aa[as]", "of sf zf pf"),
        (r"aa[dm]", "of af cf"),
        (r"da[as]", "of"),
    ]
    .map(|(pattern, flags)| (regex(&format!(r"(?i)^(lock[ ;]+)?({pattern})\b")), flags))
    .into()
});

/// Instructions that are never run: they call the system, jump, or give what the architecture leaves to each machine.
static NEVER: LazyLock<Vec<(Family, Regex)>> = LazyLock::new(|| {
    let arm = r"svc|hvc|smc|bkpt|udf|hlt|wf[ie]|b|cb|it|tb[bh]|eret|rfe|srs|cps|setend|m[rc]|v?ms?r|vmrs|(ld|st)[alr]?ex|ldm|stm|v?push|v?pop|vldm|vstm|adr|ldc|stc|dcps";
    [
        (Family::X86, concat!(
            r"sys|int|ud[012b]|hlt|[il]?ret|uiret|eret|l?call|l?j|loop|enter|leave|(push|pop)(f|a)|in\b|ins[bwd]\b|out|cpuid|rd|wr|x(save|rstor|[gs]etbv|begin|end|abort|test|lat|sus|res|store|crypt|sha)",
            r"|vm(call|mcall|func|run|load|save|launch|resume|x|read|write|ptr|clear|gexit)|[sl](gdt|idt|ldt|msw|tr)\b|lar\b|lsl\b|ver[rw]|arpl|bound|l[defgs]s\b|v?(ld|st)mxcsr|f|wait|.?mwait|.?monitor|tpause|cl(zero|i|gi|ac|ts|ui|rss)|st(i|gi|ac|d|ui)\b",
            r"|v?(rcp|rsqrt)|extrq|insertq|pf|pi2f|v?mask|vp?(gather|maskmov)|vzero|enc[lo]|pconfig|getsec|inc?(ssp|v)|lwp|[sl]lwp|movdir64b|mcommit|senduipi|testui|montmul|seam|tdcall",
            r"|(sh[lr]d|bswap) (word|[a-d]x|[sd]i|[sb]p|r\d+w)\b|bt[crs]? \w+ ptr .*\], [a-z]|rep|data|addr|rex|xacq|xrel|notrack|[c-gs]s\b|\{|v?nop|prefetch"
        )),
        (Family::Aarch64, r"svc|hvc|smc|brk|hlt|udf|dcps|drps|eret|wf[ie]|br|blr|ret|mrs|msr|sys|dc\b|ic\b|at\b|tlbi|pac|aut|xpac|ldra|st(l?x|64)|ld(a?x|64)|cpy|set[pmeg]|irg|hint|adr"),
        (Family::Arm, arm),
        (Family::Thumb, arm),
        (Family::Riscv, r"(c\.)?(e|j|ret|tail|call|csr|rd|[ms]ret|dret|wfi|[sh]?fence|sc\.|unimp|auipc|f[rs](csr|rm|flags))"),
    ]
    .map(|(family, pattern)| (family, regex(&format!("^(lock[ ;]+)?({pattern})"))))
    .into()
});

static X86_REGISTER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:[re]?([a-d])[xlh]|[re]?([sd]i|bp)l?|r([89]|1[0-5])[dwb]?)$"));

/// Words of an operand that name no register.
static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(ptr|byte|[dq]?word|[xy]mmword|es|[wx]zr|zero|ls[lr]|asr|ro?r|rrx|msl|[su]xt[bhwx]|eq|ne|hs|lo|mi|pl|v[sc]|hi|ls|[gl][et]|al|nv|rne|rtz|rdn|rup|rmm|dyn|-?\d.*)$",
    )
});

pub struct Cpu {
    pub family: Family,
    is_wide: bool,
}

impl Cpu {
    pub fn of(family: Family, variant: &str) -> Option<Self> {
        NEVER.iter().any(|(own, _)| *own == family).then(|| Self { family, is_wide: variant.contains("64") })
    }

    /// The variant under which llvm-mc decodes what the drivers can run.
    pub fn decoded_as(&self) -> String {
        let (intel, extensions) =
            ("--x86-asm-syntax=intel --output-asm-variant=1", "+m,+a,+f,+d,+c,+zba,+zbb,+zbc,+zbs");
        match (self.family, self.is_wide) {
            (Family::X86, true) => format!("x86_64 {intel}"),
            (Family::X86, false) => format!("i386 {intel}"),
            (Family::Riscv, true) => format!("riscv64 {extensions}"),
            (Family::Riscv, false) => format!("riscv32 {extensions}"),
            (Family::Arm, _) => "armv8a".into(),
            (Family::Thumb, _) => "thumbv8a".into(),
            _ => "aarch64 +v8.4a,+aes,+sha2,+sha3,+fullfp16".into(),
        }
    }

    fn word(&self) -> Scalar {
        if self.is_wide { Scalar::U64 } else { Scalar::U32 }
    }

    /// The whole register that a word names: its name, its elements and how many they are.
    pub fn register(&self, word: &str) -> Option<(String, Scalar, usize)> {
        let name = word.split('.').next()?;
        let (class, number) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        let below = |limit: u8| number.parse::<u8>().is_ok_and(|own| own < limit);
        Some(match (self.family, class) {
            (Family::X86, "xmm") if below(16) => (name.into(), Scalar::U64, 2),
            (Family::X86, "ymm") if below(16) => (name.into(), Scalar::U64, 4),
            (Family::X86, "mm") => (name.into(), Scalar::U64, 1),
            (Family::X86, _) => {
                let found = X86_REGISTER.captures(name)?;
                let stem = found.iter().skip(1).flatten().next()?.as_str();
                let (width, end) =
                    (if self.is_wide { "r" } else { "e" }, if found.get(1).is_some() { "x" } else { "" });
                (format!("{width}{stem}{end}"), self.word(), 1)
            }
            (Family::Aarch64, "x" | "w") if below(31) => (format!("x{number}"), Scalar::U64, 1),
            (Family::Aarch64, "v" | "q" | "d" | "s" | "h" | "b") if below(32) => (format!("v{number}"), Scalar::U64, 2),
            (Family::Arm | Family::Thumb, "r") if below(13) => (name.into(), Scalar::U32, 1),
            (Family::Arm | Family::Thumb, "s" | "d" | "q") if below(32) => {
                (format!("q{}", number.parse::<u8>().ok()? >> ("qds".find(class)?)), Scalar::U64, 2)
            }
            (Family::Riscv, "ft" | "fs" | "fa") => (name.into(), Scalar::U64, 1),
            (Family::Riscv, "a" | "s" | "t" | "ra" | "sp" | "gp" | "tp") if name != "t6" => {
                (name.into(), self.word(), 1)
            }
            _ => return None,
        })
    }

    /// Names an instruction's form, whatever its registers, numbers and address.
    pub fn form(&self, text: &str) -> String {
        let is_x86 = self.family == Family::X86;
        let outside =
            if is_x86 { text.split(['[', ']']).step_by(2).collect::<Vec<_>>().join("m") } else { text.to_owned() };
        let Spelling { head, frame, values } = Spelling::new(&outside);
        let class = |value: &Value| match value {
            Value::Number(_) => String::new(),
            Value::Word(word) if is_x86 && X86_REGISTER.is_match(word) => {
                match (word.chars().next(), word.chars().last()) {
                    (_, Some('l' | 'h' | 'b')) => "8",
                    (Some('e'), _) | (_, Some('d')) => "32",
                    (Some('r'), last) if last != Some('w') => "64",
                    _ => "16",
                }
                .into()
            }
            Value::Word(word) if self.family == Family::Riscv => {
                self.register(word).map_or(word.clone(), |_| String::new())
            }
            Value::Word(word) => shape(word),
        };
        format!("{head} {frame} {}", values.iter().map(class).collect::<Vec<_>>().join(" "))
    }

    /// The registers of the address, with the values that make it [`DATA`]. `None` if that can't be done.
    fn address(&self, text: &str) -> Option<Vec<(String, i128)>> {
        let (open, close) = if self.family == Family::Riscv { ('(', ')') } else { ('[', ']') };
        let (mut fixed, mut rest) = (Vec::<(String, i128)>::new(), text);
        while let Some((before, after)) = rest.split_once(open) {
            let inside;
            (inside, rest) = after.split_once(close)?;
            let lead = before.rsplit(' ').next().filter(|_| self.family == Family::Riscv).unwrap_or_default();
            let Spelling { values, frame, .. } = Spelling::new(&format!("at {lead} {}", inside.split(':').next()?));
            let registers: Vec<_> = values.iter().filter_map(|own| self.register(&own.to_string())).collect();
            let numbers: Vec<i128> =
                values.iter().filter_map(|own| if let Value::Number(own) = own { Some(*own) } else { None }).collect();
            let (scale, numbers) = numbers.split_at(usize::from(frame.contains('*')).min(numbers.len()));
            let offset = if registers.len() > 1 && self.family != Family::X86 { 0 } else { numbers.iter().sum() };
            match &registers[..] {
                // A vector's lane.
                [] if self.family != Family::X86 && !inside.contains("zero") => {}
                [(base, _, 1)] if scale.is_empty() => fixed.push((base.clone(), DATA - offset)),
                [(base, _, 1), (index, _, 1)] if base != index => {
                    let step = if self.family == Family::X86 { *scale.first().unwrap_or(&1) } else { 0 };
                    fixed.extend([(base.clone(), DATA - offset - step), (index.clone(), 1)]);
                }
                _ => return None,
            }
        }
        fixed.iter().all(|(_, value)| *value > 0 && *value >> 31 == 0).then_some(fixed)
    }

    /// A row for an instruction, if it can be run. The inputs that are left to be chosen have no elements.
    pub fn row(&self, text: &str) -> Option<Row> {
        let is_never = |(own, names): &(Family, Regex)| *own == self.family && names.is_match(text);
        let is_bitwise =
            matches!(self.family, Family::Arm | Family::Thumb) && ["bic", "bf"].iter().any(|own| text.starts_with(own));
        if !is_bitwise && NEVER.iter().any(is_never) || branches::reach(self.family, text).is_some() {
            return None;
        }
        let (mut places, mut named) = (BTreeMap::new(), Vec::new());
        for word in Spelling::new(text).values.iter().filter(|own| matches!(own, Value::Word(_))).map(Value::to_string)
        {
            match self.register(&word) {
                Some((name, scalar, count)) => {
                    named.push(name.clone());
                    places.insert(name, (scalar, count));
                }
                None if PLAIN.is_match(&word) => {}
                None => return None,
            }
        }
        let mut fixed = self.address(text)?;
        let is_repeated = |name: &String| named.iter().filter(|own| *own == name).count() > 1;
        // Arm leaves it open what an instruction does that writes one register twice.
        let may_write_twice = !fixed.is_empty()
            || ["mull", "mlal", "maal", "mlsl", "vmov", "vswp", "vtrn", "vzip", "vuzp"]
                .iter()
                .any(|own| text.contains(own));
        if may_write_twice && !matches!(self.family, Family::X86 | Family::Riscv) && named.iter().any(is_repeated) {
            return None;
        }
        let has_wide = |name: &str| named.contains(&name.replacen('x', "y", 1));
        places.retain(|name, _| !name.starts_with("xmm") || !has_wide(name));
        if self.family == Family::X86 {
            let stack = if self.is_wide { "rsp" } else { "esp" };
            fixed.extend(["push", "pop"].contains(&parts(text).opcode).then(|| (stack.to_owned(), DATA + 16)));
            let unnamed = ["ax", "cx", "dx"].into_iter().chain(text.starts_with("cmpxchg").then_some("bx"));
            let is_implied = !places.values().any(|own| own.1 > 1) || text.contains("str");
            places.extend(
                unnamed
                    .filter(|_| is_implied)
                    .filter_map(|own| self.register(own))
                    .map(|(name, scalar, _)| (name, (scalar, 1))),
            );
        }
        places.extend(fixed.iter().map(|(name, _)| (name.clone(), (self.word(), 1))));
        places.extend((!fixed.is_empty()).then(|| (format!("[{DATA:#x}]"), (Scalar::U64, 4))));
        let open = |(name, (scalar, count)): (String, (Scalar, usize))| {
            let mut own = Assignment { count, ..Assignment::exactly(name, scalar, 0) };
            own.value.elements.clear();
            own
        };
        let mut outputs: Vec<Assignment> = places.into_iter().map(open).collect();
        let (flags, mask) = match self.family {
            Family::X86 => (if self.is_wide { "rflags" } else { "eflags" }, FLAGS.iter().map(|own| own.1).sum()),
            Family::Riscv => ("fflags", 0x1f),
            _ => ("nzcv", 0xf000_0000),
        };
        outputs.push(open((flags.into(), (Scalar::U32, 1))));
        outputs.last_mut()?.value.rule = Rule::Mask(mask);
        let mut inputs = outputs.clone();
        inputs.retain(|own| own.name != "fflags");
        for (name, value) in fixed {
            inputs.iter_mut().find(|own| own.name == name)?.value.elements = vec![Some(value as u128)];
        }
        Some(Row { asm: text.replace("; ", " "), inputs, outputs, ..Row::default() })
    }
}

/// Takes the outputs out of a row that its architecture leaves undefined. They hold the reference's values.
pub fn drop_undefined(family: Family, row: &mut Row) {
    let text = row.asm.rsplit(';').next().unwrap_or_default().trim().to_lowercase();
    let is_flags = |own: &Assignment| own.name.ends_with("flags");
    let first = |own: &Assignment| own.value.elements.first().copied().flatten().unwrap_or_default();
    if family == Family::Other && ["div", "rem"].iter().any(|own| text.starts_with(own)) {
        let is_by_zero = row.inputs.last().is_some_and(|own| !own.value.scalar.is_float() && first(own) == 0);
        row.outputs.retain(|_| !is_by_zero);
    }
    if family != Family::X86 {
        return;
    }
    let names: Vec<&str> =
        UNDEFINED.iter().filter(|own| own.0.is_match(&text)).flat_map(|own| own.1.split(' ')).collect();
    let bits: u128 = FLAGS.iter().filter(|(name, _)| names.contains(name)).map(|own| own.1).sum();
    // With no bit to find, the destination is undefined too.
    let may_be_zero = row
        .outputs
        .iter()
        .find(|own| is_flags(own) || own.name == "zf")
        .is_none_or(|own| first(own) & if is_flags(own) { 0x40 } else { 1 } != 0);
    let keeps_values = !(may_be_zero && ["bsf ", "bsr "].iter().any(|own| text.starts_with(own)));
    row.outputs
        .retain(|own| !names.contains(&own.name.as_str()) && (keeps_values || is_flags(own) || own.name == "zf"));
    for own in row.outputs.iter_mut().filter(|own| is_flags(own) && bits != 0) {
        let mask = if let Rule::Mask(mask) = own.value.rule { mask } else { u32::MAX.into() } & !bits;
        own.value.rule = Rule::Mask(mask);
        own.value.elements.iter_mut().flatten().for_each(|value| *value &= mask);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evaluate::values::canonical;

    fn inputs(variant: &str, text: &str) -> Option<String> {
        let cpu = Cpu::of(opwatch_model::isa::target::Isa::of(variant).family, variant)?;
        let mut inputs = cpu.row(text)?.inputs;
        inputs.retain(|own| own.value.rule == Rule::Exact);
        Some(
            canonical(&inputs)
                .replace('=', " ")
                .split_whitespace()
                .filter(|own| *own != "?")
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    #[test]
    fn nothing_is_run_that_calls_the_system_or_jumps() {
        for (variant, texts) in [
            (
                "x86_64",
                "syscall|sysenter|int 128|jmp rax|call qword ptr [rax]|ret|jne 5|lock; syscall|rep; movsb|wrfsbase rax|mov fs, eax|mov rsp, rax",
            ),
            ("aarch64", "svc #0|br x1|b #4|ret|msr nzcv, x0|ldr x0, #8|ldr x1, [x1], #8"),
            ("arm", "svc #0|svceq #0|bx r1|mov pc, r1|pop {pc}"),
            ("riscv64", "ecall|jalr a0|beq a0, a1, 8|j 8|lw a0, 8(zero)"),
        ] {
            texts.split('|').for_each(|text| assert_eq!(inputs(variant, text), None, "{text}"));
        }
    }

    #[test]
    fn a_memory_operand_points_at_the_data() {
        for (variant, text, expected) in [
            (
                "x86_64",
                "addps xmm1, xmmword ptr [rsi + 4*r9 - 16]",
                "[0x10008000]:u64x4 r9 1 rsi 0x1000800c xmm1:u64x2",
            ),
            ("aarch64", "ld1 { v2.b }[3], [x1], #1", "[0x10008000]:u64x4 v2:u64x2 x1 0x10008000"),
            ("riscv64", "lw a0, -8(a1)", "[0x10008000]:u64x4 a0 a1 0x10008008"),
        ] {
            assert_eq!(inputs(variant, text).unwrap(), expected);
        }
    }
}
