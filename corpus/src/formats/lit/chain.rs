//! Tracing a FileCheck's input back to llvm-mc, and naming the variant that it tests.

use super::filecheck::Options;
use super::shell::{Destination, Pipeline, Redirect, Stage, Then};
use crate::drivers::llvm::Target;

/// A pipeline's index among all of a file's, and a stage's within it.
pub type Place = (usize, usize);

/// The stages that make one FileCheck's input.
pub struct Chain {
    /// From the llvm-mc that reads the file.
    pub places: Vec<Place>,
    pub target: Target,
    pub variant: String,
    /// A later llvm-mc goes the other way.
    pub round_trip: bool,
    /// The first stage's diagnostics are among what is checked.
    pub sees_stderr: bool,
    /// The first stage writes an object file, and so nothing at all once it rejects a line.
    pub all_or_nothing: bool,
}

fn output_flag(stage: &Stage) -> Option<&str> {
    let after_flag = stage.words.windows(2).find(|pair| pair[0] == "-o").map(|pair| pair[1].as_str());
    after_flag.or_else(|| stage.words.iter().find_map(|word| word.strip_prefix("-o=")))
}

/// The file that a stage reads, if it doesn't read its pipe.
fn file_read(stage: &Stage) -> Option<&str> {
    let named = stage.words[1..]
        .iter()
        .map(String::as_str)
        .find(|word| word.starts_with(['%']) && Some(*word) != output_flag(stage));
    named.or(stage.input())
}

/// Which of a stage's two streams reach `destination`.
fn streams(stage: &Stage, destination: Destination) -> [bool; 2] {
    let [out, err] = stage.destinations();
    let out = output_flag(stage).filter(|file| *file != "-").map_or(out, |file| Destination::File(file, false));
    [out == destination, err == destination]
}

/// The error says why the check's input can't be told apart by instruction.
pub fn trace(pipelines: &[Pipeline], check: Place, options: &Options) -> Result<Chain, &'static str> {
    let stage = |(pipeline, index): Place| &pipelines[pipeline].stages[index];
    if options.check_file.as_deref() != Some("%s") {
        return Err("the checks are in another file");
    }
    let (mut places, mut seen) = (Vec::new(), [false; 2]);
    let (mut reader, mut file) = (check, options.input_file.as_deref().or(stage(check).input()));
    while file != Some("%s") {
        let conditional =
            pipelines[reader.0].then == Then::Or || reader.0 > 0 && pipelines[reader.0 - 1].then == Then::Or;
        let destination = file.map_or(Destination::Pipe, |file| Destination::File(file, false));
        let earlier = (0..reader.0)
            .rev()
            .flat_map(|pipeline| (0..pipelines[pipeline].stages.len()).map(move |index| (pipeline, index)));
        let appends = |place: &Place| {
            stage(*place).redirects.iter().any(|redirect| matches!(redirect, Redirect::Output { file: own, append: true, .. } if Some(own.as_str()) == file))
        };
        let writer = match file {
            None => reader.1.checked_sub(1).map(|index| (reader.0, index)),
            Some(_) => earlier
                .take_while(|place| !appends(place))
                .find(|&place| streams(stage(place), destination).contains(&true)),
        };
        reader = writer.filter(|_| !conditional).ok_or("its input doesn't come straight from the file")?;
        (seen, file) = (streams(stage(reader), destination), file_read(stage(reader)));
        places.insert(0, reader);
    }
    let first = places
        .first()
        .map(|&place| stage(place))
        .filter(|first| first.program() == "llvm-mc")
        .ok_or("the tool is not llvm-mc")?;
    let target = Target::parse(&first.words[1..]);
    let mut chain = Chain {
        variant: target.to_string(),
        round_trip: false,
        sees_stderr: seen[1],
        all_or_nothing: target.object && seen[0],
        target,
        places,
    };
    let mut binary = chain.all_or_nothing;
    for later in chain.places[1..].iter().map(|&place| stage(place)) {
        let disassembles = later.words.iter().any(|word| {
            word.starts_with("--disassemble") || word.starts_with('-') && word.len() <= 4 && word.contains(['d', 'D'])
        });
        let own = Target::parse(&later.words[1..]);
        match later.program() {
            "llvm-objdump" if binary && disassembles => {
                (chain.variant, binary) = (format!("{} | objdump {own}", chain.variant).trim_end().to_owned(), false)
            }
            "llvm-mc" if !binary => {
                chain.round_trip |= own.decoding != chain.target.decoding;
                (chain.variant, binary) = (
                    format!(
                        "{} | {}",
                        chain.variant,
                        if own.to_string() == chain.target.to_string() { "again".into() } else { own.to_string() }
                    ),
                    own.object,
                );
            }
            "sed" | "grep" | "tr" | "cut" | "cat" if !binary => {}
            _ => return Err("it checks an object file, not its instructions"),
        }
    }
    if binary && !chain.sees_stderr { Err("it checks an object file, not its instructions") } else { Ok(chain) }
}
