//! Judging text that the reference can't assemble, by how the tool's operands follow the reference's elsewhere.
//!
//! A form is the instructions for which each tool prints one mnemonic and one frame. Each of the reference's values
//! is paired with the tool's that changes with it. Text is wrong if it breaks that pairing, or if the tool prints
//! it for two instructions that the reference tells apart.

use std::collections::{BTreeMap, HashMap, HashSet};

use opwatch_model::Difference;
use opwatch_model::isa::instruction::parts;
use opwatch_model::isa::target::Family;

use super::effect::{self, Effect};
use super::pairing::{Fit, Names, Pair, Pairing};
use super::spelling::{Spelling, Value, bare};
use super::trial::{Proof, Trial, Verdict};
use super::undefined;

/// How many agreeing trials of each opcode are learned from, if it has an open one and if not.
const WITNESSES: [usize; 2] = [4000, 48];

/// Mnemonics and frames: the reference's, and then the tool's.
type Form<'a> = [&'a str; 4];

fn form(Pair { right, given, .. }: &Pair) -> Form<'_> {
    [&right.head, &right.frame, &given.head, &given.frame]
}

fn open_text(trial: &Trial) -> Option<&str> {
    if let Verdict::Open { text, .. } = &trial.verdict { Some(text) } else { None }
}

/// Whether a tool prints the address that an x86 operand reaches from `rip`, where the reference has the distance.
fn is_target(trial: &Trial, right: &Value, given: &Value) -> bool {
    let (Value::Number(distance), Value::Number(address)) = (right, given) else { return false };
    let is_relative = trial.text.contains("rip") || trial.text.contains("eip");
    is_relative && (distance + trial.bytes.len() as i128) as u32 == *address as u32
}

/// The open trials, and enough of the agreeing ones to learn from.
fn pairs(trials: &[Trial]) -> Vec<Pair> {
    let opcode = |at: usize| parts(&trials[at].text).opcode;
    let doubted: HashSet<&str> = (0..trials.len()).filter(|&at| open_text(&trials[at]).is_some()).map(opcode).collect();
    let (mut taken, mut pairs) = (HashMap::<&str, usize>::new(), Vec::new());
    for (at, trial) in trials.iter().enumerate().filter(|_| !doubted.is_empty()) {
        let mut is_witness = || {
            let taken = taken.entry(opcode(at)).or_default();
            *taken += 1;
            *taken <= WITNESSES[usize::from(!doubted.contains(opcode(at)))]
        };
        let given = open_text(trial)
            .or_else(|| (trial.verdict == Verdict::Agrees && is_witness()).then(|| bare(trial.observed())));
        pairs.extend(given.map(|given| Pair {
            at,
            right: Spelling::new(bare(&trial.text)),
            given: Spelling::new(given),
        }));
    }
    pairs
}

struct Dialect<'a> {
    family: Family,
    trials: &'a [Trial],
    names: Names<'a>,
    pairings: BTreeMap<Form<'a>, Pairing>,
    /// For two frames, how many mnemonics have each order of values.
    orders: HashMap<[&'a str; 2], BTreeMap<Vec<Option<usize>>, usize>>,
    by_text: HashMap<&'a Spelling, Vec<&'a Pair>>,
}

impl<'a> Dialect<'a> {
    fn learn(family: Family, trials: &'a [Trial], pairs: &'a [Pair]) -> Self {
        let (mut forms, mut by_text) = (BTreeMap::<Form, Vec<&Pair>>::new(), HashMap::<_, Vec<_>>::new());
        for pair in pairs {
            forms.entry(form(pair)).or_default().push(pair);
            by_text.entry(&pair.given).or_default().push(pair);
        }
        let names = Names::learn(forms.values().map(Vec::as_slice));
        let pairings: BTreeMap<Form, Pairing> =
            forms.iter().map(|(form, own)| (*form, Pairing::learn(own, &names))).collect();
        let mut orders: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for (form, pairing) in pairings.iter().filter(|(form, own)| form[0] == form[2] && own.is_whole()) {
            *orders.entry([form[1], form[3]]).or_default().entry(pairing.sources.clone()).or_default() += 1;
        }
        Self { family, trials, names, pairings, orders, by_text }
    }

    /// The order of values that nearly all mnemonics with these frames have.
    fn usual_order(&self, form: Form<'a>) -> Option<&Vec<Option<usize>>> {
        let orders = self.orders.get(&[form[1], form[3]])?;
        let all: usize = orders.values().sum();
        orders.iter().find(|(_, own)| **own >= 3 && 5 * **own >= 4 * all).map(|(order, _)| order)
    }

    fn fit(&self, pair: &'a Pair) -> Fit {
        let (form, own) = (form(pair), &self.pairings[&form(pair)]);
        // A form whose every value is wrong shows no pairing of its own.
        let usual = self.usual_order(form).filter(|order| form[0] == form[2] && **order != own.sources);
        match usual.map(|order| own.with_order(order).fit(pair, &self.names)) {
            Some(fit @ (Fit::Follows | Fit::Breaks { .. })) => fit,
            _ => own.fit(pair, &self.names),
        }
    }

    /// Another instruction for which the tool prints the same.
    fn twin(&self, pair: &Pair) -> Option<&'a Trial> {
        let is_usual = |trial: &Trial| !matches!(trial.verdict, Verdict::Open { is_usual: false, .. });
        let (own, others) =
            (&self.trials[pair.at], self.by_text[&pair.given].iter().filter(|other| other.right != pair.right));
        let differs =
            |other: &&Trial| effect::compare(self.family, bare(&own.text), bare(&other.text)) == Effect::Other;
        others.map(|other| &self.trials[other.at]).filter(|other| is_usual(other)).take(8).find(differs)
    }

    /// Whether the tool's mnemonic is one that it rightly prints for another instruction with these frames.
    fn is_misnamed(&self, pair: &'a Pair) -> bool {
        let [head, frame, own_head, own_frame] = form(pair);
        let text = bare(&self.trials[pair.at].text).to_lowercase();
        self.family != Family::X86
            && pair.right.values.len() == pair.given.values.len()
            && self.pairings.contains_key(&[own_head, frame, own_head, own_frame])
            && effect::compare(self.family, &text, &text.replacen(head, own_head, 1)) == Effect::Other
    }

    fn verdict(&self, pair: &'a Pair, is_usual: bool) -> Verdict {
        let (trial, fit, same_head) = (&self.trials[pair.at], self.fit(pair), pair.right.head == pair.given.head);
        let wrong = |note: String| Proof::new(Difference::WrongText, note);
        match fit {
            Fit::Follows if same_head => Verdict::Agrees,
            Fit::Breaks { place, given }
                if undefined::is_resized(self.family, &pair.right.values[place], &pair.given.values[given]) =>
            {
                Verdict::Unproven("the tools give a register different widths".into())
            }
            Fit::Breaks { place, given } if is_target(trial, &pair.right.values[place], &pair.given.values[given]) => {
                Verdict::Agrees
            }
            Fit::Breaks { place, given } if is_usual && same_head => {
                let (right, given) = (&pair.right.values[place], &pair.given.values[given]);
                let note = format!("it has “{given}” where its other instructions have what stands for “{right}”");
                wrong(note).at(&pair.right, place, Some(given)).into()
            }
            Fit::Follows if is_usual && self.is_misnamed(pair) => {
                let note = format!("“{}” is the tool's name for another instruction too", pair.given.head);
                wrong(note).between(&pair.right.head, &pair.given.head).into()
            }
            _ if is_usual && let Some(twin) = self.twin(pair) => {
                let note =
                    format!("the tool prints the same for {}, which is “{}”", hex::encode(&twin.bytes), twin.text);
                let proof = wrong(note).between(bare(&trial.text), bare(&twin.text));
                Proof { change: "left out".into(), ..proof }.into()
            }
            Fit::Omits if same_head => Verdict::Agrees,
            _ if !same_head => {
                Verdict::Unproven("the reference can't assemble the text, and has another mnemonic".into())
            }
            _ => Verdict::Unproven("the reference can't assemble the text, and its operands follow no pattern".into()),
        }
    }
}

/// Gives every open trial its verdict.
pub fn settle(family: Family, trials: &mut [Trial]) {
    let pairs = pairs(trials);
    let dialect = Dialect::learn(family, trials, &pairs);
    let verdicts = pairs.iter().filter_map(|pair| match trials[pair.at].verdict {
        Verdict::Open { is_usual, .. } => Some((pair.at, dialect.verdict(pair, is_usual))),
        _ => None,
    });
    let verdicts: Vec<(usize, Verdict)> = verdicts.collect();
    verdicts.into_iter().for_each(|(at, verdict)| trials[at].verdict = verdict);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Six opcodes with every value of each operand, in a dialect that has other names in another order.
    /// Gives the opcodes that are called wrong, once `spoil` has edited the tool's texts.
    fn wrong(spoil: impl Fn(&str, [usize; 3], String) -> String) -> Vec<String> {
        let (mut random, mut trials) = (fastrand::Rng::with_seed(1), Vec::new());
        for (opcode, _) in
            ["add", "sub", "and", "or", "xor", "mul"].into_iter().flat_map(|own| (0..600).map(move |at| (own, at)))
        {
            let own @ [d, s, n] = [8, 8, 16].map(|values| random.usize(..values));
            let name = |at: usize| char::from(b'a' + at as u8);
            let text = spoil(opcode, own, format!("{opcode} ${n:#x}, %{}x, %{}x", name(s), name(d)));
            let verdict = Verdict::Open { text, is_usual: true };
            trials.push(Trial { verdict, ..Trial::new(Vec::new(), format!("{opcode} r{d}, r{s}, #{n}")) });
        }
        settle(Family::Other, &mut trials);
        let mut wrong: Vec<String> =
            trials.iter().filter(|own| own.proof().is_some()).map(|own| own.opcode().to_owned()).collect();
        assert!(!wrong.is_empty() || trials.iter().all(|own| own.verdict == Verdict::Agrees));
        wrong.dedup();
        wrong
    }

    #[test]
    fn an_address_may_stand_for_a_distance_from_rip() {
        let trial = Trial::new(vec![0; 6], "add ch, byte ptr [rip - 8]".into());
        let reaches = |address| is_target(&trial, &Value::Number(-8), &Value::Number(address));
        assert_eq!([0xffff_ffff_ffff_fffe, -2, -3].map(reaches), [true, true, false]);
    }

    #[test]
    fn a_dialect_agrees_and_each_break_of_its_pattern_is_found() {
        assert!(wrong(|_, _, text| text).is_empty());
        type Fault = fn([usize; 3], String) -> String;
        let faults: [Fault; 6] = [
            |[d, ..], text| if d == 3 { text.replace("dx", "ex") } else { text },
            |[.., n], text| text.replace(&format!("{n:#x}"), &format!("{:#x}", n & !4)),
            |[.., n], text| text.replace(&format!("{n:#x}"), &format!("{:#x}", n + 16)),
            |_, text| text.rsplit_once(',').unwrap().0.to_owned(),
            |_, text| text.replace("sub", "add"),
            |_, text| {
                let operands: Vec<&str> = text.split(", ").collect();
                [operands[0], operands[2], operands[1]].join(", ")
            },
        ];
        for (at, fault) in faults.into_iter().enumerate() {
            assert_eq!(
                wrong(|opcode, values, text| if opcode == "sub" { fault(values, text) } else { text }),
                ["sub"],
                "{at}"
            );
        }
    }
}
