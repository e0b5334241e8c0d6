//! Reading a search as it is pasted from a bug report, and the keys by which answers are found.

use std::sync::LazyLock;

use regex::Regex;

use super::encoding::{Encoding, reorderings};
use super::instruction::{normalise, split_extras, without_comment};
use crate::base::text::clip;

/// The most words of a query that are looked up as commits.
const COMMITS: usize = 8;

/// Text without what varies in how people type an instruction or its bytes.
pub fn squeeze(text: &str) -> String {
    let text = clip(text, 300).to_lowercase().replace("0x", "");
    text.chars().filter(|c| !c.is_whitespace() && !c.is_control() && !",[];".contains(*c)).collect()
}

/// The bytes in a comment, as LLVM and nvdisasm print them.
fn commented(text: &str) -> Option<Encoding> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"encoding: ?\[([^\]]*)\]|/\* ?(0x[[:xdigit:]]{8,}) ?\*/").unwrap());
    let found = COMMENT.captures(text)?;
    Encoding::parse(found.get(1).or(found.get(2))?.as_str())
}

/// What a search must give, whole, to find an input or an answer.
pub fn keys(text: &str) -> Vec<String> {
    if !text.contains(' ') {
        return vec![squeeze(text)];
    }
    let bytes = commented(text).or_else(|| Encoding::leading(text)).map(|bytes| bytes.hex());
    let mut keys: Vec<String> = [squeeze(without_comment(split_extras(text).0))].into_iter().chain(bytes).collect();
    keys.dedup();
    keys
}

/// Bytes as a program's source spells them: `.byte 0xf, 0x1`, `b"\x0f\x01"`, `{0Fh, $01}` or `0x13`.
fn spelt(text: &str) -> Option<Encoding> {
    static AROUND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\.(byte|inst(\.[nw])?|word|long|short) |^d[bwdq] (0x|\$|0)|^b["']|["'{}();]"#).unwrap()
    });
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(?:\b0x|\$)([0-9a-f]+)\b|\b([0-9][0-9a-f]*)h\b").unwrap());
    let bare = AROUND.replace_all(text, " $3");
    let plain = NUMBER.replace_all(&bare, |found: &regex::Captures| {
        // A number with `h` after it needs a zero before a letter.
        let digits = found.get(1).map_or_else(
            || found[2].strip_prefix('0').filter(|rest| rest.len() == 2).unwrap_or(&found[2]),
            |digits| digits.as_str(),
        );
        format!("0x{}{digits}", if digits.len() % 2 == 1 { "0" } else { "" })
    });
    Encoding::parse(&plain)
}

/// Cuts a line of a listing into what its bytes may be, and its instruction.
fn columns(line: &str) -> (Vec<Encoding>, String) {
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_hex = |word: &str| word.trim_start_matches("0x").bytes().all(|c| c.is_ascii_hexdigit());
    let is_place = |word: &str| word.ends_with(':') || word.starts_with('<') || word == "=>";
    let mut end = words.iter().take_while(|word| is_hex(word) || is_place(word)).count();
    // A mnemonic such as `add` or `fadd` looks like hex.
    if let [.., last] = words[..end]
        && last.bytes().all(|c| c.is_ascii_alphabetic())
        && (end == 1 || words[end - 2].len() != last.len() && !is_place(words[end - 2]) || last.len() % 2 == 1)
    {
        end -= 1;
    }
    let start = words[..end].iter().rposition(|word| is_place(word)).map_or(0, |at| at + 1);
    let run = &words[start..end];
    let run = &run[run.iter().rposition(|word| word.len() != run[run.len() - 1].len()).map_or(0, |at| at + 1)..];
    // Where nothing else is the address, the first word may be.
    let skips = 0..=usize::from(run.len() == end && end > 1);
    (skips.filter_map(|skip| Encoding::parse(&run[skip..].join(" "))).collect(), words[end..].join(" "))
}

/// What a query may mean.
#[derive(Debug, Default, PartialEq)]
pub struct Sought {
    /// An instruction, or a part of one. Empty where the query is only bytes.
    pub text: String,
    /// In hex, in the order written. The likeliest reading comes first.
    pub bytes: Vec<String>,
    /// The words that may be the start of a commit's id.
    pub commits: Vec<String>,
    pub regression: Option<i64>,
}

impl Sought {
    pub fn read(query: &str) -> Self {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)^#(\d+)$|\bregression #?(\d+)\b").unwrap());
        static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"/\*.*?\*/").unwrap());
        let line = normalise(query);
        let regression = NUMBER.captures(&line).and_then(|found| found.get(1).or(found.get(2))?.as_str().parse().ok());
        let is_id = |word: &&str| (7..=64).contains(&word.len()) && word.bytes().all(|c| c.is_ascii_hexdigit());
        let commits =
            line.split(|c: char| !c.is_alphanumeric()).filter(is_id).take(COMMITS).map(str::to_owned).collect();
        let code = COMMENT.replace_all(without_comment(&line), " ");
        let (bytes, text) = spelt(&code).map_or_else(|| columns(&code), |bytes| (vec![bytes], String::new()));
        let bytes = commented(&line).into_iter().chain(bytes).map(|bytes| bytes.hex()).collect();
        Self { text, bytes, commits, regression }
    }

    /// The [`keys`] that match. A word may be stored in another order than it is written in.
    pub fn keys(&self) -> Vec<String> {
        let reordered = |hex: &String| reorderings(&hex::decode(hex).unwrap_or_default()).into_iter().map(hex::encode);
        let all = [squeeze(&self.text)].into_iter().chain(self.bytes.iter().cloned());
        all.chain(self.bytes.iter().flat_map(reordered)).filter(|key| !key.is_empty()).collect()
    }

    /// What to look for inside inputs and expectations.
    pub fn part(&self) -> String {
        self.bytes.first().filter(|_| self.text.is_empty()).cloned().unwrap_or_else(|| squeeze(&self.text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_read_in_any_spelling() {
        for query in [
            "0f01",
            "0F 01",
            "0x0f,0x01",
            "0xf, 0x1",
            "[0x0f,0x01]",
            r"\x0f\x01",
            r#"b"\x0f\x01""#,
            "{0x0f, 0x01};",
            ".byte 0x0f,0x01",
            "db 0Fh, 1h",
            "db $0f,$01",
            "0x0f01",
            "0xf01",
            "0f:01",
        ] {
            let sought = Sought::read(query);
            assert_eq!((sought.bytes, sought.text), (vec!["0f01".to_owned()], String::new()), "{query}");
        }
        assert!(Sought::read(".inst 0xd2800020").keys().contains(&"200080d2".to_owned()));
    }

    #[test]
    fn a_line_of_a_listing_gives_its_bytes_and_its_text() {
        for (query, bytes, text) in [
            ("  4005d0:\t48 89 e5             \tmov    %rsp,%rbp", "4889e5", "mov %rsp,%rbp"),
            ("   0:\td2800020 \tmov\tx0, #0x1  // #1", "d2800020", "mov x0, #0x1"),
            ("0: 01 d8 add eax,ebx", "01d8", "add eax,ebx"),
            ("0: d8 c1 fadd st,st(1)", "d8c1", "fadd st,st(1)"),
            ("00000000  0F01C1            vmcall", "0f01c1", "vmcall"),
            ("     3 00000002 0F01C1       vmcall", "0f01c1", "vmcall"),
            ("10  0f 01 c1  vmcall", "0f01c1", "vmcall"),
            ("=> 0x401000 <main+4>:\t0f 05\tsyscall", "0f05", "syscall"),
            ("\tvmcall    # encoding: [0x0f,0x01,0xc1]", "0f01c1", "vmcall"),
            ("/*0008*/  MOV R1, R2;   /* 0x4c98078000870001 */", "4c98078000870001", "MOV R1, R2;"),
        ] {
            let sought = Sought::read(query);
            assert!(sought.bytes.contains(&bytes.to_owned()) && sought.text == text, "{query}: {sought:?}");
        }
        assert_eq!(Sought::read("add x0, x1, #1"), Sought { text: "add x0, x1, #1".into(), ..Sought::default() });
        assert_eq!(keys("vmcall # encoding: [0x0f,0x01,0xc1]"), ["vmcall", "0f01c1"]);
    }

    #[test]
    fn commits_and_regressions_are_found_among_other_words() {
        assert_eq!(Sought::read("broken since (b744f88), I think").commits, ["b744f88"]);
        assert_eq!(["#12", "see regression 12"].map(|query| Sought::read(query).regression), [Some(12); 2]);
    }

    #[test]
    fn any_query_can_be_read() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces = ["0x", "0f", "add", "é", " ", ":", "h", "$", "/*", "*/", "<", "#", "1", "db ", "[", "\\x"];
        for _ in 0..5000 {
            let query: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(Sought::read(&query).keys().iter().all(|key| !key.is_empty()), "{query}");
        }
    }
}
