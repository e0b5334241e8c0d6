//! A corpus from real binaries: a few instructions of each opcode and operand form.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use opwatch_model::Kind;
use opwatch_model::isa::instruction::{form, parts};
use regex::Regex;

use crate::base::branches::is_relative;
use crate::base::host::{Call, Exit, Host};
use crate::base::parallel::parallel;
use crate::base::pattern::regex;
use crate::base::request::Request;
use crate::base::row::{LineError, Row};
use crate::base::scrub::gist;
use crate::drivers::{gnu, llvm};
use crate::evaluate::tool::{Tool, require_program};
use crate::formats::{listing, table};
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Direction, bytes_of};
use crate::tool::isolate::Unusable;

/// For one binary's disassembly, and for one run of the reference on what was chosen.
const TIMEOUT: Duration = Duration::from_secs(600);

/// How many instructions are tried for each that is wanted.
const SPARES: usize = 4;

/// An object format, and its variant under the drivers `gnu` and `llvm-mc`.
const VARIANTS: [(&str, &str, &str); 6] = [
    ("elf64-x86-64", "x86_64", "x86_64"),
    ("elf32-i386", "i386", "i386"),
    ("elf64-littleaarch64", "aarch64 -march=all", "aarch64 +all"),
    ("elf64-littleriscv", "riscv64 -march=rv64gc", "riscv64 +a,+c,+d,+f,+m"),
    ("elf32-littleriscv", "riscv32 -march=rv32gc", "riscv32 +a,+c,+d,+f,+m"),
    ("elf64-s390", "s390x", "s390x"),
];

/// Registers that have names in place of numbers, and the class of each.
static NAMED_REGISTERS: LazyLock<[(Regex, &str); 6]> = LazyLock::new(|| {
    [
        (r"%r([a-d]x|[sd]i|[sb]p)\b", "%r0"),
        (r"%e([a-d]x|[sd]i|[sb]p)\b", "%r0d"),
        (r"%([a-d]x|[sd]i|[sb]p)\b", "%r0w"),
        (r"%([a-d]l|[sd]il|[sb]pl)\b", "%r0b"),
        (r"\bf[ast][0-9]+\b", "f0"),
        (r"\b(ra|gp|tp|[ast][0-9]+)\b", "x0"),
    ]
    .map(|(pattern, class)| (regex(pattern), class))
});

/// The opcodes of NVIDIA's GPUs that print an address, and encode a distance.
const SASS_BRANCHES: [&str; 16] = [
    "BRA", "BRX", "BRXU", "BSSY", "CAL", "CALL", "JCAL", "JMP", "JMX", "LEPC", "PBK", "PCNT", "PEXIT", "PRET", "RET",
    "SSY",
];

pub struct Harvest {
    /// A program whose name holds `cuobjdump` or `llvm-objdump`, or else GNU's objdump.
    pub disassembler: String,
    pub variant: Option<String>,
    pub per_form: usize,
    /// Keeps only what the reference's own assembler gives back.
    pub verify: bool,
}

/// The corpus, and what went into it.
pub struct Harvested {
    pub text: String,
    pub format: &'static str,
    /// The driver whose variants the corpus names.
    pub driver: Option<&'static str>,
    pub instructions: usize,
    pub forms: usize,
    pub kept: usize,
    /// Forms of which no instruction could be kept.
    pub lost_forms: usize,
}

/// The variant, the opcode, the shape of the text and the length.
type Form = (String, String, String, usize);

/// Each form's instructions, by a digest of their bytes. The first few are then a fair sample, and
/// one that changes little when the binaries do.
type Pool = BTreeMap<Form, BTreeMap<[u8; 16], Row>>;

fn form_of(row: &Row) -> Form {
    let parts = parts(&row.asm);
    let classes = &NAMED_REGISTERS[..if row.variant.starts_with("riscv") { 6 } else { 4 }];
    let operands =
        classes.iter().fold(parts.operands.to_owned(), |text, (names, class)| names.replace_all(&text, *class).into());
    let prefixes = row.asm.split(parts.opcode).next().unwrap_or_default();
    let shape = format!("{} {} {}", form(prefixes), parts.flags, form(&operands));
    (row.variant.clone(), parts.opcode.to_owned(), shape, bytes_of(row).len())
}

/// Whether the text of an instruction may change with its address, while its bytes stay.
fn depends_on_position(row: &Row) -> bool {
    row.placed || is_relative(&row.asm) || SASS_BRANCHES.contains(&parts(&row.asm).opcode)
}

impl Harvest {
    fn driver(&self) -> Option<&'static DriverDescriptor> {
        match Path::new(&self.disassembler).file_name().unwrap_or_default().to_string_lossy() {
            name if name.contains("cuobjdump") => None,
            name if name.contains("llvm-objdump") => Some(&llvm::DRIVER),
            _ => Some(&gnu::DRIVER),
        }
    }

    fn variant_of(&self, listing: &str) -> Result<String> {
        let format = listing.split("file format ").nth(1).and_then(|rest| rest.lines().next()).unwrap_or_default();
        let known = VARIANTS.iter().find(|(name, ..)| *name == format.trim());
        let usual = known.map(
            |&(_, gnu, llvm)| if self.driver().is_some_and(|own| own.name == gnu::DRIVER.name) { gnu } else { llvm },
        );
        let variant = self.variant.as_deref().or(usual).map(str::to_owned);
        variant.with_context(|| format!("no variant is known for its format {format:?}; name one with --variant"))
    }

    fn disassemble(&self, host: &dyn Host, file: &Path) -> Result<Vec<Row>> {
        let flags: &[&str] = if self.driver().is_some() { &["-d", "-w"] } else { &["-sass"] };
        let path = std::path::absolute(file)?;
        let argv = [&self.disassembler[..]].into_iter().chain(flags.iter().copied()).chain(path.to_str());
        let env = vec![("LC_ALL".into(), "C".into())];
        let finished =
            host.run(Call { argv: argv.map(str::to_owned).collect(), env, timeout: TIMEOUT, ..Call::default() })?;
        ensure!(finished.exit == Exit::Code(0), "{}: {}: {}", self.disassembler, finished.exit, gist(&finished.err()));
        let text = finished.out();
        let read = listing::read(&text, "", Kind::Decode);
        let mut rows = read.map_err(|LineError(line, cause)| anyhow!("line {line} of its disassembly: {cause}"))?;
        rows.retain(|row| row.unsupported.is_none());
        ensure!(!rows.is_empty(), "{} found no instruction in it", self.disassembler);
        if self.driver().is_some() || self.variant.is_some() {
            let variant = self.variant_of(&text)?;
            rows.iter_mut().for_each(|row| row.variant.clone_from(&variant));
        }
        Ok(rows)
    }

    /// Each row's text as the driver decodes it, if that assembles to the row's bytes again.
    fn round_trips(&self, host: &dyn Host, rows: &[&Row]) -> Result<Vec<Option<String>>> {
        let suite = table::suite("harvest", "");
        let driver = (self.driver().context("no driver goes with the disassembler")?.open)(&suite, Kind::Encode)?;
        let tool =
            Tool { driver: &*driver, host, variant: &rows[0].variant, timeout: TIMEOUT, unusable: Unusable::IsError };
        let request = Request::new(suite, PathBuf::new());
        for direction in [Direction::Decode, Direction::Encode] {
            require_program(&request, tool, direction).context("can't try the round trips, which --no-verify skips")?;
        }
        let bare: Vec<Row> = rows.iter().map(|row| Row { bytes: row.bytes.clone(), ..Row::default() }).collect();
        // One more row in front moves them all, and a text that moves with them is of no use.
        let moved: Vec<&Row> = bare[..1].iter().chain(&bare).collect();
        let (here, there) = (tool.ask(Direction::Decode, &moved[1..], 0)?, tool.ask(Direction::Decode, &moved, 0)?);
        let texts = here.into_iter().zip(&there[1..]).enumerate().filter_map(|(at, (answer, again))| match answer {
            Answer::Text(asm) if matches!(again, Answer::Text(again) if *again == asm) => {
                Some((at, Row { asm, ..Row::default() }))
            }
            _ => None,
        });
        let (places, texts): (Vec<usize>, Vec<Row>) = texts.unzip();
        let answers = tool.ask(Direction::Encode, &texts.iter().collect::<Vec<_>>(), 0)?;
        let mut held = vec![None; rows.len()];
        for ((at, text), answer) in places.into_iter().zip(texts).zip(answers) {
            held[at] = matches!(answer, Answer::Bytes(bytes) if bytes == bytes_of(rows[at])).then_some(text.asm);
        }
        Ok(held)
    }

    /// Takes out of the pool what doesn't make a round trip, and gives the rest the driver's spelling.
    fn keep_verified(&self, host: &dyn Host, pool: &mut Pool) -> Result<()> {
        let rows: Vec<&Row> = pool.values().flat_map(BTreeMap::values).collect();
        let mut texts = Vec::new();
        for rows in rows.chunk_by(|a, b| a.variant == b.variant) {
            texts.extend(self.round_trips(host, rows)?);
        }
        let mut texts = texts.into_iter();
        for rows in pool.values_mut() {
            rows.retain(|_, row| texts.next().flatten().map(|text| row.asm = text).is_some());
        }
        Ok(())
    }

    pub fn run(&self, host: &dyn Host, files: &[PathBuf]) -> Result<Harvested> {
        ensure!(host.find(&self.disassembler).is_some(), "missing tool {}", self.disassembler);
        let (verify, most) = (self.verify && self.driver().is_some(), SPARES.saturating_mul(self.per_form));
        let (mut pool, mut instructions) = (Pool::new(), 0);
        for files in files.chunks(host.jobs().max(1)) {
            let read = |file: &PathBuf| {
                self.disassemble(host, file).with_context(|| format!("can't harvest {}", file.display()))
            };
            for rows in parallel(host.jobs(), files, read) {
                for row in rows? {
                    instructions += 1;
                    let alike = pool.entry(form_of(&row)).or_default();
                    if verify || !depends_on_position(&row) {
                        alike.entry(opwatch_model::digest([bytes_of(&row)])).or_insert(row);
                    }
                    if alike.len() > most {
                        alike.pop_last();
                    }
                }
            }
        }
        if verify {
            self.keep_verified(host, &mut pool)?;
        }
        let kept: Vec<&Row> = pool.values().flat_map(|rows| rows.values().take(self.per_form)).collect();
        ensure!(!kept.is_empty(), "no instruction could be kept; is the variant right?");
        let (format, text) = if self.driver().is_some() {
            let hex: Vec<String> = kept.iter().map(|row| hex::encode(bytes_of(row))).collect();
            (table::FORMAT.name, table::write(kept.iter().zip(&hex).map(|(row, hex)| [&**hex, &row.asm, &row.variant])))
        } else {
            (listing::FORMAT.name, listing::sass::write(&kept))
        };
        let lost_forms = pool.values().filter(|rows| rows.is_empty()).count();
        Ok(Harvested {
            text,
            format,
            driver: self.driver().map(|own| own.name),
            instructions,
            forms: pool.len(),
            kept: kept.len(),
            lost_forms,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_of_one_class_make_one_form() {
        let of =
            |variant: &str, asm: &str| form_of(&Row { asm: asm.into(), variant: variant.into(), ..Row::default() });
        assert_eq!(of("x86_64", "mov %eax,0x10(%rbp)"), of("x86_64", "mov %r9d,0x8(%r12)"));
        assert_eq!(of("riscv64", "add a0,s1,t2"), of("riscv64", "add ra,a1,s2"));
        for other in ["add %rax,(%rbx)", "lock add %eax,(%rbx)", "add %eax,(%rip)", "add %eax,%ebx"] {
            assert_ne!(of("x86_64", "add %eax,(%rbx)"), of("x86_64", other));
        }
    }
}
