//! The options at the head of a `.d` file.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::Regex;

use super::target::Target;
use crate::base::pattern::regex;

static OPTION: LazyLock<Regex> = LazyLock::new(|| regex(r"^#[ \t]*([A-Za-z0-9_]+)[ \t]*:[ \t]*(.*?)[ \t]*$"));

/// The programs whose output a test may hold.
const DUMPERS: [&str; 5] = ["addr2line", "nm", "objdump", "readelf", "size"];

const OTHERS: &str = "DUMPPROG alltargets anyskip as dump error error_output ld ld_after_inputfiles name noskip notarget \
                      objcopy_linked_file objcopy_objects section_subst skip source target warning warning_output xfail";

/// Each option's name and value, in order.
pub struct Options(Vec<(String, String)>);

impl Options {
    /// `more` are the options that a script adds.
    pub fn read(text: &str, more: &[String]) -> Result<Self> {
        let head = text.lines().map(str::trim).take_while(|line| line.starts_with('#'));
        let mut all = Vec::new();
        for found in head.filter_map(|line| OPTION.captures(line)) {
            let name = &found[1];
            ensure!(
                DUMPERS.contains(&name) || OTHERS.split(' ').any(|own| own == name),
                "the option `{name}` is not known"
            );
            all.push((name.to_owned(), found[2].to_owned()));
        }
        let more = more.iter().filter_map(|line| line.split_once(": "));
        all.extend(more.map(|(name, value)| (if name == "as" { "+as" } else { name }.to_owned(), value.to_owned())));
        Ok(Self(all))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// All its values together, if the option is given.
    pub fn get(&self, name: &str) -> Option<String> {
        let separator = if ["error", "warning"].contains(&name) { "" } else { " " };
        Some(self.all(name).collect::<Vec<_>>()).filter(|all| !all.is_empty()).map(|all| all.join(separator))
    }

    /// The assembler's flags. The test is run once with each.
    pub fn flags(&self) -> Vec<String> {
        let own = self.all("as").chain(self.get("as").is_none().then_some(""));
        own.map(|flags| format!("{flags} {}", self.get("+as").unwrap_or_default())).collect()
    }

    pub fn expects_error(&self) -> bool {
        self.get("error").or(self.get("error_output")).is_some()
    }

    /// The program whose output is compared.
    pub fn dumper(&self) -> Result<Option<&'static str>> {
        let named = self.get("DUMPPROG");
        let is_meant = |own: &&str| {
            named.as_ref().map_or(self.get(own).is_some_and(|flags| !flags.is_empty()), |named| named == own)
        };
        match DUMPERS.into_iter().filter(is_meant).collect::<Vec<_>>()[..] {
            _ if self.expects_error() => Ok(None),
            [one] => Ok(Some(one)),
            [] if self.get("warning").or(self.get("warning_output")).is_some() => Ok(None),
            _ => bail!("the test must name one of {}, or expect an error or a warning", DUMPERS.join(", ")),
        }
    }

    /// Whether each of an option's conditions holds.
    pub fn holding(&self, name: &str, target: &Target) -> Result<Vec<bool>> {
        self.all(name)
            .flat_map(str::split_whitespace)
            .map(|own| target.matches(own.trim_matches(['"', '{', '}'])))
            .collect()
    }

    /// The option that rules the target out.
    pub fn excludes(&self, target: &Target) -> Result<Option<&'static str>> {
        for name in ["target", "noskip", "alltargets", "anyskip", "notarget", "skip"] {
            let holding = self.holding(name, target)?;
            let is_excluded = match name {
                "target" | "noskip" => !holding.is_empty() && !holding.contains(&true),
                "alltargets" | "anyskip" => holding.contains(&false),
                _ => holding.contains(&true),
            };
            if is_excluded {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}
