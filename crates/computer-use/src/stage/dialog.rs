//! Shows `alert`, `confirm` and `prompt` on the screen.
//!
//! A real dialog stops its page and appears in no screenshot. So we draw a stand-in on a page of
//! our own, send the actions there, and pass its answer on.

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, PreEscaped, html};
use playwright_rs::{Result, protocol::Dialog};

use crate::tab::Tab;

const STYLE: &str = "
    body { margin: 0; font: 16px sans-serif; background: #fff }
    img { position: fixed; opacity: .4 }
    form { position: fixed; top: 80px; left: 400px; width: 440px; height: 200px; padding: 20px;
           background: #fff; outline: 1px solid #888; box-shadow: 0 4px 24px #0006 }
    p { margin: 8px 0; height: 84px; overflow: auto; white-space: pre-wrap; overflow-wrap: anywhere }
    input { width: 100%; box-sizing: border-box; font: inherit }
    button { position: absolute; bottom: 20px; right: 20px; width: 100px; height: 36px; font: inherit }
    button + button { right: 130px }";

const SCRIPT: &str = "
    window.answer = null;
    const field = document.querySelector('input');
    const reply = (accepted) => { window.answer = [accepted, field?.value ?? null]; return false };
    document.forms[0].onsubmit = (event) => reply(event.submitter.value === 'ok');
    document.onkeydown = (event) => { if (event.key === 'Escape') reply(false) };
    (field ?? document.querySelector('button')).focus();
    field?.select();";

/// `behind` is the last screenshot of the page.
pub(crate) async fn draw(stage: &Tab, dialog: &Dialog, behind: &[u8]) -> Result<()> {
    let message =
        if dialog.type_() == "beforeunload" { "Leave this page?" } else { dialog.message() };
    let page = html! {
        (DOCTYPE)
        style { (PreEscaped(STYLE)) }
        @if !behind.is_empty() { img src={ "data:image/png;base64," (BASE64_STANDARD.encode(behind)) }; }
        form {
            b { "This page says" }
            p { (format!("{message:.2000}")) }
            @if dialog.type_() == "prompt" { input value=(format!("{:.2000}", dialog.default_value())); }
            button value="ok" { "OK" }
            @if dialog.type_() != "alert" { button { "Cancel" } }
        }
        script { "{" (PreEscaped(SCRIPT)) "}" }
    };
    stage.page.set_content(&page.into_string(), None).await
}

/// Whether the stand-in was accepted and with what text, if it has been answered.
pub(crate) async fn answer(stage: &Tab) -> Result<Option<(bool, Option<String>)>> {
    stage.page.evaluate("window.answer", None::<&()>).await
}
