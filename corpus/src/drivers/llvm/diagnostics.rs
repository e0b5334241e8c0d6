//! What llvm-mc says of the lines that it rejects.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use opwatch_model::isa::instruction::normalise;
use regex::Regex;

use crate::base::pattern::regex;

static DIAGNOSTIC: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:[^:]|:[^0-9])*:(\d+):\d+: (error|warning|note)?"));

/// The source line that a diagnostic names, and the diagnostic from its column on.
pub fn diagnostic(line: &str) -> Option<(u32, &str)> {
    let number = line.contains(": ").then(|| DIAGNOSTIC.captures(line))??.get(1)?;
    Some((number.as_str().parse().ok()?, &line[number.end() + 1..]))
}

/// The first error on each source line. Bytes that don't decode only get a warning.
pub fn rejections(stderr: &str) -> BTreeMap<u32, String> {
    let mut found = BTreeMap::new();
    for (line, said) in stderr.lines().filter_map(diagnostic) {
        if let Some((_, message)) = said
            .split_once(": ")
            .filter(|(_, message)| message.starts_with("error") || message.contains("invalid instruction encoding"))
        {
            found.entry(line).or_insert_with(|| normalise(message));
        }
    }
    found
}
