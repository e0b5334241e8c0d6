//! The inputs of a simulator's audit: instructions, with edge values in their registers and flags.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use opwatch_model::Kind;
use opwatch_model::config::Suite;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::value::{Assignment, Rule, Scalar};

use super::bench::{Bench, assemble};
use super::cpu::{Cpu, WINDOW};
use super::trial::{Trial, Verdict};
use crate::analysis::probe::Build;
use crate::analysis::probe::ask::Asker;
use crate::analysis::probe::discover::{self, Known, is_sound};
use crate::analysis::probe::survey::{Survey, hash};
use crate::base::request::Request;
use crate::base::row::Row;
use crate::drivers::llvm;
use crate::formats::table;

/// With no budget given: the states for each form, and the most in all.
const USUAL_PER_FORM: usize = 200;
const USUAL_IN_ALL: usize = 60_000;

/// The most encodings that are decoded to find a CPU's instructions, and the most that are kept of one form.
const EFFORT: usize = 600_000;
const INSTANCES: usize = 24;

/// The most states of one form in the first sample.
const SAMPLED: usize = 2;

/// The sweeps of an audit. Each has new values for every form.
const STEPS: usize = 4;

/// Zero, one, a half, the ends of the normal and subnormal numbers, infinity, both kinds of NaN, and where integers end.
const F16: [u64; 10] = [0, 0x3c00, 0x3800, 0x3e00, 1, 0x400, 0x7bff, 0x7c00, 0x7e01, 0x7c01];
const F32: [u64; 13] = [
    0,
    0x3f80_0000,
    0x3f00_0000,
    0x3fc0_0000,
    0x4020_0000,
    1,
    0x80_0000,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7fc0_0001,
    0x7f80_0001,
    0x4f00_0000,
    0x5f00_0000,
];
const F64: [u64; 13] = [
    0,
    0x3ff << 52,
    0x3fe << 52,
    0x3ff8 << 48,
    0x4004 << 48,
    1,
    1 << 52,
    (0x7ff << 52) - 1,
    0x7ff << 52,
    (0x7ff8 << 48) + 1,
    (0x7ff << 52) + 1,
    0x41e << 52,
    0x43e << 52,
];

fn integer(bits: u32, random: &mut fastrand::Rng) -> u64 {
    let near = random.i64(-1..=1) as u64;
    let value = match random.u8(..8) {
        0 => near,
        // Shift counts, and the ends of each narrower type.
        1 => [2u64, 8, 16, 32, 64][random.usize(..5)].wrapping_add(near),
        2 => (1u64 << [7, 8, 15, 16, 31, 32, 63][random.usize(..7)]).wrapping_add(near),
        3 => (1u64 << (bits - 1)).wrapping_add(near),
        4 => (1u64 << random.u32(..bits)).wrapping_neg(),
        _ => random.u64(..),
    };
    value & u64::MAX >> (64 - bits)
}

fn float(bits: u32, random: &mut fastrand::Rng) -> u64 {
    let edges: &[u64] = match bits {
        16 => &F16,
        32 => &F32,
        _ => &F64,
    };
    // Around 1, where sums and products round.
    let usual = edges[1].wrapping_add(random.i64(..) as u64 >> (64 - bits + bits / 8 + 2));
    (if random.u8(..3) == 0 { usual } else { edges[random.usize(..edges.len())] })
        | u64::from(random.bool()) << (bits - 1)
}

/// 64 bits, as lanes of one width.
fn lanes(width: u32, is_float: bool, random: &mut fastrand::Rng) -> u64 {
    (0..64 / width)
        .map(|lane| if is_float { float(width, random) } else { integer(width, random) } << (lane * width))
        .sum()
}

/// Chooses an input's elements. `earlier` holds those of the row's other inputs, since equal operands are an edge too.
fn fill(input: &mut Assignment, lane: (u32, bool), earlier: &mut Vec<u64>, random: &mut fastrand::Rng) {
    let (scalar, is_vector) = (input.value.scalar, input.count > 1 || input.name.starts_with(['f', 'm']));
    let bits = 8 * scalar.bytes().min(8) as u32;
    let mask = if let Rule::Mask(mask) = std::mem::take(&mut input.value.rule) { Some(mask) } else { None };
    let mut element = |at: usize| {
        let value = match random.u8(..8) {
            _ if mask.is_some() => random.u64(..),
            _ if scalar.is_float() => float(bits, random),
            0 if at == 0 && !earlier.is_empty() => earlier[random.usize(..earlier.len())],
            1 if at == 0 && !earlier.is_empty() => {
                earlier[random.usize(..earlier.len())] & 0xffff_ffff | random.u64(..) << 32
            }
            // RISC-V keeps a single float under 32 ones.
            2..=6 if input.name.starts_with('f') && lane == (32, true) => float(32, random) | u64::MAX << 32,
            _ if is_vector && bits == 64 && (lane.1 || !input.name.starts_with('[') || random.bool()) => {
                lanes(lane.0, lane.1, random)
            }
            2 | 3 if bits == 64 => integer(32, random) | random.u64(..) << 32,
            _ => integer(bits, random),
        } & u64::MAX >> (64 - bits);
        earlier.extend((at == 0 && mask.is_none()).then_some(value));
        Some(u128::from(value) & mask.unwrap_or(u128::MAX))
    };
    input.value.elements = (0..input.count).map(&mut element).collect();
}

/// A row with values for its open inputs. A corpus's row has none, so some of its inputs are chosen anew.
fn state(template: &Row, random: &mut fastrand::Rng) -> Trial {
    let (mut row, mut earlier) = (template.clone(), Vec::new());
    let lane =
        [(8, false), (16, false), (32, false), (64, false), (16, true), (32, true), (32, true), (64, true), (64, true)]
            [random.usize(..9)];
    let is_written = row.inputs.iter().all(|own| !own.value.elements.is_empty());
    for input in &mut row.inputs {
        let first = input.value.elements.first().copied().flatten();
        if input.value.elements.is_empty() {
            fill(input, lane, &mut earlier, random);
        } else if is_written && first.is_none_or(|own| !WINDOW.contains(&own)) && random.u8(..3) > 0 {
            // A value with no type may be for a register of 32 bits.
            let is_narrow =
                input.value.scalar == Scalar::U64 && first.is_some_and(|own| own >> 32 == 0) && random.bool();
            fill(input, lane, &mut earlier, random);
            input.value.elements.iter_mut().flatten().filter(|_| is_narrow).for_each(|own| *own &= 0xffff_ffff);
        }
    }
    row.outputs.iter_mut().for_each(|own| own.value.elements.clear());
    Trial::of_row(Kind::Execute, &row)
}

pub struct States {
    /// The instances of each form. A corpus's come first.
    forms: Vec<Vec<Row>>,
    seed: u64,
    pub budget: usize,
}

/// The rows that can be made of what llvm-mc decodes, each with the name of its form.
fn of_cpu(bench: &Bench, cpu: &Cpu, seed: u64, effort: usize) -> Result<Vec<(String, Row)>> {
    let host = &*bench.references[0].host;
    let mut names =
        ["llvm-mc".to_owned()].into_iter().chain((14..40).rev().map(|release| format!("llvm-mc-{release}")));
    let command = names.find(|name| host.find(name).is_some());
    let command = command.context("llvm-mc is needed to find a CPU's instructions; install it")?;
    let (driver, command) = (Some(llvm::DRIVER.name.into()), Some(command));
    let request =
        Request::new(Suite { kind: Some(Kind::Decode), driver, command, ..table::suite("", "") }, PathBuf::new());
    let mut decoder = Asker::new(Build { request: &request, host }, &cpu.decoded_as(), host.jobs())?;
    discover::prepare(&mut decoder, cpu.family)?;
    let mut survey = Survey::new(decoder, "", Vec::new())?;
    discover::discover(&mut survey, &mut Known::default(), cpu.family, effort, seed)?;
    let mut texts: Vec<&str> =
        survey.probes.iter().filter_map(|probe| probe.text.as_deref()).filter(|own| is_sound(own)).collect();
    texts.sort_by_cached_key(|text| hash(text.as_bytes()));
    texts.dedup();
    let (mut taken, mut rows) = (HashMap::<String, usize>::new(), Vec::new());
    for text in texts {
        let form = cpu.form(text);
        let instances = taken.entry(form.clone()).or_default();
        if *instances < INSTANCES
            && let Some(row) = cpu.row(text)
        {
            *instances += 1;
            rows.push((form, row));
        }
    }
    // The assembler's bytes have no idle prefix or reserved bit, on which machines may differ.
    let mut assembled = assemble(&survey.asker, rows.iter().map(|(_, row)| row.asm.as_str()))?.into_iter();
    rows.iter_mut().for_each(|(_, row)| row.bytes = assembled.next().flatten().map(Encoding::from_bytes));
    rows.retain(|(_, row)| row.bytes.is_some());
    Ok(rows)
}

impl States {
    /// Takes a corpus's rows, and adds a CPU's instructions where the variant is a CPU's.
    pub fn discover(bench: &Bench, corpus: Vec<Row>, seed: u64, budget: Option<usize>) -> Result<Self> {
        let mut rows: Vec<(String, Row)> = corpus
            .into_iter()
            .filter(|row| !row.reject && !row.outputs.is_empty())
            .map(|row| (row.asm.clone(), row))
            .collect();
        if let Some(cpu) = Cpu::of(bench.family, &bench.variant) {
            rows.extend(of_cpu(bench, &cpu, seed, budget.map_or(EFFORT, |own| (100 * own).clamp(20_000, EFFORT)))?);
        }
        ensure!(
            !rows.is_empty(),
            "instructions can be made up only for x86, Arm and RISC-V; for variant {:?}, give the suite a corpus",
            bench.variant
        );
        let (mut places, mut forms) = (HashMap::new(), Vec::<Vec<Row>>::new());
        for (form, row) in rows {
            let place = *places.entry(form).or_insert(forms.len());
            forms.resize_with(forms.len().max(place + 1), Vec::new);
            forms[place].push(row);
        }
        let budget = budget.unwrap_or(USUAL_IN_ALL.min(USUAL_PER_FORM * forms.len()));
        Ok(Self { forms, seed, budget })
    }

    /// A form's states depend on no other form's.
    fn draw(&self, instances: &[Row], count: usize, step: usize) -> Vec<Trial> {
        let mut random =
            fastrand::Rng::with_seed(self.seed ^ hash(instances[0].asm.as_bytes()).wrapping_add(step as u64));
        (0..count).map(|_| state(&instances[random.usize(..instances.len())], &mut random)).collect()
    }

    /// How many states the first sample has of each form, and in all.
    fn sampled(&self) -> (usize, usize) {
        let most = self.budget.div_ceil(3);
        let each = (most / self.forms.len()).clamp(1, SAMPLED);
        (each, most.min(each * self.forms.len()))
    }

    pub fn sample(&self) -> Vec<Trial> {
        let (each, all) = self.sampled();
        self.forms.iter().flat_map(|instances| self.draw(instances, each, STEPS)).take(all).collect()
    }

    /// More states for the wanted opcodes. Where `sample` has been judged, they are of the forms that both tools ran.
    pub fn deepen(&self, step: usize, sample: &[Trial], is_wanted: &dyn Fn(&str) -> bool) -> Option<Vec<Trial>> {
        let (each, sampled) = self.sampled();
        let ran = |own: &[Trial]| own.iter().any(|trial| !matches!(trial.verdict, Verdict::Void | Verdict::Lacking));
        let was_run = sample.chunks(each).map(ran).chain(std::iter::repeat(sample.is_empty()));
        let forms = self
            .forms
            .iter()
            .zip(was_run)
            .filter(|(own, ran)| *ran && is_wanted(Trial::of_row(Kind::Execute, &own[0]).opcode()));
        let forms: Vec<&Vec<Row>> = forms.map(|(own, _)| own).collect();
        let share = (self.budget - sampled) / STEPS;
        let states = forms.iter().flat_map(|instances| self.draw(instances, share.div_ceil(forms.len()), step));
        (step < STEPS).then(|| states.take(share).collect())
    }
}
