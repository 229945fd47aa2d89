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
    memory_only: bool,
}

impl Spool {
    /// For input whose `size` is within the limit, or is 0 if not known. Only the latter spills.
    pub(crate) fn for_size(size: u64) -> Self {
        Self { rest: Vec::with_capacity(size as usize), memory_only: size > 0, ..Self::default() }
    }

    pub(crate) fn into_bytes(self) -> io::Result<Vec<u8>> {
        if self.file.is_none() {
            return Ok(self.rest);
        }
        let mut bytes = Vec::with_capacity(self.in_file as usize + self.rest.len());
        self.into_reader()?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn into_reader(self) -> io::Result<Box<dyn Read>> {
        let rest = io::Cursor::new(self.rest);
        let Some(mut file) = self.file else { return Ok(Box::new(rest)) };
        file.rewind()?;
        // A write that failed may have left a part of `rest` in the file.
        Ok(Box::new(file.take(self.in_file).chain(rest)))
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
        if self.rest.len() >= IN_MEMORY && !self.memory_only {
            self.memory_only = self.spill().is_err();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_input_of_unknown_size_goes_to_disk() {
        let input = vec![b'x'; IN_MEMORY + 1];
        for (size, on_disk) in [(0, true), (input.len() as u64, false)] {
            let mut spool = Spool::for_size(size);
            spool.write_all(&input).unwrap();
            assert_eq!(spool.file.is_some(), on_disk);
            assert!(spool.into_bytes().unwrap() == input);
        }
    }
}
