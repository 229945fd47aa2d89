//! A run's progress on stderr. Untrusted text is indented, so that it cannot pass for a prompt.

use agent_tools::Event;
use serde_json::Value;

use crate::{spelling::FLAGS, terminal::say};

pub(super) fn event(event: &Event) {
    match event {
        Event::Step { number, commentary, .. } => {
            say(format_args!("step {number}"));
            quote(commentary, 10);
        }
        Event::ToolCall { name, arguments, .. } => {
            say(format_args!("  {}", name.escape_debug()));
            // Code is shown whole: it is what the answer rests on.
            let json: Value = serde_json::from_str(arguments).unwrap_or_default();
            match json["code"].as_str() {
                Some(code) => quote(code, usize::MAX),
                None if arguments == "{}" => {}
                None => quote(arguments, 3),
            }
        }
        Event::ToolResult { text, failed, .. } => {
            say(if *failed { "  failed" } else { "  gave" });
            quote(
                &format!("{text:.600}{}", if text.chars().count() > 600 { " [...]" } else { "" }),
                4,
            );
        }
        Event::Action { summary, .. } => say(format_args!("  {summary}")),
        Event::Approval { question, approved: false, .. } => {
            say(format_args!("  denied: {}", question.action().replace('\n', " ")));
        }
        Event::Blocked { refusal, .. } => {
            say(format_args!("  blocked: {}", refusal.explain().spelled(FLAGS)))
        }
        Event::Notice { text, .. } => say(format_args!("  note: {}", text.replace('\n', " "))),
        Event::Retrying { cause, seconds, .. } => {
            say(format_args!("retrying in {seconds:.1} s: {cause}"))
        }
        _ => {}
    }
}

fn quote(text: &str, max_lines: usize) {
    for line in text.lines().take(max_lines).chain(text.lines().nth(max_lines).map(|_| "[...]")) {
        say(format_args!("  | {line}"));
    }
}
