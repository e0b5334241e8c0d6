//! The target that GNU as's tests are run for: its triplet, and its tools.

use std::path::PathBuf;

use anyhow::{Context, Result};
use opwatch_model::isa::target::Family;

use crate::base::host::Host;
use crate::base::request::Request;
use crate::drivers::gnu::variant::{Variant, relatives};

pub struct Target<'a> {
    request: &'a Request,
    host: &'a dyn Host,
    prefix: String,
    /// As `config.sub` would write it.
    pub triplet: String,
    /// What every run of the assembler is given first.
    pub flags: Vec<String>,
}

impl<'a> Target<'a> {
    pub fn new(request: &'a Request, host: &'a dyn Host) -> Result<Self> {
        let variant = Variant::parse(request.suite.variant.as_deref().unwrap_or_default());
        let system = variant.prefix.trim_end_matches('-').split_once('-').map_or("linux-gnu", |(_, system)| system);
        let has_vendor = system.contains('-') && !system.starts_with("linux-");
        let triplet = format!("{}-{}{system}", variant.architecture, if has_vendor { "" } else { "unknown-" });
        let target = Self { request, host, prefix: variant.prefix.clone(), triplet, flags: variant.own_as_flags() };
        let assembler = target.tool("as")?;
        let name = assembler.file_name().unwrap_or_default().to_string_lossy();
        // The assembler of another member of the family must be told which one is meant.
        let is_relative =
            name.ends_with("-as") && !name.starts_with(&target.prefix) || variant.isa.family == Family::X86;
        Ok(if is_relative { Self { flags: variant.as_flags(false), ..target } } else { target })
    }

    /// A program of binutils. In the folder that `tools` names, it may also lie as a build leaves it.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        let own = format!("{}{name}", self.prefix);
        let built = [
            own.clone(),
            format!("gas/{name}-new"),
            format!("ld/{name}-new"),
            format!("binutils/{name}-new"),
            format!("binutils/{name}"),
            name.into(),
        ];
        let in_tools =
            self.request.suite.tools.iter().flat_map(|tools| built.iter().map(move |path| format!("{tools}/{path}")));
        let others = relatives(&own).iter().map(|prefix| format!("{prefix}{name}"));
        let found = in_tools.chain([own.clone()]).chain(others).find_map(|path| self.host.find(&path));
        let found = found.with_context(|| format!("missing tool {own}"))?;
        if name == "as" {
            self.request.check_own(&found).map_err(anyhow::Error::msg)?;
        }
        Ok(found)
    }

    /// The answers to the questions that tests ask about a target.
    pub fn facts(&self) -> [(&'static str, bool); 9] {
        let has = |words: &[&str]| words.iter().any(|word| self.triplet.contains(word));
        let pe = has(&["-pe", "mingw", "cygwin", "-winnt", "-wince"]);
        let (aout, coff, xcoff, som) =
            (has(&["aout", "pdp11-", "ns32k-"]), has(&["coff", "-go32"]), has(&["-aix"]), has(&["hpux"]));
        let elf = !(pe || aout || coff || xcoff || som || has(&["darwin", "-vms", "-osf"]));
        let gnu = elf && has(&["linux", "-gnu", "freebsd", "-elf", "eabi", "rtems"]);
        [
            ("is_elf_format", elf),
            ("is_pecoff_format", pe),
            ("is_aout_format", aout),
            ("is_coff_format", coff || pe),
            ("is_xcoff_format", xcoff),
            ("is_som_format", som),
            ("supports_gnu_osabi", gnu),
            ("supports_gnu_unique", gnu && !has(&["freebsd"])),
            ("check_shared_lib_support", gnu && has(&["linux", "-gnu", "freebsd"])),
        ]
    }

    /// Whether a glob such as `mips*-*-elf`, or a question such as `![is_elf_format]`, holds.
    pub fn matches(&self, condition: &str) -> Result<bool> {
        if let Some(opposite) = condition.strip_prefix('!') {
            return Ok(!self.matches(opposite)?);
        }
        let Some(name) = condition.strip_prefix('[').and_then(|name| name.strip_suffix(']')) else {
            return Ok(globset::Glob::new(condition)?.compile_matcher().is_match(&self.triplet));
        };
        let known = self.facts().into_iter().find(|(own, _)| *own == name);
        Ok(known.with_context(|| format!("the condition {condition} is not known"))?.1)
    }
}
