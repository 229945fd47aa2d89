//! Keeps count in lists and tables, where an item's place is part of its meaning.

use scraper::{ElementRef, node::Element};

const MAX_COLUMNS: usize = 200;
const MAX_REPEATED_CHARS: usize = 200;

fn number<T: std::str::FromStr>(element: &Element, attribute: &str) -> Option<T> {
    element.attr(attribute)?.trim().parse().ok()
}

pub(super) enum List {
    Bullets,
    Numbers { next: i64, step: i64, first_letter: Option<u8> },
}

impl List {
    pub(super) fn new(list: ElementRef<'_>) -> Self {
        if list.value().name() != "ol" {
            return Self::Bullets;
        }
        let (first, step) = match list.attr("reversed") {
            Some(_) => (list.child_elements().count() as i64, -1),
            None => (1, 1),
        };
        let letters = list.attr("type").filter(|kind| kind.eq_ignore_ascii_case("a"));
        let first_letter = letters.map(|kind| kind.as_bytes()[0]);
        Self::Numbers { next: number(list.value(), "start").unwrap_or(first), step, first_letter }
    }

    /// The item's number or letter, if it has one.
    pub(super) fn next(&mut self, item: &Element) -> Option<String> {
        let Self::Numbers { next, step, first_letter } = self else { return None };
        let this = number(item, "value").unwrap_or(*next);
        *next = this.saturating_add(*step);
        Some(match (first_letter, this) {
            (Some(first), 1..=26) => char::from(*first + this as u8 - 1).into(),
            _ => this.to_string(),
        })
    }
}

/// The cells of a group of rows that span others. Each method gives the cells to repeat next.
#[derive(Default)]
pub(super) struct Spans {
    /// For each column, the text from above, and how many more rows it covers.
    columns: Vec<(String, usize)>,
    at: usize,
}

impl Spans {
    pub(super) fn before_cell(&mut self) -> Vec<String> {
        let covered = self.columns.iter().skip(self.at).take_while(|(_, rows)| *rows > 0).count();
        self.take(covered)
    }

    pub(super) fn after_cell(&mut self, cell: &Element, text: &str) -> Vec<String> {
        let room = MAX_COLUMNS.saturating_sub(self.at);
        let width = number(cell, "colspan").unwrap_or(1_usize).max(1).min(room);
        // A span of 0 rows goes to the end of the group.
        let rows_below = number(cell, "rowspan").unwrap_or(1_usize).wrapping_sub(1);
        let text = format!("{text:.MAX_REPEATED_CHARS$}");
        self.columns.resize(self.columns.len().max(self.at + width), Default::default());
        self.columns[self.at..][..width].fill((text.clone(), rows_below));
        self.at += width;
        vec![text; width.saturating_sub(1)]
    }

    pub(super) fn end_row(&mut self) -> Vec<String> {
        let last = self.columns[self.at..].iter().rposition(|(_, rows)| *rows > 0);
        let cells = self.take(last.map_or(0, |last| last + 1));
        self.at = 0;
        cells
    }

    fn take(&mut self, count: usize) -> Vec<String> {
        let columns = self.columns[self.at..][..count].iter_mut();
        self.at += count;
        columns
            .map(|(text, rows)| match rows.checked_sub(1) {
                Some(left) => {
                    *rows = left;
                    text.clone()
                }
                None => String::new(),
            })
            .collect()
    }
}
