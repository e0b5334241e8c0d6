//! An opwatch adapter for a library that encodes: a line of text in, a line of hex out.
//! The case's variant is in the environment variable `OPWATCH_VARIANT`.

use std::error::Error;

// FILL IN
/// Returns the encoding of `text`, or the reason for rejecting it.
fn encode_one(text: &str) -> Result<Vec<u8>, Box<dyn Error>> {
    let _ = text;
    eprintln!("fill in encode_one() in encoder.rs to call your library");
    std::process::exit(69)
}
// END

fn main() -> std::io::Result<()> {
    for line in std::io::stdin().lines() {
        let answer = match encode_one(&line?) {
            Ok(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            Err(error) => format!("error: {error}"),
        };
        // Rust flushes standard output at the end of each line.
        println!("{}", answer.replace(['\r', '\n'], " "));
    }
    Ok(())
}
