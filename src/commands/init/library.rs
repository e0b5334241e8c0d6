//! An adapter, its build and its first cases, for a project that has no command.

use std::collections::BTreeSet;

use opwatch_corpus::regex;
use opwatch_model::base::text::count;

use super::super::adapter;
use super::Context;
use super::draft::{Draft, GLUE, Proposal, corpus, quoted, word};
use super::programs::built;
use super::starter::{TABLE, encodings, instructions, table, table_keys};
use super::survey::{Survey, folder_of};

const STEP_HEADER: &str = "# Add your registers. `?` is watched against the commit before. docs/simulators.md describes the columns.\n\
                           bytes\tinputs\toutputs\topcode\n";

/// The adapter that fits what the project says it is. What it names first counts.
fn role(survey: &Survey) -> &'static str {
    let said = survey.description();
    let found = regex(
        r"(?<decoder>disas|decod)|(?<step>emul|simul|\bcpu\b)|(?<encoder>assembl|encod|\bjit\b|code gen|emitter)",
    )
    .captures(&said);
    ["step", "encoder"]
        .into_iter()
        .find(|role| found.as_ref().is_some_and(|found| found.name(role).is_some()))
        .unwrap_or("decoder")
}

fn is_own(file: &&str) -> bool {
    ["test", "example", "third", "extern", "vendor", "bench"].iter().all(|word| !file.to_lowercase().contains(word))
}

/// The ending of the adapter for the language in which most of the project is written.
fn language(survey: &Survey) -> Option<&'static str> {
    let languages: [(&str, &[&str]); 4] =
        [("py", &["py"]), ("c", &["c", "h"]), ("cpp", &["cc", "cpp", "cxx", "hpp"]), ("rs", &["rs"])];
    let size = |extensions| survey.with_extension(extensions).filter(|file| !file.contains("test")).count();
    let (ending, extensions) = languages
        .into_iter()
        .max_by_key(|(_, extensions)| size(extensions))
        .filter(|(_, extensions)| size(extensions) > 0)?;
    // C++ projects have headers that end in `.h` too.
    Some(if extensions.contains(&"h") && size(languages[2].1) > size(&["c"]) { "cpp" } else { ending })
}

/// What compiles an adapter against the project's headers, and its libraries or else its sources.
fn compile(survey: &Survey, name: &str, compiler: &str) -> String {
    let made = built(survey);
    let headers = survey
        .with_extension(&["h", "hpp"])
        .filter(is_own)
        .map(|file| file.find("include/").map_or(folder_of(file), |at| &file[..at + 7]));
    let generated = made
        .iter()
        .filter(|file| [".h", ".inc"].iter().any(|ending| file.ends_with(ending)))
        .map(|file| folder_of(file));
    let folders: BTreeSet<&str> = headers.chain(generated).filter(|folder| !folder.is_empty()).collect();
    let mut inputs: Vec<&str> =
        made.iter().map(String::as_str).filter(|file| file.ends_with(".a")).filter(is_own).collect();
    if inputs.is_empty() {
        inputs = survey
            .with_extension(&["c", "cc", "cpp"])
            .filter(is_own)
            .filter(|file| !survey.has_main(file))
            .take(40)
            .collect();
    }
    let flags: String = folders.iter().take(12).map(|folder| format!(" -I{}", word(folder))).collect();
    format!(
        "{compiler} -O1 -I.{flags} \"$OPWATCH_GLUE/{name}\"{} -o opwatch-adapter",
        inputs.iter().map(|file| format!(" {}", word(file))).collect::<String>()
    )
}

/// `steps` are the project's files of that format.
pub fn propose(context: &Context, steps: &[&str], draft: &mut Draft) {
    let survey = context.survey;
    let Some(language) = language(survey) else { return };
    let role = if steps.is_empty() { role(survey) } else { "step" };
    let name = format!("{role}.{language}");
    let (build, command) = match language {
        "py" => (None, format!("PYTHONPATH=.:src python3 \"$OPWATCH_GLUE/{name}\"")),
        "rs" => {
            // Cargo builds every example, so an old copy must be replaced first.
            let copy = format!("mkdir -p examples && cp -f \"$OPWATCH_GLUE/{name}\" examples/opwatch.rs &&\n");
            draft.build.command.insert_str(0, &copy);
            (None, "target/debug/examples/opwatch".into())
        }
        _ => (
            Some(compile(survey, &name, if language == "c" { "cc" } else { "c++ -std=c++20" })),
            "./opwatch-adapter".into(),
        ),
    };
    let own = Some(std::mem::take(&mut draft.build.command)).filter(|own| !own.is_empty());
    draft.build.command = own.into_iter().chain(build).collect::<Vec<_>>().join(" &&\n");
    let (found, keys) = if steps.is_empty() {
        let (kind, inputs) = match role {
            "decoder" => ("decode", encodings(survey)),
            "encoder" => {
                ("encode", Some(instructions(survey)).filter(|own| !own.is_empty()).unwrap_or(vec!["nop".into()]))
            }
            _ => ("execute", (0..=u8::MAX).map(|byte| format!("{byte:02x}\tpc=0\tpc=?\t{byte:02x}\n")).collect()),
        };
        let found = format!("{} with no expected answer", count(inputs.len(), "case"));
        let cases = match role {
            "step" => STEP_HEADER.to_owned() + &inputs.concat(),
            _ => table(if role == "decoder" { "bytes" } else { "asm" }, inputs),
        };
        draft.files.push((TABLE.into(), cases));
        (found, table_keys(kind, "lines", &command))
    } else {
        let files = corpus(survey, context.base, "steps", steps);
        let keys = format!(
            "format = \"steps\"\n{files}driver = \"lines\"\ncommand = {}\n# ignore = [\"wz\"]    # registers that the simulator lacks\n",
            quoted(&command)
        );
        (count(steps.len(), "file") + " of single steps", keys)
    };
    draft.suites.push(Proposal { waits: true, ..Proposal::new(role, found + ", through an adapter", keys) });
    draft.files.push((format!("{GLUE}/{name}"), adapter::source(&name).into()));
    draft.next.push(format!("fill in the function at the top of {GLUE}/{name}"));
}
