//! Keeps count of the objects that the driver has announced, since playwright-rs holds each.
//!
//! The driver lets go of a request or a frame only when its tab closes, or when it has 10,000. We
//! never go back to an old one, so the oldest are given up first, and a browser can run for ever.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

pub(super) const BUDGET: usize = 16 << 20;
/// What a page makes without end, and we use only while it is new.
const PASSING: [&str; 8] = [
    "Artifact",
    "Dialog",
    "ElementHandle",
    "JSHandle",
    "Request",
    "Response",
    "WebSocket",
    "Worker",
];

#[derive(Debug, Default)]
struct Object {
    cost: usize,
    parent: String,
    children: HashSet<String>,
    /// Its place among those that can be given up, if it is one.
    age: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Objects {
    all: HashMap<String, Object>,
    passing: BTreeMap<u64, String>,
    created: u64,
    cost: usize,
}

impl Objects {
    pub(super) fn create(&mut self, parent: &str, params: &Value, cost: usize) {
        self.cost += cost;
        // What we cannot tell apart is never refunded.
        let Some(guid) = params["guid"].as_str().filter(|&guid| !self.all.contains_key(guid))
        else {
            return;
        };
        let kind = params["type"].as_str().unwrap_or_default();
        let is_inner_frame = kind == "Frame" && params["initializer"]["parentFrame"].is_object();
        self.created += 1;
        let age = (is_inner_frame || PASSING.contains(&kind)).then_some(self.created);
        self.passing.extend(age.map(|age| (age, guid.to_owned())));
        self.all.insert(guid.into(), Object { cost, age, ..Object::default() });
        self.attach(guid, parent);
    }

    /// playwright-rs lets go of an adopted object only with its new parent, which so bears the cost.
    pub(super) fn adopt(&mut self, parent: &str, params: &Value, mut cost: usize) {
        self.cost += cost;
        let guid = params["guid"].as_str().unwrap_or_default();
        if let Some(child) = self.all.get_mut(guid) {
            cost += std::mem::take(&mut child.cost);
            self.attach(guid, parent);
        }
        if let Some(parent) = self.all.get_mut(parent) {
            parent.cost += cost;
        }
    }

    fn attach(&mut self, guid: &str, parent: &str) {
        let Some(child) = self.all.get_mut(guid) else { return };
        let former = std::mem::replace(&mut child.parent, parent.to_owned());
        self.all.entry(former).and_modify(|former| _ = former.children.remove(guid));
        self.all.entry(parent.into()).and_modify(|parent| _ = parent.children.insert(guid.into()));
    }

    /// Its children go with it.
    pub(super) fn dispose(&mut self, guid: &str) {
        let mut going = vec![guid.to_owned()];
        while let Some(guid) = going.pop() {
            let Some(object) = self.all.remove(&guid) else { continue };
            self.cost -= object.cost;
            object.age.inspect(|age| _ = self.passing.remove(age));
            self.all.entry(object.parent).and_modify(|parent| _ = parent.children.remove(&guid));
            going.extend(object.children);
        }
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.cost > BUDGET
    }

    /// Gives up the oldest object that we can do without, and names it.
    pub(super) fn give_up_oldest(&mut self) -> Option<String> {
        let (_, guid) = self.passing.pop_first()?;
        self.dispose(&guid);
        Some(guid)
    }
}
