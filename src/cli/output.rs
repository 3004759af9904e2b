//! Writes to standard output.

use crate::base::progress::note;
use crate::base::{stderr, text};
use crate::receipt::{self, Receipt};
use anstream::AutoStream;
use anyhow::Result;
use std::io::{self, Write};

/// Prints to standard output, with colours only where they are wanted.
pub fn print(text: &str) -> Result<()> {
    // The colours are stripped into a buffer, since standard output would take one system call for each line.
    let colours = AutoStream::choice(&io::stdout());
    let mut buffer = AutoStream::new(Vec::with_capacity(text.len()), colours);
    buffer.write_all(text.as_bytes())?;
    ignore_broken_pipe(write_and_flush(&buffer.into_inner()))
}

fn write_and_flush(bytes: &[u8]) -> io::Result<()> {
    stderr::flush();
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    stdout.flush()
}

/// A reader that stops early, such as `head`, is no error, and leaves the exit code as it is.
pub fn ignore_broken_pipe(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&text::json(value)?)
}

/// Prints a receipt, and returns the exit code that goes with it.
pub fn print_receipt(receipt: &Receipt, as_json: bool) -> Result<u8> {
    let rendered = if as_json {
        text::json(receipt)?
    } else {
        receipt::text::render(receipt)
    };
    // The run is over and stored, so the exit code stays its own even if the receipt cannot be written.
    if let Err(error) = print(&rendered) {
        note(&format!(
            "error: cannot print the receipt: {error}\nhint: escrow show {} prints it",
            receipt.run
        ));
    }
    Ok(receipt.exit_code())
}
