//! Reading each row's bytes and relocations from the object file that an assembler wrote.

use std::collections::HashMap;

use object::{
    File, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationTarget, Section, SectionKind,
    SymbolKind,
};
use opwatch_model::isa::instruction::normalise;

use super::driver::Answer;

/// With a row's number after it, the name of its section.
pub const SECTION: &str = ".text.opwatch";

/// The same for the label that follows it. An assembler may pad a section after that.
pub const END: &str = "opwatch_end_";

fn kind_of(file: &File, relocation: &Relocation) -> String {
    let machine = match file {
        File::Elf32(elf) => Some(elf.elf_header().e_machine.get(elf.endian())),
        File::Elf64(elf) => Some(elf.elf_header().e_machine.get(elf.endian())),
        _ => None,
    };
    match (relocation.flags(), machine) {
        (RelocationFlags::Elf { r_type }, Some(machine)) => {
            object::elf::machine_names(machine).r.name(r_type).map_or_else(|| format!("type {r_type:?}"), str::to_owned)
        }
        (flags, _) => normalise(&format!("{flags:?}").replace(['{', '}', ','], "")),
    }
}

/// What a relocation refers to. A place in the row itself has no name that lasts, so it is given from the row's start.
fn target_of(file: &File, section: &Section, relocation: &Relocation) -> String {
    let symbol = match relocation.target() {
        RelocationTarget::Symbol(index) => file.symbol_by_index(index).ok(),
        _ => None,
    };
    let (name, offset) = match symbol {
        Some(own) if own.is_local() && own.section_index() == Some(section.index()) => {
            (".".to_owned(), own.address().wrapping_sub(section.address()))
        }
        Some(own) if own.kind() == SymbolKind::Section => {
            let other = own.section_index().and_then(|index| file.section_by_index(index).ok());
            (other.and_then(|other| Some(other.name().ok()?.to_owned())).unwrap_or_default(), 0)
        }
        own => (own.and_then(|own| own.name().ok()).unwrap_or_default().to_owned(), 0),
    };
    match relocation.addend().wrapping_add_unsigned(offset) {
        0 if name.is_empty() => name,
        0 => format!(" {name}"),
        addend => format!(" {name}{addend:+}"),
    }
}

/// Each of `rows` has a section of its own. With `None`, all the code and data in the file are one row's.
pub fn read(bytes: &[u8], rows: Option<usize>) -> Option<Vec<Answer>> {
    let file = File::parse(bytes).ok()?;
    let ends = file.symbols().filter(|symbol| symbol.name().is_ok_and(|name| name.starts_with(END)));
    let ends: HashMap<_, _> = ends.filter_map(|symbol| Some((symbol.section_index()?, symbol.address()))).collect();
    let mut found: Vec<(Vec<u8>, Vec<String>)> = vec![Default::default(); rows.unwrap_or(1)];
    for section in file.sections() {
        let is_content = matches!(section.kind(), SectionKind::Text | SectionKind::Data | SectionKind::ReadOnlyData);
        let own = section.name().ok()?.strip_prefix(SECTION).and_then(|number| number.parse().ok());
        let Some((bytes, relocations)) = rows.map_or(is_content.then_some(0), |_| own).and_then(|at| found.get_mut(at))
        else {
            continue;
        };
        let (data, start) = (section.data().ok()?, bytes.len() as u64);
        let size = ends.get(&section.index()).map_or(data.len(), |end| end.wrapping_sub(section.address()) as usize);
        bytes.extend(data.get(..size)?);
        relocations.extend(section.relocations().map(|(offset, own)| {
            format!("{}{} at {}", kind_of(&file, &own), target_of(&file, &section, &own), start + offset)
        }));
    }
    Some(found.into_iter().map(|(bytes, relocations)| Answer::encoded(bytes, &relocations.join(", "))).collect())
}

/// An assembler's message, without the name of a row's section, which changes with its place in the batch.
pub fn without_sections(message: &str) -> String {
    let mut pieces = message.split(SECTION);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |all, piece| format!("{all}.text{}", piece.trim_start_matches(char::is_numeric)))
}
