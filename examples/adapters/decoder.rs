//! An opwatch adapter for a library that decodes: a line of hex in, a line of text out.
//! The case's variant is in the environment variable `OPWATCH_VARIANT`.

use std::error::Error;

// FILL IN
/// Returns the text of one instruction and how many bytes it took, or the reason for rejecting it.
/// `bytes` holds the `length` bytes of the case, and then 64 zeros.
fn decode_one(bytes: &[u8], length: usize) -> Result<(String, usize), Box<dyn Error>> {
    let _ = (bytes, length);
    eprintln!("fill in decode_one() in decoder.rs to call your library");
    std::process::exit(69)
}
// END

fn answer(hex: &str) -> Result<String, Box<dyn Error>> {
    let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let mut bytes = (0..hex.len()).step_by(2).map(byte).collect::<Option<Vec<u8>>>().ok_or("not hex")?;
    let length = bytes.len();
    bytes.resize(length + 64, 0);
    let (text, used) = decode_one(&bytes, length)?;
    if used > length {
        return Err(format!("took {used} of {length} bytes: {text}").into());
    }
    Ok(if used == length { text } else { format!("{text} ({used} of {length} bytes)") })
}

fn main() -> std::io::Result<()> {
    for line in std::io::stdin().lines() {
        let text = answer(&line?).unwrap_or_else(|error| format!("error: {error}"));
        // Rust flushes standard output at the end of each line.
        println!("{}", text.replace(['\r', '\n'], " "));
    }
    Ok(())
}
