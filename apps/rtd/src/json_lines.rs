//! Standard output as JSON lines, for a reader that may stop listening.

use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

use anyhow::Context;

pub struct JsonLines {
    out: BufWriter<StdoutLock<'static>>,
    is_closed: bool,
}

impl JsonLines {
    pub fn stdout() -> Self {
        Self { out: BufWriter::with_capacity(64 << 10, io::stdout().lock()), is_closed: false }
    }

    pub fn write(&mut self, value: &impl serde::Serialize) -> anyhow::Result<()> {
        self.attempt(|out| {
            serde_json::to_writer(&mut *out, value)?;
            out.write_all(b"\n")
        })
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        self.attempt(Write::flush)
    }

    /// Whether the reader has gone, as `head` does. That is no error, only the time to stop.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn attempt(
        &mut self,
        write: impl FnOnce(&mut BufWriter<StdoutLock<'static>>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        if self.is_closed {
            return Ok(());
        }
        match write(&mut self.out) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.is_closed = true,
            result => result.context("cannot write to standard output")?,
        }
        Ok(())
    }
}
