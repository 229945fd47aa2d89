//! The report, as a pure function of the events. The template escapes all that it is given.

use agent_tools::{Event, Usage, explain_refusal};
use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sandbox_core::Spelling;
use serde::Deserialize;

use crate::{Action, Browser};

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

type Shot<'a> = (&'a str, &'a [u8]);

fn shot(event: &Event) -> Option<Shot<'_>> {
    if let Event::Screenshot { url, png, .. } = event { Some((url, png)) } else { None }
}

pub(super) fn render(events: &[Event], spelling: Spelling) -> Markup {
    let (mut model, mut task, mut usage) = ("", "Computer use", None::<Usage>);
    let mut ending =
        ("bad", "Unfinished", "The run had not ended when this was written.".to_owned());
    for event in events {
        match event {
            Event::Started { model: name, task: asked, .. } => (model, task) = (name, asked),
            Event::Step { usage: so_far, .. } => usage = Some(*so_far),
            Event::Failed { error, .. } => ending = ("bad", "Failed", error.clone()),
            Event::Finished { outcome, .. } => {
                let (class, label) = if outcome.answer().is_some() {
                    ("good", "Answer")
                } else {
                    ("bad", "Stopped")
                };
                ending = (class, label, outcome.ending().message().spelled(spelling));
            }
            _ => {}
        }
    }
    let starts: Vec<_> =
        (0..events.len()).filter(|&at| matches!(events[at], Event::Step { .. })).collect();
    let ends = starts.iter().copied().skip(1).chain([events.len()]);
    let blocked = events.iter().filter_map(|event| match event {
        Event::Blocked { refusal, .. } => Some(refusal),
        _ => None,
    });
    let last_step = &events[starts.last().copied().unwrap_or(0)..];
    html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            meta name="viewport" content="width=device-width";
            title { (task) }
            style { (PreEscaped(include_str!("report.css"))) }
            h1 { (task) }
            p { small { (model) @if let Some(usage) = usage { " · steps: " (starts.len()) " · " (usage.message().spelled(spelling)) } } }
            p class={ "ending " (ending.0) } { b { (ending.1) ": " } span { (ending.2) } }
            @if blocked.clone().next().is_some() {
                h2 { "Blocked requests" }
                ul { @for refusal in blocked { li { (explain_refusal(refusal).spelled(spelling)) } } }
            }
            @for (number, (&start, end)) in (1..).zip(starts.iter().zip(ends)) {
                (section(&format!("Step {number}"), events[..start].iter().rev().find_map(shot), &events[start..end], spelling))
            }
            @if let Some(last) = last_step.iter().rev().find_map(shot) { (section("Last seen", Some(last), &[], spelling)) }
        }
    }
}

/// The screen as it was before the step, with the step's actions marked on it.
fn section(title: &str, before: Option<Shot<'_>>, events: &[Event], spelling: Spelling) -> Markup {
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
            Event::Approval { question, approved, .. } => li {
                small {
                    @if *approved { b.good { "Approved " } } @else { b.bad { "Declined " } }
                    @if question.is_safety_check() { b { "safety check " } }
                    (question.action())
                    @if let Some(text) = question.text() { " " (format!("{text:?}")) }
                    @if let Some(element) = question.element() { ": " (element) }
                }
            },
            Event::Blocked { refusal, .. } => li.bad { "Blocked " (refusal.target()) },
            Event::ToolResult { text, .. } => li.bad { (text) },
            Event::Finished { outcome, .. } => li { (outcome.ending().message().spelled(spelling)) },
            _ => {},
        }
    }
}
