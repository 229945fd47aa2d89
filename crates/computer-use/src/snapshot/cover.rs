//! Keeps secrets, and text that was masked, out of a page's picture.

use std::collections::HashSet;

use sandbox_egress::Secrets;
use serde_json::json;

use super::{controls::Controls, table, too_large, tree::Tree};
use crate::{
    fault::{Result, refused},
    inbox::Node,
    lock,
    secrecy::long_numbers,
    tab::{Known, Tab},
};

const ATTEMPTS: usize = 4;
const MAX_FOUND: usize = 2000;

/// A field that holds a masked number is secret, on whatever page.
pub(super) fn mark_masked_numbers(tab: &Tab, tree: &Tree<'_>, known: &mut Known) {
    let masked = lock(&tab.inbox.masked_numbers).clone().unwrap_or_default();
    for field in tree.nodes.iter().filter(|node| node.is_filled_in()) {
        if long_numbers(field.text).any(|number| masked.contains(&number)) {
            known.secret.insert(field.id);
        }
    }
}

/// What shows a secret. `ranges` are in UTF-16 units of a text; an element has none.
#[derive(PartialEq)]
struct Exposure {
    node: Node,
    ranges: Vec<[usize; 2]>,
}

/// The tab's picture, with each secret blacked out and its secret fields as dots.
pub(crate) async fn picture(tab: Tab) -> Result<Vec<u8>> {
    if tab.inbox.secrets.is_empty() {
        // A page that is too large to be searched for fields can still be seen.
        if lock(&tab.inbox.masked_numbers).is_some() {
            cover(&tab, exposures(&tab).await.unwrap_or_default()).await;
        }
        return tab.capture().await;
    }
    let mut exposed = exposures(&tab).await?;
    for _ in 0..ATTEMPTS {
        let covered = cover(&tab, exposed).await;
        let png = tab.capture().await?;
        // The page goes on meanwhile, and may have drawn a secret anew.
        exposed = exposures(&tab).await?;
        if exposed.iter().all(|exposure| covered.contains(exposure)) {
            return Ok(png);
        }
    }
    tab.inbox.notice("The page keeps redrawing a secret, so the picture has dots for its text");
    dot_frames(&tab, &exposed, true).await?;
    let (png, still_exposed) = (tab.capture().await, exposures(&tab).await);
    dot_frames(&tab, &exposed, false).await?;
    match still_exposed?
        .iter()
        .any(|still| exposed.iter().any(|it| it.node.frame == still.node.frame))
    {
        true => refused("the page shows a secret that cannot be covered; use a snapshot"),
        false => png,
    }
}

/// Gives those that were still there.
async fn cover(tab: &Tab, exposed: Vec<Exposure>) -> Vec<Exposure> {
    let (script, mut covered) = (include_str!("../../guest/cover.js"), Vec::new());
    for exposure in exposed {
        if let Ok(object) = tab.object(&exposure.node).await
            && tab.call(&object, script, [json!(exposure.ranges)]).await.is_ok()
        {
            covered.push(exposure);
        }
    }
    covered
}

async fn dot_frames(tab: &Tab, exposed: &[Exposure], is_on: bool) -> Result<()> {
    let script = format!(
        "document.documentElement.style.webkitTextSecurity = '{}'",
        if is_on { "disc" } else { "" }
    );
    for frame in exposed.iter().map(|exposure| &exposure.node.frame).collect::<HashSet<_>>() {
        tab.evaluate_in(frame, &script).await?;
    }
    Ok(())
}

async fn exposures(tab: &Tab) -> Result<Vec<Exposure>> {
    let (mut known, table) = (tab.known().await?, table(tab).await?);
    let Some(tree) = Tree::new(&table) else { return too_large() };
    mark_masked_numbers(tab, &tree, &mut known);
    let secrets = &tab.inbox.secrets;
    let controls = Controls::new(&tree, secrets, &known.secret);
    let has_secret = |text: &str| !secrets.find(text).is_empty();
    let mut exposed = in_texts(&tree, secrets)?;
    for (at, node) in tree.nodes.iter().enumerate() {
        let parent = node.parent.map(|parent| &tree.nodes[parent]);
        let is_drawn = node.bounds.is_some() && !node.is_dotted();
        let mut hints = ["placeholder", "alt"].into_iter().filter_map(|name| node.attribute(name));
        let element = match node.tag.as_str() {
            // An option's text is never laid out, and a pseudo-element is out of a script's reach.
            "#text" => parent.filter(|it| it.tag == "option" && has_secret(node.text)),
            _ if node.is_text() => parent.filter(|_| is_drawn && has_secret(node.text)),
            _ if node.bounds.is_some() && hints.any(has_secret) => Some(node),
            _ => Some(node).filter(|_| {
                let is_secret = || controls.control(at).is_some_and(|control| control.is_secret);
                is_drawn && node.is_filled_in() && (has_secret(node.text) || is_secret())
            }),
        };
        exposed.extend(element.map(|it| Exposure { node: it.address(), ranges: Vec::new() }));
    }
    Ok(exposed)
}

/// The texts are searched as one, since markup can split a secret.
fn in_texts(tree: &Tree<'_>, secrets: &Secrets) -> Result<Vec<Exposure>> {
    let texts = tree.nodes.iter().filter(|node| node.tag == "#text" && node.bounds.is_some());
    let found = secrets.find(&texts.clone().map(|node| node.text).collect::<String>());
    if found.len() > MAX_FOUND {
        return refused("the page shows a secret too often for a picture; use a longer secret");
    }
    let (mut exposed, mut start) = (Vec::new(), 0);
    for node in texts {
        let end = start + node.text.len();
        let units = |at: usize| node.text[..at.clamp(start, end) - start].encode_utf16().count();
        let within = found.iter().filter(|range| range.start < end && range.end > start);
        let ranges: Vec<_> = within.map(|range| [units(range.start), units(range.end)]).collect();
        if !ranges.is_empty() && !node.is_dotted() {
            exposed.push(Exposure { node: node.address(), ranges });
        }
        start = end;
    }
    Ok(exposed)
}
