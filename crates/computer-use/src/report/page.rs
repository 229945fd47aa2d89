//! The report's HTML. The template escapes all that it is given.
//!
//! A step is written once, when the next begins. The summary comes last in the file, since it
//! changes, and the style sheet shows it first.

use std::sync::Arc;

use agent_tools::{Event, Refusal, Usage, quoted};
use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sandbox_core::Spelling;
use serde::Deserialize;

use crate::{Action, Browser};

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
/// Any others are in their steps.
const MAX_BLOCKED: usize = 100;

/// A page's address, and its picture.
type Shot = (String, Arc<[u8]>);

#[derive(Debug)]
pub(super) struct Page {
    /// HTML that will not change, and has not been taken yet.
    pub(super) finished: String,
    /// The model and the task. An MCP client tells us neither, and each of its calls is a step.
    started: Option<(String, String)>,
    usage: Option<Usage>,
    ending: Option<Event>,
    blocked: Vec<Refusal>,
    steps: usize,
    /// The events of the step under way, the screen before it, and any screen since.
    events: Vec<Event>,
    before: Option<Shot>,
    after: Option<Shot>,
}

impl Default for Page {
    fn default() -> Self {
        let head = html! {
            (DOCTYPE)
            (PreEscaped("<html lang=en>"))
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            meta name="viewport" content="width=device-width";
            style { (PreEscaped(include_str!("report.css"))) }
        };
        let (started, usage, ending, blocked, steps, events, before, after) = Default::default();
        Self {
            finished: head.into_string(),
            started,
            usage,
            ending,
            blocked,
            steps,
            events,
            before,
            after,
        }
    }
}

impl Page {
    pub(super) fn add(&mut self, event: &Event, spelling: Spelling) {
        match event {
            Event::Started { model, task, .. } => {
                self.started = Some((model.clone(), task.clone()))
            }
            Event::Step { usage, .. } => {
                self.usage = Some(*usage);
                self.next_step(spelling);
            }
            Event::ToolCall { .. } if self.started.is_none() => self.next_step(spelling),
            Event::Screenshot { url, png, .. } => {
                return self.after = Some((url.clone(), png.clone()));
            }
            Event::Blocked { refusal, .. } if self.blocked.len() < MAX_BLOCKED => {
                self.blocked.push(refusal.clone())
            }
            Event::Finished { .. } | Event::Failed { .. } => self.ending = Some(event.clone()),
            _ => {}
        }
        self.events.push(event.clone());
    }

    fn next_step(&mut self, spelling: Spelling) {
        if self.steps > 0 {
            self.finished += &self.step(spelling).into_string();
            self.events.clear();
        }
        self.steps += 1;
        self.before = self.after.take().or(self.before.take());
    }

    fn step(&self, spelling: Spelling) -> Markup {
        section(&format!("Step {}", self.steps), self.before.as_ref(), &self.events, spelling)
    }

    /// All that follows the finished steps.
    pub(super) fn tail(&self, spelling: Spelling) -> Markup {
        let (model, task) =
            self.started.as_ref().map_or(("", "Computer use"), |(model, task)| (model, task));
        let ending = match &self.ending {
            Some(Event::Failed { error, .. }) => Some(("bad", "Failed", error.clone())),
            Some(Event::Finished { outcome, .. }) => {
                let (class, label) = if outcome.answer().is_some() {
                    ("good", "Answer")
                } else {
                    ("bad", "Stopped")
                };
                Some((class, label, outcome.ending().message().spelled(spelling)))
            }
            _ if self.started.is_none() && self.steps > 0 => None,
            _ => Some(("bad", "Unfinished", "The run had not ended when this was written.".into())),
        };
        html! {
            @if self.steps > 0 { (self.step(spelling)) }
            @if self.after.is_some() { (section("Last seen", self.after.as_ref(), &[], spelling)) }
            title { (task) }
            header {
                h1 { (task) }
                p { small { (model) @if let Some(usage) = self.usage { " · steps: " (self.steps) " · " (usage.message().spelled(spelling)) } } }
                @if let Some((class, label, text)) = ending {
                    p class={ "ending " (class) } { b { (label) ": " } span { (text) } }
                }
                @if !self.blocked.is_empty() {
                    h2 { "Blocked requests" }
                    ul { @for refusal in &self.blocked { li { (refusal.explain().spelled(spelling)) } } }
                }
            }
        }
    }
}

/// The screen as it was before the step, with the step's actions marked on it.
fn section(title: &str, before: Option<&Shot>, events: &[Event], spelling: Spelling) -> Markup {
    let actions = events.iter().filter_map(|event| match event {
        Event::Action { action, .. } => Some(Action::deserialize(action).ok()),
        _ => None,
    });
    let is_action = |event: &&Event| matches!(event, Event::Action { .. });
    let (width, height) = Browser::SCREEN;
    html! {
        section {
            figure {
                @if let Some((url, png)) = before {
                    svg viewBox={ "0 0 " (width) " " (height) } role="img" aria-label="Screenshot" {
                        image width=(width) height=(height) href={ "data:image/png;base64," (BASE64_STANDARD.encode(png)) } {}
                        @for (number, action) in (1..).zip(actions) { @if let Some(action) = action { (mark(number, &action)) } }
                    }
                    figcaption { (url) }
                }
            }
            div {
                h2 { (title) }
                ul { @for (at, event) in events.iter().enumerate() { (entry(event, events[..=at].iter().filter(is_action).count(), spelling)) } }
            }
        }
    }
}

fn mark(number: usize, action: &Action) -> Markup {
    let path: Vec<_> = action.points().iter().map(|at| format!("{},{}", at.x, at.y)).collect();
    html! {
        @if let Some(at) = action.points().first() {
            polyline points=(path.join(" ")) {}
            circle cx=(at.x) cy=(at.y) r="22" {}
            text x=(at.x + 28.0) y=(at.y + 12.0) { (number) }
        }
    }
}

fn entry(event: &Event, action_number: usize, spelling: Spelling) -> Markup {
    html! {
        @match event {
            Event::Step { commentary, .. } if !commentary.is_empty() => li { i { (commentary) } },
            Event::Action { summary, .. } => li { b.number { (action_number) } " " (summary) },
            Event::Approval { question, approved, by, at, .. } => li {
                small {
                    @if *approved { b.good { "Approved " } } @else { b.bad { "Declined " } }
                    @if question.is_safety_check() { b { "safety check " } }
                    (question.action())
                    @if let Some(text) = question.text() { " " (quoted(text)) }
                    @if let Some(element) = question.element() { ": " (element) }
                    " (by " (by) ", at " time { (at) } ")"
                }
            },
            Event::Blocked { refusal, .. } => li.bad { "Blocked " (refusal.target()) },
            Event::Notice { text, .. } => li { (text) },
            Event::ToolResult { text, failed: true, .. } => li.bad { (text) },
            Event::ToolResult { name, text, .. } => li { details { summary { small { "What " (name) " gave" } } pre { (text) } } },
            Event::Finished { outcome, .. } => li { (outcome.ending().message().spelled(spelling)) },
            _ => {},
        }
    }
}
