//! Format `steps`: JSON lists of a CPU's state before and after one instruction, as SingleStepTests has them.

use std::fmt;

use opwatch_model::Kind;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::value::{Assignment, Scalar};
use serde::Deserialize;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::descriptor::{FormatDescriptor, Method, Rows, Source, TakeRow};
use crate::base::row::{LineError, Row};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "steps",
    reads: |file| {
        let stem = file.stem.strip_suffix(".json").filter(|_| file.extension == "gz");
        stem.or((file.extension == "json").then_some(file.stem)).is_some_and(|stem| stem != "metadata")
    },
    options: &["ignore"],
    method: Method::Rows(Rows { kinds: &[Kind::Execute], usual_kind: Some(Kind::Execute), ..Rows::new(scan) }),
};

#[derive(Deserialize)]
struct Test {
    #[serde(default)]
    name: String,
    #[serde(default)]
    bytes: Vec<u8>,
    initial: State,
    #[serde(rename = "final")]
    after: State,
    /// Each with its address, its value and `r` or `w`.
    #[serde(default)]
    ports: Vec<(u64, u8, String)>,
}

/// Registers and memory.
struct State(Vec<Assignment>);

impl<'de> Deserialize<'de> for State {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut values = Vec::with_capacity(32);
        from.deserialize_map(Part { name: String::new(), values: &mut values })?;
        Ok(Self(values))
    }
}

/// A part of a state. Those in a group or a list are named after it, as `r0` is after the list `R`.
struct Part<'a> {
    name: String,
    values: &'a mut Vec<Assignment>,
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok())
}

fn cell(space: &str, address: u64, byte: u8) -> Assignment {
    Assignment::exactly(format!("{space}[{address:#x}]"), Scalar::U8, byte.into())
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("registers that hold whole numbers, and `ram`")
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.values.push(Assignment::exactly(self.name, Scalar::U64, value.into()));
        Ok(())
    }

    fn visit_i64<E: serde::de::Error>(self, value: i64) -> Result<(), E> {
        self.visit_u64(value as u64)
    }

    fn visit_bool<E: serde::de::Error>(self, value: bool) -> Result<(), E> {
        self.visit_u64(value.into())
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<(), E> {
        let wrong = || E::custom(format!("`{}` holds {text:?}, which is no number", self.name));
        let value = number(&text.into()).ok_or_else(wrong)?;
        self.visit_u64(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let mut at = 0;
        while list.next_element_seed(Part { name: format!("{}{at}", self.name), values: self.values })?.is_some() {
            at += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(mut key) = map.next_key::<String>()? {
            key.make_ascii_lowercase();
            match &*key {
                "ram" => {
                    for [address, byte] in map.next_value::<Vec<[Value; 2]>>()? {
                        let pair = number(&address).zip(number(&byte).and_then(|byte| u8::try_from(byte).ok()));
                        let wrong = || serde::de::Error::custom("`ram` takes pairs of an address and a byte");
                        self.values.push(pair.map(|(address, byte)| cell("", address, byte)).ok_or_else(wrong)?);
                    }
                }
                // The 8088's queue of fetched bytes belongs to its bus cycles, which are not compared.
                "queue" => drop(map.next_value::<IgnoredAny>()?),
                "regs" | "cpu" => map.next_value_seed(Part { name: self.name.clone(), values: self.values })?,
                _ if key.contains(|c: char| c.is_whitespace() || "=:".contains(c)) => {
                    return Err(serde::de::Error::custom(format!("{key:?} can't name a register")));
                }
                _ => {
                    let name = if self.name.is_empty() { key } else { format!("{}.{key}", self.name) };
                    map.next_value_seed(Part { name, values: self.values })?;
                }
            }
        }
        Ok(())
    }
}

/// Of values with one name, the last stands.
fn settled(mut values: Vec<Assignment>) -> Vec<Assignment> {
    values.reverse();
    values.sort_by(|a, b| a.name.cmp(&b.name));
    values.dedup_by(|a, b| a.name == b.name);
    values
}

fn row(Test { name, bytes, initial, after, ports }: Test, ignore: &[String]) -> Row {
    let moved = |way| ports.iter().filter(move |port| port.2 == way).map(|port| cell("port", port.0, port.1));
    // A register that the final state leaves out has kept its value.
    let kept =
        initial.0.iter().filter(|own| !own.name.starts_with('[') && after.0.iter().all(|new| new.name != own.name));
    let mut outputs: Vec<Assignment> = kept.cloned().collect();
    outputs.extend(after.0.into_iter().chain(moved("w")));
    outputs.retain(|own| ignore.iter().all(|name| !name.eq_ignore_ascii_case(&own.name)));
    let (mut inputs, bytes) = (initial.0, (!bytes.is_empty()).then(|| Encoding::from_bytes(bytes)));
    inputs.extend(moved("r"));
    Row { asm: name, bytes, inputs: settled(inputs), outputs: settled(outputs), ..Row::default() }
}

/// `ED B0.json.gz` tests the opcode `edb0`.
fn opcode_of(source: Source) -> String {
    let name = source.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let stem = name.strip_suffix(".gz").unwrap_or(&name).strip_suffix(".json").unwrap_or_default();
    stem.replace(' ', "")
}

pub fn scan(source: Source, take: TakeRow) -> Result<(), LineError> {
    let fault = |before: u32, error: serde_json::Error| {
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        LineError(
            before + error.line().max(1) as u32,
            format!("expected a JSON list of tests with `initial` and `final`: {cause}"),
        )
    };
    let tests: Vec<&RawValue> = serde_json::from_str(source.text).map_err(|error| fault(0, error))?;
    let (opcode, mut lines, mut counted) = (opcode_of(source), 0, 0);
    for (text, number) in tests.iter().map(|test| test.get()).zip(1..) {
        let start = text.as_ptr() as usize - source.text.as_ptr() as usize;
        lines += memchr::memchr_iter(b'\n', &source.text.as_bytes()[counted..start]).count() as u32;
        counted = start;
        let numbered = |LineError(line, cause)| LineError(line, format!("test {number}: {cause}"));
        let test = serde_json::from_str(text).map_err(|error| numbered(fault(lines, error)))?;
        let mut row = Row { line: lines + 1, opcode: opcode.clone(), ..row(test, source.ignore) };
        if row.outputs.is_empty() {
            return Err(numbered(LineError(row.line, "it has nothing to compare".into())));
        }
        if row.asm.is_empty() && row.bytes.is_none() {
            row.asm = format!("{opcode} {number}");
        }
        take(row)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evaluate::values::canonical;

    fn read(text: &str) -> Result<Vec<String>, LineError> {
        let (mut rows, ignore) = (Vec::new(), ["Q".to_owned()]);
        let source = Source { path: "v1/ED b0.json.gz".as_ref(), ignore: &ignore, ..Source::new(text, Kind::Execute) };
        scan(source, &mut |row| {
            rows.push(format!(
                "{} {}: {} -> {}",
                row.line,
                row.opcode,
                canonical(&row.inputs),
                canonical(&row.outputs)
            ));
            Ok(())
        })?;
        Ok(rows)
    }

    #[test]
    fn each_way_to_write_a_state_is_read() {
        let text = r#"[
            {"initial": {"A": 1, "q": 0, "ram": [[2, 3]]}, "final": {"A": 2, "q": 1, "ram": [[2, 4]]}, "ports": [[5, 6, "r"], [7, 8, "w"]]},
            {"initial": {"regs": {"ax": 1, "bx": 2}, "queue": [1]}, "final": {"regs": {"bx": 3}, "queue": []}, "cycles": [null]},
            {"initial": {"R": [1, 2], "cpu": {"c": "0x4"}}, "final": {"R": [1, 5], "fpu": {"on": true}}}]"#;
        assert_eq!(
            read(text).unwrap(),
            [
                "2 edb0: [0x2]:u8=3 a=1 port[0x5]:u8=6 q=0 -> [0x2]:u8=4 a=2 port[0x7]:u8=8",
                "3 edb0: ax=1 bx=2 -> ax=1 bx=3",
                "4 edb0: c=4 r0=1 r1=2 -> c=4 fpu.on=1 r0=1 r1=5",
            ]
        );
    }

    #[test]
    fn a_fault_is_named_with_its_line_and_test() {
        for (text, line, cause) in [
            ("{}", 1, "expected a JSON list"),
            (
                "[\n{\"initial\": {}}]",
                2,
                "test 1: expected a JSON list of tests with `initial` and `final`: missing field `final`",
            ),
            ("[{\"initial\": {\n\"ram\": [[1, 256]]}, \"final\": {}}]", 2, "pairs of an address and a byte"),
            ("[{\"initial\": {\"a\": \"x\"}, \"final\": {}}]", 1, "`a` holds \"x\""),
            ("[{\"initial\": {}, \"final\": {}}]", 1, "nothing to compare"),
        ] {
            let LineError(at, said) = read(text).unwrap_err();
            assert!(at == line && said.contains(cause), "{at}: {said}");
        }
    }
}
