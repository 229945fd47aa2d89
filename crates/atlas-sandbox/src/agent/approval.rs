//! The person at the terminal, as an approver.

use std::io::{self, IsTerminal};

use agent_tools::{Approval, Approver, Question, async_trait};
use clap::ValueEnum;
use rustix::termios::{QueueSelector, tcflush};

use crate::terminal;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Mode {
    /// Ask at the terminal, and deny if there is none
    Ask,
    /// Approve every action. A safety check is still put to you
    All,
    /// Deny everything
    Deny,
}

#[derive(Debug)]
pub(crate) struct Person(pub(super) Mode);

#[async_trait]
impl Approver for Person {
    async fn approve(&self, question: &Question) -> Approval {
        let is_check = question.is_safety_check();
        match self.0 {
            Mode::All if !is_check => return Approval::Yes,
            Mode::Deny => return Approval::No,
            _ => {}
        }
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            let remedy =
                if is_check { "only a person can approve it" } else { "--approve all would" };
            terminal::say(format_args!("\n{question}\nThere is no terminal to ask at; {remedy}."));
            return Approval::No;
        }
        // What was typed before the question appeared is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        let choices = if is_check { "[y]es, [N]o" } else { "[y]es, [N]o, yes for this [s]ite" };
        terminal::say(format_args!("\n{question}"));
        let _ = terminal::write(io::stderr(), &format!("Go ahead? {choices}: "));
        let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok()).await;
        match line.ok().flatten().unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Approval::Yes,
            "s" | "site" if !is_check => Approval::YesForSite,
            _ => Approval::No,
        }
    }

    fn asks_a_person(&self, question: &Question) -> bool {
        self.0 == Mode::Ask || question.is_safety_check()
    }
}
