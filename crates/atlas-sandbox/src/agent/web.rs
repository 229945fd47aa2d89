//! Where a browser of either kind may go, and who approves what it does there.

use agent_tools::{Allowlist, Approver, mcp::AskClient};
use clap::Args;
use url::Url;

use super::approval::{Mode, Policy, Terminal};
use crate::failure::Failure;

#[derive(Debug, Args)]
pub(crate) struct WebArgs {
    /// The page to start from. Its host and port are allowed
    #[arg(long, value_parser = url)]
    pub(crate) url: Url,

    #[command(flatten)]
    reach: Reach,
}

impl WebArgs {
    pub(crate) fn allowlist(&self) -> Result<Allowlist, Failure> {
        Ok(self.reach.allowlist()?.allow_url(&self.url)?)
    }

    pub(crate) fn approver(&self) -> impl Approver {
        self.reach.policy(Terminal, "There is no terminal to ask at")
    }
}

#[derive(Debug, Args)]
pub(crate) struct Reach {
    /// A host to allow, on ports 80 and 443 or the one given; '*.example.com' works too
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<String>,

    /// Ask whether to allow each host that is refused
    #[arg(long)]
    ask_to_allow: bool,

    /// Who approves actions
    #[arg(long, value_enum, default_value = "ask")]
    approve: Mode,
}

impl Reach {
    pub(crate) fn allowlist(&self) -> Result<Allowlist, Failure> {
        let none = Allowlist::new().obey_proxy_variables();
        Ok(self.allow.iter().try_fold(none, |list, pattern| list.allow(pattern))?)
    }

    pub(crate) fn is_nothing(&self) -> bool {
        self.allow.is_empty() && !self.ask_to_allow
    }

    pub(crate) fn approver_over_mcp(&self) -> impl Approver {
        self.policy(AskClient::default(), "The client cannot ask its user")
    }

    fn policy<P>(&self, person: P, absence: &'static str) -> Policy<P> {
        Policy { mode: self.approve, decides_hosts: self.ask_to_allow, person, absence }
    }
}

fn url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give a whole http or https URL, such as https://example.com/")
}
