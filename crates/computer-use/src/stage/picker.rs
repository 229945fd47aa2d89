//! The stand-in for a field's picker: of a date, a time, a colour, or one of a list.

use maud::{Markup, PreEscaped, html};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    action::{Kind, Rectangle, SCREEN},
    fault::{Result, refused},
    tab::{Object, Tab},
};

const WIDTH: f64 = 240.0;
const HEIGHT: f64 = 286.0;
const ROW_HEIGHT: f64 = 30.0;
const PADDING: f64 = 16.0;

#[derive(Clone)]
pub(crate) struct Picker {
    field: Object,
    offer: Offer,
    area: Rectangle,
}

/// What `guest/picker.js` says.
#[derive(Clone, Serialize, Deserialize)]
struct Offer {
    kind: String,
    value: String,
    min: Option<String>,
    max: Option<String>,
    options: Vec<Choice>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Choice {
    value: String,
    label: String,
    disabled: bool,
}

impl Picker {
    /// Finds the picker that is open in a tab. Any but a list of suggestions must then be closed.
    pub(crate) async fn find(tab: &Tab, was_clicked: bool) -> Result<Option<Self>> {
        let (scripted, focused) =
            tokio::try_join!(tab.take_scripted_picker(), tab.object_in_focus())?;
        for field in scripted.into_iter().chain([focused]) {
            let offer =
                tab.call(&field, include_str!("../../guest/picker.js"), [json!(was_clicked)]);
            if let Some(offer) = serde_json::from_value::<Option<Offer>>(offer.await?)? {
                let anchor = tab.boxes(&field).await.unwrap_or_default().first().copied();
                let area = place(&offer, anchor.unwrap_or_default());
                return Ok(Some(Self { field, offer, area }));
            }
        }
        Ok(None)
    }

    /// Closes the browser's own. It takes the key, so that the page does not see it.
    pub(crate) async fn close_native(&self, tab: &Tab) -> Result<()> {
        for _ in 0..10 {
            if tab.call(&self.field, "function () { return this.matches(':open') }", []).await?
                != true
            {
                return Ok(());
            }
            tab.page.keyboard().press("Escape", None).await?;
            tab.settle().await;
        }
        refused("a picker would not close")
    }

    pub(crate) fn markup(&self, tab: &Tab) -> Markup {
        let mut offer = self.offer.clone();
        for option in &mut offer.options {
            option.label = tab.inbox.shown(&option.label, 200);
        }
        let Rectangle { left, top, width, height } = self.area;
        let style = format!("left: {left}px; top: {top}px; width: {width}px; height: {height}px");
        html! {
            div #picker style=(style) data-offer=(json!(offer)) {}
            script { (PreEscaped(include_str!("picker.js"))) }
        }
    }

    /// Whether an action is meant for it. Any other closes it, and goes to the page.
    pub(crate) fn takes(&self, kind: &Kind, keys: &[String]) -> bool {
        let is_one_of = |names: &[&str]| keys.iter().all(|key| names.contains(&key.as_str()));
        match kind {
            Kind::Click { at, .. } | Kind::DoubleClick(at) | Kind::Scroll { at, .. } => {
                self.area.contains(*at)
            }
            Kind::Drag { path } => path.first().is_some_and(|at| self.area.contains(*at)),
            Kind::Keypress | Kind::Type { .. } if self.offer.kind == "color" => true,
            Kind::Keypress => {
                is_one_of(&["Escape", "Enter", "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"])
            }
            Kind::Type { .. } => false,
            Kind::Move(_) | Kind::Wait | Kind::Screenshot => true,
        }
    }

    pub(crate) async fn choose(&self, tab: &Tab, value: &str) -> Result<()> {
        match tab.set_value(&self.field, value).await? {
            true => Ok(()),
            false => refused("the field did not take that value"),
        }
    }
}

/// Under the field as Chromium's own is, or else above it.
fn place(offer: &Offer, field: Rectangle) -> Rectangle {
    let (width, height) = match offer.options.len() {
        0 => (WIDTH, HEIGHT),
        rows => (field.width.max(WIDTH), HEIGHT.min(rows as f64 * ROW_HEIGHT + PADDING)),
    };
    let below = field.top + field.height;
    let top = if below + height <= SCREEN.1.into() { below } else { (field.top - height).max(0.0) };
    Rectangle { left: field.left.min(f64::from(SCREEN.0) - width), top, width, height }
}
