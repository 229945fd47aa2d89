//! Which text may be shown and recorded. Where we cannot be sure, it may not. No I/O.

use std::sync::LazyLock;

use regex::Regex;
use sandbox_egress::Secrets;
use serde::Deserialize;

pub(crate) const MASK: &str = "••••••••";

/// What a secret field is called, in the commonest languages of the web.
const SECRET_WORDS: &str = r"(?ix)
    pass(w|code|phrase|key|ord) | pwd | secret | token | credential | one.?time | verif | security
    | card | expir | cvv | cvc | iban | mnemonic | recovery | \dfa | mfa | otp | api.?key
    | (^|[^a-z]) (pass|pw|pin|cc|csc|ssn|tan|key|code|auth) ([^a-z]|$)
    | kennwort | karte | mot.de.passe | carte | contrase | clave | tarjeta | c[oó]digo | senha
    | cart[aã] | wachtwoord | has[lł]o | şifre | пароль | код | карт | 密[码碼] | [验驗][证證] | 卡[号號]
    | パスワード | 暗証 | カード | 認証 | 비밀번호 | 인증 | 카드 | مرور";
/// Codes that are no secret.
const PUBLIC_CODES: &str = r"(?i)(zip|post|postal|country|area|promo|product|source).?code";

#[allow(clippy::unwrap_used)]
static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [SECRET_WORDS, PUBLIC_CODES, "([a-z])([A-Z])", r"\d(?:[ -]?\d){5,}"]
        .map(|pattern| Regex::new(pattern).unwrap())
});

/// What a page says of a place to type in.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct Field {
    /// The type of an `<input>`, or else the element's name.
    pub(crate) kind: String,
    pub(crate) autocomplete: String,
    /// Its labels and names.
    pub(crate) words: String,
    /// Whether it draws dots for its characters.
    pub(crate) is_dotted: bool,
    pub(crate) max_length: Option<usize>,
}

impl Field {
    /// Whether it has a picker or a slider, and so takes values of one form alone.
    pub(crate) fn is_picked(&self) -> bool {
        ["color", "date", "datetime-local", "month", "range", "time", "week"].contains(&&*self.kind)
    }

    pub(crate) fn is_secret(&self) -> bool {
        let [secret, public, humps, _] = &*PATTERNS;
        let words = humps.replace_all(&self.words, "$1 $2");
        let autocomplete = self.autocomplete.to_lowercase();
        self.kind == "password"
            || self.is_dotted
            // One box of several, for a code.
            || self.max_length == Some(1)
            || ["password", "cc-", "one-time-code"].iter().any(|word| autocomplete.contains(word))
            || secret.is_match(&public.replace_all(&words, ""))
    }

    /// Whether this text must be masked here. A long number may be a card's, or a one-time code.
    pub(crate) fn conceals(&self, text: &str) -> bool {
        let is_number = text.chars().all(|c| c.is_numeric() || c.is_whitespace() || c == '-');
        let digits = text.chars().filter(|c| c.is_numeric()).count();
        let is_date = matches!(text.trim().as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]);
        let has_card = long_numbers(text).any(|number| number.len() >= 13);
        self.is_secret() || has_card || (is_number && digits >= 6 && !is_date && !self.is_picked())
    }
}

/// The digits of each number that has six or more.
pub(crate) fn long_numbers(text: &str) -> impl Iterator<Item = String> {
    let [.., number] = &*PATTERNS;
    number.find_iter(text).map(|found| found.as_str().replace([' ', '-'], ""))
}

/// What a model types for a secret.
pub(crate) fn placeholder(name: &str) -> String {
    format!("{{{{{name}}}}}")
}

/// A part of what a model types.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// The name in a `{{NAME}}`.
    Secret(&'a str),
}

/// Braces around anything but a secret's name are text.
pub(crate) fn pieces<'a>(mut text: &'a str, secrets: &'a Secrets) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    let find = |text: &str, name| Some((text.find(&placeholder(name))?, name));
    while let Some((at, name)) = secrets.hosts().filter_map(|(name, _)| find(text, name)).min() {
        pieces.extend([Piece::Text(&text[..at]), Piece::Secret(name)]);
        text = &text[at + name.len() + "{{}}".len()..];
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

/// Whether a text is meant as a placeholder, and names none of the secrets that there are.
pub(crate) fn misnames(text: &str, secrets: &Secrets) -> bool {
    let is_braced = |text: &str| text.trim().starts_with("{{") && text.trim().ends_with("}}");
    !secrets.is_empty()
        && matches!(pieces(text, secrets)[..], [Piece::Text(text)] if is_braced(text))
}

/// How much of the start of some keystrokes is sure to go into `field`, and may be shown.
pub(crate) fn plain_bytes(keys: &str, field: Option<&Field>, is_multiline: bool) -> usize {
    let Some(field) = field else { return 0 };
    // Nobody can know which field comes next, and a page may move on by itself when one is full.
    let leaves = keys.find(|c| c == '\t' || (!is_multiline && (c == '\n' || c == '\r')));
    let is_full = field.max_length.and_then(|most| keys.char_indices().nth(most)).map(|(at, _)| at);
    let end = leaves.map_or(keys.len(), |at| at + 1).min(is_full.unwrap_or(keys.len()));
    if field.conceals(&keys[..end]) || field.conceals(keys) { 0 } else { end }
}

/// Masks all after the first `plain` bytes, except what a person needs to know: which secrets are
/// used, and a final Enter.
pub(crate) fn masked(text: &str, plain: usize, secrets: &Secrets) -> String {
    let (shown, rest) = text.split_at(plain);
    let body = rest.trim_end_matches(['\n', '\r']);
    let mut masked = secrets.hide(shown);
    for piece in pieces(body, secrets) {
        match piece {
            Piece::Secret(name) => masked += &placeholder(name),
            Piece::Text("\t") => masked += "\t",
            Piece::Text(_) => masked += MASK,
        }
    }
    masked + &rest[body.len()..]
}

/// A page's text, with the secrets hidden before it is cut, since half of one would not be found.
pub(crate) fn shown(text: &str, most_chars: usize, secrets: &Secrets) -> String {
    format!("{:.most_chars$}", secrets.hide(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(words: &str) -> Field {
        let (kind, autocomplete) = ("text".into(), String::new());
        Field { kind, autocomplete, words: words.into(), is_dotted: false, max_length: None }
    }

    #[test]
    fn a_field_is_secret_by_any_sign() {
        for words in ["Password", "user_pin", "smsCode", "Card number", "CVV", "Пароль", "otp1"]
        {
            assert!(field(words).is_secret(), "{words}");
        }
        for words in ["", "Passenger", "Shipping", "Zip code", "postalCode", "Keyword", "Author"] {
            assert!(!field(words).is_secret(), "{words}");
        }
        for autocomplete in ["billing cc-number", "ONE-TIME-CODE", "new-password"] {
            assert!(Field { autocomplete: autocomplete.into(), ..field("") }.is_secret());
        }
    }

    #[test]
    fn only_what_is_sure_to_be_plain_is_shown() {
        let secrets = Secrets::new().with("PW", "a.test", "hush").unwrap();
        let (plain, short) = (field("Name"), Field { max_length: Some(2), ..field("Name") });
        for (field, keys, shown) in [
            (Some(&plain), "ada 2026\n", "ada 2026\n"),
            (Some(&plain), "2026-03-15", "2026-03-15"),
            (Some(&plain), "ada\tword\n", "ada\t••••••••\n"),
            (Some(&plain), "ada\nword", "ada\n••••••••"),
            (Some(&plain), "ada\t{{PW}}\n", "ada\t{{PW}}\n"),
            (Some(&plain), "hush {{OTHER}}", "{{PW}} {{OTHER}}"),
            (Some(&plain), "4111 1111 1111 1111", MASK),
            (Some(&plain), "4111111111111111 12/28", MASK),
            (Some(&plain), "493817\tx", MASK),
            (Some(&short), "abword", "ab••••••••"),
            (None, "x{{PW}}", "••••••••{{PW}}"),
        ] {
            assert_eq!(masked(keys, plain_bytes(keys, field, false), &secrets), shown);
        }
    }
}
