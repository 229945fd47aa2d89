//! What `computer` and `mcp` share: the real browser's settings, and the record of its run.

use std::{
    env,
    path::Path,
    sync::{Arc, Once},
};

use agent_tools::{Allowlist, Event, Secrets};
use clap::Args;
use computer_use::{Browser, BrowserBuilder, Recorder};
use sandbox_core::{InputFile, Limits, OutDir};

use crate::{context::Context, failure::Failure, spelling::FLAGS, terminal, text::Reader};

#[derive(Debug, Args)]
pub(crate) struct BrowserArgs {
    /// Let the model type {{NAME}} for the value of your variable NAME, on that host alone, which
    /// is allowed too; may be repeated
    #[arg(long, value_name = "NAME@HOST[:PORT]")]
    secret: Vec<String>,
}

impl BrowserArgs {
    /// What was given is never quoted whole, since it may be the value by mistake.
    pub(crate) fn secrets(&self) -> Result<Secrets, Failure> {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.secret.iter().try_fold(Secrets::new(), |secrets, given| {
            let Some((name, host)) = given.split_once('@').filter(|(name, _)| is_name(name)) else {
                return Err(Failure::input(
                    "--secret takes a variable's name and a host, such as PASSWORD@example.com",
                ));
            };
            let value = env::var(name).map_err(|_| {
                Failure::input(format_args!(
                    "--secret names a variable for {host} that is not set to text; export it, \
                     and give its name without a $"
                ))
            })?;
            secrets.with(name, host, &value).map_err(Failure::input)
        })
    }
}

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
    if let Some(path) = env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) {
        let pem = Reader(Limits::default()).text(Path::new(&path)).await;
        let pem = pem.map_err(|error| Failure::from(error).leading_with("SSL_CERT_FILE"))?;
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
