//! Finding the instructions in a source file of any assembler.

use std::sync::LazyLock;

use opwatch_model::isa::instruction::{assigned_name, is_directive, normalise, split_label};
use regex::Regex;

use super::pattern::regex;

/// A comment's start, or a text in quotes, in which none starts.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r#"'.'|"[^"]*"|(^\*|^\s*[#@!/]|;|//|/\*|\s[#@](?:\s|$))"#));

/// Words that lay out data or define names, in the assemblers whose directives have no dot.
static PSEUDO: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?ix)^(?:\S+\s+)?(?:\.\w\w+|eqm|seg|d[bwdqtoysc]|ddq|dc\.\w|ds\.\w|def[bwsm]|f[cd]b|fcc|rmb|res[bwdqtoy]|resdq|equ|incbin|label)\s+[^\s,+\-]
        |^(?:\S+\s+)?(?:d[bwdqc]|equ)\s+[+\-]|^(?:\S+\s+)?(?:subroutine|proc|endp|ends|segment)(?:\s|$)|^(?-i:[A-Z]|\w*_)\w*\s*=
        |^(?:times|alignb|include|end|assume|public|extrn|byte|word|istruc|iend|at|title|list|nolist|float)(?:\s|$)|^[\[*$]",
    )
});

/// Lines in such a block are assembled any number of times, or never.
static OPENS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^(?:\S+:\s*)?[.%!]?(?:i?r?macro|repeat|rept|irpc?|struct?)(?:\s|$)|^\S+\s+\.?(?:macro|struct?)(?:\s|$)|^%rep\s|^(?:[.%#!]if\w*|ifn?def|if)(?:\s|$)",
    )
});
static CLOSES: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^(?:[.%#!]?end(?:m|macro|r|rep|repeat|if|c|struct?)|\.?mend)(?:\s|$)|^\S+\s+ends$"));

/// Directives that change what later instructions mean.
static MODE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^\[?(?:(bits|use|\.code)\s*\d+|(\.(?:intel|att)_syntax).*|(\.thumb|\.arm)$|(default|\.?cpu|processor|\.arch)\s.*)",
    )
});

/// A line that holds an instruction.
#[derive(Debug)]
pub struct Statement<'a> {
    /// The line's place in the file, from 0.
    pub line: usize,
    /// What stands before the instruction.
    pub label: &'a str,
    pub text: String,
    /// The directives in force that bear on it.
    pub context: String,
}

/// A source file's instructions, and the names of its labels.
#[derive(Default)]
pub struct Statements<'a> {
    pub all: Vec<Statement<'a>>,
    pub labels: Vec<&'a str>,
}

fn code_of(line: &str) -> &str {
    let is_conditional = line.starts_with("#if") || line.starts_with("#endif");
    line[..COMMENT
        .captures_iter(line)
        .find_map(|found| found.get(1))
        .filter(|_| !is_conditional)
        .map_or(line.len(), |comment| comment.start())]
        .trim_end()
}

impl<'a> Statements<'a> {
    pub fn find(source: &'a str) -> Self {
        // Where instructions are indented and no label has a colon, a word in the first column is a label.
        let codes = || source.lines().map(code_of).filter(|code| !code.is_empty());
        let indented = codes().filter(|code| code.starts_with([' ', '\t'])).count();
        let by_column = 2 * indented > codes().count() && codes().all(|code| split_label(code).is_none());
        let (mut found, mut modes) = (Self::default(), Vec::<(usize, String)>::new());
        let (mut depth, mut in_comment, mut continued) = (0usize, false, false);
        for (line, whole) in source.lines().enumerate() {
            let (code, is_hidden) = (code_of(whole), in_comment || continued || whole.ends_with('\\'));
            continued = whole.ends_with('\\');
            in_comment = match (whole.rfind("/*"), whole.rfind("*/")) {
                (None, None) => in_comment,
                (open, close) => open > close && (in_comment || whole[code.len()..].trim_start().starts_with("/*")),
            };
            let mut text = code.trim_start();
            if is_hidden || text.is_empty() {
                continue;
            }
            if OPENS.is_match(text) || CLOSES.is_match(text) {
                depth = if CLOSES.is_match(text) { depth.saturating_sub(1) } else { depth + 1 };
                continue;
            }
            let is_pseudo = |text| {
                is_directive(text)
                    || PSEUDO.is_match(text)
                    || assigned_name(text).is_some_and(|name| !name.contains(char::is_numeric))
            };
            let in_first_column = (by_column && text.len() == code.len() && !is_pseudo(text))
                .then(|| text.split_once([' ', '\t']).unwrap_or((text, "")));
            if let Some((name, rest)) = split_label(text).or(in_first_column) {
                found.labels.push(name);
                text = rest.trim_start();
            }
            if let Some(mode) = MODE.captures(text) {
                let kind = (1..mode.len()).find(|&group| mode.get(group).is_some()).unwrap_or_default();
                modes.retain(|(other, _)| *other != kind);
                modes.push((kind, normalise(&text.trim_matches(['[', ']']).to_lowercase())));
                modes.sort();
            } else if depth == 0
                && text.starts_with(|c: char| c.is_alphabetic() || "{(@".contains(c))
                && !is_pseudo(text)
            {
                let context = modes.iter().map(|(_, mode)| &**mode).collect::<Vec<_>>().join("; ");
                found.all.push(Statement {
                    line,
                    label: &code[..code.len() - text.len()],
                    text: normalise(text),
                    context,
                });
            }
        }
        found
    }

    /// Whether an instruction names a label or the current address, so that its bytes depend on what stands around it.
    pub fn is_relative(&self, text: &str) -> bool {
        let words = text.split(|c: char| !c.is_alphanumeric() && !"_.$".contains(c)).skip(1);
        let is_label = |word: &str| {
            self.labels.contains(&word) || word.strip_suffix(['b', 'f']).is_some_and(|own| self.labels.contains(&own))
        };
        words
            .map(|word| if word.len() > 1 { word.trim_start_matches('$') } else { word })
            .any(|word| ["$", "."].contains(&word) || is_label(word))
    }

    /// The source with some of the instructions' lines made anew. The others stay as they are.
    pub fn rewrite(&self, source: &str, line_of: impl Fn(usize, &str) -> Option<String>) -> String {
        let (mut out, mut statements) = (String::with_capacity(source.len()), self.all.iter().enumerate().peekable());
        for (line, whole) in source.lines().enumerate() {
            let own =
                statements.next_if(|(_, statement)| statement.line == line).and_then(|(at, _)| line_of(at, whole));
            out += own.as_deref().unwrap_or(whole);
            out.push('\n');
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(source: &str) -> Vec<String> {
        let all = Statements::find(source).all;
        all.iter().map(|own| format!("{}{}|{}", own.label.trim(), own.text, own.context)).collect()
    }

    #[test]
    fn only_what_is_assembled_once_is_an_instruction() {
        let source = "[BITS 32]\nx equ 5\ntop: add eax, x ; 83\n%macro m 0\nnop\n%endmacro\nbits 16\nm\ndata db 1\n\
                      /* no\nret */\n.if 0\nint3\n.endif\n# note\n\tmov r0, #1 @ one\nsize = 4\ntimes 4 nop\nrep movsb\n\
                      FIVE .EQU 5\nR0 = 4\ncmp al, ';'\n";
        assert_eq!(
            found(source),
            ["top:add eax, x|bits 32", "m|bits 16", "mov r0, #1|bits 16", "rep movsb|bits 16", "cmp al, ';'|bits 16"]
        );
    }

    #[test]
    fn an_operand_may_look_like_a_directive() {
        let source = "bne repeat\njmp .loop\npush ds\njmp label\nmov ds, ax\nb .L1 + 4\nnop\n";
        assert_eq!(Statements::find(source).all.len(), source.lines().count());
    }

    #[test]
    fn a_label_may_lack_its_colon_where_instructions_are_indented() {
        let source = "* demo\n\torg $600\nloop\tlda #$01\n\tbne loop\n\trts\n";
        assert_eq!(found(source), ["looplda #$01|", "bne loop|", "rts|"]);
        let statements = Statements::find(source);
        assert_eq!(
            statements.all.iter().map(|own| statements.is_relative(&own.text)).collect::<Vec<_>>(),
            [false, true, false]
        );
    }
}
