//! Keeps secrets, and text that was masked, out of a page's picture.

use serde_json::json;

use super::{controls::Controls, table, too_large, tree::Tree};
use crate::{
    fault::Result,
    inbox::Node,
    lock,
    secrecy::long_numbers,
    tab::{Known, Tab},
};

/// A field that holds a masked number is secret, on whatever page.
pub(super) fn mark_masked_numbers(tab: &Tab, tree: &Tree<'_>, known: &mut Known) {
    let masked = lock(&tab.inbox.masked_numbers).clone().unwrap_or_default();
    for field in tree.nodes.iter().filter(|node| node.is_filled_in()) {
        if long_numbers(field.text).any(|number| masked.contains(&number)) {
            known.secret.insert(field.id);
        }
    }
}

/// Blacks out each secret that a page shows, and turns its secret fields to dots.
pub(crate) async fn cover_secrets(tab: &Tab) -> Result<()> {
    let secrets = &tab.inbox.secrets;
    if secrets.hosts().next().is_none() && lock(&tab.inbox.masked_numbers).is_none() {
        return Ok(());
    }
    let (mut known, table) = (tab.known().await?, table(tab).await?);
    let Some(tree) = Tree::new(&table) else { return too_large() };
    mark_masked_numbers(tab, &tree, &mut known);
    let (controls, mut exposed) = (Controls::new(&tree, secrets, &known.secret), Vec::new());
    for (at, node) in tree.nodes.iter().enumerate().filter(|(_, node)| !node.is_dotted()) {
        let units = |bytes: usize| node.text[..bytes].encode_utf16().count();
        let found = secrets.find(node.text).into_iter().take(1000);
        let ranges: Vec<_> = found.map(|found| [units(found.start), units(found.end)]).collect();
        let in_option = node.parent.is_some_and(|parent| tree.nodes[parent].tag == "option");
        let is_secret_field =
            node.is_filled_in() && controls.control(at).is_some_and(|control| control.is_secret);
        if is_secret_field || (!ranges.is_empty() && (node.bounds.is_some() || in_option)) {
            exposed.push((Node { id: node.id, frame: node.frame.into() }, json!(ranges)));
        }
    }
    for (node, ranges) in exposed {
        tab.call(&tab.object(&node).await?, include_str!("../../guest/cover.js"), [ranges]).await?;
    }
    Ok(())
}
