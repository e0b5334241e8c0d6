//! A test's `pipeline.yaml`: its buffers as bytes, and the results to compare.

use std::collections::BTreeMap;

use opwatch_model::base::text::thousands;
use opwatch_model::isa::value::{Expectation, Rule, Scalar};
use serde_json::Value;

use crate::base::row::LineError;
use crate::base::yaml::plain_yaml;

/// For all the buffers of a file, and all the elements that its results compare.
const BUFFER_BYTES: usize = 64 << 20;
const COMPARED_ELEMENTS: usize = 4 << 20;

pub struct Buffer {
    pub scalar: Scalar,
    pub bytes: Vec<u8>,
}

/// One comparison that the file asks for.
pub struct Wanted {
    pub name: String,
    pub line: u32,
    /// The buffer that the shader fills.
    pub actual: String,
    pub expectation: Expectation,
}

pub struct Pipeline {
    /// As the runner takes it.
    pub json: Value,
    pub buffers: BTreeMap<String, Buffer>,
    pub results: Vec<Wanted>,
}

fn scalar_of(format: &str) -> Option<Scalar> {
    let (letters, bits) = format.split_at(format.find(|c: char| c.is_ascii_digit()).unwrap_or(format.len()));
    match letters {
        "Bool" => Some(Scalar::U32),
        "Hex" | "UInt" => format!("u{bits}").parse().ok(),
        "Int" => format!("i{bits}").parse().ok(),
        "Float" | "Depth" => format!("f{bits}").parse().ok(),
        _ => None,
    }
}

/// A Float16 is written as its bits, and a wider float as a number.
pub fn element(scalar: Scalar, text: &str) -> Result<u128, String> {
    match scalar {
        Scalar::F32 | Scalar::F64 => scalar.parse_number(text).ok_or_else(|| format!("{text:?} is no number")),
        Scalar::F16 => Scalar::U16.parse(text),
        _ => scalar.parse(text),
    }
}

/// `room` is what the buffers before it have left of their limit.
fn read_buffer(fields: &Value, room: usize) -> Result<Buffer, String> {
    let text = |key: &str| fields[key].as_str();
    let scalar =
        text("Format").and_then(scalar_of).ok_or_else(|| format!("the Format {} is unknown", fields["Format"]))?;
    let number = |key| text(key).map(|digits| Scalar::U32.parse(digits).map(|size| size as usize)).transpose();
    if let Some(size) = number("FillSize")?.or(number("ZeroInitSize")?).filter(|&size| size > 0) {
        let (fill, copies) =
            (scalar.to_bytes(element(scalar, text("FillValue").unwrap_or("0"))?), number("ArraySize")?.unwrap_or(1));
        if size.saturating_mul(copies) > room {
            return Err(format!("it takes the buffers over the limit of {} MiB", BUFFER_BYTES >> 20));
        }
        return Ok(Buffer { scalar, bytes: fill.into_iter().cycle().take(size).collect::<Vec<u8>>().repeat(copies) });
    }
    let items = fields["Data"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(|item| item.as_array().map_or(std::slice::from_ref(item), Vec::as_slice));
    let bytes: Vec<Vec<u8>> = items
        .map(|item| element(scalar, item.as_str().unwrap_or_default()).map(|bits| scalar.to_bytes(bits)))
        .collect::<Result<_, _>>()?;
    Ok(Buffer { scalar, bytes: bytes.concat() })
}

fn read_result(
    fields: &Value,
    buffers: &BTreeMap<String, Buffer>,
    room: usize,
) -> Result<(String, Expectation), String> {
    let text = |key: &str| fields[key].as_str().ok_or_else(|| format!("it has no {key}"));
    let buffer = |key| buffers.get(text(key)?).ok_or_else(|| format!("there is no buffer {}", fields[key]));
    let number = |key| text(key)?.parse::<f64>().map_err(|_| format!("{key} is no number"));
    let (expected, scalar) = (buffer("Expected")?, buffer("Actual")?.scalar);
    if expected.bytes.len() / expected.scalar.bytes() > room {
        return Err(format!("it takes the results over the limit of {} elements", thousands(COMPARED_ELEMENTS as u64)));
    }
    let rule = match text("Rule")? {
        "BufferExact" => Rule::Exact,
        _ if scalar != expected.scalar || !scalar.is_float() => {
            return Err("a float rule needs two buffers of one float format".into());
        }
        "BufferFloatULP" => Rule::Ulp {
            most: number("ULPT")? as u64,
            zero_tolerance: number("ZeroTolerance").ok().filter(|near| *near > 0.0),
        },
        "BufferFloatEpsilon" => Rule::Epsilon(number("Epsilon")?),
        other => return Err(format!("the rule {other} is not known here")),
    };
    let (scalar, flushable) = (expected.scalar, text("DenormMode").unwrap_or("Any") == "Any");
    let element = |bits| Some(bits).filter(|&bits| rule == Rule::Exact || !scalar.float(bits).is_nan());
    let elements = scalar.elements(&expected.bytes).into_iter().map(element).collect();
    Ok((text("Actual")?.to_owned(), Expectation { scalar, elements, rule, flushable }))
}

/// `first` is the number of the YAML's first line in its file.
pub fn read(yaml: &str, first: u32) -> Result<Pipeline, LineError> {
    let mut json =
        plain_yaml(yaml).map_err(|LineError(line, cause)| LineError(first + line.saturating_sub(1), cause))?;
    let mut lines = BTreeMap::new();
    for (line, number) in yaml.lines().zip(first..) {
        for (key, (_, rest)) in ["Name:", "Result:"].into_iter().filter_map(|key| Some((key, line.split_once(key)?))) {
            lines.entry((key, rest.split([',', '#', '}']).next().unwrap_or_default().trim())).or_insert(number);
        }
    }
    let line_of = |key: &str, name: &str| lines.get(&(key, name)).copied().unwrap_or(first);
    let (mut buffers, mut room) = (BTreeMap::new(), BUFFER_BYTES);
    for fields in json.get_mut("Buffers").and_then(Value::as_array_mut).into_iter().flatten() {
        let name = fields["Name"].as_str().unwrap_or_default().to_owned();
        let buffer = read_buffer(fields, room)
            .map_err(|cause| LineError(line_of("Name:", &name), format!("buffer {name}: {cause}")))?;
        room = room.saturating_sub(buffer.bytes.len());
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|key, _| !["Data", "FillSize", "FillValue", "ZeroInitSize"].contains(&key.as_str()));
            fields.insert("Bytes".into(), hex::encode(&buffer.bytes).into());
        }
        buffers.insert(name, buffer);
    }
    let mut room = COMPARED_ELEMENTS;
    let result = |fields: &Value| {
        let name = fields["Result"].as_str().unwrap_or_default().to_owned();
        let line = line_of("Result:", &name);
        let (actual, expectation) =
            read_result(fields, &buffers, room).map_err(|cause| LineError(line, format!("result {name}: {cause}")))?;
        room -= expectation.elements.len();
        Ok(Wanted { name, line, actual, expectation })
    };
    let results = json["Results"].as_array().into_iter().flatten().map(result).collect::<Result<_, _>>()?;
    Ok(Pipeline { json, buffers, results })
}

#[cfg(test)]
mod tests {
    use super::*;

    const YAML: &str = "---\nBuffers:\n  - Name: Out\n    Format: Float32\n    FillSize: 8\n  - Name: Want\n    Format: Float32\n    Data: [ -0, -nan, ]\n\
                        Results:\n  - Result: T\n    Rule: BufferFloatULP\n    ULPT: 2\n    Actual: Out\n    Expected: Want\n...\n";

    #[test]
    fn scalars_are_read_as_their_format_says() {
        let pipeline = read(YAML, 10).unwrap();
        assert_eq!(
            (pipeline.results[0].line, &pipeline.results[0].expectation.elements[..]),
            (19, &[Some(0x8000_0000), None][..])
        );
        assert_eq!(pipeline.json["Buffers"][0]["Bytes"], "0000000000000000");
        let LineError(line, cause) =
            read(&YAML.replace("Float32\n    Data: [ -0", "Int16\n    Data: [ 70000"), 10).err().unwrap();
        assert_eq!((line, &*cause), (15, "buffer Want: 70000 doesn't fit in i16"));
    }

    #[test]
    fn a_small_file_cannot_ask_for_much_memory() {
        let buffer = |size: u32| format!("- {{ Name: B, Format: Float32, FillSize: {size} }}\n");
        let result = "- { Result: R, Rule: BufferExact, Actual: B, Expected: B }\n";
        for (yaml, limit) in [
            (format!("Buffers:\n{}{}", buffer(4), buffer(64 << 20)), "limit of 64 MiB"),
            (format!("Buffers:\n{}Results:\n{}", buffer(1 << 20), result.repeat(1000)), "limit of 4,194,304 elements"),
            ("- ".repeat(100_000), "limit of 32 deep"),
            ("a: &a 1\nb: *a".into(), "aliases"),
        ] {
            assert!(read(&yaml, 1).is_err_and(|LineError(_, cause)| cause.contains(limit)), "{limit}");
        }
    }
}
