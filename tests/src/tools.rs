//! Calls the browser's function tools, as an MCP client or as a scripted model.
//!
//! A call's `ref` is given as the start of what the snapshot says, such as `button "Save"`.

use serde_json::{Value, json};
use tokio::process::Command;
use url::Url;

use crate::{
    cli::{Live, atlas},
    mcp::Client,
    model::{Script, call, message, ok, response},
    web::Site,
};

/// A tool's name without its `browser_`, and its arguments.
pub type Step = (&'static str, Value);

pub fn click(element: &str) -> Step {
    ("click", json!({"ref": element}))
}

pub fn fill(field: &str, text: &str) -> Step {
    ("type", json!({"ref": field, "text": text}))
}

pub fn go(url: impl ToString) -> Step {
    ("navigate", json!({"url": url.to_string()}))
}

pub fn reference(snapshot: &str, element: &str) -> Option<String> {
    let mut controls = snapshot.split("[e").skip(1).filter_map(|rest| rest.split_once(' '));
    controls.find(|(_, words)| words.starts_with(element)).map(|(number, _)| format!("e{number}"))
}

fn resolved(mut arguments: Value, snapshot: &str) -> Value {
    if let Some(found) = arguments["ref"].as_str().and_then(|name| reference(snapshot, name)) {
        arguments["ref"] = found.into();
    }
    arguments
}

/// A model that takes these steps, and then answers.
pub async fn taking(steps: Vec<Step>) -> Script {
    Script::new(move |number, request| {
        let said = request["input"].as_array().unwrap().iter().rev().filter_map(|item| {
            item["output"].as_str().or(item["content"].as_str()).filter(|text| text.contains("[e"))
        });
        let snapshot = said.into_iter().next().unwrap_or_default();
        let output = steps.get(number).map_or_else(
            || message("done"),
            |(name, arguments)| {
                call(&format!("browser_{name}"), resolved(arguments.clone(), snapshot))
            },
        );
        ok(&response(number, json!([output])))
    })
    .await
}

/// `mcp --browser`, with a client that cannot ask its user.
pub struct Tools {
    pub live: Live,
    /// The latest answer that was no error.
    pub snapshot: String,
    pub last: Value,
}

impl Tools {
    pub fn command(site: &Site, flags: &[&str]) -> Command {
        let host = site.0.address().to_string();
        atlas(&[&["mcp", "--browser", "--allow", &host], flags].concat())
    }

    pub async fn new(site: &Site) -> Self {
        Self::start(&mut Self::command(site, &["--approve", "all"])).await
    }

    pub async fn start(command: &mut Command) -> Self {
        let live = Client::start(command).await.live;
        Self { live, snapshot: String::new(), last: Value::Null }
    }

    pub async fn attempt(&mut self, (name, arguments): Step) -> Result<String, String> {
        let arguments = resolved(arguments, &self.snapshot);
        let params = json!({"name": format!("browser_{name}"), "arguments": arguments});
        let request = json!({"jsonrpc": "2.0", "id": fastrand::u32(1..), "method": "tools/call", "params": params});
        self.last = self.live.ask(&request).await["result"].take();
        let text = self.last["content"][0]["text"].as_str().unwrap().to_owned();
        if self.last["isError"] == true {
            return Err(text);
        }
        if name != "screenshot" {
            self.snapshot.clone_from(&text);
        }
        Ok(text)
    }

    /// Takes a step, and expects each phrase in its answer.
    pub async fn gives(&mut self, step: Step, phrases: &[&str]) -> String {
        let what = format!("{step:?}, after {}", self.snapshot);
        let text = self.attempt(step).await.unwrap_or_else(|why| panic!("{what}: {why}"));
        assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{phrases:?}: {text}");
        text
    }

    pub async fn refuses(&mut self, step: Step, phrase: &str) {
        let answer = self.attempt(step).await;
        assert!(answer.as_ref().is_err_and(|why| why.contains(phrase)), "{phrase}: {answer:?}");
    }

    pub async fn show(&mut self, site: &Site, html: &str) -> Url {
        let url = site.page(&format!("/{}", crate::unique("page")), html).await;
        self.gives(go(&url), &[]).await;
        url
    }

    /// The PNG, in base64.
    pub async fn screenshot(&mut self) -> String {
        self.gives(("screenshot", json!({})), &[]).await;
        self.last["content"][1]["data"].as_str().unwrap().into()
    }
}
