//! What an exploration shows to exist.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::isa::instruction::{family, parts};
use opwatch_model::results::coverage::{Condition, Inventory, Item, Level, keywords};

use super::MOST_ITEMS;
use crate::analysis::explore::{Exploration, Probe};

/// A word that this many opcodes take, and over half of all, is a register or a constant.
const COMMON: usize = 8;

/// The opcodes and flags that some probe decoded to.
fn items(probes: &[Probe]) -> BTreeSet<Item> {
    let (mut mnemonics, mut words) = (BTreeSet::new(), BTreeMap::<&str, BTreeSet<&str>>::new());
    for own in probes.iter().filter_map(|probe| probe.text.as_deref()).filter(|text| !text.contains("; ")).map(parts) {
        mnemonics.insert((family(own.opcode), own.flags));
        for word in keywords(own.operands) {
            words.entry(word).or_default().insert(family(own.opcode));
        }
    }
    let opcodes = mnemonics.iter().map(|(opcode, _)| opcode).collect::<BTreeSet<_>>().len();
    words.retain(|_, taking| taking.len() < COMMON || 2 * taking.len() <= opcodes);
    let words =
        words.iter().flat_map(|(word, taking)| taking.iter().map(|opcode| Item::new(opcode, Level::Flag, word)));
    mnemonics.iter().flat_map(|(opcode, flags)| Item::shown_by(&format!("{opcode}{flags}"))).chain(words).collect()
}

/// Its operand forms are those whose fields were learned. Variants past the limit are left out.
pub fn of_exploration(exploration: &Exploration) -> Inventory {
    let mut inventory = Inventory::default();
    for probes in exploration.probes.chunk_by(|a, b| a.variant == b.variant) {
        let (variant, mut items) = (probes[0].variant.to_string(), items(probes));
        let layouts = exploration.fields.0.get(&variant).into_iter().flat_map(|opcodes| opcodes.values().flatten());
        let forms = layouts.flat_map(|layout| Item::shown_by(&layout.asm));
        items.extend(forms.map(|item| Item::new(family(&item.opcode), item.level, &item.name)));
        if inventory.size() + items.len() <= MOST_ITEMS {
            inventory.groups.push((Condition::Variant(variant), items));
        }
    }
    inventory
}
