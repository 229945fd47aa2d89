//! Writes a document's visible text, and gathers its links. No I/O.

use std::collections::HashMap;

use scraper::{ElementRef, Node, node::Element};
use url::Url;

/// Each link holds its whole target, which a long `<base>` would multiply.
pub(super) const MAX_URL_BYTES: usize = 2048;
pub(super) const MAX_LINKS: usize = 10_000;
const UNSEEN: &[&str] = &[
    "head", "script", "style", "template", "iframe", "object", "svg", "canvas", "audio", "video",
    "datalist", "title",
];
const BLOCKS: &[&str] = &[
    "address",
    "article",
    "aside",
    "blockquote",
    "br",
    "dd",
    "details",
    "div",
    "dl",
    "dt",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "header",
    "hr",
    "li",
    "main",
    "nav",
    "ol",
    "option",
    "p",
    "pre",
    "section",
    "summary",
    "table",
    "tr",
    "ul",
];

#[derive(Debug, Clone)]
pub(super) struct Link {
    pub(super) label: String,
    pub(super) target: Url,
}

pub(super) fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_one_of(names: &[&str], element: &Element) -> bool {
    names.contains(&element.name())
}

/// Style sheets are not read, so what they hide is still shown.
fn is_hidden(element: &Element) -> bool {
    let style =
        element.attr("style").unwrap_or_default().to_lowercase().replace(char::is_whitespace, "");
    is_one_of(UNSEEN, element)
        || element.attr("hidden").is_some()
        || (element.name() == "dialog" && element.attr("open").is_none())
        || style.contains("display:none")
        || style.contains("visibility:hidden")
}

pub(super) struct Writer {
    base: Url,
    text: String,
    /// Each link, and where in the text its label ends.
    links: Vec<(usize, Link)>,
}

impl Writer {
    pub(super) fn new(base: Url) -> Self {
        Self { base, text: String::new(), links: Vec::new() }
    }

    pub(super) fn words(&mut self, text: &str) {
        for c in text.chars() {
            if !c.is_whitespace() {
                self.text.push(c);
            } else if !self.text.is_empty() && !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }

    pub(super) fn line_break(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }

    /// Keeps a stack of its own, since a page may be nested deeper than ours can go.
    pub(super) fn walk(&mut self, root: ElementRef<'_>) {
        let mut pending = vec![(*root, false)];
        let (mut preformatted, mut link) = (0, None);
        while let Some((node, is_leaving)) = pending.pop() {
            let element = match node.value() {
                Node::Element(element) if !is_hidden(element) => element,
                Node::Text(text) if preformatted > 0 => {
                    self.text.push_str(text);
                    continue;
                }
                Node::Text(text) => {
                    self.words(text);
                    continue;
                }
                _ => continue,
            };
            if is_one_of(BLOCKS, element) {
                if link.is_some() { self.words(" ") } else { self.line_break() }
            }
            if !is_leaving {
                pending.push((node, true));
                pending.extend(node.children().rev().map(|child| (child, false)));
            }
            match (element.name(), is_leaving) {
                ("pre", _) => preformatted += if is_leaving { -1 } else { 1 },
                ("li", false) if link.is_none() => self.text.push_str("- "),
                ("td" | "th", true) => self.words(" | "),
                ("img", false) => self.words(element.attr("alt").unwrap_or_default()),
                ("a", false) if link.is_none() => link = Some((node.id(), self.text.len())),
                ("a", true) => {
                    if let Some((_, start)) = link.take_if(|(id, _)| *id == node.id()) {
                        self.link(element, start);
                    }
                }
                _ => {}
            }
        }
    }

    fn link(&mut self, element: &Element, start: usize) {
        let Some(target) = element.attr("href").and_then(|href| self.base.join(href).ok()) else {
            return;
        };
        if target.as_str().len() > MAX_URL_BYTES || self.links.len() == MAX_LINKS {
            return;
        }
        let inner = self.text.split_off(start);
        let names = [Some(inner.as_str()), element.attr("aria-label"), element.attr("title")];
        let label = names.into_iter().flatten().map(collapse).find(|label| !label.is_empty());
        // A link around a whole paragraph is named by its start.
        let label = label.unwrap_or_else(|| "link".into());
        let (label, rest) = label.split_at(label.ceil_char_boundary(120));
        self.text.extend(["[", label]);
        self.links.push((self.text.len(), Link { label: label.trim_end().into(), target }));
        self.text.extend(["]", rest, if inner.ends_with(' ') { " " } else { "" }]);
    }

    /// Numbers the links that share a text and lead to different places.
    pub(super) fn finish(self) -> (String, Vec<Link>) {
        let mut numbers: HashMap<String, HashMap<Url, usize>> = HashMap::new();
        for (_, link) in &self.links {
            let targets = numbers.entry(link.label.clone()).or_default();
            let next = targets.len() + 1;
            targets.entry(link.target.clone()).or_insert(next);
        }
        let (mut text, mut links, mut copied) = (String::new(), Vec::new(), 0);
        for (end, mut link) in self.links {
            text.push_str(&self.text[copied..end]);
            copied = end;
            if let Some(targets) = numbers.get(&link.label).filter(|targets| targets.len() > 1) {
                let suffix = format!(" #{}", targets[&link.target]);
                text.push_str(&suffix);
                link.label.push_str(&suffix);
            }
            links.push(link);
        }
        (text + &self.text[copied..], links)
    }
}
