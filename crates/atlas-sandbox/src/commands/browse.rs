//! `browse`: an agent with a text browser.

use agent_tools::{Agent, Credentials, TextBrowser};
use clap::Args;

use crate::{
    agent::{AgentArgs, WebArgs},
    failure::Outcome,
};

/// Have a model read web pages as text, on the hosts that you allow. Needs no Docker
#[derive(Debug, Args)]
#[command(
    after_help = "Example:  atlas-sandbox browse 'What is this domain for?' --url https://example.com/"
)]
pub(crate) struct Browse {
    /// What you want to find out
    task: String,

    #[command(flatten)]
    web: WebArgs,

    #[command(flatten)]
    agent: AgentArgs,
}

impl Browse {
    pub(crate) async fn run(self) -> Outcome {
        let browser = TextBrowser::new(self.web.allowlist()?)?.credentials(&self.web.url);
        let agent = Agent::browsing(self.agent.model(|model| model)?, browser)
            .approver(self.web.approver());
        let start = Credentials::removed_from(&self.web.url);
        self.agent.run(agent, &format!("{}\n\nStart at {start}", self.task)).await
    }
}
