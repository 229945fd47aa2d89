//! Which of a page's elements can be acted on, and what each is called.

use std::collections::{HashMap, HashSet};

use sandbox_egress::Secrets;

use super::tree::{Node, Tree, collapse};
use crate::secrecy::shown;

/// An element with more text than this is not named by it, and is followed by it.
const MAX_NAME_CHARS: usize = 100;
const MAX_VALUE_CHARS: usize = 2000;
const MAX_OPTIONS: usize = 40;
/// The types of `<input>` that are neither buttons nor plain text.
const INPUTS: [&str; 15] = [
    "checkbox",
    "color",
    "date",
    "datetime-local",
    "email",
    "file",
    "month",
    "number",
    "password",
    "radio",
    "range",
    "tel",
    "time",
    "url",
    "week",
];
const ROLES: [&str; 16] = [
    "button",
    "checkbox",
    "combobox",
    "link",
    "menuitem",
    "menuitemcheckbox",
    "menuitemradio",
    "option",
    "radio",
    "scrollbar",
    "searchbox",
    "slider",
    "spinbutton",
    "switch",
    "tab",
    "treeitem",
];

pub(super) struct Control {
    /// Its role, name, value and state.
    pub(super) words: String,
    /// Whether those say all that is in it.
    pub(super) is_whole: bool,
    pub(super) is_secret: bool,
}

/// What is inside a node.
#[derive(Default, Clone, Copy)]
pub(super) struct Contents {
    pub(super) text_chars: usize,
    pub(super) has_fixed: bool,
    has_control: bool,
}

pub(super) struct Controls<'a> {
    tree: &'a Tree<'a>,
    secrets: &'a Secrets,
    were_secret: &'a HashSet<i64>,
    by_id: HashMap<(&'a str, &'a str), usize>,
    /// Each label's field, and each field's label.
    partners: HashMap<usize, usize>,
    pub(super) contents: Vec<Contents>,
}

impl<'a> Controls<'a> {
    pub(super) fn new(
        tree: &'a Tree<'a>,
        secrets: &'a Secrets,
        were_secret: &'a HashSet<i64>,
    ) -> Self {
        let (nodes, mut by_id) = (&tree.nodes, HashMap::new());
        for (at, node) in nodes.iter().enumerate().rev() {
            by_id.extend(
                node.attribute("id").filter(|id| id.len() < 200).map(|id| ((node.frame, id), at)),
            );
        }
        let mut partners = HashMap::new();
        for (at, label) in nodes.iter().enumerate().filter(|(_, node)| node.tag == "label") {
            let field = match label.attribute("for") {
                Some(id) => by_id.get(&(label.frame, id)).copied(),
                None => {
                    tree.within(at, 100, |_| true).find(|(_, node)| is_field(node)).map(|it| it.0)
                }
            };
            if let Some(field) =
                field.filter(|at| is_field(&nodes[*at]) && !partners.contains_key(at))
            {
                partners.extend([(at, field), (field, at)]);
            }
        }
        let contents = vec![Contents::default(); nodes.len()];
        let mut controls = Self { tree, secrets, were_secret, by_id, partners, contents };
        for (at, node) in nodes.iter().enumerate().rev() {
            let (own, is_control) = (controls.contents[at], controls.role(at).is_some());
            let Some(parent) = node.parent.map(|parent| &mut controls.contents[parent]) else {
                continue;
            };
            let text = if node.is_text() && node.is_shown() { node.text } else { "" };
            parent.text_chars += own.text_chars + text.trim().chars().take(1000).count();
            parent.has_fixed |= own.has_fixed || node.style("position") == "fixed";
            parent.has_control |= own.has_control || is_control;
        }
        controls
    }

    /// Whether it is a label that its field will be named by, so that it need not be said twice.
    pub(super) fn is_said_by_field(&self, at: usize) -> bool {
        let is_shown = |&field: &usize| can_be_hit(&self.tree.nodes[field]);
        let field = self.partners.get(&at).filter(|_| self.tree.nodes[at].tag == "label");
        field.is_some_and(|field| is_shown(field) && self.given_name(*field).is_none())
            && self.contents[at].text_chars <= MAX_NAME_CHARS
    }

    fn role(&self, at: usize) -> Option<String> {
        let node = &self.tree.nodes[at];
        if !node.is_shown() || node.is_text() {
            return None;
        }
        let given = node.attribute("role").filter(|role| ROLES.contains(role));
        let role = match node.tag.as_str() {
            "input" | "select" | "textarea"
                if self.partners.contains_key(&at) && !can_be_hit(node) =>
            {
                return None;
            }
            "input" => match node.kind().as_str() {
                "submit" | "reset" | "button" | "image" => "button",
                kind => INPUTS.into_iter().find(|&known| known == kind).unwrap_or("textbox"),
            },
            "select" => "select",
            "textarea" => "textarea",
            // A label often stands in for a field that is hidden.
            "label" if self.partners.contains_key(&at) => {
                let field = &self.tree.nodes[self.partners[&at]];
                return (!can_be_hit(field)).then(|| field.kind());
            }
            _ if is_editor(node) => "editor",
            _ if given.is_some() => given?,
            "a" if node.attribute("href").is_some() => "link",
            "button" | "summary" => "button",
            "html" | "body" => return None,
            _ if self.scrolls(node) => "pane",
            _ if self.looks_clickable(node) => "clickable",
            _ => return None,
        };
        Some(role.into())
    }

    fn scrolls(&self, node: &Node<'_>) -> bool {
        let bottom = |node: &Node| node.bounds.map_or(0.0, |[_, top, _, height]| top + height);
        let top = |node: &Node| node.bounds.map_or(f32::MAX, |[_, top, ..]| top);
        let mut children = node.children.iter().map(|&child| &self.tree.nodes[child]);
        matches!(node.style("overflow-y"), "auto" | "scroll")
            && children
                .any(|child| bottom(child) > bottom(node) + 1.0 || top(child) < top(node) - 1.0)
    }

    fn looks_clickable(&self, node: &Node<'_>) -> bool {
        let parent = node.parent.map(|parent| &self.tree.nodes[parent]);
        // What is inside takes on the cursor, and everything in an editor counts as clickable.
        let points = node.style("cursor") == "pointer"
            && parent.is_none_or(|parent| parent.style("cursor") != "pointer");
        let is_tabbed_to = node.attribute("tabindex").is_some_and(|index| !index.starts_with('-'));
        points || node.is_clickable || is_tabbed_to
    }

    pub(super) fn control(&self, at: usize) -> Option<Control> {
        let (role, node, contents) = (self.role(at)?, &self.tree.nodes[at], self.contents[at]);
        let field_at =
            if node.tag == "label" { *self.partners.get(&at).unwrap_or(&at) } else { at };
        let field = &self.tree.nodes[field_at];
        let holds_value = is_field(node) || role == "editor";
        let is_small = contents.text_chars <= MAX_NAME_CHARS && !contents.has_control;
        let is_whole = holds_value || (is_small && role != "pane");

        let name = self.name(at, is_whole && !holds_value);
        let mut words = role.clone();
        if !name.is_empty() {
            words += &format!(" {}", self.quoted(&name, 2 * MAX_NAME_CHARS));
        } else if let Some(hint) = self.hint(at).filter(|_| is_whole || role == "pane") {
            words += &format!(" {}", shown(&hint, 60, self.secrets));
        }
        let is_typed_in = holds_value && !["button", "checkbox", "radio", "file"].contains(&&*role);
        let is_secret =
            is_typed_in && (self.were_secret.contains(&node.id) || node.field(&name).is_secret());
        if role == "select" {
            words += &self.options(at, is_secret);
        } else if is_typed_in || role == "file" {
            let value = if role == "editor" { self.tree.words(at) } else { field.text.into() };
            if is_secret && !(value.is_empty() && role != "editor") {
                words += " filled";
            } else if !value.is_empty() {
                let value = value.trim_start_matches("C:\\fakepath\\");
                words += &format!(" = {}", self.quoted(value, MAX_VALUE_CHARS));
            }
        }
        words.extend(self.states(field).map(|state| format!(" {state}")));
        Some(Control { words, is_whole, is_secret })
    }

    fn quoted(&self, text: &str, most_chars: usize) -> String {
        let text = &text[..text.floor_char_boundary(1 << 16)];
        let text = self.secrets.hide(text);
        let more = if text.chars().count() > most_chars { "…" } else { "" };
        serde_json::Value::from(format!("{text:.most_chars$}{more}")).to_string()
    }

    fn given_name(&self, at: usize) -> Option<String> {
        let node = &self.tree.nodes[at];
        let ids = node.attribute("aria-labelledby").unwrap_or_default().split_whitespace().take(4);
        let labels = ids.filter_map(|id| self.by_id.get(&(node.frame, id)));
        let labelled: Vec<_> = labels.map(|&label| self.tree.words(label)).collect();
        let names = [labelled.join(" "), short(node.attribute("aria-label"))];
        names.into_iter().find(|name| !name.trim().is_empty())
    }

    fn name(&self, at: usize, is_named_by_text: bool) -> String {
        let node = &self.tree.nodes[at];
        let text = match self.partners.get(&at) {
            _ if is_named_by_text => self.tree.words(at),
            Some(&label) if is_field(node) => self.tree.words(label),
            _ => String::new(),
        };
        let kind = node.kind();
        let on_button = match kind.as_str() {
            "submit" | "reset" if node.text.is_empty() => &kind,
            "submit" | "reset" | "button" => node.text,
            _ => "",
        };
        match self.given_name(at) {
            // Either may be what tells it from its neighbours.
            Some(given) if is_named_by_text && !given.contains(&text) => {
                format!("{text} ({given})")
            }
            Some(given) => given,
            None => {
                let others =
                    ["placeholder", "alt", "title"].map(|name| short(node.attribute(name)));
                let mut names = [short(Some(on_button)), text].into_iter().chain(others);
                names.find(|name| !name.is_empty()).unwrap_or_default()
            }
        }
    }

    /// For an icon, what the page's author calls it.
    fn hint(&self, at: usize) -> Option<String> {
        let mut inside = self.tree.within(at, 4, |_| true);
        inside.find_map(|(_, node)| {
            let names = ["aria-label", "title", "name", "id", "class", "href"];
            names.into_iter().find_map(|name| {
                let value = node.attribute(name).filter(|value| !value.trim().is_empty())?;
                Some(format!("{name}={}", self.secrets.hide(&short(Some(value))).replace(' ', ".")))
            })
        })
    }

    fn options(&self, at: usize, is_secret: bool) -> String {
        let inside = self.tree.within(at, 10_000, |node| node.tag != "option");
        let options: Vec<_> = inside.filter(|(_, node)| node.tag == "option").collect();
        let label = |&(at, option): &(usize, &Node)| {
            let text = option.attribute("label").map_or_else(|| self.tree.words(at), String::from);
            self.quoted(&text, MAX_NAME_CHARS)
        };
        let chosen = options.iter().filter(|(_, option)| option.is_checked && !is_secret);
        let chosen: Vec<_> = chosen.take(MAX_OPTIONS).map(label).collect();
        let mut all: Vec<_> = options.iter().take(MAX_OPTIONS).map(label).collect();
        if options.len() > MAX_OPTIONS {
            all.push(format!("and {} more", options.len() - MAX_OPTIONS));
        }
        let chosen =
            if chosen.is_empty() { String::new() } else { format!(" = {}", chosen.join(", ")) };
        format!("{chosen} of {}", all.join(", "))
    }

    fn states(&self, node: &Node<'a>) -> impl Iterator<Item = String> {
        let has = |name| node.attribute(name).is_some();
        let is = |name| node.attribute(name) == Some("true");
        let in_open_details = node.tag == "summary"
            && node
                .parent
                .is_some_and(|parent| self.tree.nodes[parent].attribute("open").is_some());
        let flags = [
            ("checked", node.is_checked || is("aria-checked") || is("aria-pressed")),
            ("selected", is("aria-selected")),
            ("expanded", is("aria-expanded") || in_open_details),
            ("collapsed", node.attribute("aria-expanded") == Some("false")),
            ("disabled", has("disabled") || is("aria-disabled")),
            ("readonly", has("readonly")),
            ("required", has("required")),
            ("multiple", has("multiple")),
            ("invalid", is("aria-invalid")),
        ];
        let numbers =
            [("at", "aria-valuenow"), ("min", "min"), ("max", "max")].map(|(word, name)| {
                node.attribute(name)
                    .map(|value| format!("{word} {}", shown(&short(Some(value)), 30, self.secrets)))
            });
        let flags = flags.into_iter().filter(|(_, holds)| *holds).map(|(word, _)| word.to_owned());
        flags.chain(numbers.into_iter().flatten())
    }
}

fn short(text: Option<&str>) -> String {
    collapse(&format!("{:.8192}", text.unwrap_or_default()))
}

fn is_field(node: &Node<'_>) -> bool {
    ["input", "select", "textarea"].contains(&&*node.tag)
        && node.attribute("type") != Some("hidden")
}

fn is_editor(node: &Node<'_>) -> bool {
    node.attribute("contenteditable").is_some_and(|value| value != "false")
}

fn can_be_hit(node: &Node<'_>) -> bool {
    let is_large =
        |[left, _, width, height]: [f32; 4]| width.min(height) > 2.0 && left + width > 0.0;
    node.is_shown() && node.bounds.is_some_and(is_large)
}
