//! Reads the screen once it has settled: as a picture, as text, or as a list of tabs.

use std::time::Duration;

use agent_tools::Error;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    Browser, CALL_TIME, LOAD_TIME,
    screen::{Screen, Since},
};
use crate::{
    action::{Point, SCREEN},
    fault::{self, Fault, refused, within},
    lock,
    snapshot::{Snapshot, picture},
    stage::picker::Picker,
    tab::Tab,
};

/// A page can open tabs without end.
const MAX_ROUNDS: usize = 5;
/// When a picture is begun, in the 50 ms for which a page must be still. Chromium takes about the
/// rest of that time to come round to drawing it.
const HEAD_START: Duration = Duration::from_millis(40);
const STOPPED: &str =
    "A page did not load in time, and was stopped. The site may have acted on its request";

/// The part of a long page that a snapshot should show.
#[derive(Clone, Copy)]
pub(crate) enum Anchor {
    Start,
    Element(i64),
    MiddleOfScreen,
}

impl Browser {
    /// Gives the screen as a PNG, after waiting up to 3 s for the page to settle.
    pub async fn screenshot(&self) -> Result<Vec<u8>, Error> {
        let mut screen = self.0.screen.lock().await;
        let png = self.bounded(LOAD_TIME + CALL_TIME, screen.look(picture, true)).await?;
        if screen.overlay.is_none() {
            screen.last_shot.clone_from(&png);
        }
        Ok(png)
    }

    /// For a screen that has just been looked at, and so has settled.
    pub(crate) async fn screenshot_at_once(&self) -> Option<Vec<u8>> {
        let mut screen = self.0.screen.lock().await;
        let shoot =
            within(Duration::from_secs(3), async { picture(screen.surface().await?).await });
        self.0.driver.unless_lost(shoot).await.ok()?.ok()
    }

    pub(crate) async fn snapshot(&self, anchor: Anchor) -> Result<Snapshot, Error> {
        let mut screen = self.0.screen.lock().await;
        let last = &std::sync::Mutex::new(screen.last_reference);
        let read = |tab: Tab| async move {
            let middle = Point { x: (SCREEN.0 / 2).into(), y: (SCREEN.1 / 2).into() };
            let anchor = match anchor {
                Anchor::Start => None,
                Anchor::Element(id) => Some(id),
                Anchor::MiddleOfScreen => tab.node_at(middle).await.ok().map(|node| node.id),
            };
            let mut next = *lock(last);
            let snapshot = Snapshot::take(&tab, &mut next, anchor).await;
            *lock(last) = next;
            snapshot
        };
        let snapshot = self.bounded(LOAD_TIME + CALL_TIME, screen.look(read, false)).await;
        screen.last_reference = *lock(last);
        snapshot
    }

    /// A line for each tab.
    pub(crate) async fn tabs(&self) -> Result<Vec<String>, Error> {
        let mut screen = self.0.screen.lock().await;
        let list = async {
            let (front, mut lines) = (screen.front_tab().await?.number, Vec::new());
            let mut tabs = screen.tabs.clone();
            tabs.sort_by_key(|tab| tab.number);
            for tab in tabs {
                let url = tab.inbox.shown_url(&tab.page.url(), 200);
                let place = if tab.number == front { " (in front)" } else { "" };
                lines.push(format!("Tab {}{place}: {url}", tab.number));
            }
            Ok(lines)
        };
        self.bounded(CALL_TIME, list).await
    }

    pub(crate) async fn bring_to_front(&self, number: usize) -> Result<(), Error> {
        let mut screen = self.0.screen.lock().await;
        let bring = async {
            screen.front_tab().await?;
            let Some(at) = screen.tabs.iter().position(|tab| tab.number == number) else {
                return refused(format!("there is no tab {number}"));
            };
            screen.dismiss().await;
            screen.tabs[at..].rotate_left(1);
            Ok(())
        };
        self.bounded(CALL_TIME, bring).await
    }
}

impl Screen {
    /// Has `read` read what the screen shows, again if that has become something else meanwhile.
    async fn look<T, F>(&mut self, read: impl Fn(Tab) -> F, is_quick: bool) -> fault::Result<T>
    where
        F: Future<Output = fault::Result<T>>,
    {
        let (mut rounds, mut has_failed) = (0, false);
        loop {
            rounds += 1;
            let tab = self.surface().await?;
            if self.overlay.is_some() {
                return read(tab).await;
            }
            let was_clicked = self.since == Since::Click;
            let look = within(LOAD_TIME, read_settled(&tab, was_clicked, is_quick, &read));
            let Some(outcome) = tab.inbox.until_dialog(look).await else { continue };
            if !self.surface().await?.is(&tab.page) && rounds < MAX_ROUNDS {
                continue;
            }
            match outcome {
                Ok((picker, seen)) => {
                    self.since = Since::Nothing;
                    match picker {
                        Some(picker) => self.stand_in_for(picker, &tab).await?,
                        None => return Ok(seen),
                    }
                }
                // A load that never ends holds up every call to its tab.
                Err(Fault::TimedOut) => {
                    tab.send("Page.stopLoading", json!({})).await?;
                    tab.inbox.notice(STOPPED);
                }
                // The page may have been replaced while it was read.
                Err(Fault::Driver(_)) if !has_failed => has_failed = true,
                Err(fault) => return Err(fault),
            }
        }
    }
}

/// Gives any picker that is open too. A reading that `is_quick` is begun before the wait is over,
/// and thrown away unless the page turns out to have been idle throughout.
async fn read_settled<T, F>(
    tab: &Tab,
    was_clicked: bool,
    is_quick: bool,
    read: &impl Fn(Tab) -> F,
) -> fault::Result<(Option<Picker>, T)>
where
    F: Future<Output = fault::Result<T>>,
{
    let began = Instant::now();
    let find = async || Picker::find(tab, was_clicked).await.ok().flatten();
    // A page that was slow to answer was not watched from the start.
    let settle = async { tab.settle().await && began.elapsed() < 2 * HEAD_START };
    let early = async {
        if !is_quick {
            return (None, None);
        }
        sleep_until(began + HEAD_START / 4).await;
        let found = find().await;
        sleep_until(began + HEAD_START).await;
        (found, read(tab.clone()).await.ok())
    };
    let (was_idle, (found, seen)) = tokio::join!(settle, early);
    if let Some(seen) = seen.filter(|_| was_idle) {
        return Ok((found, seen));
    }
    let (picker, seen) = tokio::join!(find(), read(tab.clone()));
    Ok((picker.or(found), seen?))
}
