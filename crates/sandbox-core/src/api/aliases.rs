//! Names that differ, and that a file system may take for the same.

/// macOS leaves these out when it compares names.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}')
}

/// What the least exact of file systems takes a name for.
pub(crate) fn stem(name: &str) -> String {
    let name = name.replace(is_invisible, "").to_lowercase();
    // Windows drops dots and spaces at the end, has short names, and reads `:` as a stream.
    name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']).to_owned()
}

pub(crate) fn is_git_folder(name: &str) -> bool {
    matches!(&*stem(name), ".git" | "git~1")
}
