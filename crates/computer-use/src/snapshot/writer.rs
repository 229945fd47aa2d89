//! Writes what can be seen of a page as lines of text, with a reference for each control.

use std::collections::HashMap;

use sandbox_egress::Secrets;

use super::{
    controls::Controls,
    tree::{Node, Tree, is_icon},
};
use crate::{secrecy::MASK, tab::Known};

const MAX_BYTES: usize = 4 << 20;
/// A table's row with no more text than this stays on one line.
const MAX_ROW_CHARS: usize = 500;

/// What holds for the nodes inside another.
#[derive(Default, Clone, Copy)]
struct Scope {
    is_one_line: bool,
    is_said_elsewhere: bool,
}

enum Step {
    Enter(usize, Scope),
    Write(&'static str),
    EndLine,
}

#[derive(Default)]
pub(super) struct Written {
    pub(super) lines: Vec<String>,
    pub(super) is_cut: bool,
    /// The line of a dialog that keeps the rest of the page from being used, or else of the anchor.
    pub(super) main_line: Option<usize>,
}

pub(super) struct Writer<'a> {
    tree: &'a Tree<'a>,
    secrets: &'a Secrets,
    written: Written,
    bytes: usize,
    line: String,
    /// The page's text since the last control. It is searched for secrets whole.
    text: String,
}

impl<'a> Writer<'a> {
    pub(super) fn new(tree: &'a Tree<'a>, secrets: &'a Secrets) -> Self {
        let (written, bytes, line, text) = Default::default();
        Self { tree, secrets, written, bytes, line, text }
    }

    /// An element keeps its reference from the last snapshot, and `next` numbers any other.
    pub(super) fn write(
        mut self,
        known: &mut Known,
        next: &mut u32,
        anchor: Option<i64>,
    ) -> Written {
        let (nodes, were_secret) = (&self.tree.nodes, known.secret.clone());
        let controls = Controls::new(self.tree, self.secrets, &were_secret);
        let earlier: HashMap<_, _> =
            known.references.drain().map(|(n, node)| (node.id, n)).collect();
        let mut steps = Vec::from_iter(nodes.first().map(|_| Step::Enter(0, Scope::default())));
        while let Some(step) = steps.pop() {
            if self.bytes + self.line.len() + self.text.len() > MAX_BYTES {
                self.written.is_cut = true;
                break;
            }
            let (at, mut scope) = match step {
                Step::Enter(at, scope) => (at, scope),
                Step::Write(mark) => {
                    self.words(mark);
                    continue;
                }
                Step::EndLine => {
                    self.end_line();
                    continue;
                }
            };
            let (node, contents) = (&nodes[at], controls.contents[at]);
            if is_closed_up(node) && !contents.has_fixed {
                continue;
            }
            if !node.is_text() {
                self.open(node, scope, &mut steps);
            } else if !scope.is_said_elsewhere {
                self.text_of(node);
            }
            if is_modal(node) || (Some(node.id) == anchor && self.written.main_line.is_none()) {
                self.written.main_line = Some(self.written.lines.len());
            }
            if let Some(control) = controls.control(at) {
                let number = earlier.get(&node.id).copied().unwrap_or_else(|| {
                    *next += 1;
                    *next
                });
                known.references.insert(number, node.address());
                known.secret.extend(control.is_secret.then_some(node.id));
                self.mark(&format!("[e{number} {}]", control.words));
                if control.is_whole {
                    continue;
                }
            }
            scope.is_said_elsewhere |= controls.is_said_by_field(at);
            scope.is_one_line |=
                node.style("display") == "table-row" && contents.text_chars <= MAX_ROW_CHARS;
            let is_folded = node.tag == "details" && node.attribute("open").is_none();
            let children =
                node.children.iter().filter(|&&child| !is_folded || nodes[child].tag == "summary");
            steps.extend(children.rev().map(|&child| Step::Enter(child, scope)));
        }
        self.end_line();
        self.written
    }

    /// Writes what goes before an element's contents, and plans what goes after.
    fn open(&mut self, node: &Node<'_>, scope: Scope, after: &mut Vec<Step>) {
        let display = node.style("display");
        let is_frame = ["iframe", "frame"].contains(&&*node.tag) && node.is_shown();
        let is_block =
            !(display.is_empty() || display.starts_with("inline") || display == "table-cell");
        if (is_block || is_frame || node.tag == "br") && !scope.is_one_line {
            self.end_line();
            after.push(Step::EndLine);
        } else if !matches!(display, "" | "inline") || node.tag == "br" {
            self.words(" ");
            after.push(Step::Write(if display == "table-cell" { " | " } else { " " }));
        }
        if !node.is_shown() {
            return;
        }
        let (before, end) = match node.tag.as_str() {
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => ("# ", ""),
            "sup" => ("^(", ")"),
            "sub" => ("_(", ")"),
            _ if is_frame => ("(frame) ", " (end of frame)"),
            _ if is_modal(node) => ("(dialog) ", " (end of dialog)"),
            _ if node.style("text-decoration-line").contains("line-through") => ("~~", "~~"),
            _ => ("", ""),
        };
        self.words(before);
        after.push(Step::Write(end));
        if let Some(alt) = node.attribute("alt").filter(|alt| node.tag == "img" && !alt.is_empty())
        {
            self.words(&format!(" (image: {alt}) "));
        }
    }

    fn text_of(&mut self, node: &Node<'_>) {
        if !node.is_shown() {
        } else if node.is_dotted() {
            self.words(MASK);
        } else if node.style("white-space-collapse").starts_with("preserve") {
            for (number, line) in node.text.split('\n').enumerate() {
                if number > 0 {
                    self.end_line();
                }
                self.text.push_str(line);
            }
        } else {
            self.words(node.text);
        }
    }

    fn words(&mut self, text: &str) {
        for c in text.chars().filter(|&c| !is_icon(c)) {
            let so_far = if self.text.is_empty() { &self.line } else { &self.text };
            if !c.is_whitespace() {
                self.text.push(c);
            } else if !so_far.is_empty() && !so_far.ends_with(' ') {
                self.text.push(' ');
            }
        }
    }

    fn flush(&mut self) {
        self.line += &self.secrets.hide(&std::mem::take(&mut self.text));
    }

    fn mark(&mut self, control: &str) {
        self.words(" ");
        self.flush();
        self.line.extend([control, " "]);
    }

    fn end_line(&mut self) {
        self.flush();
        let line = std::mem::take(&mut self.line);
        if !line.trim().is_empty() {
            self.bytes += line.len();
            self.written.lines.push(line.trim_end().into());
        }
    }
}

/// Whether it is laid out, and yet nothing in it can be seen.
fn is_closed_up(node: &Node<'_>) -> bool {
    let is_flat = node.bounds.is_some_and(|[_, _, width, height]| width.min(height) < 1.0);
    let clips = matches!(node.style("overflow-y"), "hidden" | "clip" | "auto" | "scroll");
    match node.tag.as_str() {
        "html" | "body" => false,
        "iframe" | "frame" => !node.is_shown() || is_flat,
        _ => (is_flat && clips) || node.style("content-visibility") == "hidden",
    }
}

fn is_modal(node: &Node<'_>) -> bool {
    node.is_shown() && (node.tag == "dialog" || node.attribute("aria-modal") == Some("true"))
}
