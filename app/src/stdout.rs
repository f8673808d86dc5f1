//! Standard output. Unlike `println!`, these return an error when the pipe has closed.

use std::fmt::Display;
use std::io::{Result, Write};

/// Writes bytes as they are.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes)?;
    stdout.flush()
}

/// Writes a line for a person. Control characters in it are shown, and not obeyed.
pub fn line(text: impl Display) -> Result<()> {
    write(dashr_sdk::text::inert(&format!("{text}\n")).as_bytes())
}

/// Writes a value as one line of JSON.
pub fn json(value: &impl serde::Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    write(&line)
}
