//! Finding the tests that say by their contents what they are.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_corpus::regex;
use opwatch_model::base::text::count;
use opwatch_model::config::{CorpusSource, Suite};

use super::Context;
use super::build::Needs;
use super::draft::{Draft, Proposal, corpus, quoted};
use super::programs::Role;
use super::survey::{Survey, folder_of, name_of};
use super::trial::file_commands;

/// Of more files than this, only those in their main folder are taken.
const MANY: usize = 500;

/// The files of each format.
#[derive(Default)]
pub struct Found<'a> {
    tables: Vec<&'a str>,
    lit: Vec<&'a str>,
    offload: Vec<&'a str>,
    gas: Vec<&'a str>,
    capstone: Vec<&'a str>,
    pub steps: Vec<&'a str>,
    programs: Vec<&'a str>,
    /// How many files of these formats lie outside their main folders.
    strays: usize,
}

/// The deepest folder to which most of each folder's files lead, with a slash at its end.
fn main_folder<'a>(files: &[&'a str]) -> &'a str {
    let (mut folder, mut count) = ("", files.len());
    loop {
        let mut below: BTreeMap<&str, usize> = BTreeMap::new();
        for file in files.iter().filter(|file| file.starts_with(folder)) {
            file[folder.len()..]
                .find('/')
                .into_iter()
                .for_each(|at| *below.entry(&file[..=folder.len() + at]).or_default() += 1);
        }
        match below.into_iter().find(|(_, own)| 5 * own > 3 * count) {
            Some(most) => (folder, count) = most,
            None => return folder,
        }
    }
}

impl<'a> Found<'a> {
    pub fn in_survey(survey: &'a Survey) -> Self {
        let matching = |extensions, wanted: &str| {
            let wanted = regex(wanted);
            survey.with_extension(extensions).filter(|file| wanted.is_match(&survey.head(file))).collect::<Vec<_>>()
        };
        let encodes = Suite::new("", "table", CorpusSource::default());
        let is_table = |file: &&str| opwatch_corpus::validate(&encodes, &survey.root.join(file)).is_ok();
        let is_program = |file: &&str| {
            let (name, folder) = (name_of(file), folder_of(file));
            (name.ends_with(".elf") || !name.contains('.'))
                && (folder.contains("test") || folder.contains("isa"))
                && survey.head(file).starts_with("\x7fELF")
        };
        let offload = matching(&["test"], "--- pipeline.yaml");
        let mut lit = matching(&["s", "txt"], "RUN:");
        if lit.len() <= MANY {
            lit.extend(matching(&["ll", "test", "mir"], "RUN:").into_iter().filter(|file| !offload.contains(file)));
        }
        let mut found = Self {
            tables: survey.with_extension(&["csv", "tsv", "tab"]).filter(is_table).collect(),
            lit,
            offload,
            gas: matching(&["d"], r"(?m)^#\s*(?:objdump|readelf|nm|as|source|(?:error|warning)(?:_output)?)\s*:"),
            capstone: matching(&["yaml", "yml", "cs"], r"(?m)^test_cases:[\s\S]*\barch:|\A# CS_ARCH_"),
            steps: matching(&["json"], r#"\A\s*\[\s*\{[\s\S]*"initial"\s*:[\s\S]*"final"\s*:"#),
            programs: survey.files.iter().map(String::as_str).filter(is_program).collect(),
            strays: 0,
        };
        let is_of_other_tools = regex(r"(?m)^#\s*(?:ld|PROG)\s*:");
        found.gas.retain(|file| !is_of_other_tools.is_match(&survey.head(file)));
        for files in
            [&mut found.lit, &mut found.gas, &mut found.capstone].into_iter().filter(|files| files.len() > MANY)
        {
            let folder = main_folder(files);
            found.strays += files.extract_if(.., |file| !file.starts_with(folder)).count();
        }
        found
    }

    pub fn needs(&self, survey: &Survey) -> Needs<'a> {
        let started = regex(r"(?:RUN:|\|)\s*(?:(not)\s+(?:--crash\s+)?)?([A-Za-z][\w.-]*)");
        let texts = self.lit.iter().map(|file| survey.head(file));
        let of_text = |text: String| {
            let lines = text.lines().filter(|line| line.contains("RUN:"));
            let names = lines
                .flat_map(|line| started.captures_iter(line))
                .flat_map(|found| [found.get(1), found.get(2)])
                .flatten();
            names.map(|name| name.as_str().to_owned()).collect::<BTreeSet<_>>()
        };
        Needs {
            near: self.lit.first().copied(),
            programs: texts.flat_map(of_text).collect(),
            shared_library: !self.capstone.is_empty(),
        }
    }

    /// The way to ask that gets most of a table right. If none does, a guess.
    fn tables(&self, context: &Context) -> String {
        let keys = |kind: &str, driver: &str, command: &str| {
            format!("kind = \"{kind}\"\ndriver = \"{driver}\"\ncommand = {}\n", quoted(command))
        };
        let mut ways = Vec::new();
        for program in context.programs.likely(Role::Assembler) {
            ways.push(keys("encode", "lines", &program.command));
            ways.extend(
                file_commands(&program.command, "", "bin").iter().map(|command| keys("encode", "file", command)),
            );
        }
        ways.extend(
            context.programs.likely(Role::Disassembler).iter().map(|program| keys("decode", "lines", &program.command)),
        );
        let sample: String = context.survey.head(self.tables[0]).split_inclusive('\n').take(30).collect();
        let sample = [(name_of(self.tables[0]).to_owned(), sample.into_bytes())];
        let works = |way: &&String| {
            context
                .trials
                .as_ref()
                .is_some_and(|trials| trials.on_copies(&format!("format = 'table'\n{way}"), &sample).score().1 > 0)
        };
        ways.iter().find(works).cloned().unwrap_or_else(|| {
            let guess = ways.first().cloned().unwrap_or_else(|| keys("encode", "lines", "./asm"));
            format!("# A guess. The command reads an instruction a line, and prints its bytes in hex.\n{guess}")
        })
    }

    fn programs(&self, context: &Context) -> Option<String> {
        let keys = context
            .programs
            .likely(Role::Simulator)
            .into_iter()
            .map(|own| format!("command = {}\n", quoted(&format!("{} {{program}}", own.command))));
        let works = |keys: &String| {
            let Some(trials) = &context.trials else { return true };
            let passes = |files: &[_]| trials.on_copies(&format!("format = 'programs'\n{keys}"), files).score().0;
            let sample = trials.copies(self.programs.iter().take(6).map(Into::into));
            // A program that ends well whatever it is given is no judge.
            passes(&sample) > 0 && passes(&[("empty".into(), Vec::new())]) == 0
        };
        keys.into_iter().find(works)
    }

    pub fn propose(&self, context: &Context, draft: &mut Draft) {
        let tools = format!("tools = {}    # the folder that goes first on PATH\n", quoted(&draft.build.programs));
        let tools = if draft.build.programs.is_empty() { "tools = \".\"\n".into() } else { tools };
        let mut add = |name: &str, format: &str, files: &[&str], noun: &str, keys: &dyn Fn() -> Option<String>| {
            if files.is_empty() {
                return;
            }
            let found = count(files.len(), noun);
            let Some(keys) = keys() else {
                return draft.left_out.push(format!("{found}, which no program of the build could run"));
            };
            let keys = format!("format = \"{format}\"\n{}{keys}", corpus(context.survey, context.base, format, files));
            draft.add(Proposal::new(name, found, keys));
        };
        add("encoder", "table", &self.tables, "table", &|| Some(self.tables(context)));
        add("lit", "lit", &self.lit, "lit file", &|| Some(tools.clone()));
        add("offload", "offload", &self.offload, "offload file", &|| Some(tools.clone()));
        add("gas", "gas", &self.gas, "`.d` test", &|| {
            Some(format!("{tools}# variant = \"riscv64-linux-gnu\"    # the target, if it is not this machine\n"))
        });
        add("capstone", "capstone", &self.capstone, "Capstone test file", &|| Some("driver = \"capstone\"\n".into()));
        add("programs", "programs", &self.programs, "test program", &|| self.programs(context));
        let row = regex(r#"(?m)(?:0x|\\x)[0-9a-fA-F]{2}.*"[a-zA-Z]|^[0-9a-fA-F]{2,16}\s+[a-z]{2}"#);
        let lists_cases =
            |file: &&String| file.contains("test") && row.find_iter(&context.survey.head(file)).nth(30).is_some();
        if let Some(file) = context.survey.files.iter().filter(|_| !draft.has_instructions).find(lists_cases) {
            draft
                .left_out
                .push(format!("{file}, which seems to list cases; a suite's `generate` can print them as a table"));
        }
        if self.strays > 0 {
            draft.left_out.push(format!("{} of those formats in other folders", count(self.strays, "file")));
        }
    }
}
