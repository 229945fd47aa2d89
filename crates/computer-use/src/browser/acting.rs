//! Does an action to whatever the screen shows.

use std::time::Duration;

use agent_tools::{Error, ErrorKind, quoted};
use serde_json::json;

use super::{
    Browser, CALL_TIME,
    screen::{Overlay, Screen, Since, Upload},
};
use crate::{
    Action, Button,
    action::Kind,
    fault::{self, Fault, refused, within},
    secrecy::{Piece, pieces},
    stage,
    tab::{Shortcut, Tab},
};

pub(super) fn time_to_type(text: &str) -> Duration {
    2 * CALL_TIME + Duration::from_millis(20) * text.len() as u32
}

/// A page that shows a secret could have it copied, and then pasted on another site.
fn pastes(kind: &Kind, keys: &[String]) -> bool {
    let holds = |key: &str| keys.iter().any(|held| held == key);
    let is_middle_click = matches!(kind, Kind::Click { button: Button::Wheel, .. });
    is_middle_click || holds("Insert") || (holds("KeyV") && (holds("Control") || holds("Meta")))
}

impl Browser {
    /// Does one action. Nobody is asked: approval belongs to an [`Operator`](crate::Operator).
    pub async fn act(&self, action: &Action) -> Result<(), Error> {
        match self.act_up_to_upload(action).await? {
            Some(upload) => self.upload(upload).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn act_up_to_upload(&self, action: &Action) -> Result<Option<Upload>, Error> {
        let keys = action.validate().map_err(|why| Error::new(ErrorKind::InvalidInput, why))?;
        let (kind, inbox) = (action.kind.clone(), &self.0.inbox);
        let allowed = time_to_type(if let Kind::Type { text } = &kind { text } else { "" });
        let mut screen = self.0.screen.lock().await;
        let act = async {
            let tab = screen.surface_for(&kind, &keys).await?;
            if pastes(&kind, &keys) && !inbox.secrets.is_empty() {
                return refused(
                    "nothing can be pasted, by key or middle click, in a run with secrets",
                );
            }
            screen.overlay.take_if(|_| !tab.is_stage());
            if let Some(overlay) = &screen.overlay {
                tab.perform(&kind, &keys, overlay.site_for_secrets()).await?;
                return screen.conclude_if_answered(&tab).await;
            }
            let (shortcut, has_others) = (Shortcut::of(&kind, &keys), screen.tabs.len() > 1);
            if shortcut == Some(Shortcut::NextTab) {
                screen.tabs.rotate_left(1);
                return Ok(None);
            }
            screen.since =
                if matches!(kind, Kind::Click { .. }) { Since::Click } else { Since::Action };
            let work = move |tab: Tab| async move {
                match shortcut {
                    Some(shortcut) => shortcut.perform(&tab, has_others).await,
                    None => tab.perform(&kind, &keys, None).await,
                }
            };
            screen.carry_out(&tab, work).await.map(|()| None)
        };
        self.bounded(allowed, act).await
    }

    pub(crate) async fn upload(&self, Upload { tab, input, files }: Upload) -> Result<(), Error> {
        let (workspace, mut paths) = (&self.0.driver.workspace, Vec::new());
        for file in &files {
            let path = format!("/tmp/uploads/{}", file.name());
            // A page that has it already would find it changed, and fail to send it.
            if workspace.fs().stat(&path).await.is_err() {
                workspace.fs().write(&path, file.head(file.size()? as usize)?).await?;
            }
            paths.push(path);
        }
        let work = move |tab: Tab| async move {
            let object =
                tab.object(&input).await.or(refused("the page that asked for it has gone"))?;
            let files = json!({"files": paths, "backendNodeId": object.id});
            tab.send("DOM.setFileInputFiles", files).await.map(drop)
        };
        let screen = self.0.screen.lock().await;
        self.bounded(CALL_TIME, screen.carry_out(&tab, work)).await?;
        let names: Vec<_> = files.iter().map(|file| quoted(file.name())).collect();
        self.0.inbox.notice(format!("The page was given {}", names.join(", ")));
        Ok(())
    }

    /// Refuses at once a text whose first secret is not for the field at `origin`.
    pub(super) fn check_secrets(&self, tab: &Tab, text: &str, origin: &str) -> fault::Result<()> {
        let first_field = text.split(['\t', '\n']).next().unwrap_or_default();
        for piece in pieces(first_field, &self.0.inbox.secrets) {
            if let Piece::Secret(name) = piece {
                tab.secret_for(name, origin)?;
            }
        }
        Ok(())
    }
}

impl Overlay {
    /// Any frame can open a prompt, and we are not told which did. So that has no site.
    pub(super) fn site_for_secrets(&self) -> Option<&url::Url> {
        if let Self::SignIn(_, url) = self { Some(url) } else { None }
    }
}

impl Screen {
    /// The stage, unless it has a picker that the action is not meant for.
    pub(super) async fn surface_for(&mut self, kind: &Kind, keys: &[String]) -> fault::Result<Tab> {
        let surface = self.surface_to_act_on().await?;
        match &self.overlay {
            Some(Overlay::Picker(_, picker)) if !picker.takes(kind, keys) => self.front_tab().await,
            _ => Ok(surface),
        }
    }

    pub(super) async fn conclude_if_answered(
        &mut self,
        stage: &Tab,
    ) -> fault::Result<Option<Upload>> {
        match stage::answer(stage).await? {
            Some(answer) => self.conclude(answer).await,
            None => Ok(None),
        }
    }

    /// Work that opens a dialog ends only once that is answered, so it goes on alone.
    pub(super) async fn carry_out<F>(
        &self,
        tab: &Tab,
        work: impl FnOnce(Tab) -> F,
    ) -> fault::Result<()>
    where
        F: Future<Output = fault::Result<()>> + Send + 'static,
    {
        let work = tokio::spawn(within(Duration::from_secs(3600), work(tab.clone())));
        match tab.inbox.until_dialog(work).await {
            Some(Ok(Err(Fault::Driver(_)))) if self.is_leaving(&tab.page).await => Ok(()),
            Some(Ok(outcome)) => outcome,
            _ => Ok(()),
        }
    }
}
