//! `computer`: an agent with a real browser.

use std::{
    env,
    path::PathBuf,
    sync::{Arc, Once},
};

use agent_tools::Event;
use clap::Args;
use computer_use::{Browser, Recorder};
use sandbox_core::OutDir;

use crate::{
    agent::{AgentArgs, WebArgs},
    context::Context,
    failure::{Failure, Outcome},
    spelling::FLAGS,
    terminal,
};

const DEFAULT_MODEL: &str = "gpt-6.1-terra";

/// Have a model use a real browser, in a container, on the hosts that you allow
///
/// Each click and keystroke is put to you first. So is each safety check, even with --approve all.
#[derive(Debug, Args)]
#[command(
    after_help = "Example:  atlas-sandbox computer 'Find the prices' --url https://example.com/ --out run"
)]
pub(crate) struct Computer {
    /// What you want done
    task: String,

    #[command(flatten)]
    web: WebArgs,

    /// Write report.html, the transcript and the screenshots in this folder, overwriting nothing
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Replay the conversation in each request, so that the service stores none of it
    #[arg(long)]
    no_store: bool,

    /// Container runtime, by its name in the engine's settings
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,

    #[command(flatten)]
    agent: AgentArgs,
}

impl Computer {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let name = env::var("ATLAS_CU_MODEL").ok().filter(|name| !name.is_empty());
        let model =
            self.agent.model(|model| model.model(name.as_deref().unwrap_or(DEFAULT_MODEL)))?;
        let allowlist = self.web.allowlist()?;
        let recorder = match self.out {
            Some(path) => Some(Arc::new(Recorder::create(OutDir::create(path)?)?.spelling(FLAGS))),
            None => None,
        };
        if let Some(recorder) = recorder.clone() {
            context.on_close(async move {
                terminal::say(format_args!("report: {}", recorder.report().display()))
            });
        }
        let warning = Once::new();
        let record = move |event: &Event| {
            if let Some(Err(error)) = recorder.as_ref().map(|recorder| recorder.record(event)) {
                warning
                    .call_once(|| terminal::say(format_args!("warning: {}", Failure::from(error))));
            }
        };

        let launch = async {
            Ok(Browser::launch(&context.backend(self.runtime.as_deref()).await?, allowlist).await?)
        };
        let browser = launch
            .await
            .inspect_err(|failure: &Failure| record(&Event::failed(failure.to_string())))?;
        let closing = browser.clone();
        context.on_close(async move { closing.close().await });
        let agent = computer_use::agent(model, browser, self.web.url.clone());
        self.agent
            .run(
                agent.store(!self.no_store).approver(self.web.approver()).on_event(record),
                &self.task,
            )
            .await
    }
}
