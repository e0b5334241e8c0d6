//! What a search for x86's instructions needs to know, since few random bytes are exactly one of them.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::pattern::regex;

/// A multiplication, which decodes in every mode.
pub const FENCE: [u8; 3] = [0x0f, 0xaf, 0xfd];

static PREFIXED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^(lock[ ;]+)?(lock$|(addr|data|[ao])\d\d|rex|[c-gs]s\b|xacquire|xrelease|bnd |notrack|[oa]sp |f?wait[ ;]|rep(n?[ez])?\b)",
    )
});
/// A decoder may print a prefix that no instruction follows as if it were an operand.
static TRAILING: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^\w+[ ;]+(lock|rep(n?[ez])?|[c-gs]s|(addr|data|rex)\d\d)$"));
/// Any other instruction is invalid with `lock`.
static LOCKED: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)^lock[ ;]+(ad[cd]|and|bt[crs]|cmpxchg(8|16)?|dec|inc|neg|not|x?or|sbb|sub|xadd|xchg)[bwlq]? .*[\[(]")
});
static REPEATED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^(rep[ez]?[ ;]+(movs|lods|stos|ins|outs)|rep\w*[ ;]+(cmps|scas))[bwdlq]?\b"));

/// Whether an instruction has a prefix that does nothing to it. Tools show or drop those as they like.
pub fn has_idle_prefix(text: &str) -> bool {
    let takes_segment = text.starts_with("push") || text.starts_with("pop");
    text.starts_with("lock") && !LOCKED.is_match(text)
        || PREFIXED.is_match(text) && !REPEATED.is_match(text)
        || TRAILING.is_match(text) && !takes_segment
}

/// Whether an instruction has a scale with no index, or bits in its predicate that a comparison ignores.
pub fn has_idle_field(text: &str) -> bool {
    static IDLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\b[re]iz\b|^v?cmp[ps][sdh] .*, ?\d+$"));
    IDLE.is_match(text)
}

/// Every opcode byte of every map, with a register and a memory operand, and each length of immediate.
pub fn starts() -> Vec<Vec<u8>> {
    let mut leads: Vec<Vec<u8>> = Vec::new();
    for map in [&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]] {
        leads.extend([&[][..], &[0x66], &[0xf2], &[0xf3]].map(|prefix| [prefix, map].concat()));
    }
    let mut starts: Vec<Vec<u8>> = Vec::new();
    let mut add = |lead: &[u8], tails: &[&[u8]]| {
        starts.extend((0..=255).flat_map(|opcode| tails.iter().map(move |tail| [lead, &[opcode], tail].concat())));
    };
    for lead in &leads {
        add(lead, &[&[], &[0xca], &[0x0a], &[0xca, 1], &[0x0a, 1]]);
    }
    add(&[], &[&[1, 2], &[1, 2, 3], &[1, 2, 3, 4], &[0xca, 1, 2, 3, 4]]);
    add(&[0x0f], &[&[1, 2, 3, 4]]);
    add(&[0x0f, 0x0f, 0xca], &[&[]]);
    // In a group, the byte after the opcode chooses the instruction.
    for lead in &leads[..8] {
        let groups: &[u8] = if lead.contains(&0x0f) { &[0, 1, 0x0d, 0x18, 0x1e, 0xa6, 0xa7, 0xae, 0xc7] } else { &[] };
        groups.iter().for_each(|group| add(&[lead, &[*group][..]].concat(), &[&[]]));
    }
    (0xd8..=0xdf).chain([0xd0, 0xd3, 0xf7, 0xff]).for_each(|group| add(&[group], &[&[]]));
    let tails =
        |map: u8| -> &[&[u8]] { if map == 3 || map == 8 { &[&[0xca, 1], &[0x0a, 1]] } else { &[&[0xca], &[0x0a]] } };
    for (escape, map) in [(0xc4, 1), (0xc4, 2), (0xc4, 3), (0x8f, 8), (0x8f, 9)] {
        let settings = (0..16u8).filter(|own| escape == 0xc4 || own & 3 == 0);
        settings.for_each(|own| add(&[escape, 0xe0 | map, (own & 8) << 4 | 0x78 | own & 7], tails(map)));
    }
    for (map, own, length) in
        [1, 2, 3, 5, 6].into_iter().flat_map(|map| (0..8u8).flat_map(move |own| [(map, own, 0x08), (map, own, 0x48)]))
    {
        add(&[0x62, 0xf0 | map, (own & 4) << 5 | 0x7c | own & 3, length], tails(map));
    }
    starts
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_field_is_idle_where_it_changes_nothing() {
        let texts = ["lea eax, [rax + 8*riz]", "vcmpps k1, zmm0, zmm2, 59", "vcmpltps k1, zmm0, zmm2", "cmp eax, 59"];
        assert_eq!(texts.map(super::has_idle_field), [true, true, false, false]);
    }

    #[test]
    fn a_prefix_is_idle_where_it_changes_nothing() {
        for (text, is_idle) in [
            ("rep add eax, 1", true),
            ("rep movsb", false),
            ("rdpru lock", true),
            ("tdcall gs", true),
            ("push fs", false),
            ("repne movsb", true),
            ("repne scasb", false),
            ("lock; lsl r8, sp", true),
            ("lock bsr cx, [eax]", true),
            ("lock cmpxchg8b (%rax)", false),
            ("lock add [rax], ecx", false),
        ] {
            assert_eq!(super::has_idle_prefix(text), is_idle, "{text}");
        }
    }
}
