//! Whether a test runs and what is expected of it, where some of the features that it names may be undecided.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::mem::discriminant;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::features::Features;
use crate::base::host::Host;
use crate::base::pattern::regex;
use crate::base::row::LineError;
use crate::formats::lit::conditions;
use crate::formats::lit::script::{self, Script, Standing};

/// A file is read once for each combination of this many undecided features.
const UNDECIDED: usize = 6;

static ASKED: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"["']([\w-]+)["']\s+(?:not\s+)?in\s+config\.(?:root\.)?available_features"#));
static NO_COLON: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(?:#|//)\s*(REQUIRES|UNSUPPORTED|XFAIL)\s+:?(.+)"));

fn undecided(line: u32, name: &str) -> LineError {
    let advice = format!("list `{name}` or `!{name}` in the suite's `features`, or pass it to `--feature`");
    LineError(line, format!("opwatch can't tell whether the feature {name} is available; {advice}"))
}

/// The first line on which a directive names a feature.
fn line_of(text: &str, name: &str) -> u32 {
    let in_name = |c: char| c.is_alphanumeric() || "-+=._".contains(c);
    let names = |rest: &str| {
        rest.match_indices(name)
            .any(|(at, _)| !rest[..at].ends_with(in_name) && !rest[at + name.len()..].starts_with(in_name))
    };
    let keywords = ["REQUIRES:", "UNSUPPORTED:", "XFAIL:", "%if "];
    let asks = |line: &str| keywords.iter().filter_map(|keyword| line.split_once(keyword)).any(|(_, rest)| names(rest));
    text.lines().position(asks).map_or(1, |index| index as u32 + 1)
}

fn alike(one: &Script, other: &Script) -> bool {
    discriminant(&one.standing) == discriminant(&other.standing)
        && (one.runs == other.runs || matches!(one.standing, Standing::Unsupported(_)))
}

/// A file's directives, and the undecided feature that they depend on, if there is one.
pub fn read(text: &str, features: &Features) -> Result<(Script, Option<LineError>), LineError> {
    let open = RefCell::new(BTreeSet::new());
    let assuming = |present: &dyn Fn(&str) -> bool| {
        script::read(text, &[], &|name| features.decide(name).unwrap_or_else(|| present(name)))
    };
    let first = assuming(&|name| {
        open.borrow_mut().insert(name.to_owned());
        false
    })?;
    let open = Vec::from_iter(open.take());
    let error = |name: &String| undecided(line_of(text, name), name);
    if open.len() > UNDECIDED {
        return Ok((first, open.first().map(error)));
    }
    // Each bit of an index says whether one of the open features is taken as present.
    let mut scripts = vec![first];
    for index in 1..1_usize << open.len() {
        scripts
            .push(assuming(&|name| open.iter().position(|one| one == name).is_some_and(|bit| index >> bit & 1 == 1))?);
    }
    let matters = |bit: &usize| (0..scripts.len()).any(|index| !alike(&scripts[index], &scripts[index ^ (1 << bit)]));
    let problem = (0..open.len()).find(matters).map(|bit| error(&open[bit]));
    let certain = |script: &Script| matches!(&script.standing, Standing::Unsupported(why) if !open.iter().any(|name| why.contains(name)));
    let chosen = scripts.iter().position(certain).unwrap_or(0);
    Ok((scripts.swap_remove(chosen), problem))
}

/// Why the `lit.local.cfg` files above a test bar it, if they do. The error names a file, its line and the undecided
/// feature that it asks for.
pub fn barred_by_folder(test: &Path, features: &Features, host: &dyn Host) -> Result<Option<String>, String> {
    let test = std::path::absolute(test).unwrap_or_else(|_| test.to_owned());
    let Some(own) = test.parent() else { return Ok(None) };
    let mut declared = Vec::new();
    for folder in own.ancestors() {
        let path = folder.join("lit.local.cfg");
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with('#')) {
            for (_, [name]) in ASKED.captures_iter(line).map(|found| found.extract()) {
                let unknown = || format!("{}:{number}: {}", path.display(), undecided(number, name).1);
                declared.push(if features.decide(name).ok_or_else(unknown)? {
                    name.into()
                } else {
                    format!("!{name}")
                });
            }
        }
        if ["lit.cfg.py", "lit.cfg"].iter().any(|name| folder.join(name).exists()) {
            break;
        }
    }
    Ok(conditions::Features::new(host, &declared).local(own).unsupported)
}

/// The first line that would be a condition if its keyword had a colon. lit passes over such a line.
pub fn lacking_colon(text: &str) -> Option<LineError> {
    text.lines().zip(1..).find_map(|(line, number)| {
        let found = NO_COLON.captures(line)?;
        let is_condition = |part: &str| part.trim() == "*" || conditions::holds(part, &|_| false).is_ok();
        let cause = || format!("no colon follows {}, so the line has no effect, as under lit", &found[1]);
        found[2].split(',').all(is_condition).then(|| LineError(number, cause()))
    })
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::base::host::{Call, Finished};

    fn features() -> Features {
        Features::of_slang(["Half".to_owned()].into())
    }

    #[test]
    fn an_undecided_feature_is_an_error_only_where_it_matters() {
        for (text, standing) in [
            ("# REQUIRES: Half || Int8", Standing::Normal),
            ("# XFAIL: DirectX && Int8", Standing::Normal),
            ("# XFAIL: Int8, Vulkan", Standing::ExpectedToFail),
            ("# REQUIRES: Double\n# REQUIRES: Int8", Standing::Unsupported("REQUIRES: Double".into())),
        ] {
            let (script, problem) = read(text, &features()).unwrap();
            assert_eq!((script.standing, problem), (standing, None), "{text}");
        }
        for line in [
            "# REQUIRES: Half && Int8",
            "# REQUIRES: !Int8",
            "# UNSUPPORTED: Int8 && Other",
            "# XFAIL: Int8",
            "# RUN: a %if Int8 %{b%}",
        ] {
            let text = format!("// Int8\n# XFAIL: Metal && Int80\n{line}\n");
            assert_eq!(read(&text, &features()).unwrap().1, Some(undecided(3, "Int8")), "{line}");
        }
    }

    #[test]
    fn a_condition_without_its_colon_is_noticed() {
        assert_eq!(lacking_colon("\n# REQUIRES Half && Int16\n").map(|found| found.0), Some(2));
        assert_eq!(lacking_colon("# REQUIRES: Half\n# XFAIL until the driver is mended\n"), None);
    }

    /// Has no tools, so that nothing but the features can decide.
    struct Bare;

    impl Host for Bare {
        fn run(&self, call: Call) -> anyhow::Result<Finished> {
            panic!("{:?} was run", call.argv)
        }

        fn find(&self, _: &str) -> Option<PathBuf> {
            None
        }

        fn log(&self, _: &str) {}

        fn jobs(&self) -> usize {
            1
        }
    }

    #[test]
    fn a_folder_can_bar_its_tests() {
        let top = tempfile::tempdir().unwrap();
        std::fs::write(top.path().join("lit.cfg.py"), "").unwrap();
        let barred = |name: &str| {
            let config = format!("\nif '{name}' not in config.available_features:\n    config.unsupported = True\n");
            std::fs::write(top.path().join("lit.local.cfg"), config).unwrap();
            barred_by_folder(&top.path().join("deep/a.test"), &features(), &Bare)
        };
        assert_eq!(barred("Half"), Ok(None));
        assert_eq!(barred("Metal"), Ok(Some("lit.local.cfg: 'Metal' not in config.available_features".into())));
        assert!(barred("Int8").unwrap_err().contains("lit.local.cfg:2: opwatch can't tell whether the feature Int8"));
    }
}
