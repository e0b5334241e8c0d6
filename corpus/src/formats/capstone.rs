//! Format `capstone`: Capstone's own tests, in YAML from version 6 on and in `.cs` files before.

use opwatch_model::Kind;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::normalise;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::descriptor::{FormatDescriptor, Method, Rows};
use crate::base::capstone::Setting;
use crate::base::row::{LineError, Row};
use crate::base::{numbers, yaml};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "capstone",
    reads: |file| ["yaml", "yml", "cs"].contains(&file.extension),
    options: &[],
    method: Method::Rows(Rows {
        usual_kind: Some(Kind::Decode),
        long_rows: true,
        ..Rows::new(|source, take| {
            let is_lines = source.path.extension().is_some_and(|own| own.eq_ignore_ascii_case("cs"));
            for mut row in if is_lines { read_lines(source.text)? } else { read_yaml(source.text)? } {
                row.variant = if source.variant.is_empty() { row.variant } else { source.variant.to_owned() };
                take(row)?;
            }
            Ok(())
        })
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
    #[serde(default)]
    address: u64,
}

#[derive(Deserialize)]
struct Expected {
    insns: Vec<Instruction>,
}

#[derive(Deserialize)]
struct Instruction {
    asm_text: String,
}

fn row(setting: &Setting, line: u32, address: u64, bytes: Vec<u8>, asm: String) -> Row {
    let (variant, bytes, numbers) = (setting.to_string(), Some(Encoding::from_bytes(bytes)), Some(setting.bits()));
    Row { line, reject: asm.is_empty(), asm, variant, bytes, address, placed: address != 0, numbers, ..Row::default() }
}

pub fn read_yaml(text: &str) -> Result<Vec<Row>, LineError> {
    let file: File = yaml::yaml(text)?;
    let read = |TestCase { input, expected, skip }| {
        let setting = Setting::of_test(&input.arch, input.options.iter().map(String::as_str));
        let asm = expected.insns.iter().map(|insn| normalise(&insn.asm_text)).collect::<Vec<_>>().join("; ");
        let row = row(&setting, input.bytes.referenced.line() as u32, input.address, input.bytes.value, asm);
        Row { unsupported: skip.then_some("the test is marked `skip`"), ..row }
    };
    Ok(file.test_cases.into_iter().map(read).collect())
}

/// A line such as `# CS_ARCH_ARM, CS_MODE_THUMB, None` sets the variant of the `0x91,0x42 = cmp r1, r2` after it.
pub fn read_lines(text: &str) -> Result<Vec<Row>, LineError> {
    let (mut rows, mut setting, mut header_line) = (Vec::<Row>::new(), None, 0);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        if let Some(header) = line.trim_start_matches('!').strip_prefix('#') {
            let mut words = header.split([' ', ',', '+', '|']).filter(|word| !word.is_empty());
            setting = words
                .next()
                .filter(|arch| arch.starts_with("CS_ARCH_"))
                .map(|arch| Setting::of_test(arch, words))
                .or(setting);
            header_line = number;
            continue;
        } else if line.is_empty() || line.starts_with("//") {
            continue;
        }
        let fault = |cause: &str| LineError(number, cause.into());
        let setting = setting
            .as_ref()
            .ok_or_else(|| fault("no line such as `# CS_ARCH_X86, CS_MODE_64, None` comes before the test"))?;
        let read = || {
            let (input, expected) = line.split_once(" == ").or(line.split_once(" = "))?;
            let (address, bytes) = input.split_once(": ").unwrap_or(("0", input));
            // In a file of issues, pieces of the details follow the text, or stand in for it.
            let asm = expected.split(" ; ").next()?;
            let row = row(setting, number, numbers::parse(address)?, Encoding::parse(bytes)?.bytes, normalise(asm));
            let unsupported = match rows.last() {
                _ if !line.contains(" == ") => None,
                Some(last) if last.line > header_line => Some("an issue's test needs a `!#` line of its own"),
                _ => asm.contains(": ").then_some("the test checks only details"),
            };
            Some(Row { any_register_names: true, unsupported, ..row })
        };
        rows.push(read().ok_or_else(|| fault("a test is written as `0x91,0x42 = cmp r1, r2`"))?);
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_case_gets_its_line_and_its_variant() {
        let text = "test_cases:\n  -\n    input:\n      bytes: [ 0x90, 0xc3 ]\n      arch: \"CS_ARCH_X86\"\n      options: [ CS_OPT_SYNTAX_ATT, CS_MODE_32 ]\n    \
                    expected:\n      insns:\n        - asm_text: nop\n        - asm_text: retl\n";
        let older = "# CS_ARCH_X86, CS_MODE_32, CS_OPT_SYNTAX_ATT\n\n// 0x90 = nop\n0x90,0xc3 = nop; retl\n";
        for row in [&super::read_yaml(text).unwrap()[0], &super::read_lines(older).unwrap()[0]] {
            assert_eq!(
                (row.line, &*row.asm, &*row.variant, row.bytes.as_ref().unwrap().hex()),
                (4, "nop; retl", "x32att", "90c3".into())
            );
        }
        assert_eq!(super::read_yaml(&text.replace("0xc3", "0x1c3")).unwrap_err().0, 4);
        assert_eq!(super::read_lines(&older.replace("0xc3 =", "0xc3")).unwrap_err().0, 4);
    }
}
