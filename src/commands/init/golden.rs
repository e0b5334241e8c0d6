//! Finding golden files, and the command and the flags that they were made with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use opwatch_corpus::formats::golden::{SOURCES, beside, names_beside};
use opwatch_corpus::regex;
use opwatch_model::base::text::{count, some_of};
use regex::Regex;

use super::Context;
use super::draft::{Draft, Proposal, common_folder, corpus, quoted};
use super::programs::Role;
use super::survey::{Survey, folder_of, name_of};
use super::trial::{FLAGS, Trials, file_commands};

/// So many sources of a folder are tried, and so many sets of flags for it.
const SAMPLE: usize = 4;
const FLAG_SETS: usize = 6;

static QUOTED_FLAGS: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"["'](-[A-Za-z][-\w=,+. ]*)["']|(?m)FLAGS\s*[:+]?=\s*(-[-\w=,+. ]*)$"#));

struct Folder<'a> {
    name: &'a str,
    sources: Vec<&'a str>,
    flag_sets: Vec<String>,
}

/// The flags in a script's line that starts a program, but for those that name its output.
fn flags_after(line: &str, program: &str) -> Option<String> {
    let mut words = line
        .split_whitespace()
        .skip_while(|word| !word.to_lowercase().trim_end_matches([')', '}', '"']).ends_with(program));
    let (mut flags, mut words) = (
        Vec::new(),
        words.next().map(|_| words.take_while(|word| !word.starts_with(['|', '&', ';', '>'])).peekable())?,
    );
    let is_plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=,+".contains(c));
    while let Some(word) = words.next() {
        if word.starts_with('-') && word.len() > 1 && is_plain(word) && !["-o", "-l", "-L", "--output"].contains(&word)
        {
            flags.push(word);
            flags.extend(words.next_if(|value| word.len() == 2 && is_plain(value) && !value.starts_with('-')));
        }
    }
    (!flags.is_empty()).then(|| flags.join(" "))
}

/// The flags that the scripts in a folder give in quotes, or to one of the programs, as those at the top may too.
/// No flags come last.
fn flag_sets(survey: &Survey, folder: &str, programs: &[String]) -> Vec<String> {
    let endings = [".sh", ".py", ".pl", ".json", ".bat", ".mk", "akefile", ".am", ".inc", ".txt"];
    let scripts = |folder| {
        survey
            .beside(folder)
            .filter(|file| endings.iter().any(|ending| file.ends_with(ending)))
            .map(|file| survey.head(file))
    };
    let (own, mut all) = (scripts(folder).collect::<Vec<_>>(), Vec::new());
    let given =
        own.iter().flat_map(|text| QUOTED_FLAGS.captures_iter(text)).filter_map(|found| found.get(1).or(found.get(2)));
    all.extend(given.map(|flags| flags.as_str().trim().to_owned()).filter(|flags| !flags.contains("-o")));
    for text in own.into_iter().chain(scripts("")).map(|text| text.replace("\\\n", " ")) {
        all.extend(text.lines().flat_map(|line| programs.iter().filter_map(|program| flags_after(line, program))));
    }
    let mut seen = BTreeSet::new();
    all.into_iter().filter(|flags| seen.insert(flags.clone())).take(FLAG_SETS).chain([String::new()]).collect()
}

impl Folder<'_> {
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
        for flags in self.flag_sets.iter().cloned() {
            let keys = format!("format = 'golden'\ncommand = {}\nvariant = {}", quoted(command), quoted(&flags));
            let score = trials.on_copies(&keys, &sample).score();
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
    let golden_of = |file: &str| {
        let folder = &file[..file.len() - name_of(file).len()];
        names_beside(name_of(file)).find(|name| survey.has(&format!("{folder}{name}")))
    };
    for file in survey.with_extension(&SOURCES).filter(|file| !survey.is_large && golden_of(file).is_some()) {
        by_folder.entry(folder_of(file)).or_default().push(file);
    }
    let assemblers = context.programs.likely(Role::Assembler);
    let names: Vec<String> = assemblers.iter().map(|own| own.name()).collect();
    let folder = |(name, sources)| Folder { name, sources, flag_sets: flag_sets(survey, name, &names) };
    let mut folders: Vec<Folder> = by_folder.into_iter().map(folder).collect();
    folders.sort_by_key(|folder| std::cmp::Reverse(folder.sources.len()));
    let all: usize = folders.iter().map(|folder| folder.sources.len()).sum();
    let Some(golden) = folders.first().and_then(|folder| golden_of(folder.sources[0])) else { return };
    let ending = golden.split('.').nth(1).unwrap_or_default().to_lowercase();
    let commands: Vec<String> = assemblers.iter().flat_map(|own| file_commands(&own.command, FLAGS, &ending)).collect();
    let command = match &context.trials {
        Some(trials) => best_command(trials, commands, &folders),
        None => commands.into_iter().next(),
    };
    let Some(command) = command else {
        let why = if context.trials.is_some() {
            "no usual way to start a program of the build gives their output"
        } else {
            "no program was found that may make them"
        };
        return draft.left_out.push(format!(
            "{} with golden files, as {why}; docs/golden.md shows how to name it",
            count(all, "source")
        ));
    };

    let (mut kept, mut variants, mut failing) = (Vec::new(), BTreeMap::new(), Vec::new());
    for folder in &folders {
        let guess = || ((1, 1), folder.flag_sets[0].clone());
        match context
            .trials
            .as_ref()
            .filter(|trials| trials.has_time())
            .map_or_else(guess, |trials| folder.best_flags(trials, &command))
        {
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
