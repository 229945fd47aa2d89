//! Where a browser of either kind may go, and who approves what it does there.

use agent_tools::{Allowlist, Approver, mcp::AskClient};
use clap::Args;
use url::Url;

use super::approval::{Mode, Policy, Terminal};
use crate::{failure::Failure, reach::AllowArgs};

#[derive(Debug, Args)]
pub(crate) struct WebArgs {
    /// The page to start from. Its host and port are allowed
    #[arg(long, value_parser = url)]
    pub(crate) url: Url,

    #[command(flatten)]
    hosts: AllowArgs,

    #[command(flatten)]
    approval: ApprovalArgs,
}

impl WebArgs {
    pub(crate) fn allowlist(&self) -> Result<Allowlist, Failure> {
        Ok(self.hosts.allowlist()?.allow_url(&self.url)?)
    }

    pub(crate) fn approver(&self) -> impl Approver {
        self.approval.policy(Terminal, "There is no terminal to ask at")
    }
}

#[derive(Debug, Args)]
pub(crate) struct ApprovalArgs {
    /// Ask whether to allow each host that is refused
    #[arg(long)]
    pub(crate) ask_to_allow: bool,

    /// Who approves actions
    #[arg(long, value_enum, default_value = "ask")]
    approve: Mode,
}

impl ApprovalArgs {
    pub(crate) fn approver_over_mcp(&self) -> impl Approver {
        self.policy(
            AskClient::default(),
            "The MCP client has no elicitation, and so cannot ask its user",
        )
    }

    fn policy<P>(&self, person: P, absence: &'static str) -> Policy<P> {
        Policy { mode: self.approve, decides_hosts: self.ask_to_allow, person, absence }
    }
}

fn url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give a whole http or https URL, such as https://example.com/")
}
