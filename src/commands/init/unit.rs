//! Finding the command that runs a project's unit tests.

use std::collections::BTreeSet;

use opwatch_model::base::text::count;

use super::Context;
use super::draft::{Draft, Proposal, quoted};
use super::survey::name_of;

/// Tests under fewer opcodes than this are taken to be whole programs, which say little about any one instruction.
const OPCODES: usize = 20;

pub fn propose(context: &Context, draft: &mut Draft) {
    let is_pytest = |file: &&str| name_of(file).starts_with("test_") || file.ends_with("_test.py");
    let has_pytest = !context.survey.is_large
        && context
            .survey
            .with_extension(&["py"])
            .filter(is_pytest)
            .any(|file| context.survey.head(file).contains("def test"));
    let mut commands: Vec<(String, bool)> = draft.build.tests.iter().map(|command| (command.clone(), true)).collect();
    if commands.is_empty() {
        commands.extend(
            context
                .programs
                .0
                .iter()
                .filter(|own| own.name().contains("test"))
                .take(10)
                .map(|own| (own.command.clone(), false)),
        );
    }
    commands.extend(has_pytest.then(|| ("python3 -m pytest".into(), true)));
    for (command, is_known) in commands {
        let keys = format!("format = \"unit\"\ncommand = {}\n", quoted(&command));
        let found = match context.trials.as_ref().map(|trials| trials.in_place(&keys)) {
            Some(Ok(tried)) => {
                let opcodes: BTreeSet<&str> = tried.0.iter().map(|own| &*own.case.opcode).collect();
                draft.has_instructions |= opcodes.len() >= OPCODES;
                format!("{} under {}", count(tried.0.len(), "unit test"), count(opcodes.len(), "opcode"))
            }
            Some(Err(error)) if error.to_string().contains("No module named pytest") => {
                draft.has_instructions = true;
                draft.suites.push(Proposal { waits: true, ..Proposal::new("pytest", "the tests under pytest", keys) });
                draft.next.push("install pytest, as with `apt install python3-pytest`".into());
                continue;
            }
            Some(Err(error)) if is_known => {
                draft.left_out.push(format!("the tests of `{command}`: {error:#}"));
                continue;
            }
            None if is_known => "the unit tests".into(),
            _ => {
                draft.left_out.push(format!("{command}, whose tests can't be listed"));
                continue;
            }
        };
        let earlier = draft.suites.iter().filter(|own| own.name.starts_with("tests")).count();
        draft.suites.push(Proposal::new(
            &if earlier == 0 { "tests".into() } else { format!("tests-{}", earlier + 1) },
            found,
            keys,
        ));
    }
}
