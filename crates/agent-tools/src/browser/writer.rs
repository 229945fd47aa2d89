//! Writes a document's visible text, and gathers its links. No I/O.

use std::collections::HashMap;

use scraper::{ElementRef, Node, node::Element};
use url::Url;

use super::numbering::{List, Spans};

/// Each link holds its whole target, which a long `<base>` would multiply.
pub(super) const MAX_URL_BYTES: usize = 2048;
pub(super) const MAX_LINKS: usize = 10_000;
/// A cell is repeated in each row and column that it spans.
const MAX_TEXT_BYTES: usize = 8 << 20;
const UNSEEN: &[&str] = &[
    "head", "script", "style", "noframes", "object", "svg", "canvas", "audio", "video", "datalist",
    "title",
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
        || (element.name() == "template" && element.attr("shadowrootmode").is_none())
        || element.attr("hidden").is_some()
        || (element.name() == "dialog" && element.attr("open").is_none())
        || style.contains("display:none")
        || style.contains("visibility:hidden")
}

/// An `<input>`, with the value that it starts with.
fn field(input: &Element) -> String {
    let value = input.attr("value").unwrap_or_default();
    let words = match input.attr("type").unwrap_or_default().to_lowercase().as_str() {
        "hidden" => return String::new(),
        "password" => "password field".into(),
        "checkbox" | "radio" if input.attr("checked").is_some() => "checked".into(),
        "checkbox" | "radio" => "not checked".into(),
        "submit" | "reset" | "button" => format!("button: {value}"),
        _ if value.is_empty() => "empty field".into(),
        _ => format!("field: {value}"),
    };
    format!(" ({words}) ")
}

pub(super) struct Writer {
    base: Url,
    text: String,
    /// Each link, and where in the text its label ends.
    links: Vec<(usize, Link)>,
    /// The lists and tables that we are in, the innermost last.
    lists: Vec<List>,
    tables: Vec<Spans>,
    /// Where in the text each cell that we are in began.
    cells: Vec<usize>,
}

impl Writer {
    pub(super) fn new(base: Url) -> Self {
        let (links, lists, tables, cells) = Default::default();
        Self { base, text: String::new(), links, lists, tables, cells }
    }

    pub(super) fn is_full(&self) -> bool {
        self.text.len() > MAX_TEXT_BYTES
    }

    /// Offers the target of a refresh, which is written as `5; url=next`.
    pub(super) fn refresh(&mut self, content: &str) {
        let Some((_, rest)) = content.split_once([';', ',']) else { return };
        let named =
            rest.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
        let target = named.map_or(rest, |(_, target)| target).trim_matches([' ', '\'', '"']);
        if !target.is_empty() {
            self.words("This page leads on to ");
            self.offer(target, target);
        }
    }

    fn offer(&mut self, label: &str, target: &str) {
        let start = self.text.len();
        self.words(label);
        self.link(Some(target), [], start);
        self.line_break();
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
        while let Some((node, is_leaving)) = pending.pop().filter(|_| !self.is_full()) {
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
                // What a template holds.
                Node::Fragment => {
                    pending.extend(node.children().rev().map(|child| (child, false)));
                    continue;
                }
                _ => continue,
            };
            if matches!(element.name(), "iframe" | "frame") {
                if link.is_none() {
                    self.frame(element);
                }
                continue;
            }
            if is_leaving {
                self.close(element);
            }
            if is_one_of(BLOCKS, element) {
                if link.is_some() { self.words(" ") } else { self.line_break() }
            }
            if !is_leaving {
                pending.push((node, true));
                pending.extend(node.children().rev().map(|child| (child, false)));
            }
            match (element.name(), is_leaving) {
                ("pre", _) => preformatted += if is_leaving { -1 } else { 1 },
                ("li", false) if link.is_some() => {}
                ("a", false) if link.is_none() => link = Some((node.id(), self.text.len())),
                ("a", true) => {
                    if let Some((_, start)) = link.take_if(|(id, _)| *id == node.id()) {
                        let names = [element.attr("aria-label"), element.attr("title")];
                        self.link(element.attr("href"), names.into_iter().flatten(), start);
                    }
                }
                (_, false) => ElementRef::wrap(node).into_iter().for_each(|it| self.open(it)),
                _ => {}
            }
        }
    }

    fn open(&mut self, element: ElementRef<'_>) {
        match element.value().name() {
            "sup" => self.words("^("),
            "sub" => self.words("_("),
            "s" | "del" | "strike" => self.words("~~"),
            "img" => self.words(element.attr("alt").unwrap_or_default()),
            "input" => self.words(&field(element.value())),
            "textarea" => self.words(" (field: "),
            "ol" | "ul" | "menu" => self.lists.push(List::new(element)),
            "li" => {
                let mark = self.lists.last_mut().and_then(|list| list.next(element.value()));
                self.text.push_str(&mark.map_or("- ".into(), |mark| format!("{mark}. ")));
            }
            "thead" | "tbody" | "tfoot" => self.tables.push(Spans::default()),
            "td" | "th" => {
                let above = self.tables.last_mut().map(Spans::before_cell);
                self.repeat(above.unwrap_or_default());
                self.cells.push(self.text.len());
            }
            _ => {}
        }
    }

    fn close(&mut self, element: &Element) {
        match element.name() {
            "sup" | "sub" => self.words(")"),
            "s" | "del" | "strike" => self.words("~~"),
            "textarea" => self.words(") "),
            "option" if element.attr("selected").is_some() => self.words(" (selected)"),
            "ol" | "ul" | "menu" => drop(self.lists.pop()),
            "thead" | "tbody" | "tfoot" => drop(self.tables.pop()),
            "td" | "th" => {
                let text = self.cells.pop().and_then(|start| self.text.get(start..)).unwrap_or("");
                let beside = self.tables.last_mut().map(|spans| spans.after_cell(element, text));
                self.words(" | ");
                self.repeat(beside.unwrap_or_default());
            }
            "tr" => {
                let above = self.tables.last_mut().map(Spans::end_row);
                self.repeat(above.unwrap_or_default());
            }
            _ => {}
        }
    }

    fn repeat(&mut self, cells: Vec<String>) {
        cells.iter().for_each(|cell| self.words(&format!("{cell} | ")));
    }

    fn frame(&mut self, element: &Element) {
        let Some(source) = element.attr("src").filter(|source| !source.is_empty()) else { return };
        let name = element.attr("title").or(element.attr("name")).unwrap_or(source);
        self.line_break();
        self.offer(&format!("frame: {name}"), source);
    }

    /// Makes a link of the text from `start`. If there is none, the first of `names` is used.
    fn link<'a>(
        &mut self,
        href: Option<&str>,
        names: impl IntoIterator<Item = &'a str>,
        start: usize,
    ) {
        let Some(target) = href.and_then(|href| self.base.join(href).ok()) else { return };
        if target.as_str().len() > MAX_URL_BYTES || self.links.len() == MAX_LINKS {
            return;
        }
        let inner = self.text.split_off(start);
        let mut labels = [collapse(&inner)].into_iter().chain(names.into_iter().map(collapse));
        let label = labels.find(|label| !label.is_empty());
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
