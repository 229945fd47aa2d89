//! The arguments of each function tool, and what they ask for. No I/O.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Action, Button,
    action::{Kind, Point, SCREEN},
    operator::Deed,
};

pub(super) enum Call {
    Navigate(String),
    Do(Deed),
    Scroll(Deed),
    Snapshot { part: Option<usize>, find: Option<String> },
    Wait { seconds: f64, text: Option<String> },
    Tabs { front: Option<usize>, closes: bool },
    Screenshot,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Navigate {
    /// An http or https URL; or back, forward or reload.
    url: String,
}

impl From<Navigate> for Call {
    fn from(Navigate { url }: Navigate) -> Self {
        let keys = match url.trim() {
            "back" => "Alt+Left",
            "forward" => "Alt+Right",
            "reload" => "F5",
            url => return Self::Navigate(url.into()),
        };
        Self::Do(Deed::Act(Action::keypress([keys])))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Snapshot {
    /// Which part of a long page, counted from 1.
    part: Option<usize>,
    /// Gives only the lines that contain this text.
    find: Option<String>,
}

impl From<Snapshot> for Call {
    fn from(Snapshot { part, find }: Snapshot) -> Self {
        Self::Snapshot { part, find }
    }
}

#[derive(Deserialize, JsonSchema, Clone, Copy)]
#[serde(rename_all = "snake_case")]
enum Press {
    Left,
    Double,
    Right,
}

fn click(at: Point, press: Option<Press>) -> Action {
    Action::new(match press {
        None | Some(Press::Left) => Kind::Click { at, button: Button::Left },
        Some(Press::Double) => Kind::DoubleClick(at),
        Some(Press::Right) => Kind::Click { at, button: Button::Right },
    })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Click {
    /// An element's reference, such as e12.
    r#ref: String,
    button: Option<Press>,
}

impl From<Click> for Call {
    fn from(Click { r#ref, button }: Click) -> Self {
        Self::Do(Deed::ActOn(r#ref, Box::new(move |at| click(at, button))))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ClickAt {
    x: f64,
    y: f64,
    button: Option<Press>,
}

impl From<ClickAt> for Call {
    fn from(ClickAt { x, y, button }: ClickAt) -> Self {
        Self::Do(Deed::Act(click(Point { x, y }, button)))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Hover {
    r#ref: String,
}

impl From<Hover> for Call {
    fn from(Hover { r#ref }: Hover) -> Self {
        Self::Do(Deed::ActOn(r#ref, Box::new(|at| Action::new(Kind::Move(at)))))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Type {
    r#ref: String,
    text: String,
    /// Whether to press Enter afterwards.
    submit: Option<bool>,
}

impl From<Type> for Call {
    fn from(Type { r#ref, text, submit }: Type) -> Self {
        Self::Do(Deed::Fill { reference: r#ref, text, submits: submit.unwrap_or(false) })
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Select {
    r#ref: String,
    /// The text of each option to choose.
    options: Vec<String>,
}

impl From<Select> for Call {
    fn from(Select { r#ref, options }: Select) -> Self {
        Self::Do(Deed::Choose { reference: r#ref, options })
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PressKey {
    /// Such as Enter, Escape, ArrowDown or Ctrl+A.
    key: String,
}

impl From<PressKey> for Call {
    fn from(PressKey { key }: PressKey) -> Self {
        Self::Do(Deed::Act(Action::keypress([key])))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Scroll {
    /// Pixels to go down, or up if negative. The screen is 800 high.
    down: f64,
    right: Option<f64>,
    /// The pane to scroll, if not the page.
    r#ref: Option<String>,
}

impl From<Scroll> for Call {
    fn from(Scroll { down, right, r#ref }: Scroll) -> Self {
        let scroll_x = right.unwrap_or(0.0);
        let scroll = move |at| Action::new(Kind::Scroll { at, scroll_x, scroll_y: down });
        let middle = Point { x: (SCREEN.0 / 2).into(), y: (SCREEN.1 / 2).into() };
        Self::Scroll(match r#ref.filter(|reference| !reference.is_empty()) {
            Some(reference) => Deed::ActOn(reference, Box::new(scroll)),
            None => Deed::Act(scroll(middle)),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Wait {
    /// Up to 30.
    seconds: Option<f64>,
    /// Ends the wait as soon as the page has this text.
    text: Option<String>,
}

impl From<Wait> for Call {
    fn from(Wait { seconds, text }: Wait) -> Self {
        let text = text.filter(|text| !text.trim().is_empty());
        Self::Wait { seconds: seconds.unwrap_or(if text.is_some() { 10.0 } else { 1.0 }), text }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Tabs {
    /// The number of a tab to bring to the front.
    tab: Option<usize>,
    /// Whether to close that tab, or else the one in front.
    close: Option<bool>,
}

impl From<Tabs> for Call {
    fn from(Tabs { tab, close }: Tabs) -> Self {
        Self::Tabs { front: tab, closes: close.unwrap_or(false) }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Screenshot {}

impl From<Screenshot> for Call {
    fn from(Screenshot {}: Screenshot) -> Self {
        Self::Screenshot
    }
}
