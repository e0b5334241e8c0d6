//! Wording helpers shared by the command line and the pages.

/// `1 case`, `2,000 cases`.
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    let n = n.try_into().unwrap_or(0);
    format!("{} {noun}{}", thousands(n), if n == 1 { "" } else { "s" })
}

/// A number with its digits in groups of three.
pub fn thousands(n: u64) -> String {
    match n {
        0..1000 => n.to_string(),
        _ => format!("{},{:03}", thousands(n / 1000), n % 1000),
    }
}

/// The first seven digits of a commit id.
pub fn short(sha: &str) -> &str {
    sha.get(..7).unwrap_or(sha)
}

/// At most `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)])
}

/// At most the last `limit` bytes of `text`.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[String], most: usize) -> String {
    if names.len() <= most {
        return names.join(", ");
    }
    format!("{} and {} more", names[..most].join(", "), names.len() - most)
}

/// Text that is safe to print on a terminal or store in Postgres: control characters other than
/// tab and newline become U+FFFD.
pub fn printable(text: &str) -> String {
    text.chars()
        .filter(|&c| c != '\r')
        .map(|c| if c.is_control() && c != '\n' && c != '\t' { '\u{fffd}' } else { c })
        .collect()
}

/// Text in a Markdown fence or span that nothing in it can close.
pub fn fenced(text: &str, block: Option<&str>) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest + 1).max(if block.is_some() { 3 } else { 1 }));
    match block {
        Some(language) => format!("{fence}{language}\n{text}\n{fence}"),
        None if longest > 0 => format!("{fence} {} {fence}", text.replace('\n', " ")),
        None => format!("{fence}{}{fence}", text.replace('\n', " ")),
    }
}

/// Each line of `text` behind two more spaces, with control characters made harmless.
pub fn indented(text: &str) -> String {
    printable(text).lines().map(|line| format!("  {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_read_as_english() {
        assert_eq!(count(1, "case"), "1 case");
        assert_eq!(count(1_002_003, "case"), "1,002,003 cases");
    }

    #[test]
    fn clipping_keeps_characters_whole() {
        assert_eq!(clip("aéb", 2), "a…");
        assert_eq!(printable("a\0\x1b[2J\r\n"), "a\u{fffd}\u{fffd}[2J\n");
    }

    #[test]
    fn backticks_cannot_close_their_fence() {
        assert_eq!(fenced("a ``` @b", Some("")), "````\na ``` @b\n````");
        assert_eq!(fenced("`x", None), "`` `x ``");
    }
}
