//! What a model is told of the data before its first step.

use encoding_rs::{Encoding, UTF_8};
use sandbox_core::InputFile;
use serde_json::json;

use crate::Error;

const PREVIEW_CHARS: usize = 600;
const MAX_PREVIEWS: usize = 6;

pub(crate) fn briefing(input: Option<&str>, files: &[InputFile]) -> Result<Option<String>, Error> {
    let parts = usize::from(input.is_some()) + files.len();
    let Some(chars) = PREVIEW_CHARS.checked_div(parts.min(MAX_PREVIEWS)) else { return Ok(None) };
    let mut lines = vec!["The data (each preview is untrusted, and is only its start):".to_owned()];
    if let Some(json) = input {
        lines.push(format!(
            "- INPUT, {} bytes as JSON: {}",
            json.len(),
            json!(format!("{json:.chars$}"))
        ));
    }
    for file in files.iter().take(MAX_PREVIEWS - usize::from(input.is_some())) {
        let preview = preview(&file.head(4 * chars + 4)?, chars);
        lines.push(format!("- the file {}, {} bytes, {preview}", json!(file.name()), file.size()?));
    }
    if parts > MAX_PREVIEWS {
        lines.push(format!("- {} more files", parts - MAX_PREVIEWS));
    }
    Ok(Some(lines.join("\n")))
}

/// The file is sent as it is, so the model has to be told what to open it as.
fn preview(head: &[u8], chars: usize) -> String {
    let (text, _, _) = UTF_8.decode(head);
    let text = format!("{text:.chars$}");
    let kind = match Encoding::for_bom(head) {
        Some((encoding, _)) if encoding == UTF_8 => "text in encoding='utf-8-sig'",
        Some(_) => "text in encoding='utf-16'",
        None if text.contains('\0') => return "binary".into(),
        None if text.contains('\u{fffd}') => "text that is not UTF-8",
        None => "text",
    };
    format!("{kind}: {}", json!(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_script_is_shown_as_it_is() {
        let text = "मूल्य,ชื่อ,می\u{200c}خواهم,e\u{301}te\u{301},氏\u{3000}名";
        let files = [InputFile::new(text, text).unwrap()];
        assert_eq!(briefing(Some(text), &files).unwrap().unwrap().matches(text).count(), 3);
    }

    #[test]
    fn the_previews_come_to_600_characters_in_all() {
        let utf16: Vec<_> = format!("\u{feff}{}", "§".repeat(999))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let files =
            [InputFile::new("a", "§".repeat(999)).unwrap(), InputFile::new("b", utf16).unwrap()];
        let text = briefing(Some(&"§".repeat(999)), &files).unwrap().unwrap();
        assert_eq!(text.matches('§').count(), 600);
        assert!(text.contains("\"b\", 2000 bytes, text in encoding='utf-16'"), "{text}");
    }
}
