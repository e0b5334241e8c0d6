//! Features, the expressions over them, and what `lit.local.cfg` files say.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::Duration;

use regex::Regex;

use crate::base::host::{Call, Exit, Host};
use crate::base::pattern::regex;

const MAX_NESTING: usize = 64;
const EXPRESSION_BYTES: usize = 2 << 10;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| regex(r"&&|\|\||[!()]|(?:[-+=._a-zA-Z0-9]|\{\{.+?\}\})+|\S"));

/// Judges an expression of features, `!`, `&&`, `||` and brackets.
pub fn holds(expression: &str, has: &dyn Fn(&str) -> bool) -> Result<bool, String> {
    type Tokens<'a> = std::iter::Peekable<std::vec::IntoIter<&'a str>>;
    fn any(tokens: &mut Tokens, has: &dyn Fn(&str) -> bool, depth: usize) -> Option<bool> {
        let (mut either, mut both) = (false, true);
        loop {
            let negated = std::iter::from_fn(|| tokens.next_if_eq(&"!")).count() % 2 == 1;
            both &= negated
                ^ match tokens.next()? {
                    "(" if depth < MAX_NESTING => any(tokens, has, depth + 1).filter(|_| tokens.next() == Some(")"))?,
                    name if name.starts_with(|c: char| c.is_alphanumeric() || "{_".contains(c)) => {
                        name == "true" || has(name)
                    }
                    _ => return None,
                };
            match tokens.next_if(|token| matches!(*token, "&&" | "||")) {
                Some("||") => (either, both) = (either || both, true),
                Some(_) => {}
                None => return Some(either || both),
            }
        }
    }
    if expression.len() > EXPRESSION_BYTES {
        return Err(format!("an expression of features is over the limit of {} KiB", EXPRESSION_BYTES >> 10));
    }
    let mut tokens = TOKEN.find_iter(expression).map(|token| token.as_str()).collect::<Vec<_>>().into_iter().peekable();
    any(&mut tokens, has, 0)
        .filter(|_| tokens.next().is_none())
        .ok_or_else(|| format!("`{}` is no expression of features", expression.trim()))
}

/// Whether a name, which may hold `{{regex}}`, matches one of the features.
pub fn matches_any(name: &str, features: &BTreeSet<String>) -> bool {
    if !name.contains("{{") {
        return features.contains(name);
    }
    let part = |(index, part): (usize, &str)| if index % 2 == 1 { format!("(?:{part})") } else { regex::escape(part) };
    let pattern: String = name.split("{{").flat_map(|piece| piece.splitn(2, "}}")).enumerate().map(part).collect();
    Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| features.iter().any(|feature| pattern.is_match(feature)))
}

/// The features of the tools under test. They are asked only when a file needs to know.
pub struct Features<'a> {
    host: &'a dyn Host,
    /// From the config. A name that starts with `!` is taken away.
    declared: &'a [String],
    found: OnceLock<Option<BTreeSet<String>>>,
    folders: Mutex<HashMap<PathBuf, Local>>,
}

/// What the `lit.local.cfg` files above a test say.
#[derive(Clone, Debug, Default)]
pub struct Local {
    pub unsupported: Option<String>,
    pub substitutions: Vec<(String, String)>,
}

static TARGET_TEST: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(not\s+)?["']([\w-]+)["']\s+(not\s+)?in\s+config\.(?:root\.)?(targets|available_features)"#)
});
static SUBSTITUTION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"substitutions\.append\(\s*\(\s*["'](%[^"']+)["']\s*,\s*(?:"([^"]*)"|'([^']*)')\s*,?\s*\)"#)
});

impl<'a> Features<'a> {
    pub fn new(host: &'a dyn Host, declared: &'a [String]) -> Self {
        Self { host, declared, found: OnceLock::new(), folders: Mutex::default() }
    }

    fn ask(&self, arguments: &[&str]) -> Option<String> {
        let argv = ["llvm-mc"].iter().chain(arguments).map(|word| (*word).to_owned()).collect();
        let finished = self.host.run(Call { argv, timeout: Duration::from_secs(60), ..Call::default() }).ok()?;
        (finished.exit == Exit::Code(0)).then(|| finished.out().into_owned())
    }

    fn discover(&self) -> Option<BTreeSet<String>> {
        let version = self.ask(&["--version"])?;
        let (head, targets) = version.split_once("Registered Targets:")?;
        let system = format!("system-{}", std::env::consts::OS.replace("macos", "darwin"));
        let mut features: BTreeSet<String> =
            ["shell", "object-emission", "default_triple", "debug_frame", &system].map(str::to_owned).into();
        for name in targets.lines().filter_map(|line| line.split_whitespace().next()) {
            let stem = name.split(|c: char| c.is_ascii_digit()).next().unwrap_or(name);
            let renamed = [("amdgcn", "amdgpu"), ("ppc", "powerpc"), ("wasm", "webassembly"), ("dxil", "directx")]
                .into_iter()
                .find(|(short, _)| *short == stem);
            features.extend(
                [name, renamed.map_or(stem, |(_, long)| long)].map(|target| format!("{target}-registered-target")),
            );
        }
        features.extend(
            head.lines().filter_map(|line| Some(format!("target={}", line.split_once("Default target:")?.1.trim()))),
        );
        features.extend(head.contains("with assertions").then(|| "asserts".to_owned()));
        for library in ["zlib", "zstd"] {
            let flag = format!("-compress-debug-sections={library}");
            features.extend(self.ask(&[&flag, "-filetype=null"]).map(|_| library.to_owned()));
        }
        Some(features)
    }

    pub fn has(&self, name: &str) -> bool {
        if let Some(declared) = self.declared.iter().find(|declared| declared.trim_start_matches('!') == name) {
            return !declared.starts_with('!');
        }
        // With no llvm-mc to ask, a file runs and names its missing tool, and is not skipped in silence.
        self.found
            .get_or_init(|| self.discover())
            .as_ref()
            .map_or(name.ends_with("-registered-target"), |found| matches_any(name, found))
    }

    /// Applies the configs from the top of the test tree down to `folder`.
    pub fn local(&self, folder: &Path) -> Local {
        if let Some(known) = self.folders.lock().ok().and_then(|folders| folders.get(folder).cloned()) {
            return known;
        }
        let is_top = ["lit.cfg.py", "lit.cfg"].iter().any(|name| folder.join(name).exists());
        let mut local = folder.parent().filter(|_| !is_top).map(|parent| self.local(parent)).unwrap_or_default();
        if let Ok(text) = std::fs::read_to_string(folder.join("lit.local.cfg")) {
            self.apply(&text, &mut local);
        }
        self.folders.lock().iter_mut().for_each(|folders| drop(folders.insert(folder.to_owned(), local.clone())));
        local
    }

    /// Reads the conditions on targets and features that such files usually hold. They are Python, which is not run.
    fn apply(&self, text: &str, local: &mut Local) {
        let judge = |python: &str| {
            let term = |test: &regex::Captures| {
                let feature = if &test[4] == "targets" {
                    format!("{}-registered-target", test[2].to_lowercase())
                } else {
                    test[2].to_owned()
                };
                format!("{}{feature}", if test.get(1).is_some() != test.get(3).is_some() { "!" } else { "" })
            };
            let expression = TARGET_TEST
                .replace_all(python, term)
                .replace(" and ", " && ")
                .replace(" or ", " || ")
                .replace("not ", "!")
                .replace("True", "true");
            let understood =
                holds(&expression, &|name| self.has(name)).ok().filter(|_| !expression.contains("config."));
            understood.or_else(|| {
                self.host.log(&format!(
                    "lit.local.cfg: the condition `{}` is not understood, and is left out",
                    python.trim()
                ));
                None
            })
        };
        let mut condition = None;
        for line in text.lines().filter(|line| !line.trim_start().starts_with('#') && !line.trim().is_empty()) {
            if !line.starts_with([' ', '\t']) {
                condition = line.trim_end().strip_prefix("if ").and_then(|test| test.strip_suffix(':'));
            }
            if let Some(value) =
                line.trim().strip_prefix("config.unsupported").and_then(|rest| rest.trim().strip_prefix('='))
                && condition.is_none_or(|test| judge(test) == Some(true))
                && let Some(unsupported) = judge(value)
            {
                local.unsupported =
                    unsupported.then(|| format!("lit.local.cfg: {}", condition.unwrap_or(value).trim()));
            }
        }
        for found in SUBSTITUTION.captures_iter(text) {
            local.substitutions.push((
                found[1].to_owned(),
                found.get(2).or(found.get(3)).map_or("", |value| value.as_str()).to_owned(),
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_keep_their_precedence() {
        let features = ["a".to_owned(), "target=x86_64-pc".to_owned()].into();
        let judge = |expression| holds(expression, &|name| matches_any(name, &features));
        for (expression, expected) in [
            ("a || b && c", true),
            ("(a || b) && c", false),
            ("!b && !!a", true),
            ("target={{.*}}-pc", true),
            ("target={{.*-zos}}", false),
        ] {
            assert_eq!(judge(expression), Ok(expected), "{expression}");
        }
        for wrong in ["a b", "(a", "a &&", "a & b", ""] {
            assert!(judge(wrong).is_err(), "{wrong}");
        }
    }
}
