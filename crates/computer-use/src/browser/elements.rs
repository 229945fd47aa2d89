//! Examines and fills in elements, by where they are or by their references in a snapshot.

use agent_tools::Error;
use serde_json::json;

use super::{
    Browser, CALL_TIME,
    acting::time_to_type,
    screen::{Overlay, Screen, Since, Upload},
};
use crate::{
    Action,
    action::{Kind, Point},
    fault::{self, Fault, refused, within},
    inbox::Node,
    secrecy,
    tab::{Element, Object, Tab},
};

/// More than this is put in at once, and not key by key.
const MAX_KEYSTROKES: usize = 200;

/// What an action would be done to.
pub(crate) struct Target {
    /// None if the page would not say.
    pub(crate) element: Option<Element>,
    /// The stand-in that it is part of.
    pub(crate) overlay: Option<Overlay>,
}

impl Screen {
    /// A reference to the page still works while a picker is open, and closes that.
    async fn find(&mut self, reference: &str) -> fault::Result<(Tab, Node, Object)> {
        let number = reference.trim_matches(['[', ']', ' ']).split(' ').next().unwrap_or_default();
        let number: u32 = number.trim_start_matches('e').parse().unwrap_or(0);
        let mut tab = self.surface_to_act_on().await?;
        let mut node = tab.known().await?.references.remove(&number);
        if node.is_none() && matches!(self.overlay, Some(Overlay::Picker(..))) {
            tab = self.front_tab().await?;
            node = tab.known().await?.references.remove(&number);
            self.overlay.take_if(|_| node.is_some());
        }
        let found = async {
            let object = tab.object(node.as_ref()?).await.ok()?;
            let is_there = tab.call(&object, "function () { return this.isConnected }", []).await;
            (is_there.ok()? == true).then_some(object)
        };
        match (found.await, node) {
            (Some(object), Some(node)) => Ok((tab, node, object)),
            (None, Some(_)) => refused(format!(
                "the page has removed or replaced {reference:.40}; take a new snapshot"
            )),
            _ => refused(format!(
                "{reference:.40} is not in the latest snapshot; give a reference from that, such as e12"
            )),
        }
    }
}

/// Text that is masked stays out of later snapshots too, and so does its field's next value.
async fn examine(tab: &Tab, object: &Object, text: Option<&str>) -> fault::Result<Element> {
    let (mut element, mut known) = (tab.describe(object).await?, tab.known().await?);
    if let Some(field) = &mut element.field {
        field.is_dotted |= known.secret.contains(&object.id);
        if field.conceals(text.unwrap_or_default()) {
            known.secret.insert(object.id);
            tab.remember(known);
        }
    }
    Ok(element)
}

impl Browser {
    /// What is under an action's first point or, without one, in focus.
    pub(crate) async fn target(&self, action: &Action) -> Result<Target, Error> {
        let mut screen = self.0.screen.lock().await;
        let text = if let Kind::Type { text } = &action.kind { Some(text.as_str()) } else { None };
        let find = async {
            // A picker may have opened late, or while a person was thinking.
            screen.since = if screen.since == Since::Click { Since::Click } else { Since::Action };
            let tab =
                screen.surface_for(&action.kind, &action.validate().unwrap_or_default()).await?;
            let describe = async {
                let object = match action.points().first() {
                    Some(&at) => tab.object(&tab.node_at(at).await?).await?,
                    None => tab.object_in_focus().await?,
                };
                examine(&tab, &object, text).await
            };
            let element = within(CALL_TIME / 2, describe).await.ok();
            self.checked(&screen, &tab, element, text)
        };
        self.bounded(2 * CALL_TIME, find).await
    }

    /// The field that `text` would be put in, or the select to be chosen from.
    pub(crate) async fn field(
        &self,
        reference: &str,
        text: Option<&str>,
    ) -> Result<(Target, i64), Error> {
        let mut screen = self.0.screen.lock().await;
        let find = async {
            let (tab, _, object) = screen.find(reference).await?;
            let element = examine(&tab, &object, text).await?;
            match (&element.field, text) {
                _ if element.is_locked => {
                    refused(format!("the {element} is disabled or read-only"))
                }
                (Some(field), Some(_)) if field.kind == "select" => {
                    refused("it is a select; use browser_select")
                }
                (None, _) => refused(format!("the {element} is not a field; click it")),
                _ => Ok((self.checked(&screen, &tab, Some(element), text)?, object.id)),
            }
        };
        self.bounded(2 * CALL_TIME, find).await
    }

    fn checked(
        &self,
        screen: &Screen,
        tab: &Tab,
        element: Option<Element>,
        text: Option<&str>,
    ) -> fault::Result<Target> {
        let overlay = screen.overlay.clone().filter(|_| tab.is_stage());
        if let (Some(element), Some(text)) = (&element, text) {
            let (secrets, field) = (&tab.inbox.secrets, element.field.as_ref());
            if field.is_some_and(|field| field.is_secret()) && secrecy::misnames(text, secrets) {
                let names: Vec<_> =
                    secrets.hosts().map(|(name, _)| secrecy::placeholder(name)).collect();
                return refused(format!("there is no such secret; there is {}", names.join(", ")));
            }
            let site = overlay.as_ref().and_then(Overlay::site_for_secrets);
            self.check_secrets(tab, text, site.map_or(&element.origin, url::Url::as_str))?;
        }
        Ok(Target { element, overlay })
    }

    /// Brings an element into view. Gives a point at which it can be clicked, and its id.
    pub(crate) async fn aim(&self, reference: &str) -> Result<(Point, i64), Error> {
        let mut screen = self.0.screen.lock().await;
        let aim = async {
            let (tab, node, _) = screen.find(reference).await?;
            match tab.aim(&node).await {
                Err(Fault::Refused(why)) => {
                    refused(format!("{reference:.40} cannot be reached: {why}"))
                }
                at => Ok((at?, node.id)),
            }
        };
        self.bounded(2 * CALL_TIME, aim).await
    }

    /// Replaces what a field holds, and perhaps presses Enter.
    pub(crate) async fn fill(
        &self,
        reference: &str,
        text: &str,
        submits: bool,
    ) -> Result<Option<Upload>, Error> {
        let mut screen = self.0.screen.lock().await;
        let fill = async {
            let (tab, _, object) = screen.find(reference).await?;
            let site = screen.overlay.as_ref().and_then(Overlay::site_for_secrets).cloned();
            let text = text.to_owned();
            let work = move |tab: Tab| async move {
                replace(&tab, &object, &text, site.as_ref()).await?;
                if submits {
                    tab.page.keyboard().press("Enter", None).await?;
                }
                Ok(())
            };
            screen.carry_out(&tab, work).await?;
            if tab.is_stage() { screen.conclude_if_answered(&tab).await } else { Ok(None) }
        };
        self.bounded(time_to_type(text), fill).await
    }

    pub(crate) async fn choose(&self, reference: &str, options: &[String]) -> Result<(), Error> {
        let mut screen = self.0.screen.lock().await;
        let choose = async {
            let ((tab, _, object), options) = (screen.find(reference).await?, json!(options));
            let work = move |tab: Tab| async move {
                let complaint =
                    tab.call(&object, include_str!("../../guest/choose.js"), [options]).await?;
                match complaint.as_str().unwrap_or_default() {
                    "" => Ok(()),
                    why => refused(tab.inbox.shown(why, 2000)),
                }
            };
            screen.carry_out(&tab, work).await
        };
        self.bounded(2 * CALL_TIME, choose).await
    }

    /// What a picture would show, and a snapshot does not: that it is of a stand-in, or the bubble
    /// in which the browser objects to a field.
    pub(crate) async fn remarks(&self) -> Vec<String> {
        let mut screen = self.0.screen.lock().await;
        match screen.overlay {
            Some(Overlay::Picker(..)) => return vec!["A picker is open; Escape closes it".into()],
            Some(_) => return vec!["A dialog is open, and must be answered first".into()],
            None => {}
        }
        let focused = within(CALL_TIME / 5, async {
            let tab = screen.front_tab().await?;
            tab.describe(&tab.object_in_focus().await?).await
        });
        let element = focused.await.into_iter().filter(|element| !element.complaint.is_empty());
        element.map(|element| format!("The {element} says: {}", element.complaint)).collect()
    }

    /// The page that an upload is for, and its field in words.
    pub(crate) async fn destination(
        &self,
        Upload { tab, input, .. }: &Upload,
    ) -> Result<(String, String), Error> {
        let describe = async {
            let object =
                tab.object(input).await.or(refused("the page that asked for it has gone"))?;
            tab.describe(&object).await
        };
        let field = self.bounded(CALL_TIME, describe).await?;
        let words = format!("{field}, on {}", tab.inbox.shown(&field.origin, 200));
        Ok((tab.inbox.shown_url(&tab.page.url(), 2000), words))
    }
}

async fn replace(
    tab: &Tab,
    object: &Object,
    text: &str,
    site: Option<&url::Url>,
) -> fault::Result<()> {
    let focus = "function () {
        this.focus();
        if (this.isContentEditable) getSelection().selectAllChildren(this);
        else if (this.type !== 'color') this.select();
        return this.matches(':focus-within') || this.isContentEditable;
    }";
    if tab.call(object, focus, []).await? != true {
        return refused("the field does not take the focus; something may be in front of it");
    }
    match tab.describe(object).await?.field.filter(|field| field.is_picked()) {
        Some(field) if !tab.set_value(object, text).await? => {
            let example = match field.kind.as_str() {
                "color" => "#ff8800",
                "date" => "2026-03-15",
                "datetime-local" => "2026-03-15T14:30",
                "month" => "2026-03",
                "time" => "14:30",
                "week" => "2026-W11",
                _ => "a number on one of its steps",
            };
            refused(format!("the field takes a value such as {example}"))
        }
        Some(_) => Ok(()),
        None if text.is_empty() => Ok(tab.page.keyboard().press("Delete", None).await?),
        None => {
            let by_keys = text.len() <= MAX_KEYSTROKES && !text.contains(char::is_control);
            tab.type_text(text, site, by_keys).await
        }
    }
}
