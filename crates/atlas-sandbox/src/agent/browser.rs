//! What `computer` and `mcp` share: the real browser's settings, and the record of its run.

use std::sync::{Arc, Once};

use agent_tools::{Allowlist, Event};
use computer_use::{Browser, BrowserBuilder, Recorder};
use sandbox_core::{InputFile, OutDir};
use sandbox_egress::Secrets;

use crate::{
    context::Context, failure::Failure, reach::own_authorities, spelling::FLAGS, terminal,
};

pub(crate) async fn browser_settings(
    allowlist: Allowlist,
    secrets: Secrets,
    uploads: Vec<InputFile>,
    out: Option<OutDir>,
) -> Result<BrowserBuilder, Failure> {
    let mut settings = Browser::builder(allowlist).secrets(secrets)?.uploads(uploads)?;
    if let Some(out) = out {
        settings = settings.downloads(out);
    }
    if let Some(pem) = own_authorities().await? {
        settings = settings.trust(&pem)?;
    }
    Ok(settings)
}

/// Writes a run's events under `--out`, if that was given.
#[derive(Clone)]
pub(crate) struct Record(Option<Arc<(Recorder, Once)>>);

impl Record {
    pub(crate) fn start(out: Option<OutDir>, context: &Context) -> Result<Self, Failure> {
        let Some(out) = out else { return Ok(Self(None)) };
        let recorder = Recorder::create(out)?.spelling(FLAGS);
        let report = recorder.report().to_owned();
        context
            .on_close(async move { terminal::say(format_args!("report: {}", report.display())) });
        Ok(Self(Some(Arc::new((recorder, Once::new())))))
    }

    pub(crate) fn add(&self, event: &Event) {
        if let Some((recorder, warning)) = self.0.as_deref()
            && let Err(error) = recorder.record(event)
        {
            warning.call_once(|| terminal::say(format_args!("warning: {}", Failure::from(error))));
        }
    }
}
