//! Regular expressions that are part of the source.

/// Compiles a pattern that is part of the source.
pub fn regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("the pattern is valid")
}
