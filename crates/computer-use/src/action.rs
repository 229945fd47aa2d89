//! The nine actions of the Responses API's `computer` tool. No I/O.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::keys;

pub(crate) const SCREEN: (u32, u32) = (1280, 800);
pub(crate) const MAX_TEXT_CHARS: usize = 10_000;
const MAX_PATH_POINTS: usize = 200;

/// One thing to do in a [`Browser`](crate::Browser). It serializes to the Responses API's form,
/// and back.
///
/// Points are pixels from the screen's top left corner.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Action {
    #[serde(flatten)]
    pub(crate) kind: Kind,
    /// The chord of a `keypress`, or what is held during a mouse action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) keys: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Kind {
    Click {
        #[serde(flatten)]
        at: Point,
        #[serde(default)]
        button: Button,
    },
    DoubleClick(Point),
    Move(Point),
    Drag {
        path: Vec<Point>,
    },
    Scroll {
        #[serde(flatten)]
        at: Point,
        #[serde(default)]
        scroll_x: f64,
        #[serde(default)]
        scroll_y: f64,
    },
    Keypress,
    Type {
        text: String,
    },
    Wait,
    Screenshot,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Point {
    pub(crate) x: f64,
    pub(crate) y: f64,
}

/// A part of the screen.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Rectangle {
    pub(crate) left: f64,
    pub(crate) top: f64,
    pub(crate) width: f64,
    pub(crate) height: f64,
}

impl Rectangle {
    pub(crate) fn contains(&self, at: Point) -> bool {
        (self.left..self.left + self.width).contains(&at.x)
            && (self.top..self.top + self.height).contains(&at.y)
    }
}

fn point((x, y): (u32, u32)) -> Point {
    Point { x: x.into(), y: y.into() }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {})", self.x, self.y)
    }
}

/// A button of the mouse.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Button {
    /// The main button.
    #[default]
    Left,
    /// The one that opens a menu.
    Right,
    /// The middle button.
    #[serde(alias = "middle")]
    Wheel,
    /// Goes back in the tab's history, or closes a new tab that has none.
    Back,
    /// Goes forward in the tab's history.
    Forward,
}

impl Action {
    pub(crate) fn new(kind: Kind) -> Self {
        Self { kind, keys: None }
    }

    /// Clicks a button.
    pub fn click(at: (u32, u32), button: Button) -> Self {
        Self::new(Kind::Click { at: point(at), button })
    }

    /// Clicks the left button twice.
    pub fn double_click(at: (u32, u32)) -> Self {
        Self::new(Kind::DoubleClick(point(at)))
    }

    /// Moves the pointer, to hover.
    pub fn move_to(at: (u32, u32)) -> Self {
        Self::new(Kind::Move(point(at)))
    }

    /// Presses the left button at the first point, and releases it at the last.
    pub fn drag(path: impl IntoIterator<Item = (u32, u32)>) -> Self {
        Self::new(Kind::Drag { path: path.into_iter().map(point).collect() })
    }

    /// Turns the wheel over a point, by so many pixels to the right and down.
    pub fn scroll(at: (u32, u32), right: i32, down: i32) -> Self {
        Self::new(Kind::Scroll { at: point(at), scroll_x: right.into(), scroll_y: down.into() })
    }

    /// Presses keys together, such as `["CTRL", "A"]`.
    pub fn keypress(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Kind::Keypress).holding(keys)
    }

    /// Types text into whatever has the focus.
    pub fn type_text(text: impl Into<String>) -> Self {
        Self::new(Kind::Type { text: text.into() })
    }

    /// Waits for a second.
    pub fn wait() -> Self {
        Self::new(Kind::Wait)
    }

    /// Holds keys down during a mouse action.
    pub fn holding(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keys.get_or_insert_default().extend(keys.into_iter().map(Into::into));
        self
    }

    pub(crate) fn points(&self) -> &[Point] {
        match &self.kind {
            Kind::Click { at, .. }
            | Kind::DoubleClick(at)
            | Kind::Move(at)
            | Kind::Scroll { at, .. } => std::slice::from_ref(at),
            Kind::Drag { path } => path,
            _ => &[],
        }
    }

    /// Gives the keys by Playwright's names, or why the action cannot be run.
    pub(crate) fn validate(&self) -> Result<Vec<String>, String> {
        let (width, height) = SCREEN;
        let is_inside = |at: &&Point| {
            (0.0..width.into()).contains(&at.x) && (0.0..height.into()).contains(&at.y)
        };
        if let Some(at) = self.points().iter().find(|at| !is_inside(at)) {
            return Err(format!("{at} is off the screen, which is {width} by {height}"));
        }
        let keys = keys::chord(self.keys.as_deref().unwrap_or_default())?;
        match &self.kind {
            Kind::Keypress if keys.is_empty() => Err("a keypress needs keys".into()),
            Kind::Keypress => Ok(keys),
            Kind::Drag { path } if !(2..=MAX_PATH_POINTS).contains(&path.len()) => {
                Err(format!("a drag needs 2 to {MAX_PATH_POINTS} points"))
            }
            Kind::Type { text } if text.chars().count() > MAX_TEXT_CHARS => {
                Err(format!("at most {MAX_TEXT_CHARS} characters can be typed at once"))
            }
            _ if self.points().is_empty() && !keys.is_empty() => {
                Err("only a mouse action can hold keys".into())
            }
            // Any other key would press things without the approval that a keypress needs.
            _ if keys
                .iter()
                .all(|key| ["Alt", "Control", "Meta", "Shift"].contains(&key.as_str())) =>
            {
                Ok(keys)
            }
            _ => Err("only Alt, Ctrl, Meta and Shift can be held".into()),
        }
    }

    /// Whether it can change anything but the view.
    pub(crate) fn needs_approval(&self) -> bool {
        !matches!(self.kind, Kind::Move(_) | Kind::Scroll { .. } | Kind::Wait | Kind::Screenshot)
    }
}

/// A few words. They leave out the text to be typed, which may be a password.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.keys.as_deref().unwrap_or_default().join("+");
        match &self.kind {
            Kind::Keypress => return write!(f, "press {keys}"),
            Kind::Click { at, button: Button::Left } => write!(f, "click at {at}"),
            Kind::Click { at, button } => {
                write!(f, "{} click at {at}", format!("{button:?}").to_lowercase())
            }
            Kind::DoubleClick(at) => write!(f, "double-click at {at}"),
            Kind::Move(at) => write!(f, "move to {at}"),
            Kind::Drag { path } => match path.as_slice() {
                [from, .., to] => write!(f, "drag from {from} to {to}"),
                _ => f.write_str("drag"),
            },
            Kind::Scroll { at, scroll_x, scroll_y } => {
                write!(f, "scroll by ({scroll_x}, {scroll_y}) at {at}")
            }
            Kind::Type { .. } => f.write_str("type"),
            Kind::Wait => f.write_str("wait"),
            Kind::Screenshot => f.write_str("take a screenshot"),
        }?;
        if keys.is_empty() { Ok(()) } else { write!(f, ", holding {keys}") }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_cannot_be_run_is_refused() {
        for (action, why) in [
            (json!({"type": "click", "x": 1280, "y": 0}), "off the screen"),
            (
                json!({"type": "drag", "path": [{"x": 1, "y": 1}, {"x": 1, "y": -1}]}),
                "off the screen",
            ),
            (json!({"type": "drag", "path": []}), "2 to 200"),
            (json!({"type": "click", "x": 1, "y": 1, "button": "sixth"}), "unknown variant"),
            (json!({"type": "keypress", "keys": null}), "needs keys"),
            (json!({"type": "move", "x": 1, "y": 1, "keys": ["ENTER"]}), "can be held"),
            (json!({"type": "wait", "keys": ["CTRL"]}), "only a mouse action"),
            (json!({"type": "shell", "command": "id"}), "unknown variant"),
        ] {
            let read = serde_json::from_value::<Action>(action).map_err(|error| error.to_string());
            assert!(read.and_then(|action| action.validate()).unwrap_err().contains(why), "{why}");
        }
    }
}
