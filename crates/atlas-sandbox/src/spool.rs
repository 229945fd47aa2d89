//! Holds input of unknown length out of memory, until it is known to be within its limit.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
};

const IN_MEMORY: usize = 8 << 20;

/// Unlike `tempfile::SpooledTempFile`, this carries on in memory if the disk is full or read-only.
#[derive(Debug, Default)]
pub(crate) struct Spool {
    /// Has no name, so nothing is left behind, however the process ends.
    file: Option<File>,
    in_file: u64,
    rest: Vec<u8>,
    disk_failed: bool,
}

impl Spool {
    pub(crate) fn into_bytes(self) -> io::Result<Vec<u8>> {
        let Some(mut file) = self.file else { return Ok(self.rest) };
        let mut bytes = Vec::with_capacity(self.in_file as usize + self.rest.len());
        file.rewind()?;
        // A write that failed may have left a part of `rest` in the file.
        file.take(self.in_file).read_to_end(&mut bytes)?;
        bytes.extend(self.rest);
        Ok(bytes)
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.rest)?;
        self.in_file += self.rest.len() as u64;
        self.rest.clear();
        Ok(())
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.rest.extend_from_slice(bytes);
        if self.rest.len() >= IN_MEMORY && !self.disk_failed {
            self.disk_failed = self.spill().is_err();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
