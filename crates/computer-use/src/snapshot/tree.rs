//! A page with all its frames and shadow roots as one tree, from Chromium's table of its nodes.
//!
//! The table comes from the container, so none of its indexes is trusted.

use serde::Deserialize;

use crate::{inbox, secrecy::Field};

pub(super) const STYLES: [&str; 9] = [
    "display",
    "visibility",
    "cursor",
    "overflow-y",
    "position",
    "white-space-collapse",
    "text-decoration-line",
    "content-visibility",
    "-webkit-text-security",
];
pub(super) const MAX_NODES: usize = 400_000;
/// Bounds the work for one element's name.
const MAX_NAME_NODES: usize = 200;

#[derive(Deserialize)]
pub(super) struct Table {
    documents: Vec<Document>,
    strings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    title: i32,
    frame_id: i32,
    nodes: Nodes,
    layout: Layout,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Nodes {
    parent_index: Vec<i32>,
    node_name: Vec<i32>,
    node_value: Vec<i32>,
    backend_node_id: Vec<i64>,
    attributes: Vec<Vec<i32>>,
    text_value: Sparse,
    input_value: Sparse,
    input_checked: Sparse,
    option_selected: Sparse,
    content_document_index: Sparse,
    is_clickable: Sparse,
}

/// A column that few nodes have.
#[derive(Deserialize)]
struct Sparse {
    index: Vec<usize>,
    #[serde(default)]
    value: Vec<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layout {
    node_index: Vec<usize>,
    styles: Vec<Vec<i32>>,
    bounds: Vec<[f32; 4]>,
    text: Vec<i32>,
}

#[derive(Default)]
pub(super) struct Node<'a> {
    pub(super) id: i64,
    pub(super) frame: &'a str,
    /// In lower case, or else such as `#text` or `::before`.
    pub(super) tag: String,
    /// That of a text or a pseudo-element, or what a field holds.
    pub(super) text: &'a str,
    pub(super) is_checked: bool,
    /// Whether it is a link or the like, or listens for clicks.
    pub(super) is_clickable: bool,
    /// Left, top, width and height, if it is laid out.
    pub(super) bounds: Option<[f32; 4]>,
    pub(super) parent: Option<usize>,
    /// These all come after it.
    pub(super) children: Vec<usize>,
    attributes: &'a [i32],
    styles: &'a [i32],
    strings: &'a [String],
}

fn string(strings: &[String], index: i32) -> &str {
    usize::try_from(index).ok().and_then(|index| strings.get(index)).map_or("", String::as_str)
}

impl<'a> Node<'a> {
    pub(super) fn attribute(&self, name: &str) -> Option<&'a str> {
        let mut pairs = self.attributes.chunks_exact(2).take(100);
        let pair = pairs.find(|pair| string(self.strings, pair[0]) == name)?;
        Some(string(self.strings, pair[1]))
    }

    /// One of [`STYLES`], or nothing if the node is not laid out.
    pub(super) fn style(&self, name: &str) -> &'a str {
        let index = STYLES.iter().position(|&style| style == name);
        index.and_then(|index| self.styles.get(index)).map_or("", |&at| string(self.strings, at))
    }

    pub(super) fn is_shown(&self) -> bool {
        self.style("visibility") == "visible"
    }

    pub(super) fn is_dotted(&self) -> bool {
        !matches!(self.style("-webkit-text-security"), "" | "none")
    }

    pub(super) fn address(&self) -> inbox::Node {
        inbox::Node { id: self.id, frame: self.frame.into() }
    }

    pub(super) fn is_filled_in(&self) -> bool {
        ["input", "textarea"].contains(&&*self.tag) && !self.text.is_empty()
    }

    pub(super) fn is_text(&self) -> bool {
        self.tag == "#text" || self.tag.starts_with("::")
    }

    /// The type of an `<input>`, or else its tag.
    pub(super) fn kind(&self) -> String {
        match self.tag.as_str() {
            "input" => format!("{:.20}", self.attribute("type").unwrap_or("text")).to_lowercase(),
            tag => tag.into(),
        }
    }

    pub(super) fn field(&self, label: &str) -> Field {
        let names = ["name", "id", "aria-label", "placeholder", "title"];
        let words = names.into_iter().filter_map(|name| self.attribute(name)).chain([label]);
        Field {
            kind: self.kind(),
            autocomplete: format!("{:.200}", self.attribute("autocomplete").unwrap_or_default()),
            words: words.map(|word| format!("{word:.200} ")).collect(),
            is_dotted: self.is_dotted(),
            max_length: self.attribute("maxlength").and_then(|most| most.parse().ok()),
        }
    }
}

pub(super) struct Tree<'a> {
    pub(super) title: &'a str,
    pub(super) nodes: Vec<Node<'a>>,
}

impl<'a> Tree<'a> {
    /// Gives `None` for more than [`MAX_NODES`].
    pub(super) fn new(table: &'a Table) -> Option<Self> {
        let title = table.documents.first().map_or("", |first| string(&table.strings, first.title));
        let mut tree = Self { title, nodes: Vec::new() };
        // For each document, the frame that holds it.
        let mut owners = vec![None; table.documents.len()];
        for (number, document) in table.documents.iter().enumerate() {
            let start = tree.nodes.len();
            if start + document.nodes.parent_index.len() > MAX_NODES {
                return None;
            }
            tree.add(document, owners[number], &table.strings);
            let frames = &document.nodes.content_document_index;
            for (&index, &inner) in frames.index.iter().zip(&frames.value) {
                if let Some(owner) = owners.get_mut(inner as usize) {
                    *owner = start.checked_add(index).filter(|&at| at < tree.nodes.len());
                }
            }
        }
        Some(tree)
    }

    fn add(&mut self, document: &'a Document, owner: Option<usize>, strings: &'a [String]) {
        let (start, Document { nodes, layout, .. }) = (self.nodes.len(), document);
        let cell =
            |column: &[i32], at: usize| string(strings, column.get(at).copied().unwrap_or(-1));
        for (at, &parent) in nodes.parent_index.iter().enumerate() {
            let parent = usize::try_from(parent).ok().filter(|&parent| parent < at);
            let parent = parent.map(|parent| start + parent).or(owner);
            if let Some(parent) = parent {
                self.nodes[parent].children.push(start + at);
            }
            self.nodes.push(Node {
                id: nodes.backend_node_id.get(at).copied().unwrap_or_default(),
                frame: string(strings, document.frame_id),
                tag: format!("{:.40}", cell(&nodes.node_name, at)).to_lowercase(),
                text: cell(&nodes.node_value, at),
                attributes: nodes.attributes.get(at).map_or(&[], Vec::as_slice),
                parent,
                strings,
                ..Node::default()
            });
        }
        let added = &mut self.nodes[start..];
        let mut each = |indexes: &[usize], change: &dyn Fn(&mut Node<'a>, usize)| {
            for (row, &index) in indexes.iter().enumerate() {
                added.get_mut(index).into_iter().for_each(|node| change(node, row));
            }
        };
        for values in [&nodes.text_value, &nodes.input_value] {
            each(&values.index, &|node, row| node.text = cell(&values.value, row));
        }
        for marked in [&nodes.input_checked, &nodes.option_selected] {
            each(&marked.index, &|node, _| node.is_checked = true);
        }
        each(&nodes.is_clickable.index, &|node, _| node.is_clickable = true);
        each(&layout.node_index, &|node, row| {
            node.bounds = layout.bounds.get(row).copied();
            node.styles = layout.styles.get(row).map_or(&[], Vec::as_slice);
            if node.tag.starts_with("::") && node.text.is_empty() {
                node.text = cell(&layout.text, row);
            }
        });
    }

    /// A node and the first of those inside it, in the order of reading, without entering any that
    /// `enters` refuses.
    pub(super) fn within(
        &self,
        root: usize,
        most: usize,
        enters: impl Fn(&Node<'a>) -> bool,
    ) -> impl Iterator<Item = (usize, &Node<'a>)> {
        let mut pending = vec![root];
        let next = move || {
            let at = pending.pop()?;
            if at == root || enters(&self.nodes[at]) {
                pending.extend(self.nodes[at].children.iter().take(most).rev());
            }
            Some((at, &self.nodes[at]))
        };
        std::iter::from_fn(next).take(most)
    }

    /// The words in an element, its pictures' among them.
    pub(super) fn words(&self, root: usize) -> String {
        // An option's text is never laid out, even where the option is.
        let is_shown = self.nodes[root].bounds.is_some() && self.nodes[root].tag != "option";
        let mut words = String::new();
        let enters = |node: &Node| !["select", "textarea", "script", "style"].contains(&&*node.tag);
        for (_, node) in self.within(root, MAX_NAME_NODES, enters) {
            if (is_shown && !node.is_shown()) || node.is_dotted() || words.len() > 1 << 14 {
                continue;
            } else if node.is_text() && node.tag != "::marker" {
                words.extend(node.text.chars().take(1 << 14).filter(|&c| !is_icon(c)));
            } else if let Some(alt) = node.attribute("alt") {
                words += &format!(" {alt:.8192} ");
            } else if node.style("display") != "inline" || node.tag == "br" {
                words.push(' ');
            }
        }
        collapse(&words)
    }
}

/// Icon fonts use the characters that are set aside for private use.
pub(super) fn is_icon(c: char) -> bool {
    matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{f0000}'..)
}

pub(super) fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
