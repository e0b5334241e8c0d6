//! Finding golden files, and the command and the flags that they were made with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use opwatch_corpus::formats::golden::{SOURCES, beside};
use opwatch_model::base::text::{count, some_of};

use super::Context;
use super::draft::{Draft, Proposal, common_folder, corpus, pattern, quoted};
use super::programs::Role;
use super::survey::{Survey, folder_of, name_of};
use super::trial::{Trials, file_commands};

/// So many sources of a folder are tried, and so many sets of flags for it.
const SAMPLE: usize = 4;
const FLAG_SETS: usize = 6;

/// Stands in a command for the flags of a folder.
const FLAGS: &str = " $OPWATCH_VARIANT";

struct Folder<'a> {
    name: &'a str,
    sources: Vec<&'a str>,
}

impl Folder<'_> {
    /// The flags that the scripts beside the sources give in quotes, or before a file's name. No flags come last.
    fn flag_sets(&self, survey: &Survey) -> Vec<String> {
        let is_script = |file: &&str| {
            [".sh", ".py", ".pl", ".json", ".bat", ".mk", "akefile", ".am", ".inc", ".txt"]
                .iter()
                .any(|ending| file.ends_with(ending))
        };
        let flags = pattern(
            r#"["'](-[A-Za-z][-\w=,+. ]*)["']|(?m)FLAGS\s*[:+]?=\s*(-[-\w=,+. ]*)$|(?:as|asm|AS|ASM)[)}]? +(-[A-Za-z][-\w=,+. ]*?) +(?:-o|["$])"#,
        );
        let texts: Vec<String> = survey.beside(self.name).filter(is_script).map(|file| survey.head(file)).collect();
        let found = texts
            .iter()
            .flat_map(|text| flags.captures_iter(text))
            .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str().trim().to_owned()));
        let mut seen = BTreeSet::new();
        found
            .filter(|own| !own.contains("-o") && seen.insert(own.clone()))
            .take(FLAG_SETS)
            .chain([String::new()])
            .collect()
    }

    /// Its smallest sources that are not empty, with their golden files and what they may include.
    fn sample(&self, trials: &Trials) -> Vec<(String, Vec<u8>)> {
        let mut paths: Vec<PathBuf> = self.sources.iter().map(|file| trials.survey.root.join(file)).collect();
        paths.sort_by_cached_key(|path| path.metadata().map_or(0, |file| file.len().abs_diff(400)));
        let included = trials
            .survey
            .beside(self.name)
            .filter(|file| [".inc", ".h", ".i", ".mac"].iter().any(|ending| file.ends_with(ending)));
        trials.copies(
            paths
                .into_iter()
                .take(SAMPLE)
                .flat_map(|path| [beside(&path), Some(path)])
                .flatten()
                .chain(included.map(Into::into)),
        )
    }

    /// The flags under which most of the sample passes, and how much does.
    fn best_flags(&self, trials: &Trials, command: &str) -> ((usize, usize), String) {
        let (sample, mut best) = (self.sample(trials), ((0, 0), String::new()));
        for flags in self.flag_sets(trials.survey) {
            let keys = format!("format = 'golden'\ncommand = {}\nvariant = {}", quoted(command), quoted(&flags));
            let tried = trials.on_copies(&keys, &sample);
            // An instruction that gives no bytes passes under any flags.
            let score = (tried.score().0, tried.passing().filter(|own| own.outcome.observed != "(no bytes)").count());
            best = if score > best.0 { (score, flags) } else { best };
            if score.0 == self.sources.len().min(SAMPLE) {
                break;
            }
        }
        best
    }
}

/// The command that does best on the largest folders.
fn best_command(trials: &Trials, commands: Vec<String>, folders: &[Folder]) -> Option<String> {
    let (largest, mut best) = (&folders[..folders.len().min(8)], ((0, 0), None));
    let most: usize = largest.iter().map(|folder| folder.sources.len().min(SAMPLE)).sum();
    for command in commands {
        let mut scores = largest.iter().map(|folder| folder.best_flags(trials, &command).0);
        let first: Vec<_> = scores.by_ref().take(2).collect();
        if first.iter().all(|score| score.1 == 0) {
            continue;
        }
        let score = first.into_iter().chain(scores).fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        best = if score > best.0 { (score, Some(command)) } else { best };
        if score.0 == most {
            break;
        }
    }
    best.1
}

pub fn propose(context: &Context, draft: &mut Draft) {
    let survey = context.survey;
    let mut by_folder: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    // What a build has left beside a source is no golden file.
    let is_kept =
        |golden: PathBuf| golden.strip_prefix(&survey.root).is_ok_and(|own| survey.has(&own.to_string_lossy()));
    for file in survey.with_extension(&SOURCES).filter(|file| beside(&survey.root.join(file)).is_some_and(is_kept)) {
        by_folder.entry(folder_of(file)).or_default().push(file);
    }
    let mut folders: Vec<Folder> = by_folder.into_iter().map(|(name, sources)| Folder { name, sources }).collect();
    folders.sort_by_key(|folder| std::cmp::Reverse(folder.sources.len()));
    let all: usize = folders.iter().map(|folder| folder.sources.len()).sum();
    let Some(golden) = folders.first().and_then(|folder| beside(&survey.root.join(folder.sources[0]))) else { return };
    let ending =
        name_of(&golden.to_string_lossy()).split_once('.').map_or(String::new(), |(_, ending)| ending.to_lowercase());
    let assemblers = context.programs.likely(Role::Assembler);
    let commands: Vec<String> =
        assemblers.iter().flat_map(|own| file_commands(&format!("{}{FLAGS}", own.command), &ending)).collect();
    let command = match &context.trials {
        Some(trials) => best_command(trials, commands, &folders),
        None => commands.into_iter().next().filter(|_| !context.is_large),
    };
    let Some(command) = command else {
        let why = if context.trials.is_some() {
            "no usual way to start a program of the build gives their output"
        } else {
            "the command that makes them can only be found by trying"
        };
        return draft.left_out.push(format!(
            "{} with golden files, as {why}; docs/golden.md shows how to name it",
            count(all, "source")
        ));
    };

    let (mut kept, mut variants, mut failing) = (Vec::new(), BTreeMap::new(), Vec::new());
    for folder in &folders {
        let guess = || ((1, 1), folder.flag_sets(survey).remove(0));
        match context.trials.as_ref().map_or_else(guess, |trials| folder.best_flags(trials, &command)) {
            ((_, 0), _) => failing.push(folder.name.to_owned()),
            (_, flags) => {
                kept.extend(&folder.sources);
                variants.insert(folder.name, flags);
            }
        }
    }
    let (top, has_flags) = (common_folder(&kept), variants.values().any(|flags| !flags.is_empty()));
    let mut keys = format!("format = \"golden\"\n{}", corpus(survey, context.base, "golden", &kept));
    keys += &format!("command = {}\n", quoted(&if has_flags { command } else { command.replace(FLAGS, "") }));
    keys.extend(
        variants.remove(top).filter(|flags| !flags.is_empty()).map(|flags| format!("variant = {}\n", quoted(&flags))),
    );
    if has_flags && !variants.is_empty() {
        keys += "\n# The flags for the sources in each folder.\n[project.suite.variants]\n";
        keys.extend(variants.iter().map(|(folder, flags)| {
            format!("{} = {}\n", quoted(folder[top.len()..].trim_start_matches('/')), quoted(flags))
        }));
    }
    draft.add(Proposal::new("golden", format!("{} with golden files", count(kept.len(), "source")), keys));
    if !failing.is_empty() {
        draft.left_out.push(format!(
            "the golden files in {}, of which none passed with the flags that were found",
            some_of(&failing, 5)
        ));
    }
}
