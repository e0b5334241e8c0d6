//! A source whose golden file holds bytes.

use std::collections::BTreeMap;

use anyhow::Result;
use opwatch_model::base::text::count;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::opcode;
use opwatch_model::{Case, Difference, Kind, Outcome, Status};

use super::cut::{Piece, cut};
use super::source::Source;
use crate::base::image::{code_of, unspelled};
use crate::base::statements::Statement;
use crate::formats::dump::{MOVED, OVERSHADOWED, Verdicts};
use crate::formats::each_file::{SUCCESS, unanswered};
use crate::tool::driver::Answer;
use crate::tool::marker::Markers;

/// What each instruction expects. Its own bytes can only be told from what the tool gives, so they would seem to be
/// edited whenever the tool broke.
const GOLDEN: &str = "as in the golden file";

/// A golden file's bytes, and how many each of its lines spells.
pub struct Golden<'a> {
    pub name: &'a str,
    pub bytes: Vec<u8>,
    pub lines: Vec<usize>,
}

/// The stretches of an output in their order, each with its instruction if it is one's. `None` if they are unknown.
type Parts = Vec<(Option<usize>, Option<Vec<u8>>)>;

/// What each line gives when there are markers between them, and what follows the last.
fn hints(
    source: &Source,
    golden: &Golden,
    code: &[u8],
    gone: &BTreeMap<usize, Answer>,
) -> Result<Option<(Parts, Vec<u8>)>> {
    let all = source.statements.all.len();
    let Some(marked) = source.with_markers(gone)?.map(|file| code_of(&unspelled(file))) else {
        // With a line of hex for each instruction, the golden file shows its own parts.
        let mut rest = &golden.bytes[..];
        let line = |(at, &size)| (Some(at), rest.split_off(..size).map(<[u8]>::to_vec));
        let is_by_line = golden.lines.len() == all && gone.is_empty() && !code.is_empty();
        return Ok(is_by_line.then(|| (golden.lines.iter().enumerate().map(line).collect(), Vec::new())));
    };
    let found = Markers::find(&marked);
    let tail = Markers::after(&marked, &found).to_vec();
    let part = |(number, place): (usize, std::ops::Range<usize>)| {
        let (at, bytes) = ((number % 2 == 1).then_some(number / 2), marked[place].to_vec());
        // An instruction that fails only among markers, as a short branch may, has left no bytes there.
        (at, Some(bytes).filter(|bytes| !bytes.is_empty() || at.is_some_and(|at| gone.contains_key(&at))))
    };
    let parts = found
        .into_iter()
        .map(part)
        .filter(|(at, bytes)| at.is_some_and(|at| at < all) || at.is_none() && bytes.is_some());
    Ok(Some((parts.collect(), tail)))
}

/// The same parts, as they lie in `whole`.
fn recut(parts: &Parts, tail: &[u8], whole: &[u8]) -> (Parts, Vec<u8>) {
    let pieces = parts.iter().map(|part| match part {
        (_, None) => Piece::Unknown,
        (Some(_), Some(bytes)) => Piece::Instruction(bytes),
        (None, Some(bytes)) => Piece::Other(bytes),
    });
    let known = parts.iter().flat_map(|(_, bytes)| bytes.iter().flatten());
    if parts.iter().all(|(_, bytes)| bytes.is_some()) && known.chain(tail).eq(whole) {
        return (parts.clone(), tail.to_vec());
    }
    let places = cut(&pieces.collect::<Vec<_>>(), tail, whole);
    let tail = whole[places.last().map_or(0, |last| last.end)..].to_vec();
    (parts.iter().zip(places).map(|((at, _), place)| (*at, Some(whole[place].to_vec()))).collect(), tail)
}

fn shown(bytes: &[u8]) -> String {
    if bytes.is_empty() { "(no bytes)".into() } else { hex::encode(&bytes[..bytes.len().min(256)]) }
}

fn compare(golden: &Golden, given: &[u8], right: &[u8]) -> Outcome {
    if given == right {
        return Outcome::new(Status::Pass, GOLDEN, shown(given));
    }
    let mask = Encoding::from_bytes(right.to_vec()).xor(&Encoding::from_bytes(given.to_vec()));
    let bits = mask.map(|mask| format!(", which differs in {}", mask.describe_bits())).unwrap_or_default();
    Outcome::failed(Difference::OtherBytes, GOLDEN, shown(given)).noting(format!(
        "{} has {} here{bits}",
        golden.name,
        shown(right)
    ))
}

/// The output's own bytes are not given, since they may hold the time.
fn first_difference(golden: &Golden, output: &[u8]) -> Outcome {
    let at = output.iter().zip(&golden.bytes).take_while(|(a, b)| a == b).count();
    let observed = format!("{}, which first differ at offset {at:#x}", count(output.len(), "byte"));
    let right = shown(&golden.bytes[at..golden.bytes.len().min(at + 8)]);
    let note = format!("{} has {}, with {right} there", golden.name, count(golden.bytes.len(), "byte"));
    Outcome::failed(Difference::Other, SUCCESS, observed).noting(note)
}

/// Each instruction's outcome, and that of the rest of the file.
fn outcomes(source: &Source, golden: &Golden) -> Result<(Vec<Outcome>, Outcome)> {
    let all = &source.statements.all;
    let (output, gone) = match source.assemble()? {
        Ok((output, gone)) => (if output == golden.bytes { output } else { unspelled(output) }, gone),
        Err(answer) => return Ok((vec![unanswered(GOLDEN, &answer); all.len()], unanswered(SUCCESS, &answer))),
    };
    let (code, right) = (code_of(&output), code_of(&golden.bytes));
    let unplaced = match code == right {
        true => Outcome::passed(GOLDEN),
        false => {
            Outcome::new(Status::Unsupported, GOLDEN, "the output differs, and its bytes could not be traced to lines")
        }
    };
    let (mut outcomes, mut resized) = (vec![unplaced; all.len()], !gone.is_empty());
    if let Some((parts, tail)) = hints(source, golden, &code, &gone)? {
        let ((given, tail), padding) = (recut(&parts, &tail, &code), source.padding().next().unwrap_or(usize::MAX));
        // An instruction that gives nothing, or was left out, says nothing of the bytes that it should give.
        let open = |(at, bytes): &(Option<usize>, Option<Vec<u8>>)| {
            (*at, bytes.clone().filter(|bytes| at.is_none() || !bytes.is_empty()))
        };
        let (expected, _) = recut(&given.iter().map(open).collect(), &tail, &right);
        for ((at, given), (_, right)) in given.iter().zip(&expected) {
            let (Some(at), Some(given), Some(right)) = (at, given, right) else { continue };
            if all[*at].line > padding {
                continue;
            }
            outcomes[*at] = compare(golden, given, right);
            resized |= given.len() != right.len() && !source.statements.is_relative(&all[*at].text);
        }
    }
    for (at, outcome) in outcomes.iter_mut().enumerate() {
        if let Some(answer) = gone.get(&at) {
            *outcome = unanswered(GOLDEN, answer);
        } else if resized && outcome.status.failing() && source.statements.is_relative(&all[at].text) {
            *outcome = Outcome::new(Status::Unsupported, GOLDEN, MOVED);
        }
    }
    let rest = match outcomes.iter().any(|outcome| outcome.status.failing()) {
        true => Outcome::new(Status::Unsupported, SUCCESS, OVERSHADOWED),
        false if output == golden.bytes => Outcome::passed(SUCCESS),
        false => first_difference(golden, &output),
    };
    Ok((outcomes, rest))
}

pub fn judge(source: &Source, golden: &Golden) -> Result<Verdicts> {
    let (outcomes, rest) = outcomes(source, golden)?;
    let case = |(own, outcome): (&Statement, Outcome)| {
        let case =
            Case { context: own.context.clone(), ..Case::new(Kind::Encode, own.text.clone(), opcode(&own.text)) };
        (own.line as u32 + 1, case, outcome)
    };
    Ok(Verdicts { cases: source.statements.all.iter().zip(outcomes).map(case).collect(), rest })
}
