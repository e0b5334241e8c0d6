//! An opwatch adapter for a library that simulates: a JSON request in, a JSON reply out.
//! The case's variant is in the environment variable `OPWATCH_VARIANT`.

use std::collections::BTreeMap;
use std::error::Error;

#[derive(Default)]
pub struct Case {
    /// The instruction. Each is empty unless the case gives it.
    pub text: String,
    pub bytes: Vec<u8>,
    /// Registers of any width, with the lowest byte first. An output that is never set is left out.
    pub inputs: BTreeMap<String, Vec<u8>>,
    pub outputs: BTreeMap<String, Vec<u8>>,
    /// Starts with every byte that the case names as `[0xADDR]`, and answers the outputs of such names.
    pub memory: BTreeMap<u64, u8>,
    /// The inputs and outputs named `port[0xADDR]`.
    pub ports_in: BTreeMap<u64, u64>,
    pub ports_out: BTreeMap<u64, u64>,
}

/// A register, byte or port that the case lacks reads as 0.
impl Case {
    pub fn get(&self, name: &str) -> u64 {
        self.inputs.get(name).map_or(0, |bytes| number(bytes))
    }
    pub fn put(&mut self, name: &str, value: u64) {
        self.outputs.insert(name.to_owned(), value.to_le_bytes().to_vec());
    }
    pub fn peek(&self, address: u64) -> u8 {
        self.memory.get(&address).copied().unwrap_or(0)
    }
    pub fn poke(&mut self, address: u64, byte: u8) {
        self.memory.insert(address, byte);
    }
    pub fn port_in(&self, port: u64) -> u64 {
        self.ports_in.get(&port).copied().unwrap_or(0)
    }
    pub fn port_out(&mut self, port: u64, value: u64) {
        self.ports_out.insert(port, value);
    }
}

// FILL IN
/// Resets the CPU, gets its registers, runs one instruction and puts them. If it traps, return why.
fn step_one(case: &mut Case) -> Result<(), Box<dyn Error>> {
    let _ = case;
    eprintln!("fill in step_one() in step.rs to call your library");
    std::process::exit(69)
}
// END

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |value, &byte| (value << 8) | u64::from(byte))
}

fn address(name: &str, prefix: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_prefix(prefix)?.strip_suffix(']')?, 16).ok()
}

fn unhex(hex: &str) -> Option<Vec<u8>> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
}

/// Reads the rest of a JSON string, after its opening quote.
fn unquote(chars: &mut std::str::Chars) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match chars.next()? {
            '"' => return Some(text),
            '\\' => match chars.next()? {
                'u' => char::from_u32(u32::from_str_radix(&chars.take(4).collect::<String>(), 16).ok()?)?,
                c => "bfnrt".find(c).map_or(c, |at| b"\x08\x0c\n\r\t"[at].into()),
            },
            c => c,
        });
    }
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " "))
}

/// Returns `None` if the request is malformed.
fn answer(line: &str) -> Option<String> {
    let (mut case, mut wanted, mut chars) = (Case::default(), Vec::new(), line.chars());
    let (mut id, mut key, mut name, mut value, mut size) = (String::new(), String::new(), None, None, 0);
    while let Some(c) = chars.next() {
        match c {
            '"' => match (unquote(&mut chars)?, key.as_str()) {
                (string, _) if chars.as_str().trim_start().starts_with(':') => key = string,
                (string, "name") => name = Some(string),
                (string, "value") => value = Some(unhex(&string)?),
                (string, "asm") => case.text = string,
                (string, "bytes") => case.bytes = unhex(&string)?,
                _ => {}
            },
            '0'..='9' if key == "id" => id.push(c),
            '0'..='9' if key == "size" => size = 10 * size + u64::from(c.to_digit(10)?),
            '}' => match (name.take(), value.take()) {
                (Some(name), Some(bytes)) => {
                    if let Some(start) = address(&name, "[0x") {
                        case.memory.extend(bytes.iter().zip(0..).map(|(&byte, i)| (start.wrapping_add(i), byte)));
                    }
                    case.ports_in.extend(address(&name, "port[0x").map(|port| (port, number(&bytes))));
                    case.inputs.insert(name, bytes);
                }
                (Some(name), None) => wanted.push((name, std::mem::take(&mut size))),
                _ => {}
            },
            _ => {}
        }
    }
    let cells = |name: &str, size: u64| address(name, "[0x").map(|start| (0..size).map(move |i| start.wrapping_add(i)));
    for at in wanted.iter().filter_map(|(name, size)| cells(name, *size)).flatten() {
        case.memory.entry(at).or_insert(0);
    }
    if let Err(error) = step_one(&mut case) {
        return Some(format!("{{\"id\":{id},\"error\":{}}}", quote(&error.to_string())));
    }
    let output = |(name, size): &(String, u64)| {
        let bytes = match (cells(name, *size), address(name, "port[0x")) {
            (Some(cells), _) => cells.map(|at| case.peek(at)).collect(),
            (_, Some(port)) => case.ports_out.get(&port)?.to_le_bytes().to_vec(),
            _ => case.outputs.get(name)?.clone(),
        };
        let digits = bytes.iter().take(*size as usize).flat_map(|byte| [byte >> 4, byte & 15]);
        let hex: String = digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect();
        Some(format!("{}:\"{hex}\"", quote(name)))
    };
    Some(format!("{{\"id\":{id},\"outputs\":{{{}}}}}", wanted.iter().filter_map(output).collect::<Vec<_>>().join(",")))
}

fn main() -> Result<(), Box<dyn Error>> {
    for line in std::io::stdin().lines() {
        // Rust flushes standard output at the end of each line.
        println!("{}", answer(&line?).ok_or("the request is malformed")?);
    }
    Ok(())
}
