//! Format `tblgen`: the records that `llvm-tblgen --dump-json` prints. A dump can take gigabytes, so
//! it is read one record at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};
use std::sync::LazyLock;

use opwatch_model::results::coverage::{Condition, Feature, Inventory, Item};
use regex::Regex;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::Value;

use crate::base::pattern::regex;
use crate::base::row::LineError;

/// The fields that matter. Other classes use the same names for values of other types.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Record {
    #[serde(rename = "!superclasses")]
    classes: Vec<String>,
    #[serde(rename = "isPseudo")]
    is_pseudo: Value,
    #[serde(rename = "isCodeGenOnly")]
    is_code_gen_only: Value,
    asm_string: Value,
    predicates: Value,
    assembler_cond_dag: Value,
    name: Value,
    implies: Value,
    features: Value,
}

/// The names of the records in a list.
fn names(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|def| Some(def["def"].as_str()?.to_owned())).collect()
}

/// Reads `(all_of FeatureA, (not FeatureB))`.
fn condition(value: &Value) -> Option<Condition> {
    if let Some(feature) = value["def"].as_str() {
        return Some(Condition::Feature(feature.to_owned()));
    }
    let inner: Vec<Condition> =
        value["args"].as_array()?.iter().filter_map(|argument| condition(&argument[0])).collect();
    match value["operator"]["def"].as_str()? {
        "all_of" => Some(Condition::All(inner)),
        "any_of" => Some(Condition::Any(inner)),
        "not" => Some(Condition::Not(Condition::Any(inner).into())),
        _ => None,
    }
}

/// An `AsmString` in its first dialect, with `*` for each operand.
fn example(asm: &str) -> String {
    static OPERAND: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\$|(\$\{[^}]*\}|\$\w+)+"));
    let asm = OPERAND.replace_all(asm, |found: &regex::Captures| if &found[0] == "$$" { "$" } else { "*" });
    // Each open `{first|second}` says whether it is past its first part.
    let (mut text, mut open, mut chars) = (String::new(), Vec::new(), asm.chars());
    while let Some(c) = chars.next() {
        match (c, open.last_mut()) {
            ('{', _) => open.push(false),
            ('|', Some(past)) => *past = true,
            ('}', Some(_)) => drop(open.pop()),
            _ => text.extend(if c == '\\' { chars.next() } else { Some(c) }.filter(|_| !open.contains(&true))),
        }
    }
    // An operand may be part of the mnemonic, as a condition is, or bring its own blank.
    let text = text.trim();
    let (mnemonic, rest) = text.split_at(text.find(|c: char| c.is_whitespace() || c == '*').unwrap_or(text.len()));
    let operands = match rest.split_once(char::is_whitespace) {
        Some((glued, operands)) if !glued.ends_with(',') => operands,
        _ => rest,
    };
    format!("{} {operands}", if rest.starts_with('*') { mnemonic.trim_end_matches('.') } else { mnemonic })
}

#[derive(Default)]
struct Dump {
    /// By the predicates that they need, which may be defined later.
    items: BTreeMap<Vec<String>, BTreeSet<Item>>,
    predicates: BTreeMap<String, Condition>,
    inventory: Inventory,
}

impl Dump {
    fn add(&mut self, key: String, record: Record) {
        let is = |class: &str| record.classes.iter().any(|own| own == class);
        let feature =
            |implied| Feature { name: record.name.as_str().unwrap_or_default().into(), implies: names(implied) };
        if is("Instruction") && record.is_pseudo != 1 && record.is_code_gen_only != 1 {
            let text = example(record.asm_string.as_str().unwrap_or_default());
            if text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '{') {
                self.items.entry(names(&record.predicates)).or_default().extend(Item::shown_by(&text));
            }
        } else if is("SubtargetFeature") {
            self.inventory.features.insert(key.clone(), feature(&record.implies));
        } else if is("Processor") {
            self.inventory.processors.push(feature(&record.features));
        }
        self.predicates.extend(condition(&record.assembler_cond_dag).map(|condition| (key, condition)));
    }
}

impl<'de> Visitor<'de> for Dump {
    type Value = Inventory;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the output of llvm-tblgen --dump-json")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut records: A) -> Result<Inventory, A::Error> {
        while let Some(key) = records.next_key::<String>()? {
            if key.starts_with('!') {
                records.next_value::<IgnoredAny>()?;
            } else {
                self.add(key, records.next_value()?);
            }
        }
        // A predicate with no condition is for the code generator, and keeps nothing from the assembler.
        let mut groups: BTreeMap<Condition, BTreeSet<Item>> = BTreeMap::new();
        for (needed, items) in self.items {
            let all = needed.iter().filter_map(|name| self.predicates.get(name).cloned()).collect();
            groups.entry(Condition::All(all)).or_default().extend(items);
        }
        Ok(Inventory { groups: groups.into_iter().collect(), ..self.inventory })
    }
}

pub fn read(dump: impl Read) -> Result<Inventory, LineError> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, dump));
    let inventory = json.deserialize_map(Dump::default()).and_then(|inventory| json.end().map(|()| inventory));
    inventory
        .map_err(|error| LineError(error.line() as u32, format!("not one dump of llvm-tblgen --dump-json: {error}")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_target_s_way_of_writing_an_instruction_gives_its_mnemonic_and_operands() {
        for (asm, expected) in [
            ("lw\t$rd, ${imm12}(${rs1})", "lw *, *(*)"),
            ("add{l}\t{$src, $dst|$dst, $src}", "addl *, *"),
            ("add{\t$Rd.8b, $Rn.8b|.8b\t$Rd, $Rn}", "add *.8b, *.8b"),
            ("b.$cond\t$target", "b *"),
            ("add${s}${p}\t$Rd, $Rn", "add *, *"),
            ("v_add_f32$vdst, $src0$clamp$omod", "v_add_f32 *, *"),
            ("vaddps\t{$a, $b {${mask}}|x}", "vaddps *, * *"),
            ("ld1\t\\{$Rt\\}, [$Rn]", "ld1 {*}, [*]"),
            ("int\t$$3", "int $3"),
            ("ret", "ret "),
        ] {
            assert_eq!(super::example(asm), expected);
        }
    }
}
