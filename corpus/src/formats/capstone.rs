//! Format `capstone`: the YAML files of Capstone's `tests/MC`.

use opwatch_model::Kind;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::normalise;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::descriptor::{FormatDescriptor, Method, Rows};
use crate::base::row::{LineError, Row};
use crate::base::yaml;

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "capstone",
    reads: |file| ["yaml", "yml"].contains(&file.extension),
    options: &[],
    method: Method::Rows(Rows {
        usual_kind: Some(Kind::Decode),
        long_rows: true,
        ..Rows::new(|text, _, _, take| read(text)?.into_iter().try_for_each(take))
    }),
};

#[derive(Deserialize)]
struct File {
    test_cases: Vec<TestCase>,
}

#[derive(Deserialize)]
struct TestCase {
    input: Input,
    expected: Expected,
    #[serde(default)]
    skip: bool,
}

#[derive(Deserialize)]
struct Input {
    bytes: Spanned<Vec<u8>>,
    arch: String,
    #[serde(default)]
    options: Vec<String>,
}

#[derive(Deserialize)]
struct Expected {
    insns: Vec<Instruction>,
}

#[derive(Deserialize)]
struct Instruction {
    asm_text: String,
}

/// The name that `cstool` has for an architecture and its modes. Options that the name doesn't
/// cover follow it, each behind a `+`.
fn variant(input: &Input) -> String {
    let short = |name: &str| {
        ["CS_ARCH_", "CS_MODE_", "CS_OPT_SYNTAX_", "CS_OPT_"]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix))
            .map(str::to_lowercase)
    };
    let arch = short(&input.arch).unwrap_or(input.arch.to_lowercase());
    let mut options: Vec<String> = input
        .options
        .iter()
        .filter_map(|option| short(option))
        .filter(|option| *option != arch && !["little_endian", "only_offset_branch"].contains(&option.as_str()))
        .collect();
    let mut take = |name: &str| options.iter().position(|option| option == name).map(|at| options.remove(at)).is_some();
    let big = if take("big_endian") && !["systemz", "sparc"].contains(&&*arch) { "be" } else { "" };
    let mut first_of = |modes: &[(&str, &'static str)]| {
        modes.iter().filter(|(option, _)| take(option)).map(|(_, name)| *name).collect::<Vec<_>>().first().copied()
    };
    let name = match arch.as_str() {
        "x86" => first_of(&[("16", "x16"), ("32", "x32"), ("64", "x64")])
            .map(|mode| format!("{mode}{}", first_of(&[("att", "att"), ("intel", "")]).unwrap_or_default())),
        "arm" => first_of(&[("mclass", "cortexm"), ("thumb", "thumb")])
            .or(Some("arm"))
            .map(|mode| format!("{mode}{}", first_of(&[("v8", "v8")]).unwrap_or_default())),
        "aarch64" | "arm64" => Some("arm64".into()),
        "mips" => first_of(&[("mips32", "mips"), ("mips64", "mips64")]).map(str::to_owned),
        "ppc" => first_of(&[("32", "ppc32"), ("64", "ppc64")]).or(Some("ppc64")).map(str::to_owned),
        "riscv" => first_of(&[("riscv32", "riscv32"), ("riscv64", "riscv64")]).map(str::to_owned),
        _ => None,
    };
    options.sort();
    options.iter().fold(format!("{}{big}", name.unwrap_or(arch)), |variant, option| format!("{variant}+{option}"))
}

pub fn read(text: &str) -> Result<Vec<Row>, LineError> {
    let file: File = yaml::yaml(text)?;
    let row = |case: TestCase| Row {
        line: case.input.bytes.referenced.line() as u32,
        asm: case.expected.insns.iter().map(|insn| normalise(&insn.asm_text)).collect::<Vec<_>>().join("; "),
        variant: variant(&case.input),
        reject: case.expected.insns.is_empty(),
        bytes: Some(Encoding::from_bytes(case.input.bytes.value)),
        ..Row::default()
    };
    Ok(file.test_cases.into_iter().filter(|case| !case.skip).map(row).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_case_gets_its_line_and_cstools_name_for_its_mode() {
        let text = "test_cases:\n  -\n    input:\n      bytes: [ 0x90, 0xc3 ]\n      arch: \"CS_ARCH_X86\"\n      options: [ CS_OPT_SYNTAX_ATT, CS_MODE_32 ]\n    \
                    expected:\n      insns:\n        - asm_text: nop\n        - asm_text: retl\n";
        let row = &super::read(text).unwrap()[0];
        assert_eq!(
            (row.line, &*row.asm, &*row.variant, row.bytes.as_ref().unwrap().hex()),
            (4, "nop; retl", "x32att", "90c3".into())
        );
        assert_eq!(super::read(&text.replace("0xc3", "0x1c3")).unwrap_err().0, 4);
    }
}
