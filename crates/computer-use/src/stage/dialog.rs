//! The stand-ins for `alert`, `confirm` and `prompt`, for signing in, and for choosing files.

use maud::{Markup, PreEscaped, html};
use sandbox_core::InputFile;

const SCRIPT: &str = "{
    const fields = [...document.querySelectorAll('input')];
    document.forms[0].onsubmit = (event) => {
        reply(event.submitter.value === 'ok', new FormData(event.target).getAll('value'));
        return false;
    };
    (fields[0] ?? document.querySelector('button')).focus();
    fields[0]?.select();
}";

fn dialog(title: &str, body: Markup, yes: &str, can_cancel: bool) -> Markup {
    html! {
        form {
            b { (title) }
            (body)
            button value="ok" { (yes) }
            @if can_cancel { button formnovalidate { "Cancel" } }
        }
        script { (PreEscaped(SCRIPT)) }
    }
}

/// For a prompt, the answer has the text.
pub(crate) fn of_script(kind: &str, message: &str, default: &str) -> Markup {
    let body = html! {
        p { (if kind == "beforeunload" { "Leave this page?" } else { message }) }
        @if kind == "prompt" { input name="value" value=(default) aria-label=(message); }
    };
    dialog("This page says", body, "OK", kind != "alert")
}

/// The answer has the user name and the password.
pub(crate) fn sign_in(site: &str) -> Markup {
    let body = html! {
        fieldset {
            label { "User name" input name="value"; }
            label { "Password" input name="value" type="password"; }
        }
    };
    dialog(&format!("Sign in to {site}"), body, "Sign in", true)
}

/// The answer has the place of each chosen file in the list.
pub(crate) fn files(files: &[InputFile], takes_many: bool) -> Markup {
    let kind = if takes_many { "checkbox" } else { "radio" };
    let body = html! {
        fieldset {
            @for (place, file) in files.iter().enumerate() {
                label {
                    input type=(kind) name="value" value=(place) checked[files.len() == 1];
                    " " (file.name())
                }
            }
        }
    };
    dialog("Choose what to upload", body, "Upload", true)
}
