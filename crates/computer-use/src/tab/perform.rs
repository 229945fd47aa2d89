//! An action as mouse and keyboard events.

use std::time::Duration;

use playwright_rs::protocol::{MouseButton, MouseOptions};
use serde_json::json;
use url::Url;

use super::Tab;
use crate::{
    Button,
    action::{Kind, Point},
    fault::{Result, refused},
    secrecy::{Piece, pieces},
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
    pub(crate) async fn perform(self, tab: &Tab, has_other_tabs: bool) -> Result<()> {
        match self {
            Self::Back if tab.travel(-1).await? => Ok(()),
            Self::Back | Self::CloseTab if has_other_tabs => Ok(tab.page.close().await?),
            Self::Forward => tab.travel(1).await.map(drop),
            Self::Reload => tab.send("Page.reload", json!({})).await.map(drop),
            _ => Ok(()),
        }
    }
}

impl Tab {
    /// `site` is the one that typed text is for, if that is not the site of the field.
    pub(crate) async fn perform(
        &self,
        kind: &Kind,
        keys: &[String],
        site: Option<&Url>,
    ) -> Result<()> {
        let keyboard = self.page.keyboard();
        let pressed = async {
            for key in keys {
                keyboard.down(key).await?;
            }
            match kind {
                Kind::Type { text } => self.type_text(text, site, true).await,
                _ => self.use_mouse(kind).await,
            }
        };
        let outcome = pressed.await;
        for key in keys.iter().rev() {
            keyboard.up(key).await?;
        }
        outcome
    }

    async fn use_mouse(&self, kind: &Kind) -> Result<()> {
        let mouse = self.page.mouse();
        match kind {
            Kind::Click { at, button } => {
                let button = match button {
                    Button::Right => MouseButton::Right,
                    Button::Wheel => MouseButton::Middle,
                    _ => MouseButton::Left,
                };
                mouse.click(at.x, at.y, MouseOptions::builder().button(button).build()).await?;
            }
            Kind::DoubleClick(at) => mouse.dblclick(at.x, at.y, None).await?,
            Kind::Move(at) => mouse.move_to(at.x, at.y, None).await?,
            Kind::Drag { path } => {
                let Some((Point { x, y }, rest)) = path.split_first() else { return Ok(()) };
                mouse.move_to(*x, *y, None).await?;
                mouse.down(None).await?;
                for to in rest {
                    let steps = DRAG_STEPS.div_ceil(rest.len() as u32);
                    mouse.move_to(to.x, to.y, MouseOptions::builder().steps(steps).build()).await?;
                }
                mouse.up(None).await?;
            }
            // The wheel scrolls whichever pane is under the pointer, which a script would have to guess.
            Kind::Scroll { at, scroll_x, scroll_y } => {
                mouse.move_to(at.x, at.y, None).await?;
                mouse.wheel(*scroll_x, *scroll_y).await?;
                // It returns before the page has moved, and the next action's point assumes that it has.
                self.settle().await;
            }
            Kind::Wait => tokio::time::sleep(Duration::from_secs(1)).await,
            Kind::Type { .. } | Kind::Keypress | Kind::Screenshot => {}
        }
        Ok(())
    }

    /// Unless it goes `by_keys`, the text arrives at once, and no tab or line break in it leaves
    /// the field.
    pub(crate) async fn type_text(
        &self,
        text: &str,
        site: Option<&Url>,
        by_keys: bool,
    ) -> Result<()> {
        let keyboard = self.page.keyboard();
        for piece in pieces(&text.replace("\r\n", "\n"), &self.inbox.secrets) {
            match piece {
                Piece::Secret(name) => self.type_secret(name, site).await?,
                Piece::Text(text) if !by_keys => keyboard.insert_text(text).await?,
                Piece::Text(text) => {
                    for (number, part) in text.split('\t').enumerate() {
                        if number > 0 {
                            keyboard.press("Tab", None).await?;
                        }
                        keyboard.type_text(part, None).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A code may be meant for a row of boxes, each of which passes the focus on when it is full.
    async fn type_secret(&self, name: &str, site: Option<&Url>) -> Result<()> {
        let (mut typed, mut previous) = (0, None);
        loop {
            let object = self.object_in_focus().await?;
            let element = self.describe(&object).await?;
            let value = self.secret_for(name, site.map_or(&element.origin, Url::as_str))?;
            if previous.replace(object.id) == Some(object.id) {
                return refused(format!(
                    "{name} is longer than its field, so only a part was typed"
                ));
            }
            let room = element.field.and_then(|field| field.max_length).unwrap_or(usize::MAX);
            let part: String = value[typed..].chars().take(room).collect();
            let script = include_str!("../../guest/insert_secret.js");
            if self.call(&object, script, [json!(part), json!(element.origin)]).await? != true {
                return refused(format!("{name} was not typed, since no text field has the focus"));
            }
            typed += part.len();
            if typed == value.len() {
                return Ok(());
            }
        }
    }

    pub(crate) fn secret_for(&self, name: &str, site: &str) -> Result<&str> {
        let secrets = &self.inbox.secrets;
        if let Some(value) = Url::parse(site).ok().and_then(|site| secrets.value(name, &site)) {
            return Ok(value);
        }
        let hosts = secrets.hosts().filter(|(other, _)| *other == name).map(|(_, host)| host);
        refused(format!(
            "{name} was not typed: it is for {} (over https, unless that is local or has a port), \
             and this field belongs to {}",
            hosts.collect::<Vec<_>>().join(" and "),
            self.inbox.shown_url(site, 200),
        ))
    }
}
