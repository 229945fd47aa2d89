//! What is on the screen: the tab in front, or a stand-in that is drawn over it.

use std::{sync::Arc, time::Duration};

use agent_tools::Credentials;
use maud::Markup;
use playwright_rs::{
    BrowserContext, Page,
    protocol::{BrowserContextOptions, BrowserContextOptionsBuilder, Dialog, Viewport},
};
use sandbox_core::{InputFile, Message, Setting};
use serde_json::json;
use url::Url;

use crate::{
    action::SCREEN,
    fault::{Result, within},
    inbox::{Inbox, Node, Want},
    lock,
    snapshot::picture,
    stage::{self, Answer, dialog, picker::Picker},
    tab::{STAGE, Tab},
};

const MAX_TABS: usize = 8;
/// For what is worth asking a page only if it answers at once.
const GLANCE_TIME: Duration = Duration::from_secs(3);

/// What the stage stands in for.
#[derive(Clone)]
pub(crate) enum Overlay {
    Dialog(Dialog),
    SignIn(Tab, Url),
    Files(Tab, Node),
    Picker(Tab, Box<Picker>),
}

/// Files that have been chosen, and that the page does not have yet.
pub(crate) struct Upload {
    pub(crate) tab: Tab,
    pub(crate) input: Node,
    pub(crate) files: Vec<InputFile>,
}

/// What was done since the page was last asked whether a picker is open.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Since {
    Nothing,
    Action,
    Click,
}

pub(super) struct Screen {
    chromium: playwright_rs::Browser,
    context: BrowserContext,
    inbox: Arc<Inbox>,
    uploads: Vec<InputFile>,
    /// The last is in front.
    pub(super) tabs: Vec<Tab>,
    tabs_opened: usize,
    stage: Option<Tab>,
    pub(super) overlay: Option<Overlay>,
    pub(super) since: Since,
    pub(super) last_shot: Vec<u8>,
    pub(super) last_reference: u32,
}

pub(super) fn context_options() -> BrowserContextOptionsBuilder {
    let (width, height) = SCREEN;
    BrowserContextOptions::builder().viewport(Viewport { width, height }).locale("en-US".into())
}

impl Screen {
    pub(super) fn new(
        chromium: playwright_rs::Browser,
        context: BrowserContext,
        inbox: Arc<Inbox>,
        uploads: Vec<InputFile>,
    ) -> Self {
        Self {
            chromium,
            context,
            inbox,
            uploads,
            tabs: Vec::new(),
            tabs_opened: 0,
            stage: None,
            overlay: None,
            since: Since::Nothing,
            last_shot: Vec::new(),
            last_reference: 0,
        }
    }

    /// A call fails just before we hear that its tab has closed.
    pub(super) async fn is_leaving(&self, page: &Page) -> bool {
        tokio::time::sleep(Duration::from_millis(200)).await;
        page.is_closed() && self.chromium.is_connected()
    }

    /// Catches up with the tabs that have opened and closed.
    pub(super) async fn front_tab(&mut self) -> Result<Tab> {
        loop {
            self.tabs.retain(|tab| !tab.page.is_closed());
            let is_new =
                |page: &Page| !page.is_closed() && !self.tabs.iter().any(|tab| tab.is(page));
            let page = match (self.context.pages().into_iter().find(is_new), self.tabs.last()) {
                (Some(page), _) => page,
                (None, Some(tab)) => return Ok(tab.clone()),
                (None, None) => self.context.new_page().await?,
            };
            // A tab that was opened for a download never gets an address, or anything to show.
            if page.url().is_empty() {
                page.close().await?;
            } else if self.tabs.len() == MAX_TABS {
                self.inbox
                    .notice(format!("A new tab was closed, since {MAX_TABS} are open; close one"));
                page.close().await?;
            } else {
                self.tabs_opened += 1;
                match Tab::new(&self.context, page.clone(), self.tabs_opened, self.inbox.clone())
                    .await
                {
                    Err(_) if self.is_leaving(&page).await => {}
                    tab => self.tabs.push(tab?),
                }
            }
        }
    }

    /// Catches up with all that pages have asked for, and gives what the screen then shows.
    pub(super) async fn surface(&mut self) -> Result<Tab> {
        let is_dialog_drawn = matches!(self.overlay, Some(Overlay::Dialog(_)));
        if let Some(dialog) = self.inbox.dialog().filter(|_| !is_dialog_drawn) {
            let [message, default] =
                [dialog.message(), dialog.default_value()].map(|text| self.inbox.shown(text, 2000));
            let stand_in = dialog::of_script(dialog.type_(), &message, &default);
            return self.draw(Overlay::Dialog(dialog), stand_in).await;
        }
        if let (Some(_), Some(stage)) = (&self.overlay, &self.stage) {
            return Ok(stage.clone());
        }
        let front = self.front_tab().await?;
        let Some((page, want)) = lock(&self.inbox.want).take() else { return Ok(front) };
        let Some(tab) = self.tabs.iter().find(|tab| tab.is(&page)).cloned() else {
            return Ok(front);
        };
        let (overlay, stand_in) = match want {
            Want::SignIn(url) => {
                let site = self.inbox.shown(&url.origin().ascii_serialization(), 200);
                (Overlay::SignIn(tab, url), dialog::sign_in(&site))
            }
            Want::Files { .. } if self.uploads.is_empty() => {
                let message =
                    Message::from("The page asked for a file, and there is none to upload");
                self.inbox.notice(message.advise("; {} gives one", [Setting::FILES]));
                return Ok(front);
            }
            Want::Files { input, takes_many } => {
                (Overlay::Files(tab, input), dialog::files(&self.uploads, takes_many))
            }
        };
        self.last_shot = within(GLANCE_TIME, picture(front)).await.unwrap_or_default();
        self.draw(overlay, stand_in).await
    }

    /// As [`surface`](Self::surface), for an action that may follow another with no look between.
    pub(super) async fn surface_to_act_on(&mut self) -> Result<Tab> {
        let tab = self.surface().await?;
        if self.overlay.is_none() && self.since != Since::Nothing {
            let finding = within(GLANCE_TIME, Picker::find(&tab, self.since == Since::Click));
            if let Some(Ok(Some(picker))) = self.inbox.until_dialog(finding).await {
                self.stand_in_for(picker, &tab).await?;
            }
            self.since = Since::Nothing;
            return self.surface().await;
        }
        Ok(tab)
    }

    pub(super) async fn stand_in_for(&mut self, picker: Picker, tab: &Tab) -> Result<()> {
        let close = async {
            picker.close_native(tab).await?;
            picture(tab.clone()).await
        };
        if let Some(shot) = self.inbox.until_dialog(close).await {
            self.last_shot = shot?;
            let stand_in = picker.markup(tab);
            self.draw(Overlay::Picker(tab.clone(), picker.into()), stand_in).await?;
        }
        Ok(())
    }

    async fn draw(&mut self, overlay: Overlay, stand_in: Markup) -> Result<Tab> {
        let stage = match &self.stage {
            Some(stage) => stage.clone(),
            None => {
                let context =
                    self.chromium.new_context_with_options(context_options().build()).await?;
                let stage =
                    Tab::new(&context, context.new_page().await?, STAGE, self.inbox.clone())
                        .await?;
                self.stage.insert(stage).clone()
            }
        };
        stage::draw(&stage, stand_in, &self.last_shot).await?;
        self.overlay = Some(overlay);
        Ok(stage)
    }

    /// Takes the stand-in away, and passes its answer on. An upload is left to the caller.
    pub(super) async fn conclude(&mut self, answer: Answer) -> Result<Option<Upload>> {
        let Answer { accepted, values } = answer;
        match (self.overlay.take(), values.as_slice()) {
            (Some(Overlay::Dialog(dialog)), _) => {
                self.inbox.take_dialog();
                // This fails if the page has gone meanwhile, and the dialog with it.
                let _ = match accepted {
                    true => dialog.accept(values.first().map(String::as_str)).await,
                    false => dialog.dismiss().await,
                };
            }
            _ if !accepted => {}
            (Some(Overlay::SignIn(tab, url)), [user, password]) => {
                // A page that was refused again meanwhile is about to be let in.
                lock(&self.inbox.want).take();
                tab.offer(Credentials::new(&url, user, password)).await?;
                tab.send("Page.reload", json!({})).await?;
            }
            (Some(Overlay::Picker(tab, picker)), [value]) => {
                self.inbox.until_dialog(picker.choose(&tab, value)).await.transpose()?;
            }
            (Some(Overlay::Files(tab, input)), [_, ..]) => {
                let chosen =
                    values.iter().filter_map(|at| self.uploads.get(at.parse::<usize>().ok()?));
                return Ok(Some(Upload { tab, input, files: chosen.cloned().collect() }));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Answers no to whatever is open, as leaving a page does.
    pub(super) async fn dismiss(&mut self) {
        self.overlay = None;
        lock(&self.inbox.want).take();
        if let Some(dialog) = self.inbox.take_dialog() {
            let _ = dialog.dismiss().await;
        }
    }
}
