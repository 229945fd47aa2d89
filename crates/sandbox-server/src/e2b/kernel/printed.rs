//! What a cell has printed that its caller has yet to be sent.

use std::{mem, sync::Mutex};

use sandbox_core::Output;

use crate::lock;

#[derive(Default)]
struct Stream {
    text: String,
    /// Whether the start of a line was left in it the last time.
    was_held: bool,
}

/// Stdout and stderr.
#[derive(Default)]
pub(crate) struct Printed(Mutex<[Stream; 2]>);

impl Printed {
    pub(super) fn add(&self, output: Output<'_>) {
        let [stdout, stderr] = &mut *lock(&self.0);
        match output {
            Output::Stdout(text) => stdout.text += text,
            Output::Stderr(text) => stderr.text += text,
            _ => {}
        }
    }

    pub(super) fn size(&self) -> usize {
        lock(&self.0).iter().map(|stream| stream.text.len()).sum()
    }

    /// Python writes a line and its end apart, and programs expect one event for the two. So a
    /// line that has not ended is held back once.
    pub(crate) fn take_lines(&self) -> [String; 2] {
        lock(&self.0).each_mut().map(|Stream { text, was_held }| {
            let lines = text.rfind('\n').map(|at| at + 1);
            let rest = text.split_off(lines.unwrap_or(if *was_held { text.len() } else { 0 }));
            *was_held = !rest.is_empty();
            mem::replace(text, rest)
        })
    }

    pub(crate) fn take_all(&self) -> [String; 2] {
        lock(&self.0).each_mut().map(|stream| mem::take(stream).text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_waits_once_for_its_end() {
        let printed = Printed::default();
        let after = |text| {
            printed.add(Output::Stdout(text));
            printed.take_lines()[0].clone()
        };
        let taken = ["1", "\n2\n3", "", "4", "5"].map(after);
        assert_eq!(taken, ["", "1\n2\n", "3", "", "45"]);
    }
}
