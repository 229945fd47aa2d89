//! The key names that models send, as Playwright's.

/// Playwright's name, then the others, without case, spaces or underscores.
const NAMES: &[&[&str]] = &[
    &["Alt", "option", "opt", "altleft", "altright"],
    &["ArrowDown", "down", "downarrow"],
    &["ArrowLeft", "left", "leftarrow"],
    &["ArrowRight", "right", "rightarrow"],
    &["ArrowUp", "up", "uparrow"],
    &["Backquote", "grave", "backtick"],
    &["Backslash"],
    &["Backspace", "bksp"],
    &["BracketLeft"],
    &["BracketRight"],
    &["CapsLock"],
    &["Comma"],
    &["ContextMenu", "menu"],
    // The browser runs on Linux, where a Mac's Cmd+A is Ctrl+A.
    &["Control", "ctrl", "cmd", "command", "controlleft", "controlright"],
    &["Delete", "del"],
    &["End"],
    &["Enter", "return"],
    &["Equal", "equals"],
    &["Escape", "esc"],
    &["Home"],
    &["Insert", "ins"],
    &["Meta", "super", "win", "windows"],
    &["Minus", "dash", "hyphen"],
    &["NumLock"],
    &["PageDown", "pgdn", "pgdown"],
    &["PageUp", "pgup"],
    &["Period", "dot"],
    &["PrintScreen"],
    &["Quote", "apostrophe"],
    &["Semicolon"],
    &["Shift", "shiftleft", "shiftright"],
    &["Slash"],
    &["Space", "spacebar"],
    &["Tab"],
    &["+", "plus"],
];

/// A letter names its key, whatever its case: only Shift makes a capital.
fn one(name: &str) -> Option<String> {
    match *name.as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => {
            return Some(format!("Key{}", letter.to_ascii_uppercase() as char));
        }
        [digit] if digit.is_ascii_digit() => return Some(format!("Digit{name}")),
        [b' '] => return Some("Space".into()),
        [mark] if mark.is_ascii_punctuation() => return Some(name.into()),
        _ => {}
    }
    let plain = name.to_lowercase().replace([' ', '_', '-'], "");
    if let Some(number @ 1..=12) =
        plain.strip_prefix('f').and_then(|number| number.parse::<u8>().ok())
    {
        return Some(format!("F{number}"));
    }
    let names =
        NAMES.iter().find(|names| names.iter().any(|known| known.eq_ignore_ascii_case(&plain)))?;
    Some(names[0].into())
}

/// Takes `["CTRL", "A"]`, and `["ctrl+a"]` too.
pub(crate) fn chord(names: &[String]) -> Result<Vec<String>, String> {
    let mut keys = Vec::new();
    for name in names {
        let parts = one(name).map(|key| vec![key]).or_else(|| name.split('+').map(one).collect());
        // The name is not repeated, since it may be a password that was meant to be typed.
        let unknown = "that is not a key, such as Enter, ArrowDown or Ctrl+A; use `type` for text";
        keys.extend(parts.ok_or(unknown)?);
    }
    if keys.len() > 6 {
        return Err("a chord has at most 6 keys; use `type` for text".into());
    }
    Ok(keys)
}

/// Whether a chord, by Playwright's names, would put a character in a field.
pub(crate) fn types_a_character(keys: &[String]) -> bool {
    const MARKS: &[&str] = &[
        "Key",
        "Digit",
        "Backquote",
        "Backslash",
        "Bracket",
        "Comma",
        "Equal",
        "Minus",
        "Period",
        "Quote",
        "Semicolon",
        "Slash",
        "Space",
    ];
    let is_character =
        |key: &String| key.len() == 1 || MARKS.iter().any(|start| key.starts_with(start));
    keys.iter().any(is_character)
        && !keys.iter().any(|key| ["Alt", "Control", "Meta"].contains(&key.as_str()))
}

/// Whether a chord, outside any field, only moves the focus or the view.
pub(crate) fn only_moves(keys: &[String]) -> bool {
    const MOVES: &[&str] = &["Arrow", "Page", "Home", "End", "Tab", "Escape", "Shift"];
    keys.iter().all(|key| MOVES.iter().any(|start| key.starts_with(start)))
}

/// Whether a chord may do more than edit or move in what has the focus: a page's own shortcut, or
/// one key that moves the focus and another that presses what it finds.
pub(crate) fn may_be_a_command(keys: &[String]) -> bool {
    const EDITS: &[&str] = &["KeyA", "KeyC", "KeyV", "KeyX", "KeyY", "KeyZ", "Backspace", "Delete"];
    let rest: Vec<_> = keys.iter().map(String::as_str).filter(|&key| key != "Shift").collect();
    match rest[..] {
        [] | [_] => false,
        ["Control", key] => !EDITS.contains(&key) && !only_moves(&[key.into()]),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_chord_that_edits_or_moves_is_no_command() {
        let is_command = |name: &str| may_be_a_command(&chord(&[name.into()]).unwrap());
        assert!(
            ["Tab+Space", "Tab+Enter", "Alt+S", "Ctrl+S", "Ctrl+Enter"].into_iter().all(is_command)
        );
        assert!(!["Shift+Tab", "Ctrl+A", "Ctrl+Shift+Left", "Shift+B"].into_iter().any(is_command));
    }

    #[test]
    fn names_are_read_in_any_case() {
        let read = |names: &str| {
            chord(&names.split(',').map(String::from).collect::<Vec<_>>())
                .map(|keys| keys.join(" "))
        };
        assert_eq!(
            read("ENTER,esc,ARROWLEFT,Page_Down,f5").unwrap(),
            "Enter Escape ArrowLeft PageDown F5"
        );
        assert_eq!(read("CMD,A,1,/,+, ").unwrap(), "Control KeyA Digit1 / + Space");
        assert_eq!(read("ctrl+shift+t").unwrap(), "Control Shift KeyT");
        let types = |name: &str| types_a_character(&chord(&[name.into()]).unwrap());
        assert_eq!(
            ["shift+h", "/", "space", "ctrl+a", "enter"].map(types),
            [true, true, true, false, false]
        );
        for unknown in ["", "HYPER", "F13", "é", "ctrl+"] {
            assert!(read(unknown).is_err(), "{unknown}");
        }
        assert!(read(&"x".repeat(9999)).unwrap_err().len() < 100);
    }
}
