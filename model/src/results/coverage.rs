//! What an instruction set has, and how much of it the cases try.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::case::Kind;
use crate::base::named::named;
use crate::isa::instruction::{family, form, parts, without_comment};

named! {
    /// How closely an item describes an instruction.
    pub enum Level {
        Opcode,
        /// A dotted suffix such as `.LZ`, or a word among the operands such as `RGBA`.
        Flag,
        /// The shape of the operands, with `#` for each number. `*` stands for any text.
        Form,
    }
}

named! {
    /// Which cases an item has.
    pub enum Tried {
        NoCase,
        EncodeOnly,
        DecodeOnly,
        /// It shows only that the two directions agree, and they may share a fault.
        RoundTripOnly,
        /// Cases of both directions, of one and a round trip, or an execution.
        Covered,
    }
}

impl Tried {
    fn by(kind: Kind) -> Self {
        match kind {
            Kind::Encode => Self::EncodeOnly,
            Kind::Decode => Self::DecodeOnly,
            Kind::Roundtrip => Self::RoundTripOnly,
            Kind::Execute => Self::Covered,
            Kind::Reject | Kind::Test => Self::NoCase,
        }
    }

    /// Whether cases of this kind cover anything.
    pub fn counts(kind: Kind) -> bool {
        Self::by(kind) != Self::NoCase
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::NoCase, only) | (only, Self::NoCase) => only,
            _ if self == other => self,
            _ => Self::Covered,
        }
    }
}

/// Something that can have a case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = CoverageItem)]
pub struct Item {
    pub opcode: String,
    pub level: Level,
    /// The flag or the form. Empty for the opcode itself.
    pub name: String,
}

impl Item {
    pub fn new(opcode: &str, level: Level, name: &str) -> Self {
        Self { opcode: opcode.to_owned(), level, name: name.to_owned() }
    }

    /// What an example of an instruction shows to exist: its opcode, its dotted flags and its form.
    pub fn shown_by(text: &str) -> Vec<Self> {
        let parts = parts(text);
        let shape = Some(form(parts.operands)).filter(|shape| !shape.is_empty());
        let flags = dotted(parts.flags).map(|flag| Self::new(parts.opcode, Level::Flag, flag));
        let shape = shape.map(|shape| Self::new(parts.opcode, Level::Form, &shape));
        std::iter::once(Self::new(parts.opcode, Level::Opcode, "")).chain(flags).chain(shape).collect()
    }
}

/// `.LZ` and `.T` of `.LZ.T`.
fn dotted(flags: &str) -> impl Iterator<Item = &str> {
    let ends = |(at, _): (usize, &str)| &flags[at..flags[at + 1..].find('.').map_or(flags.len(), |next| at + 1 + next)];
    flags.match_indices('.').map(ends).filter(|flag| flag.len() > 1)
}

/// The words among some operands that are no number. A numbered name such as `R4` is taken for a
/// register, unless only a blank parts it from the operand before, as with AMDGPU's `a16`.
pub fn keywords(operands: &str) -> impl Iterator<Item = &str> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let starts =
        operands.match_indices(in_word).map(|(at, _)| at).filter(move |&at| !operands[..at].ends_with(in_word));
    starts.filter_map(move |at| {
        let (before, rest) = operands.split_at(at);
        let word = rest.split(|c| !in_word(c)).next()?;
        let number = word.starts_with("0x") || word.bytes().all(|c| c.is_ascii_digit());
        let register = word.trim_start_matches(char::is_alphabetic).parse::<u32>().is_ok();
        let trails = before.ends_with([' ', '\t']) && before.trim_end().ends_with(|c| in_word(c) || c == ']');
        (!number && (!register || trails)).then_some(word)
    })
}

/// Under which variants an item exists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Variant(String),
    /// One of [`Inventory::features`], by its key.
    Feature(String),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl Condition {
    pub const ALWAYS: Self = Self::All(Vec::new());

    /// `features` is `None` where the variant doesn't say which it has.
    fn holds(&self, variant: &str, features: Option<&BTreeSet<&str>>) -> bool {
        match (self, features) {
            (Self::Variant(own), _) => own == variant,
            (_, None) => true,
            (Self::Feature(key), Some(features)) => features.contains(key.as_str()),
            (Self::Not(inner), _) => !inner.holds(variant, features),
            (Self::All(all), _) => all.iter().all(|inner| inner.holds(variant, features)),
            (Self::Any(any), _) => any.iter().any(|inner| inner.holds(variant, features)),
        }
    }
}

/// A feature of an instruction set, or a processor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    /// What a variant calls it.
    pub name: String,
    /// The keys of the features that come with it.
    pub implies: Vec<String>,
}

/// The list of what exists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub groups: Vec<(Condition, BTreeSet<Item>)>,
    pub features: BTreeMap<String, Feature>,
    pub processors: Vec<Feature>,
}

/// What LLVM takes for granted of an architecture: the processor that it defaults to, and a feature.
const DEFAULTS: [(&str, &str, &str); 5] = [
    ("riscv64", "generic-rv64", ""),
    ("riscv32", "generic-rv32", ""),
    ("x86_64", "generic", "64bit-mode"),
    ("i386", "generic", "32bit-mode"),
    ("aarch64", "generic", ""),
];

impl Inventory {
    pub fn size(&self) -> usize {
        self.groups.iter().map(|(_, items)| items.len()).sum()
    }

    /// The keys of the features that a variant such as `riscv64 +v` has, if it has a known processor.
    fn features_of(&self, variant: &str) -> Option<BTreeSet<&str>> {
        let words: Vec<&str> = variant.split([' ', ',', '=']).collect();
        let (usual, mode) = DEFAULTS
            .iter()
            .find(|(name, ..)| variant.starts_with(name))
            .map_or(("", ""), |&(_, cpu, mode)| (cpu, mode));
        let processor = |name: &str| self.processors.iter().find(|processor| processor.name == name);
        let processor = words.iter().find_map(|word| processor(word)).or_else(|| processor(usual))?;
        let signed = |sign: char, name: &str| words.iter().any(|word| word.strip_prefix(sign) == Some(name));
        // `+all` gives every feature, even those that rule each other out.
        if signed('+', "all") {
            return None;
        }
        let added =
            self.features.iter().filter(|(_, own)| signed('+', &own.name) || !mode.is_empty() && own.name == mode);
        let mut open: Vec<&String> = processor.implies.iter().chain(added.map(|(key, _)| key)).collect();
        let mut features = BTreeSet::new();
        while let Some(key) = open.pop() {
            let feature = self.features.get(key).filter(|feature| !signed('-', &feature.name));
            open.extend(feature.filter(|_| features.insert(key.as_str())).into_iter().flat_map(|own| &own.implies));
        }
        Some(features)
    }

    /// The items that exist under a variant.
    pub fn under<'a>(&'a self, variant: &'a str) -> impl Iterator<Item = &'a Item> {
        let features = self.features_of(variant);
        let held = self.groups.iter().filter(move |(condition, _)| condition.holds(variant, features.as_ref()));
        held.flat_map(|(_, items)| items)
    }
}

/// Whether text fits a pattern in which `*` stands for anything.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner
        .is_some_and(|inner| middle.split('*').try_fold(inner, |left, piece| Some(left.split_once(piece)?.1)).is_some())
}

/// Text as it is compared: neither letter case nor blanks count.
fn plain(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

/// An item, and which cases it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = CoverageRow)]
pub struct Row {
    #[serde(flatten)]
    pub item: Item,
    pub tried: Tried,
}

/// What the cases of one opcode try.
#[derive(Default)]
struct OfOpcode {
    /// By level and plain name. The item is there if the cases alone show that it exists.
    tried: BTreeMap<(Level, String), (Tried, Option<Item>)>,
}

/// Operands that are names, as labels are, can give every case a form of its own.
const MOST_TALLIED: usize = 200_000;

/// What the cases of one variant try.
#[derive(Default)]
pub struct Tally {
    /// By plain name.
    opcodes: BTreeMap<String, OfOpcode>,
    items: usize,
}

impl Tally {
    /// Counts a case. `text` is its instruction, where it has one.
    pub fn add(&mut self, kind: Kind, opcode: &str, text: &str) {
        let line = without_comment(text.lines().next().unwrap_or_default());
        let parts = Some(parts(line)).filter(|parts| family(parts.opcode).eq_ignore_ascii_case(family(opcode)));
        let (flags, operands) = parts.map_or(("", ""), |parts| (parts.flags, parts.operands));
        let shape = form(operands);
        let shown = dotted(flags).map(|flag| (Level::Flag, flag)).chain([(Level::Opcode, "")]);
        let shown = shown.chain((!shape.is_empty()).then_some((Level::Form, shape.as_str())));
        // A word may be a register's name, so it counts only once an inventory lists it.
        let all = shown.map(|item| (item, true)).chain(keywords(operands).map(|word| ((Level::Flag, word), false)));
        let all: Vec<_> = all.collect();
        for name in BTreeSet::from([family(opcode), opcode]) {
            let own = self.opcodes.entry(plain(name)).or_default();
            for &((level, detail), exists) in &all {
                let item = || (exists && name == family(opcode)).then(|| Item::new(name, level, detail));
                let key = (level, plain(detail));
                if !own.tried.contains_key(&key) {
                    if level != Level::Opcode && self.items >= MOST_TALLIED {
                        continue;
                    }
                    self.items += 1;
                }
                let (tried, _) = own.tried.entry(key).or_insert_with(|| (Tried::NoCase, item()));
                *tried = tried.and(Tried::by(kind));
            }
        }
    }

    fn tried(&self, item: &Item) -> Tried {
        let (Some(own), name) = (self.opcodes.get(&plain(&item.opcode)), plain(&item.name)) else {
            return Tried::NoCase;
        };
        if item.level != Level::Form || !name.contains('*') {
            return own.tried.get(&(item.level, name)).map_or(Tried::NoCase, |(tried, _)| *tried);
        }
        let forms = own.tried.range((Level::Form, String::new())..).filter(|((_, form), _)| fits(&name, form));
        forms.fold(Tried::NoCase, |all, (_, (tried, _))| all.and(*tried))
    }

    /// Each item that is listed or that a case shows, once, by opcode.
    pub fn rows<'a>(&'a self, listed: impl IntoIterator<Item = &'a Item>) -> Vec<Row> {
        let shown = self.opcodes.values().flat_map(|own| own.tried.values()).filter_map(|(_, item)| item.as_ref());
        let mut items: BTreeMap<(String, Level, String), &Item> = BTreeMap::new();
        for item in listed.into_iter().chain(shown) {
            items.entry((plain(&item.opcode), item.level, plain(&item.name))).or_insert(item);
        }
        items.into_values().map(|item| Row { item: item.clone(), tried: self.tried(item) }).collect()
    }
}

named! {
    /// How the list of what exists is written.
    #[derive(Default)]
    pub enum InventoryFormat {
        #[default]
        List,
        /// What `llvm-tblgen --dump-json` prints.
        Tblgen,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn tried(cases: &[(Kind, &str)], item: Item) -> Tried {
        let mut tally = Tally::default();
        cases.iter().for_each(|(kind, text)| tally.add(*kind, parts(text).opcode, text));
        tally.rows([&item]).into_iter().find(|row| row.item == item).unwrap().tried
    }

    #[test]
    fn a_flag_or_form_needs_a_case_of_its_own() {
        let cases = [
            (Kind::Encode, "@P0 TLDS.LZ.P RZ, R0, R0, 0x56, 1D, R ;"),
            (Kind::Decode, "tlds.lz rz, r4, r8, 0x56, 2d, rg"),
            (Kind::Reject, "TLDS.LL R0, RGBA"),
        ];
        for (level, name, expected) in [
            (Level::Opcode, "", Tried::Covered),
            (Level::Flag, "RGBA", Tried::NoCase),
            (Level::Flag, "RG", Tried::DecodeOnly),
            (Level::Flag, "1D", Tried::EncodeOnly),
            (Level::Flag, ".LZ", Tried::Covered),
            (Level::Flag, ".P", Tried::EncodeOnly),
            (Level::Flag, ".LL", Tried::NoCase),
            (Level::Form, "RZ, R#, R#, #, #D, R", Tried::EncodeOnly),
            (Level::Form, "RZ, *, #D, *", Tried::Covered),
            (Level::Form, "*, [*]", Tried::NoCase),
        ] {
            assert_eq!(tried(&cases, Item::new("TLDS", level, name)), expected, "{name}");
        }
    }

    #[test]
    fn any_encoding_covers_its_family_and_no_other_encoding() {
        let cases =
            [(Kind::Encode, "v_add_f32 v0, v1, v2"), (Kind::Decode, "v_add_f32_e32 v0, v1, v2 ; encoding: [0x01]")];
        let of = |opcode| tried(&cases, Item::new(opcode, Level::Opcode, ""));
        assert_eq!(
            ["v_add_f32", "v_add_f32_e32", "v_add_f32_e64"].map(of),
            [Tried::Covered, Tried::DecodeOnly, Tried::NoCase]
        );
        assert_eq!(
            keywords("v[0:1], a16, s[0:3] dmask:0xf a16 glc").collect::<Vec<_>>(),
            ["v", "s", "dmask", "a16", "glc"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_pattern_fits_what_its_regex_matches(pattern in prop::collection::vec(0..3usize, 0..6), text in prop::collection::vec(0..2usize, 0..7)) {
            let [pattern, text] = [pattern, text].map(|picks| picks.iter().map(|&at| ["a", ",", "*"][at]).collect::<String>());
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(fits(&pattern, &text), regex.is_match(&text));
        }
    }

    #[test]
    fn a_round_trip_covers_an_opcode_only_beside_a_case_of_one_direction() {
        let (mut tally, item) = (Tally::default(), Item::new("nop", Level::Opcode, ""));
        (0..2).for_each(|_| tally.add(Kind::Roundtrip, "nop", "nop"));
        assert_eq!(tally.tried(&item), Tried::RoundTripOnly);
        tally.add(Kind::Encode, "nop", "nop");
        assert_eq!(tally.tried(&item), Tried::Covered);
    }
}
