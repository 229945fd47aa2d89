//! Stand-ins for what a browser draws outside its pages.
//!
//! A dialog or a file chooser appears in no screenshot, and a picker appears but takes no clicks.
//! So we draw each on a page of our own, the stage, over a picture of the real page. Actions go to
//! the stage, and its answer is passed on.

pub(crate) mod dialog;
pub(crate) mod picker;

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Deserialize;

use crate::{fault::Result, tab::Tab};

#[derive(Debug, Deserialize)]
pub(crate) struct Answer {
    pub(crate) accepted: bool,
    pub(crate) values: Vec<String>,
}

pub(crate) async fn draw(stage: &Tab, stand_in: Markup, behind: &[u8]) -> Result<()> {
    let page = html! {
        (DOCTYPE)
        style { (PreEscaped(include_str!("stage.css"))) }
        script { (PreEscaped("window.answer = null; window.reply = (accepted, values = []) => { window.answer = {accepted, values} };")) }
        @if !behind.is_empty() { img src={ "data:image/png;base64," (BASE64_STANDARD.encode(behind)) }; }
        (stand_in)
        script { (PreEscaped("document.onkeydown = (event) => { if (event.key === 'Escape') reply(false) }")) }
    };
    Ok(stage.page.set_content(&page.into_string(), None).await?)
}

pub(crate) async fn answer(stage: &Tab) -> Result<Option<Answer>> {
    Ok(stage.page.evaluate("window.answer", None::<&()>).await?)
}
