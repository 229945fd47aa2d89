//! Finds a tab's elements, in any frame and any shadow root, and calls scripts on them.

use serde_json::{Value, json};

use super::{Element, Tab, take, text};
use crate::{
    action::{Point, Rectangle, SCREEN},
    fault::{Result, refused},
    inbox::Node,
};

const MAX_DEPTH: usize = 32;
const FOCUSED: &str = "function () { return this.activeElement ?? this.documentElement }";

/// An element, as scripts of one world see it.
#[derive(Debug, Clone)]
pub(crate) struct Object {
    handle: Value,
    /// As in its [`Node`].
    pub(crate) id: i64,
}

impl Tab {
    pub(crate) async fn object(&self, node: &Node) -> Result<Object> {
        self.resolve(node.id, &self.world(&node.frame).await?).await
    }

    async fn resolve(&self, id: i64, world: &Value) -> Result<Object> {
        let call = json!({"backendNodeId": id, "executionContextId": world});
        Ok(Object {
            handle: take(self.send("DOM.resolveNode", call).await?, "/object/objectId"),
            id,
        })
    }

    pub(crate) async fn call(
        &self,
        object: &Object,
        function: &str,
        arguments: impl IntoIterator<Item = Value>,
    ) -> Result<Value> {
        let arguments = arguments.into_iter().map(|value| json!({"value": value})).collect();
        self.call_with(object, function, arguments).await
    }

    async fn call_with(&self, object: &Object, function: &str, arguments: Value) -> Result<Value> {
        let call = json!({
            "objectId": object.handle,
            "functionDeclaration": function,
            "arguments": arguments,
            "returnByValue": true,
        });
        let reply = self.send("Runtime.callFunctionOn", call).await?;
        if reply["exceptionDetails"].is_object() {
            return refused("the page does not allow that");
        }
        Ok(take(reply, "/result/value"))
    }

    pub(crate) async fn describe(&self, object: &Object) -> Result<Element> {
        let json = self.call(object, include_str!("../../guest/describe.js"), []).await?;
        let mut element: Element = serde_json::from_value(json)?;
        element.name = self.inbox.shown(&element.name, 200);
        element.complaint = match &element.field {
            Some(field) if field.is_secret() && !element.complaint.is_empty() => {
                "its value is not valid".into()
            }
            _ => self.inbox.shown(&element.complaint, 200),
        };
        element.leads_to = self.inbox.shown_url(&element.leads_to, 2000);
        Ok(element)
    }

    /// Tells whether the field took the value.
    pub(crate) async fn set_value(&self, field: &Object, value: &str) -> Result<bool> {
        Ok(self.call(field, include_str!("../../guest/set_value.js"), [json!(value)]).await?
            == true)
    }

    pub(crate) async fn node_at(&self, at: Point) -> Result<Node> {
        // The protocol counts from the top of the document, and not of the screen.
        let view = take(self.send("Page.getLayoutMetrics", json!({})).await?, "/cssLayoutViewport");
        let [x, y] = [(at.x, "pageX"), (at.y, "pageY")]
            .map(|(n, offset)| (n + view[offset].as_f64().unwrap_or(0.0)) as i64);
        let node = self.send("DOM.getNodeForLocation", json!({"x": x, "y": y})).await?;
        Ok(Node { id: id_of(&node), frame: text(&node["frameId"]).into() })
    }

    /// A script cannot see into a closed shadow root, so each level is entered from outside.
    pub(crate) async fn object_in_focus(&self) -> Result<Object> {
        let mut world = self.world(&self.frame).await?;
        let (mut root, mut host) = (None::<Object>, None);
        for _ in 0..MAX_DEPTH {
            let found = match &root {
                None => {
                    let script = format!("({FOCUSED}).call(document)");
                    self.send("Runtime.evaluate", json!({"expression": script, "contextId": world}))
                }
                Some(root) => {
                    let call = json!({"objectId": root.handle, "functionDeclaration": FOCUSED});
                    self.send("Runtime.callFunctionOn", call)
                }
            };
            let handle = take(found.await?, "/result/objectId");
            if let Some(host) = host.take().filter(|_| handle.is_null()) {
                return Ok(host);
            }
            let node = self.node_of(&handle).await?;
            let (object, shadow) = (Object { handle, id: id_of(&node) }, &node["shadowRoots"][0]);
            if node["frameId"].is_string() && node["localName"] != "html" {
                (world, root) = (self.world(text(&node["frameId"])).await?, None);
            } else if shadow.is_object() && shadow["shadowRootType"] != "user-agent" {
                (root, host) = (Some(self.resolve(id_of(shadow), &world).await?), Some(object));
            } else {
                return Ok(object);
            }
        }
        refused("frames or shadow roots are nested too deeply")
    }

    async fn node_of(&self, handle: &Value) -> Result<Value> {
        Ok(take(self.send("DOM.describeNode", json!({"objectId": handle})).await?, "/node"))
    }

    /// Takes what `guest/page.js` has left: a field whose picker a script opened, or other news.
    pub(crate) async fn take_scripted_picker(&self) -> Result<Option<Object>> {
        let script = "((key) => [window[key], window[key] = null][0])(Symbol.for('atlas'))";
        let left =
            take(self.send("Runtime.evaluate", json!({"expression": script})).await?, "/result");
        if left["value"] == "print" {
            self.inbox.notice("The page asked to be printed, which this browser cannot do");
        }
        if left["subtype"] != "node" {
            return Ok(None);
        }
        let handle = take(left, "/objectId");
        Ok(Some(Object { id: id_of(&self.node_of(&handle).await?), handle }))
    }

    /// The parts of the screen that it takes up. Text that wraps has several.
    pub(crate) async fn boxes(&self, object: &Object) -> Result<Vec<Rectangle>> {
        let quads = self.send("DOM.getContentQuads", json!({"objectId": object.handle})).await?;
        let quads: Vec<[f64; 8]> = serde_json::from_value(take(quads, "/quads"))?;
        let span = |ends: [f64; 4], most: u32| {
            let [low, high] = [f64::min, f64::max].map(|pick| ends.into_iter().fold(ends[0], pick));
            (low.clamp(0.0, most.into()), high.clamp(0.0, most.into()))
        };
        let rectangle = |[x1, y1, x2, y2, x3, y3, x4, y4]: [f64; 8]| {
            let (left, right) = span([x1, x2, x3, x4], SCREEN.0);
            let (top, bottom) = span([y1, y2, y3, y4], SCREEN.1);
            Rectangle { left, top, width: right - left, height: bottom - top }
        };
        Ok(quads.into_iter().take(4).map(rectangle).collect())
    }

    /// Brings an element into view, and finds a point at which a click would be on it.
    pub(crate) async fn aim(&self, node: &Node) -> Result<Point> {
        let object = self.object(node).await?;
        let mut cover = None;
        // In the middle of the screen, it is clear of a bar that is fixed to an edge.
        for scroll in ["nearest", "center"] {
            let script = "function (block) { this.scrollIntoView({block, inline: block, behavior: 'instant'}) }";
            self.call(&object, script, [json!(scroll)]).await?;
            let boxes = self.boxes(&object).await.unwrap_or_default();
            for at in boxes.iter().filter(|area| area.width.min(area.height) >= 1.0).flat_map(spots)
            {
                let Ok(hit) = self.node_at(at).await else { continue };
                let found = self.object(&hit).await?;
                let script = include_str!("../../guest/takes_click.js");
                let argument = json!([{"objectId": found.handle}]);
                if hit.frame == node.frame
                    && self.call_with(&object, script, argument).await? == true
                {
                    return Ok(at);
                }
                cover.get_or_insert(found);
            }
        }
        match cover {
            Some(cover) => {
                refused(format!("it is covered by the {}", self.describe(&cover).await?))
            }
            None => refused("it is not on the screen"),
        }
    }
}

fn id_of(node: &Value) -> i64 {
    node["backendNodeId"].as_i64().unwrap_or_default()
}

/// The middle, and then near each corner.
fn spots(area: &Rectangle) -> [Point; 5] {
    [(0.5, 0.5), (0.15, 0.15), (0.85, 0.85), (0.85, 0.15), (0.15, 0.85)].map(|(across, down)| {
        Point {
            x: (area.left + area.width * across).floor(),
            y: (area.top + area.height * down).floor(),
        }
    })
}
