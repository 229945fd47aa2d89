//! What is put to a person, and the person at the terminal.

use std::io::{self, IsTerminal};

use agent_tools::{Approval, Approver, Question, async_trait};
use clap::ValueEnum;
use rustix::termios::{QueueSelector, tcflush};

use crate::terminal;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Mode {
    /// Ask before each action, and deny if nobody can be asked
    Ask,
    /// Ask only before what commits: a submit, a button, an upload or a secret
    Commits,
    /// Approve every action. A safety check is still put to you
    All,
    /// Deny everything
    Deny,
}

pub(super) struct Policy<P> {
    pub(super) mode: Mode,
    pub(super) decides_hosts: bool,
    pub(super) person: P,
    /// What to say when the person cannot be asked.
    pub(super) absence: &'static str,
}

fn is_about_an_action(question: &Question) -> bool {
    !question.is_safety_check() && question.host().is_none()
}

impl<P> Policy<P> {
    fn settle(&self, question: &Question) -> Option<Approval> {
        match self.mode {
            Mode::Deny => Some(Approval::No),
            _ if !is_about_an_action(question) => None,
            Mode::All => Some(Approval::Yes),
            Mode::Commits if !question.commits() => Some(Approval::Yes),
            Mode::Commits | Mode::Ask => None,
        }
    }
}

#[async_trait]
impl<P: Approver> Approver for Policy<P> {
    async fn approve(&self, question: &Question) -> Approval {
        if let Some(answer) = self.settle(question) {
            return answer;
        }
        if self.person.asks_a_person(question) {
            return self.person.approve(question).await;
        }
        let remedy = match question.host() {
            Some(_) => "--allow would admit the host",
            None if question.is_safety_check() => "only a person can approve it",
            None => "--approve all would go ahead without asking",
        };
        terminal::say(format_args!("\n{question}\n{}; {remedy}.", self.absence));
        Approval::No
    }

    fn asks_a_person(&self, question: &Question) -> bool {
        self.settle(question).is_none() && self.person.asks_a_person(question)
    }

    fn decides_hosts(&self) -> bool {
        self.decides_hosts
    }
}

pub(super) struct Terminal;

#[async_trait]
impl Approver for Terminal {
    async fn approve(&self, question: &Question) -> Approval {
        // What was typed before the question appeared is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        let is_action = is_about_an_action(question);
        let more = if is_action { ", s[k]ip this one, yes for this [s]ite" } else { "" };
        terminal::say(format_args!("\n{question}"));
        let _ = terminal::write(io::stderr(), &format!("Go ahead? [y]es, [N]o{more}: "));
        let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok()).await;
        match line.ok().flatten().unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Approval::Yes,
            "s" | "site" if is_action => Approval::YesForSite,
            "k" | "skip" if is_action => Approval::Skip,
            _ => Approval::No,
        }
    }

    fn asks_a_person(&self, _: &Question) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }
}
