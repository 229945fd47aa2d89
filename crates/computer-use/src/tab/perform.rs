//! An action as mouse and keyboard events.

use std::time::Duration;

use playwright_rs::{
    Result,
    protocol::{MouseButton, MouseOptions},
};
use serde_json::json;

use crate::{
    Button,
    action::{Kind, Point},
    tab::Tab,
};

/// Pages start a drag only after several moves, and not after one jump.
const DRAG_STEPS: u32 = 12;

/// What a real browser's window would do, and a page's own events cannot.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shortcut {
    Back,
    Forward,
    Reload,
    CloseTab,
    NextTab,
}

impl Shortcut {
    pub(crate) fn of(kind: &Kind, keys: &[String]) -> Option<Self> {
        Some(match (kind, keys.join("+").as_str()) {
            (Kind::Click { button: Button::Back, .. }, _) | (Kind::Keypress, "Alt+ArrowLeft") => {
                Self::Back
            }
            (Kind::Click { button: Button::Forward, .. }, _)
            | (Kind::Keypress, "Alt+ArrowRight") => Self::Forward,
            (Kind::Keypress, "F5" | "Control+KeyR") => Self::Reload,
            (Kind::Keypress, "Control+KeyW") => Self::CloseTab,
            (Kind::Keypress, "Control+Tab") => Self::NextTab,
            _ => return None,
        })
    }

    /// The last tab is never closed.
    pub(crate) async fn perform(self, tab: Tab, has_other_tabs: bool) -> Result<()> {
        match self {
            Self::Back if tab.travel(-1).await? => Ok(()),
            Self::Back | Self::CloseTab if has_other_tabs => tab.page.close().await,
            Self::Forward => tab.travel(1).await.map(drop),
            Self::Reload => tab.send("Page.reload", json!({})).await.map(drop),
            _ => Ok(()),
        }
    }
}

pub(crate) async fn perform(tab: Tab, kind: Kind, keys: Vec<String>) -> Result<()> {
    let keyboard = tab.page.keyboard();
    let pressed = async {
        for key in &keys {
            keyboard.down(key).await?;
        }
        events(&tab, &kind).await
    };
    let outcome = pressed.await;
    for key in keys.iter().rev() {
        keyboard.up(key).await?;
    }
    outcome
}

async fn events(tab: &Tab, kind: &Kind) -> Result<()> {
    let mouse = tab.page.mouse();
    match kind {
        Kind::Click { at, button } => {
            let button = match button {
                Button::Right => MouseButton::Right,
                Button::Wheel => MouseButton::Middle,
                _ => MouseButton::Left,
            };
            mouse.click(at.x, at.y, MouseOptions::builder().button(button).build()).await
        }
        Kind::DoubleClick(at) => mouse.dblclick(at.x, at.y, None).await,
        Kind::Move(at) => mouse.move_to(at.x, at.y, None).await,
        Kind::Drag { path } => {
            let Some((Point { x, y }, rest)) = path.split_first() else { return Ok(()) };
            mouse.move_to(*x, *y, None).await?;
            mouse.down(None).await?;
            for to in rest {
                let steps = DRAG_STEPS.div_ceil(rest.len() as u32);
                mouse.move_to(to.x, to.y, MouseOptions::builder().steps(steps).build()).await?;
            }
            mouse.up(None).await
        }
        // The wheel scrolls whichever pane is under the pointer, which a script would have to guess.
        Kind::Scroll { at, scroll_x, scroll_y } => {
            mouse.move_to(at.x, at.y, None).await?;
            mouse.wheel(*scroll_x, *scroll_y).await?;
            // It returns before the page has moved, and the next action's point assumes that it has.
            tab.settle().await;
            Ok(())
        }
        Kind::Type { text } => {
            let keyboard = tab.page.keyboard();
            for (number, part) in text.replace("\r\n", "\n").split('\t').enumerate() {
                if number > 0 {
                    keyboard.press("Tab", None).await?;
                }
                keyboard.type_text(part, None).await?;
            }
            Ok(())
        }
        Kind::Wait => {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(())
        }
        Kind::Keypress | Kind::Screenshot => Ok(()),
    }
}
