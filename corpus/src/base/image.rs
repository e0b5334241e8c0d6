//! The bytes in an assembler's output file: raw, spelled in hex, or inside an object file.

use object::{Object, ObjectSection, SectionKind};
use opwatch_model::isa::encoding::Encoding;

use super::files::text_of;
use super::row::LineError;

/// The data of an Intel HEX record, or none for another kind of record.
fn intel_record(digits: &str) -> Option<Vec<u8>> {
    let record =
        hex::decode(digits).ok().filter(|record| record.len() == 5 + usize::from(*record.first().unwrap_or(&0)))?;
    let is_sound = record.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte)) == 0;
    is_sound.then(|| if record[3] == 0 { record[4..record.len() - 1].to_vec() } else { Vec::new() })
}

/// The bytes of a line of plain hex. An offset before them, and what a dump shows after them, are left out.
fn plain_line(line: &str) -> Option<Vec<u8>> {
    let is_offset = |word: &str| word.len() >= 4 && word.bytes().all(|c| c.is_ascii_hexdigit());
    let (digits, shown) = match (line.split_once(": "), line.split_once('|')) {
        (Some((offset, rest)), _) if is_offset(offset) => rest.trim_start().split_once("  ").unwrap_or((rest, "")),
        (_, Some((dump, _))) => (dump.split_once("  ").filter(|(offset, _)| is_offset(offset))?.1, ""),
        _ => (line, ""),
    };
    // A listing has an instruction there.
    let letter = |&byte: &u8| if byte == b' ' || byte.is_ascii_graphic() { char::from(byte) } else { '.' };
    let is_dump =
        |bytes: &Vec<u8>| shown.is_empty() || bytes.iter().map(letter).collect::<String>().trim() == shown.trim();
    Some(Encoding::parse(digits)?.bytes).filter(is_dump)
}

/// Reads Intel HEX, plain hex, or the output of `xxd` or `hexdump -vC`. Each line's bytes are kept apart.
pub fn hex_lines(text: &str) -> Result<Vec<Vec<u8>>, LineError> {
    let is_dump = text.lines().next().is_some_and(|line| line.ends_with('|'));
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !is_dump || line.contains(['|', '*']));
    let spelled =
        lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(['#', ';', '@']) && !line.starts_with("//"));
    let read = |(line, at): (&str, u32)| match line.strip_prefix(':') {
        Some(record) => {
            intel_record(record).ok_or(LineError(at, "the Intel HEX record has a wrong length or checksum".into()))
        }
        None => plain_line(line).ok_or(LineError(at, "expected bytes in hex".into())),
    };
    spelled.map(read).collect()
}

/// What an output file holds, once any hex is read. A few bytes of code may look like hex by chance.
pub fn unspelled(file: Vec<u8>) -> Vec<u8> {
    let may_be_hex = file.is_ascii() && (file.len() >= 16 || file.len() > 2 && file.ends_with(b"\n"));
    let lines = may_be_hex.then(|| hex_lines(&text_of(&file)).ok()).flatten();
    lines.filter(|lines| !lines.is_empty()).map_or(file, |lines| lines.concat())
}

/// The code and data of an object file, or all of any other.
pub fn code_of(file: &[u8]) -> Vec<u8> {
    let Ok(object) = object::File::parse(file) else { return file.to_vec() };
    let is_content = |kind| matches!(kind, SectionKind::Text | SectionKind::Data | SectionKind::ReadOnlyData);
    object
        .sections()
        .filter(|own| is_content(own.kind()))
        .flat_map(|own| own.data().unwrap_or_default())
        .copied()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_bytes() {
        for text in [
            "90 \nC3 \n",
            "# code\n0x90, 0xc3\n\n",
            ":0200000090C3AB\n:00000001FF\n",
            "00000000: 90c3                                     ..\n",
            "00000000  90 c3                                             |..|\n00000002\n",
        ] {
            assert_eq!(hex_lines(text).unwrap().concat(), [0x90, 0xc3], "{text}");
        }
        assert_eq!(hex_lines("90\n:0200000090C3AC\n").unwrap_err().0, 2);
        assert!(hex_lines("0600: a9 01  lda #1\n").is_err());
        assert_eq!(unspelled(b"01".to_vec()), b"01");
    }
}
