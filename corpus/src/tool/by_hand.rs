//! The pieces of the shell commands with which a person can ask a tool about one row.

use super::driver::{Batch, Direction, bytes_of};

pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

pub fn words(flags: &[String]) -> String {
    flags.iter().map(|flag| format!(" {}", quoted(flag))).collect()
}

/// Prints some lines.
pub fn echo(text: &str) -> String {
    format!("printf '%s\\n'{}", words(&text.lines().map(str::to_owned).collect::<Vec<_>>()))
}

/// Writes the row's bytes to `case.bin`.
pub fn write_bytes(batch: Batch) -> String {
    format!(
        "printf '{}' > case.bin",
        bytes_of(batch.rows[0]).iter().map(|byte| format!("\\{byte:03o}")).collect::<String>()
    )
}

/// The row as a line of text or hex.
pub fn input(batch: Batch) -> String {
    if batch.direction == Direction::Encode { batch.rows[0].asm.clone() } else { hex::encode(bytes_of(batch.rows[0])) }
}

/// A suite's command, with its placeholders filled in.
pub fn filled(command: &str, batch: Batch) -> String {
    let (row, variant) = (batch.rows[0], batch.variant.to_owned());
    let values = [
        ("asm", row.asm.clone()),
        ("bytes", hex::encode(bytes_of(row))),
        ("variant", variant),
        ("address", "0".into()),
    ];
    values.iter().fold(command.to_owned(), |command, (name, value)| {
        super::driver::substitute(&command, &format!("{{{name}}}"), &quoted(value))
    })
}
