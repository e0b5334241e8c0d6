//! The opcode that a unit test's name suggests.

use opwatch_model::base::text::clip;

/// Words with which names start, and that name no instruction.
const FILLER: &[&str] = &[
    "tests",
    "test",
    "it",
    "can",
    "should",
    "check",
    "encodes",
    "encode",
    "encoding",
    "decodes",
    "decode",
    "decoding",
    "assembles",
    "assemble",
    "disassembles",
    "disassemble",
    "disasm",
    "emit",
    "execute",
    "exec",
    "instruction",
    "instructions",
    "instr",
    "insn",
    "inst",
    "opcode",
    "op",
    "the",
    "disabled",
];

/// AMDGPU's mnemonics start with these.
const SPACES: [&str; 7] = ["ds", "buffer", "tbuffer", "global", "flat", "scratch", "image"];

fn without_filler(mut name: &str) -> &str {
    let after = |name: &'_ str, word: &str| {
        let rest = name.get(word.len()..).filter(|_| name[..word.len()].eq_ignore_ascii_case(word))?;
        let is_camel = rest.starts_with(char::is_uppercase) && name[..word.len()].ends_with(char::is_lowercase);
        (is_camel || rest.starts_with([' ', '_', '-', ':']))
            .then(|| name.len() - rest.trim_start_matches([' ', '_', '-', ':']).len())
    };
    // x86 has an instruction `test`, and so the last word always stays.
    while let Some(start) = FILLER.iter().find_map(|word| after(name, word)).filter(|&start| start < name.len()) {
        name = &name[start..];
    }
    name
}

/// `own` is a test's name without its file, module or suite.
pub fn opcode(own: &str) -> String {
    let (bare, parameter) = own.split_once(['[', '/']).unwrap_or((own, ""));
    let name = without_filler(bare.trim());
    // A test such as `test_encode[add r1, r2]` is named by its parameter.
    let is_filler = FILLER.iter().any(|word| word.eq_ignore_ascii_case(name));
    let name = if is_filler && parameter.starts_with(char::is_alphabetic) { parameter } else { name };
    let is_capitals =
        |word: &&str| word.len() > 1 && word.starts_with(char::is_alphabetic) && !word.contains(char::is_lowercase);
    let mut words = name.split([' ', ',', '-', ':', '(', ']']).filter(|word| !word.is_empty());
    let first = words.clone().next().filter(|word| word.starts_with(char::is_lowercase) || !name.contains(' '));
    // In `adc_sets_carry` the rest says what is checked. In `c_addi` and `ds_read_b32` it is part of the mnemonic.
    let first = first.map(|word| {
        word.split_once('_')
            .filter(|(start, _)| start.len() > 1 && !SPACES.contains(start))
            .map_or(word, |(start, _)| start)
    });
    clip(first.or_else(|| words.find(is_capitals)).unwrap_or(if name.is_empty() { "?" } else { name }), 60)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_gives_its_instruction() {
        for (name, opcode) in [
            ("VWSUB.WX", "VWSUB.WX"),
            ("FLD to C.FLD", "FLD"),
            ("Encodes ADD with a shift", "ADD"),
            ("Vector whole register stores", "Vector whole register stores"),
            ("test_encode_v_add_f32", "v_add_f32"),
            ("test_encode[add r1, r2-01]", "add"),
            ("test_add[3]", "add"),
            ("test_adc_sets_carry", "adc"),
            ("test_test", "test"),
            ("DecodeMulh/3", "Mulh"),
            ("ITE", "ITE"),
            ("add r1, r2", "add"),
        ] {
            assert_eq!(super::opcode(name), opcode, "{name}");
        }
    }
}
