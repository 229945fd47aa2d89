//! A page as its visible text and its links. No I/O.

use std::time::Instant;

use html5ever::tendril::TendrilSink;
use scraper::{ElementRef, Html, HtmlTreeSink};
use url::Url;

use super::writer::{Link, MAX_URL_BYTES, Writer, collapse};
use crate::untrusted;

const PART_BYTES: usize = 6000;

#[derive(Debug)]
pub(super) struct Page {
    pub(super) url: Url,
    pub(super) text: String,
    pub(super) links: Vec<Link>,
    pub(super) is_cut: bool,
}

impl Page {
    pub(super) fn of_text(url: Url, text: String) -> Self {
        Self { url, text, links: Vec::new(), is_cut: false }
    }

    /// Deeply nested markup takes quadratic time to parse, so parsing stops at the deadline.
    /// `refresh` is the header of that name.
    pub(super) fn of_html(
        url: Url,
        mut html: &str,
        refresh: Option<&str>,
        deadline: Option<Instant>,
    ) -> Self {
        let mut options = html5ever::ParseOpts::default();
        options.tree_builder.scripting_enabled = false;
        let mut parser =
            html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), options);
        while !html.is_empty() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let piece;
            (piece, html) = html.split_at(html.ceil_char_boundary(4096));
            parser.process(piece.into());
        }
        let document = parser.finish();
        let first = |name: &str, attribute: Option<&str>| {
            let is_it = |e: &ElementRef| {
                e.value().name() == name && attribute.is_none_or(|a| e.attr(a).is_some())
            };
            document.root_element().descendent_elements().find(is_it)
        };
        let base = first("base", Some("href")).and_then(|base| url.join(base.attr("href")?).ok());
        let base = base.filter(|base| base.as_str().len() <= MAX_URL_BYTES);
        let mut writer = Writer::new(base.unwrap_or_else(|| url.clone()));
        if let Some(title) = first("title", None) {
            writer.words(&format!("Title: {}", title.text().collect::<String>()));
            writer.line_break();
        }
        let is_refresh = |meta: &ElementRef| {
            meta.attr("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh"))
        };
        let in_meta = || document.root_element().descendent_elements().find(is_refresh);
        if let Some(refresh) = refresh.or_else(|| in_meta()?.attr("content")) {
            writer.refresh(refresh);
        }
        writer.walk(document.root_element());
        let is_cut = !html.is_empty() || writer.is_full();
        let (text, links) = writer.finish();
        Self { url, text, links, is_cut }
    }

    /// One part of the text, marked as untrusted.
    pub(super) fn part(&self, number: usize) -> Result<String, String> {
        let mut parts = vec![];
        let mut rest = self.text.as_str();
        while rest.len() > PART_BYTES {
            let most = rest.floor_char_boundary(PART_BYTES);
            let end = rest[..most]
                .rfind('\n')
                .filter(|&at| at > PART_BYTES / 2)
                .map_or(most, |at| at + 1);
            parts.push(&rest[..end]);
            rest = &rest[end..];
        }
        parts.push(rest);
        let count = parts.len();
        let text =
            parts.get(number.wrapping_sub(1)).ok_or(format!("the page has parts 1 to {count}"))?;
        let cut = if self.is_cut { " The page was too large, and its end is missing." } else { "" };
        let heading = format!("{:.300}, part {number} of {count}.{cut}", self.url.as_str());
        Ok(format!("{heading}\n{}", untrusted(text.trim_end())))
    }

    /// Takes the one link with this label, or failing that the one whose label contains it.
    pub(super) fn find(&self, text: &str) -> Result<&Link, String> {
        let fold = |text: &str| collapse(text).trim_matches(['[', ']']).to_lowercase();
        let wanted = fold(text);
        let matching = |fits: &dyn Fn(&Link) -> bool| {
            self.links.iter().filter(|link| fits(link)).collect::<Vec<_>>()
        };
        let found = [
            matching(&|link| link.label == collapse(text)),
            matching(&|link| fold(&link.label) == wanted),
            matching(&|link| !wanted.is_empty() && fold(&link.label).contains(&wanted)),
        ];
        let list = |links: &[&Link]| {
            let rows = links
                .iter()
                .take(30)
                .map(|link| format!("[{}] {:.150}", link.label, link.target.as_str()));
            untrusted(&rows.collect::<Vec<_>>().join("\n"))
        };
        match found.iter().find(|links| !links.is_empty()) {
            Some(links) if links.iter().all(|link| link.target == links[0].target) => Ok(links[0]),
            Some(links) => {
                Err(format!("several links match. Give the whole text of one:\n{}", list(links)))
            }
            None if self.links.is_empty() => {
                Err("this page has no links, and a button cannot be pressed here".into())
            }
            None => Err(format!(
                "no link has that text. The first links are:\n{}",
                list(&matching(&|_| true))
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::writer::MAX_LINKS, *};

    fn page(html: &str) -> Page {
        Page::of_html("http://site.test/a/b".parse().unwrap(), html, None, None)
    }

    #[test]
    fn only_visible_text_is_kept() {
        let html = "<title>T &amp; U</title><style>p{}</style><h1>One<br>two</h1><script>x</script><!-- c -->\
            <p hidden>h</p><p style='DISPLAY : none'><a href=x>n</a></p><ul><li>a\n <b>b</b>c</ul>\
            <pre> p\n  q</pre><table><tr><td>1<td>2</table>";
        assert_eq!(page(html).text, "Title: T & U\nOne\ntwo\n- a bc\n p\n  q\n1 | 2 |\n");
    }

    #[test]
    fn markup_that_changes_the_meaning_is_kept() {
        for (html, text) in [
            ("10<sup>6</sup> m, H<sub>2</sub>O", "10^(6) m, H_(2)O"),
            ("<s>9</s><del>8</del><strike>7</strike> 5", "~~9~~~~8~~~~7~~ 5"),
            ("<ol start=3><li>a<ul><li>x</ul><li value=9>b<li>c</ol>", "3. a\n- x\n9. b\n10. c\n"),
            ("<ol reversed><li>a<li>b</ol><ol type=A><li>c</ol>", "2. a\n1. b\nA. c\n"),
            (
                "<table><tr><td rowspan=2>a<td colspan=2>b<td rowspan=2>e<tr><td>c<td>d</table>",
                "a | b | b | e |\na | c | d | e |\n",
            ),
            (
                "<table><thead><tr><th rowspan=0>a<th>b<tr><th>c<tbody><tr><td><td>d</table>",
                "a | b |\na | c |\n| d |\n",
            ),
            (
                "<input value=Ada><input type=password value=x><input type=hidden value=y>\
                 <input type=checkbox checked><input type=radio><input type=submit value=Go>",
                "(field: Ada) (password field) (checked) (not checked) (button: Go) ",
            ),
            ("<select><option>a<option selected>b</select>", "a\nb (selected)\n"),
            ("<x-y><template shadowrootmode=open>in</template></x-y><template>no</template>", "in"),
            ("<iframe src=f title=Map>no</iframe>", "[frame: Map]\n"),
            ("<frameset><frame src=f></frameset>", "[frame: f]\n"),
            ("<meta http-equiv=Refresh content=\"0;URL='n'\">", "This page leads on to [n]\n"),
            ("<meta http-equiv=refresh content=30>", ""),
        ] {
            assert_eq!(page(html).text, text, "{html}");
        }
    }

    #[test]
    fn spans_cannot_make_a_page_huge() {
        let cell = format!("<td rowspan=0 colspan=999>{}", "x".repeat(999));
        let page = page(&format!("<table><tr>{}{}", cell.repeat(50), "<tr>".repeat(9999)));
        assert!(page.is_cut && page.text.len() < 9 << 20);
    }

    #[test]
    fn links_are_found_by_their_text() {
        let page = page(
            "<base href='/docs/'><a href=n><div><b>Broker</b></div> <i>problems</i></a> <a href=1>More</a> \
             <a href=2>More</a> <a href=1>More</a> <a href=i><img alt=Logo></a> <a href=p>Broker</a>",
        );
        assert_eq!(page.text, "[Broker problems] [More #1] [More #2] [More #1] [Logo] [Broker]");
        let path = |text| page.find(text).map(|link| link.target.path());
        for (text, target) in
            [("broker  PROBLEMS", "n"), ("[More #2]", "2"), ("log", "i"), ("Broker", "p")]
        {
            assert_eq!(path(text).unwrap(), format!("/docs/{target}"));
        }
        assert!(path("More").unwrap_err().contains("[More #2] http://site.test/docs/2"));
        assert!(path("").is_err());
    }

    #[test]
    fn what_is_meant_for_browsers_without_scripts_is_read_and_links_are_bounded() {
        assert_eq!(page("<body><noscript><a href=x>here</a></noscript>").text, "[here]");
        let many = page(&format!(
            "<base href=/{}/>{}",
            "a".repeat(99_999),
            "<a href=x>y</a>".repeat(20_000)
        ));
        assert_eq!((many.links.len(), many.links[0].target.path()), (MAX_LINKS, "/a/x"));
    }

    #[test]
    fn the_parts_add_up_to_the_text() {
        let page = page(&format!("{}{}", "<span>".repeat(20_000), "§".repeat(7000)));
        let count = |number| page.part(number).map(|part| part.matches('§').count());
        assert_eq!([1, 2, 3].map(count), [Ok(3000), Ok(3000), Ok(1000)]);
        assert!(count(0).is_err() && count(4).is_err());
    }
}
