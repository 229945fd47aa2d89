//! Asking a person.

use std::{collections::HashSet, fmt};

use async_trait::async_trait;
use serde::Serialize;
use url::{Origin, Url};

/// Decides whether an action may go ahead, usually by asking a person.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Answers one question. The agent waits.
    async fn approve(&self, question: &Question) -> Approval;

    /// Whether the answer depends on what a person sees. If so, the browser makes sure afterwards
    /// that the page has not changed meanwhile.
    fn asks_a_person(&self, _question: &Question) -> bool {
        true
    }

    /// Whether it is also asked about [hosts](Question::host) that the allowlist has refused.
    fn decides_hosts(&self) -> bool {
        false
    }
}

/// An [`Approver`]'s answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Go ahead, this once.
    Yes,
    /// Go ahead, and for the rest of the run do not ask about actions on this site: its scheme,
    /// host and port. To a safety check, this is only [`Yes`](Self::Yes).
    YesForSite,
    /// Do not. A run with the real browser ends.
    No,
    /// Do not, and let the model try something else. To a safety check, this is [`No`](Self::No).
    Skip,
}

impl Approval {
    /// Whether the action may go ahead.
    pub fn is_yes(self) -> bool {
        matches!(self, Self::Yes | Self::YesForSite)
    }
}

/// Who settled a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decider {
    /// An approver that [asked a person](Approver::asks_a_person).
    Person,
    /// Nobody was asked, since there had been a yes for the site.
    EarlierYes,
    /// An approver that asked nobody.
    Policy,
}

impl fmt::Display for Decider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Person => "a person",
            Self::EarlierYes => "an earlier yes for the site",
            Self::Policy => "the policy",
        })
    }
}

/// What an [`Approver`] is asked. It displays as a few lines, which hold untrusted text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[must_use]
pub struct Question {
    safety_check: bool,
    url: String,
    action: String,
    element: Option<String>,
    text: Option<String>,
    commits: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
}

impl Question {
    /// Asks about an action on the page at `url`.
    pub fn new(action: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            safety_check: false,
            url: url.into(),
            action: action.into(),
            element: None,
            text: None,
            commits: true,
            host: None,
        }
    }

    pub(crate) fn to_allow(pattern: &str, url: &str) -> Self {
        let action = format!("allow {pattern} for the rest of the run");
        Self { host: Some(pattern.into()), ..Self::new(action, url) }
    }

    /// Says whether the action [commits](Self::commits). Unless told otherwise, it does.
    pub fn committing(self, commits: bool) -> Self {
        Self { commits, ..self }
    }

    /// Makes it a safety check, which nothing but an answer to this very question approves.
    pub fn as_safety_check(self) -> Self {
        Self { safety_check: true, ..self }
    }

    /// Adds the element that would be acted on.
    pub fn with_element(self, element: impl Into<String>) -> Self {
        Self { element: Some(element.into()), ..self }
    }

    /// Adds the text that would be typed.
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..self }
    }

    /// Whether the model's service raised this, because it suspects harm.
    pub fn is_safety_check(&self) -> bool {
        self.safety_check
    }

    /// Whether it may be hard to take back: a submit, a button, an upload or a secret, and not a
    /// plain link or filling in a field.
    pub fn commits(&self) -> bool {
        self.commits
    }

    /// If the question is whether to allow a host that was refused, that host.
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    /// The page to act on, or the target of a link to follow.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The action, or the safety check's message.
    pub fn action(&self) -> &str {
        &self.action
    }

    /// The element under the pointer, or in focus.
    pub fn element(&self) -> Option<&str> {
        self.element.as_deref()
    }

    /// The text to be typed, masked if it may be secret.
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// The site that a standing yes would cover. A safety check has none, nor has a host.
    pub(crate) fn site(&self) -> Option<Origin> {
        let origin = Url::parse(&self.url).ok()?.origin();
        (!self.safety_check && self.host.is_none() && origin.is_tuple()).then_some(origin)
    }

    pub(crate) fn is_covered_by(&self, trusted: &HashSet<Origin>) -> bool {
        self.site().is_some_and(|site| trusted.contains(&site))
    }
}

/// Each part stays on its line, so that a page cannot forge the next.
impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let one_line = |text: &str| text.replace(char::is_control, " ");
        let label = if self.safety_check { "SAFETY CHECK:" } else { "action: " };
        write!(f, "url:     {:.500}\n{label} {}", one_line(&self.url), one_line(&self.action))?;
        if let Some(element) = &self.element {
            write!(f, "\nelement: {}", one_line(element))?;
        }
        self.text.iter().try_for_each(|text| write!(f, "\ntext:    {}", crate::quoted(text)))
    }
}

/// Says no to everything. This is an agent's default.
#[derive(Debug, Clone, Copy)]
pub struct DenyAll;

#[async_trait]
impl Approver for DenyAll {
    async fn approve(&self, _: &Question) -> Approval {
        Approval::No
    }
}

/// Says yes to every action, and no to every safety check.
#[derive(Debug, Clone, Copy)]
pub struct ApproveActions;

#[async_trait]
impl Approver for ApproveActions {
    async fn approve(&self, question: &Question) -> Approval {
        if question.safety_check { Approval::No } else { Approval::Yes }
    }

    fn asks_a_person(&self, _: &Question) -> bool {
        false
    }
}
