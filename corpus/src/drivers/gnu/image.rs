//! The ELF file in which objdump is given some rows. Each has a section of its own, so that none can take
//! its neighbour's bytes.

use super::variant::Variant;

const EM_RISCV: u64 = 243;

/// The kind of section that holds attributes.
const ATTRIBUTES: u64 = 0x7000_0003;

struct Section {
    kind: u64,
    flags: u64,
    address: u64,
    bytes: Vec<u8>,
}

/// The contents of `.riscv.attributes` that name an architecture's extensions.
fn attributes(extensions: &str) -> Vec<u8> {
    let sized =
        |head: &[u8], body: &[u8], more: usize| [head, &((body.len() + 4 + more) as u32).to_le_bytes(), body].concat();
    let of_file = sized(&[1], &[&[5], extensions.as_bytes(), &[0]].concat(), 1);
    sized(b"A", &[b"riscv\0", &of_file[..]].concat(), 0)
}

/// Takes each row's address and bytes. The machine and the byte order are left to objdump's flags.
pub fn write<'a>(variant: &Variant, rows: impl Iterator<Item = (u64, &'a [u8])>) -> Vec<u8> {
    let code = rows.map(|(address, bytes)| Section { kind: 1, flags: 6, address, bytes: bytes.to_vec() });
    let other = |kind, bytes| Section { kind, flags: 0, address: 0, bytes };
    let mut sections = vec![other(0, Vec::new()), other(3, b"\0s\0.riscv.attributes\0".to_vec())];
    sections.extend(variant.extensions().map(|own| other(ATTRIBUTES, attributes(own))));
    sections.extend(code);

    let word = variant.bits() as usize / 8;
    let fields = |fields: &[(u64, usize)]| -> Vec<u8> {
        fields.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
    };
    let (header_size, entry_size) = (40 + 3 * word as u64, 16 + 6 * word as u64);
    let (machine, count) = (variant.extensions().map_or(0, |_| EM_RISCV), sections.len() as u64);
    let mut file = [&b"\x7fELF"[..], &[word as u8 / 4, 1, 1], &[0; 9]].concat();
    file.extend(fields(&[(1, 2), (machine, 2), (1, 4), (0, word), (0, word), (header_size, word), (0, 4)]));
    file.extend(fields(&[(header_size, 2), (0, 4), (entry_size, 2), (count, 2), (1, 2)]));
    let mut offset = header_size + count * entry_size;
    for Section { kind, flags, address, bytes } in &sections {
        let (name, size) = (if *kind == ATTRIBUTES { 3 } else { 1 }, bytes.len() as u64);
        file.extend(fields(&[(name, 4), (*kind, 4), (*flags, word), (*address, word), (offset, word), (size, word)]));
        file.extend(fields(&[(0, 8), (0, word), (0, word)]));
        offset += size;
    }
    file.extend(sections.iter().flat_map(|section| &section.bytes));
    file
}
