//! A test file's own directives: RUN, REQUIRES, UNSUPPORTED, XFAIL and DEFINE.

use std::sync::LazyLock;

use regex::Regex;

use super::conditions::holds;
use crate::base::pattern::regex;
use crate::base::row::LineError;

/// The longest directive, with its continuations and substitutions.
const DIRECTIVE_BYTES: usize = 64 << 10;
/// For all the RUN lines of a file.
const SCRIPT_BYTES: usize = 16 << 20;
const MAX_SUBSTITUTIONS: usize = 1000;

/// LLVM's usual substitutions that are not paths.
const BUILT_IN: [(&str, &str); 9] = [
    ("%extract-encodings", "sed 's/.*encoding://p'"),
    ("%python", "python3"),
    ("%llc_dwarf", "llc"),
    ("%errc_ENOENT", "'No such file or directory'"),
    ("%errc_EISDIR", "'Is a directory'"),
    ("%errc_EINVAL", "'Invalid argument'"),
    ("%errc_EACCES", "'Permission denied'"),
    ("%{fs-sep}", "/"),
    ("%{pathsep}", ":"),
];

static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(RUN:|XFAIL:|REQUIRES:|UNSUPPORTED:|REDEFINE:|DEFINE:|END\.)(.*)"));
static CONDITIONAL: LazyLock<Regex> = LazyLock::new(|| regex(r"%if ([^%]*)%\{(.*?)%\}(?:\s*%else\s*%\{(.*?)%\})?"));
static LINE: LazyLock<Regex> = LazyLock::new(|| regex(r"%\(line *(?:([+-]) *(\d+))?\)"));

/// Whether lit runs a file, and what it expects of it.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Normal,
    ExpectedToFail,
    /// With the reason.
    Unsupported(String),
}

#[derive(Debug, PartialEq)]
pub struct Script {
    /// Each RUN line's number and text, with its continuations joined and all but paths substituted.
    pub runs: Vec<(u32, String)>,
    pub standing: Standing,
}

fn check_length(bytes: usize, line: u32) -> Result<(), LineError> {
    let cause = || format!("the directive comes to over the limit of {} KiB", DIRECTIVE_BYTES >> 10);
    if bytes > DIRECTIVE_BYTES { Err(LineError(line, cause())) } else { Ok(()) }
}

/// Reads a file's directives. `substitutions` come before the built-in ones, and `has` says whether
/// some feature matches a pattern.
pub fn read(text: &str, substitutions: &[(String, String)], has: &dyn Fn(&str) -> bool) -> Result<Script, LineError> {
    let mut directives: Vec<(u32, &str, String)> = Vec::new();
    let (mut number, mut counted) = (1, 0);
    for found in DIRECTIVE.captures_iter(text) {
        let (Some(keyword), rest) = (found.get(1), found[2].trim()) else { continue };
        number += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..keyword.start()]).count() as u32;
        counted = keyword.start();
        check_length(rest.len(), number)?;
        let offset = |line: &regex::Captures| {
            line.get(2).and_then(|n| n.as_str().parse().ok()).map_or(0, |n: i64| if &line[1] == "-" { -n } else { n })
        };
        let rest =
            LINE.replace_all(rest, |line: &regex::Captures| offset(line).saturating_add(number.into()).to_string());
        match directives.iter_mut().rev().find(|(_, kind, _)| *kind == keyword.as_str()) {
            _ if keyword.as_str() == "END." && rest.is_empty() => break,
            Some((first, _, open)) if open.ends_with('\\') => {
                open.pop();
                open.extend([" ", &rest]);
                check_length(open.len(), *first)?;
            }
            _ => directives.push((number, keyword.as_str(), rest.into_owned())),
        }
    }

    let built_in = BUILT_IN.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    let mut substitutions: Vec<(String, String)> = substitutions.iter().cloned().chain(built_in).collect();
    let mut script = Script { runs: Vec::new(), standing: Standing::Normal };
    let mut bytes = 0;
    for (line, keyword, rest) in directives {
        let judge = |condition: &str| holds(condition, has).map_err(|cause| LineError(line, cause));
        let conditions = || rest.split(',').map(str::trim).filter(|condition| !condition.is_empty());
        match keyword {
            "RUN:" if rest.ends_with('\\') => {
                return Err(LineError(line, "the RUN line is continued, but no RUN line follows".into()));
            }
            "RUN:" => {
                let mut command = rest.replace("%%", "\0");
                while let Some(found) = CONDITIONAL.captures(&command) {
                    let chosen = found.get(if judge(&found[1])? { 2 } else { 3 }).map_or("", |branch| branch.as_str());
                    command = command.replacen(&found[0], chosen, 1);
                }
                for (name, value) in &substitutions {
                    let uses = command.matches(name.as_str()).count();
                    if uses > 0 {
                        check_length(command.len() - uses * name.len() + uses * value.len(), line)?;
                        command = command.replace(name, value);
                    }
                }
                bytes += command.len();
                if bytes > SCRIPT_BYTES {
                    return Err(LineError(
                        line,
                        format!("the RUN lines come to over the limit of {} MiB", SCRIPT_BYTES >> 20),
                    ));
                }
                script.runs.push((line, command.replace('\0', "%%")));
            }
            "DEFINE:" | "REDEFINE:" if substitutions.len() > MAX_SUBSTITUTIONS => {
                return Err(LineError(
                    line,
                    format!("the file is over the limit of {MAX_SUBSTITUTIONS} substitutions"),
                ));
            }
            "DEFINE:" | "REDEFINE:" => {
                let (name, value) =
                    rest.split_once('=').ok_or(LineError(line, format!("{keyword} takes `%{{name}} = value`")))?;
                match substitutions.iter_mut().find(|(known, _)| known == name.trim()) {
                    Some((_, known)) => *known = value.trim().to_owned(),
                    None => substitutions.insert(0, (name.trim().to_owned(), value.trim().to_owned())),
                }
            }
            "REQUIRES:" | "UNSUPPORTED:" => {
                for condition in conditions() {
                    if judge(condition)? == (keyword == "UNSUPPORTED:") {
                        script.standing = Standing::Unsupported(format!("{keyword} {condition}"));
                    }
                }
            }
            "XFAIL:" => {
                for condition in conditions() {
                    if (condition == "*" || judge(condition)?) && script.standing == Standing::Normal {
                        script.standing = Standing::ExpectedToFail;
                    }
                }
            }
            _ => {}
        }
    }
    Ok(script)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(text: &str) -> Result<Script, LineError> {
        read(text, &[("%mc".into(), "llvm-mc -g".into())], &|feature| feature == "yes")
    }

    #[test]
    fn continuations_conditions_and_substitutions_are_resolved() {
        let text = "# DEFINE: %{x} = %mc\nnop\n# RUN: %{x} %s \\\n# RUN: %if no %{-a%} %else %{-b%} %(line+1) 5%%mc\n# XFAIL: no, yes\n# END.\n# RUN: x";
        assert_eq!(
            script(text),
            Ok(Script { runs: vec![(3, "llvm-mc -g %s  -b 5 5%%mc".into())], standing: Standing::ExpectedToFail })
        );
        assert_eq!(
            script("# REQUIRES: yes, no\n# XFAIL: *").unwrap().standing,
            Standing::Unsupported("REQUIRES: no".into())
        );
        assert_eq!(script("\n# RUN: a \\\n").unwrap_err().0, 2);
    }
}
