//! What a model wants done, worked out: the question for it, and the record that may be kept.

use agent_tools::{Error, ErrorKind, Question, quoted};
use sandbox_egress::Secrets;
use serde_json::{Value, json};
use url::Url;

use crate::{
    Action, Browser, Button,
    action::{Kind, MAX_TEXT_CHARS, Point},
    browser::{Overlay, Target},
    keys,
    secrecy::{self, MASK, Piece},
    tab::{Element, Shortcut},
};

pub(crate) enum Deed {
    Act(Action),
    /// A mouse action, at wherever the element with this reference turns out to be.
    ActOn(String, Box<dyn Fn(Point) -> Action + Send + Sync>),
    Fill {
        reference: String,
        text: String,
        submits: bool,
    },
    Choose {
        reference: String,
        options: Vec<String>,
    },
}

/// What a deed comes down to.
pub(super) enum Work<'a> {
    Act(Action),
    Fill { reference: &'a str, text: &'a str, submits: bool },
    Choose { reference: &'a str, options: &'a [String] },
}

pub(super) struct Plan<'a> {
    pub(super) work: Work<'a>,
    /// None if it changes nothing but the view, or only a stand-in of ours.
    pub(super) question: Option<Question>,
    pub(super) record: Value,
    pub(super) summary: String,
    pub(super) element_id: Option<i64>,
    /// Where it leads, if it is a click on a link.
    pub(super) link: Option<String>,
}

impl Deed {
    pub(super) async fn plan(&self, browser: &Browser) -> Result<Plan<'_>, Error> {
        match self {
            Self::Act(action) => plan_action(browser, action.clone()).await,
            Self::ActOn(reference, make) => {
                let (at, id) = browser.aim(reference).await?;
                Ok(Plan { element_id: Some(id), ..plan_action(browser, make(at)).await? })
            }
            Self::Fill { reference, text, submits } => {
                plan_fill(browser, reference, text, *submits).await
            }
            Self::Choose { reference, options } => plan_choice(browser, reference, options).await,
        }
    }
}

async fn plan_fill<'a>(
    browser: &Browser,
    reference: &'a str,
    mut text: &'a str,
    mut submits: bool,
) -> Result<Plan<'a>, Error> {
    let invalid = |why: &str| Err(Error::new(ErrorKind::InvalidInput, why));
    if text.chars().count() > MAX_TEXT_CHARS {
        return invalid(&format!("at most {MAX_TEXT_CHARS} characters can be typed at once"));
    }
    let ((target, id), secrets) =
        (browser.field(reference, Some(text)).await?, &browser.inbox().secrets);
    // In a field of one line, a line break is Enter.
    if !target.element.as_ref().is_some_and(|element| element.is_multiline) {
        submits |= text.ends_with(['\n', '\r']);
        text = text.trim_end_matches(['\n', '\r']);
        if text.contains(['\n', '\r']) {
            return invalid("the field takes one line");
        }
    }
    let field = target.element.as_ref().and_then(|element| element.field.as_ref());
    // Its tabs do not leave the field.
    let plain = secrecy::plain_bytes(&text.replace('\t', " "), field, true);
    let shown = secrecy::masked(text, plain, secrets) + if submits { "\n" } else { "" };
    if plain < text.len() {
        browser.inbox().note_masked(&text[plain..]);
    }
    let words = if submits { "type, and press Enter" } else { "type" };
    let question = ask(browser, words, &target).await?.with_text(&shown);
    Ok(Plan {
        work: Work::Fill { reference, text, submits },
        question: Some(question.committing(submits || has_secret(text, secrets))),
        summary: format!("type {} in {reference:.20}", quoted(&format!("{shown:.200}"))),
        record: json!({"type": "type", "text": shown, "ref": format!("{reference:.20}")}),
        element_id: Some(id),
        link: None,
    })
}

async fn plan_choice<'a>(
    browser: &Browser,
    reference: &'a str,
    options: &'a [String],
) -> Result<Plan<'a>, Error> {
    let (target, id) = browser.field(reference, None).await?;
    let field = target.element.as_ref().and_then(|element| element.field.as_ref());
    let shown = match field.is_none_or(|field| field.is_secret()) {
        true => MASK.into(),
        false => browser.inbox().shown(&options.join(", "), 2000),
    };
    let question = ask(browser, "select", &target).await?.with_text(&shown);
    Ok(Plan {
        work: Work::Choose { reference, options },
        question: Some(question.committing(false)),
        summary: format!("select {} in {reference:.20}", quoted(&format!("{shown:.200}"))),
        record: json!({"type": "select", "text": shown, "ref": format!("{reference:.20}")}),
        element_id: Some(id),
        link: None,
    })
}

async fn plan_action(browser: &Browser, action: Action) -> Result<Plan<'static>, Error> {
    let keys = action.validate().map_err(|why| Error::new(ErrorKind::InvalidInput, why))?;
    if !action.needs_approval() {
        let (record, summary) = (json!(action), action.to_string());
        return Ok(Plan {
            work: Work::Act(action),
            question: None,
            record,
            summary,
            element_id: None,
            link: None,
        });
    }
    let (target, secrets) = (browser.target(&action).await?, &browser.inbox().secrets);
    let shown = masked(&action, target.element.as_ref(), secrets);
    if shown != action {
        browser.inbox().note_masked(if let Kind::Type { text } = &action.kind { text } else { "" });
    }
    let mut summary = shown.to_string();
    if Shortcut::of(&action.kind, &keys) == Some(Shortcut::Reload) {
        summary += ", to reload, which sends again any form that led here";
    }
    let mut question = ask(browser, &summary, &target).await?;
    if let Kind::Type { text } = &shown.kind {
        summary += &format!(" {}", quoted(&format!("{text:.200}")));
        question = question.with_text(text);
    }
    let link = target.element.as_ref().filter(|element| element.kind == "a");
    Ok(Plan {
        // What comes of the file chooser is asked about by itself, with the files' names.
        question: (!matches!(target.overlay, Some(Overlay::Files(..))))
            .then(|| question.committing(commits(&action, &keys, &target, secrets))),
        link: link.map(|link| link.leads_to.clone()),
        work: Work::Act(action),
        record: json!(shown),
        summary,
        element_id: None,
    })
}

async fn ask(browser: &Browser, action: &str, target: &Target) -> Result<Question, Error> {
    let (url, inbox) = (browser.url().await?, browser.inbox());
    let mut words = match &target.element {
        Some(element) => element.to_string(),
        None => "unknown: the page did not say".into(),
    };
    let site = Url::parse(&url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    words += &match (&target.overlay, &target.element) {
        (Some(Overlay::Dialog(dialog)), _) => {
            format!(", in the dialog {}", quoted(&inbox.shown(dialog.message(), 200)))
        }
        (Some(Overlay::SignIn(_, url)), _) => {
            format!(", to sign in to {}", inbox.shown_url(url.as_str(), 200))
        }
        (Some(_), _) => ", in a picker".into(),
        (None, Some(element)) if element.origin != site => {
            format!(", in a frame of {}", inbox.shown(&element.origin, 200))
        }
        (None, _) => String::new(),
    };
    Ok(Question::new(action, url).with_element(words))
}

fn has_secret(text: &str, secrets: &Secrets) -> bool {
    secrecy::pieces(text, secrets).iter().any(|piece| matches!(piece, Piece::Secret(_)))
}

/// Whether an action may be hard to take back. If the page will not say what it is done to, it may.
fn commits(action: &Action, keys: &[String], target: &Target, secrets: &Secrets) -> bool {
    let Some(element) = &target.element else { return true };
    let presses = match &target.overlay {
        Some(Overlay::Picker(..)) => return false,
        Some(Overlay::Dialog(dialog)) if dialog.type_() == "alert" => return false,
        Some(_) => element.commits && element.name != "Cancel",
        None => element.commits,
    };
    match (&action.kind, Shortcut::of(&action.kind, keys)) {
        // A reload can send a form again.
        (_, Some(shortcut)) => shortcut == Shortcut::Reload,
        (Kind::Type { text }, _) => {
            let (_, rest) = text.split_once('\t').unwrap_or_default();
            // Outside a field, any key may be a shortcut. After a tab, a space may press a button.
            element.field.is_none()
                || has_secret(text, secrets)
                || text.contains(['\n', '\r'])
                || rest.contains(' ')
        }
        (Kind::Keypress, _) if keys::may_be_a_command(keys) => true,
        (Kind::Keypress, _) if keys.iter().any(|key| key == "Enter") => {
            presses || element.kind != "a"
        }
        (Kind::Keypress, _) => element.field.is_none() && !keys::only_moves(keys),
        (Kind::Click { button: Button::Right, .. }, _) => false,
        _ => presses,
    }
}

/// Hides what is, or for all we know may be, going into a secret field.
fn masked(action: &Action, focus: Option<&Element>, secrets: &Secrets) -> Action {
    let field = focus.and_then(|element| element.field.as_ref());
    let mut shown = action.clone();
    match &mut shown.kind {
        Kind::Type { text } => {
            let is_multiline = focus.is_some_and(|element| element.is_multiline);
            *text = secrecy::masked(text, secrecy::plain_bytes(text, field, is_multiline), secrets);
        }
        Kind::Keypress if keys::types_a_character(&action.validate().unwrap_or_default()) => {
            let is_on_a_widget = focus.is_some_and(|element| element.is_widget);
            if field.map_or(!is_on_a_widget, |field| field.is_secret()) {
                shown.keys = Some(vec!["•".into()]);
            }
        }
        _ => {}
    }
    shown
}

/// For an action whose target is not known yet.
pub(crate) fn masked_blindly(action: &Action) -> Action {
    masked(action, None, &Secrets::new())
}
