//! Output that was written for a terminal, as it would be left on the screen.

use std::sync::LazyLock;

use regex::Regex;

pub(crate) const REDRAWN: &str =
    "Of a line that was redrawn with \\r, only the last state is shown.";

/// Colours, cursor movements and titles, and the backspaces that go before a redrawing.
#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static CONTROLS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|\x08+(?<back>\r)")
        .unwrap()
});

#[derive(Debug, PartialEq)]
pub(crate) struct Screen {
    pub(crate) text: String,
    /// Whether text was left out for having been written over.
    pub(crate) is_redrawn: bool,
}

impl Screen {
    pub(crate) fn of(output: &str) -> Self {
        let mut screen = Self { text: String::new(), is_redrawn: false };
        for line in CONTROLS.replace_all(output, "$back").split_inclusive('\n') {
            let drawn = line.trim_end_matches(['\r', '\n']);
            let mut states = drawn.rsplit('\r').filter(|state| !state.trim().is_empty());
            screen.text += states.next().unwrap_or(drawn);
            screen.text += &line[drawn.len()..];
            screen.is_redrawn |= states.next().is_some();
        }
        screen
    }

    /// Counts a line that comes three times or more in a row, as a warning in a loop does.
    pub(crate) fn without_repeats(self) -> Self {
        let lines: Vec<_> = self.text.split_inclusive('\n').collect();
        let once = |run: &[&str]| match run {
            [line, _, _, ..] if !line.trim().is_empty() => {
                format!("{line}[... the same line {} more times ...]\n", run.len() - 1)
            }
            _ => run.concat(),
        };
        Self { text: lines.chunk_by(|a, b| a == b).map(once).collect(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_leaves_its_last_state_and_other_text_is_untouched() {
        for (output, text, is_redrawn) in [
            ("\r\x1b[32m1%\x1b[0m\r\x1b[32m99%\x1b[0m", "99%", true),
            ("a\n1/2\r2/2\r   \r\nb\n", "a\n2/2\r\nb\n", true),
            ("1/2\x08\x08\x08\r2/2\n", "2/2\n", true),
            ("\x1b]8;;http://a\x1b\\link\x1b]8;;\x07", "link", false),
            ("a,b\r\n1,2\r\n\r\n  \n", "a,b\r\n1,2\r\n\r\n  \n", false),
        ] {
            assert_eq!(Screen::of(output), Screen { text: text.into(), is_redrawn });
        }
    }

    #[test]
    fn only_a_run_of_three_is_counted() {
        let screen = Screen::of("a\na\nb\nb\nb\nb\n\n\n\nc").without_repeats();
        assert_eq!(screen.text, "a\na\nb\n[... the same line 3 more times ...]\n\n\n\nc");
    }
}
