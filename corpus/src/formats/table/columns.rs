//! What the fields of a table's record mean.

use std::borrow::Cow;
use std::sync::LazyLock;

use opwatch_model::Kind;
use opwatch_model::base::text;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{normalise, normalise_lines, split_extras};
use opwatch_model::isa::target::Isa;
use opwatch_model::isa::value::{Assignment, Rule};
use regex::Regex;

use crate::base::pattern::regex;
use crate::base::row::Row;
use crate::formats::descriptor::Source;

const KNOWN: [&str; 8] = ["asm", "bytes", "variant", "error", "opcode", "address", "inputs", "outputs"];

/// The usual names of a column for people.
const NOTES: [&str; 7] = ["note", "notes", "comment", "comments", "description", "remark", "remarks"];

static OPERAND: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^(?:[#$%\[(-]\S*|0x[0-9a-f]+|\d+h?|[a-z]{1,3}\d+|[er]?(?:[a-d][xlh]|[sd]i|[sb]p))$"));

pub struct Columns<'a> {
    names: &'a [String],
    /// Where each of [`KNOWN`] is.
    places: [Option<usize>; KNOWN.len()],
    delimiter: char,
    source: Source<'a>,
    to_record: bool,
}

impl<'a> Columns<'a> {
    pub fn new(names: &'a [String], delimiter: u8, source: Source<'a>, to_record: bool) -> Result<Self, String> {
        if let Some(name) = KNOWN.iter().find(|known| names.iter().filter(|name| name == known).count() > 1) {
            return Err(format!("two columns are named `{name}`"));
        }
        let places = KNOWN.map(|known| names.iter().position(|name| name == known));
        let ([asm, bytes, _, error, .., outputs], kind) = (places, source.kind);
        // Where the answers' column is missing, another column may be that one under a wrong name.
        let unknown =
            names.iter().find(|name| !name.is_empty() && ![&KNOWN[..], &NOTES].concat().contains(&name.as_str()));
        let needs = format!("kind `{kind}` needs the columns `asm` and `bytes`");
        match (kind, asm, bytes, unknown) {
            (Kind::Encode, None, ..) | (Kind::Decode, _, None, _) => Err(needs),
            (Kind::Encode, _, None, Some(name)) | (Kind::Decode, None, _, Some(name)) => Err(format!(
                "{needs}; if the table gives inputs alone, remove the column {:?} or name it `note`",
                text::clip(name, 60)
            )),
            (Kind::Execute, ..) if outputs.or(error).is_none() && !source.rejects => {
                Err("kind `execute` needs the column `outputs`".into())
            }
            _ => Ok(Self { names, places, delimiter: delimiter.into(), source, to_record }),
        }
    }

    /// Whether a line of a quoted field would be a row by itself.
    fn is_like_a_row(&self, line: &str) -> bool {
        let bytes = self.places[1].and_then(|at| line.split(self.delimiter).nth(at));
        line.split(self.delimiter).count() >= self.names.len().max(2)
            && bytes.is_none_or(|own| Encoding::parse(own).is_some())
    }

    /// Whether a comma of the instruction has pushed the fields after it along, into a column that was left off.
    fn is_shifted(&self, fields: &[Cow<str>]) -> bool {
        let ([Some(asm), bytes, ..], last) = (self.places, self.names.len() - 1) else { return false };
        let Some(spilt) = fields.get(last).map(|field| field.trim()).filter(|_| fields[asm].trim().contains(' '))
        else {
            return false;
        };
        let is_note = NOTES.contains(&self.names[last].as_str());
        match bytes.filter(|&bytes| bytes > asm) {
            Some(bytes) => {
                let is_variant = self.names[last] == "variant" && spilt.len() > 2 && spilt != "8086";
                bytes + 1 == last
                    && (is_note || is_variant)
                    && Encoding::parse(spilt).is_some()
                    && OPERAND.is_match(fields[bytes].trim())
            }
            None => asm + 1 == last && is_note && OPERAND.is_match(spilt),
        }
    }

    pub fn row(&self, fields: &[Cow<str>], has_quotes: bool) -> Result<Row, String> {
        const REMEDY: &str = "put quotes around a field that holds the separator";
        if fields.iter().skip(self.names.len()).any(|field| !field.trim().is_empty()) {
            return Err(format!("the row has {} fields and the header {}; {REMEDY}", fields.len(), self.names.len()));
        }
        if self.delimiter == ',' && !has_quotes && self.is_shifted(fields) {
            return Err(format!("the row's last field may belong to the one before it; {REMEDY}"));
        }
        let field = |at: Option<usize>| {
            let field = at.and_then(|at| fields.get(at)).map_or("", |field| field.trim());
            let in_backticks = field.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
            in_backticks.filter(|_| self.delimiter == '|').unwrap_or(field)
        };
        let [asm, bytes, variant, error, opcode, address, inputs, outputs] = self.places.map(field);
        if bytes.contains('\n')
            || asm.rsplit_once('\n').is_some_and(|(first, _)| first.lines().any(|line| self.is_like_a_row(line)))
        {
            return Err(
                "an instruction spans lines that read like rows; close the quote, or separate the columns with tabs"
                    .into(),
            );
        }
        let kind = self.source.kind;
        let [variant, error, opcode] = [variant, error, opcode].map(normalise);
        let mut row = Row { asm: normalise_lines(asm), variant, error, opcode, ..Row::default() };
        if kind == Kind::Decode && row.asm.contains('\n') {
            row.asm = row.asm.replace('\n', "; ");
        }
        if !bytes.is_empty() {
            let (digits, relocations) = split_extras(bytes);
            let has_words = digits.contains(['x', 'X', ' ']);
            let isa = if has_words {
                Isa::of(if row.variant.is_empty() { self.source.variant } else { &row.variant })
            } else {
                Isa::default()
            };
            let not_hex = || format!("`bytes` must be pairs of hex digits, not {:?}", text::clip(bytes, 60));
            (row.bytes, row.relocations) =
                (Some(Encoding::parse_for(digits, isa).ok_or_else(not_hex)?), normalise(relocations));
        }
        if !address.is_empty() && kind == Kind::Execute {
            return Err("a simulator chooses the address itself; leave `address` empty".into());
        } else if !address.is_empty() {
            let digits = address.trim_start_matches("0x").trim_start_matches("0X").trim_end_matches([':', 'h']);
            let not_hex = |_| format!("`address` must be a number in hex, not {:?}", text::clip(address, 60));
            (row.address, row.placed) = (u64::from_str_radix(digits, 16).map_err(not_hex)?, true);
        }
        let answer = match kind {
            Kind::Decode => asm,
            Kind::Execute => outputs,
            _ => bytes,
        };
        row.reject = self.source.rejects || !row.error.is_empty() && answer.is_empty();
        if kind == Kind::Execute {
            (row.inputs, row.outputs) = read_values(inputs, outputs, self.to_record)?;
        }
        match (row.asm.is_empty(), row.bytes.is_none()) {
            (true, true) => Err("`asm` and `bytes` are both empty".into()),
            (true, false) if kind == Kind::Encode => Err("`asm` is empty".into()),
            (false, true) if kind == Kind::Decode => Err("`bytes` is empty".into()),
            _ if kind == Kind::Execute && row.outputs.is_empty() && !row.reject => Err("`outputs` is empty".into()),
            _ => Ok(row),
        }
    }
}

fn read_values(inputs: &str, outputs: &str, to_record: bool) -> Result<(Vec<Assignment>, Vec<Assignment>), String> {
    let (inputs, outputs) = (Assignment::parse_all(inputs)?, Assignment::parse_all(outputs)?);
    if let Some(odd) = inputs.iter().find(|input| input.value.elements.is_empty() || input.value.rule != Rule::Exact) {
        return Err(format!("the input `{}` needs a value, and takes no rule", odd.name));
    }
    let is_open = |output: &&Assignment| output.value.elements.is_empty();
    match outputs.iter().find(is_open).filter(|_| !to_record && !outputs.iter().all(|output| is_open(&output))) {
        Some(open) => Err(format!("the output `{}` has no value yet; `opwatch record` fills it in", open.name)),
        None => Ok((inputs, outputs)),
    }
}
