//! Turns code as models and editors write it into a Python file. Every line keeps its number.

pub(crate) fn normalize(code: &str) -> String {
    let code =
        code.strip_prefix('\u{feff}').unwrap_or(code).replace("\r\n", "\n").replace('\r', "\n");
    let mut lines: Vec<&str> = code.split('\n').collect();
    blank_fence(&mut lines);
    dedent(&mut lines);
    lines.join("\n")
}

fn blank_fence(lines: &mut [&str]) {
    let mut filled = (0..lines.len()).filter(|&at| !lines[at].trim().is_empty());
    let (Some(first), Some(last)) = (filled.next(), filled.next_back()) else { return };
    let (opening, closing) = (lines[first].trim(), lines[last].trim());
    let is_fence = |mark: char| {
        let length = opening.len() - opening.trim_start_matches(mark).len();
        length >= 3 && closing.len() >= length && closing.chars().all(|c| c == mark)
    };
    if is_fence('`') || is_fence('~') {
        (lines[first], lines[last]) = ("", "");
    }
}

/// Code whose first statement is at the margin is never touched, so its strings stay as they are.
fn dedent(lines: &mut [&str]) {
    let mut statements = lines.iter().filter(|line| {
        let text = line.trim_start();
        !text.is_empty() && !text.starts_with('#')
    });
    let Some(&first) = statements.next() else { return };
    let margin = &first[..first.len() - first.trim_start_matches([' ', '\t']).len()];
    if !margin.is_empty() && statements.all(|line| line.starts_with(margin)) {
        for line in lines {
            *line = line.strip_prefix(margin).unwrap_or(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn wrapping_is_removed_and_nothing_else() {
        for (given, expected) in [
            ("```python\nx = 1\n```", "\nx = 1\n"),
            ("\n  ~~~py\n  x = 1\n  ~~~\n", "\n\nx = 1\n\n"),
            ("````\ns = '''\n```\n'''\n````", "\ns = '''\n```\n'''\n"),
            ("\u{feff}x = 1\r\ny = 2\r\n", "x = 1\ny = 2\n"),
            ("# note\n\tif x:\n\t\ty\n", "# note\nif x:\n\ty\n"),
            ("s = '''\n   \n  a'''", "s = '''\n   \n  a'''"),
            ("  x = 1\ny = 2", "  x = 1\ny = 2"),
            ("```python\nx = 1", "```python\nx = 1"),
            ("```", "```"),
        ] {
            assert_eq!(normalize(given), expected, "{given:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn wrapped_code_comes_back_as_it_was(code in "[a-z](\n {0,4}[a-zé=#]{1,5}){0,6}", margin in "[ \t]{0,4}") {
            let indented: String = code.lines().map(|line| format!("{margin}{line}\r\n")).collect();
            let wrapped = format!("\u{feff}```python\r\n{indented}```");
            prop_assert_eq!(normalize(&wrapped), format!("\n{code}\n"));
        }

        #[test]
        fn every_line_keeps_its_number(code in "(```|~~~|\n| |\t|#|é|\u{a0}|x){0,20}") {
            prop_assert_eq!(normalize(&code).matches('\n').count(), code.matches('\n').count());
        }
    }
}
