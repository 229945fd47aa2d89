//! An MCP client that shows what is on the wire.

use serde_json::{Value, json};
use tokio::process::Command;

use crate::cli::Live;

pub struct Client {
    pub live: Live,
    /// What the server has sent beside the replies that were waited for.
    pub others: Vec<Value>,
}

impl Client {
    pub async fn start(command: &mut Command) -> Self {
        let mut client = Self { live: Live::start(command), others: Vec::new() };
        let about = json!({"name": "test", "version": "1"});
        let params =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about});
        client.ask("initialize", params).await;
        client.live.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        client
    }

    /// Gives the whole reply.
    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = fastrand::u32(1000..);
        self.live
            .send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
            .await;
        self.wait_for(|message| message["id"] == id).await
    }

    pub async fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.others.iter().position(&is_wanted) {
                return self.others.remove(at);
            }
            self.others.push(serde_json::from_str(&self.live.line().await).unwrap());
        }
    }

    pub async fn tools(&mut self) -> Vec<Value> {
        let reply = self.ask("tools/list", json!({})).await;
        reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply}")).clone()
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments})).await["result"].take()
    }

    /// Gives what the model reads.
    pub async fn python(&mut self, code: &str) -> Value {
        view(&self.call("run_python", json!({"code": code})).await)
    }
}

pub fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"))
}

pub fn view(result: &Value) -> Value {
    serde_json::from_str(text(result)).unwrap_or_else(|_| panic!("{result}"))
}

/// Whether a text, or the JSON of another value, has the phrase.
pub fn says(value: &Value, phrase: &str) -> bool {
    value.as_str().map_or_else(|| value.to_string().contains(phrase), |text| text.contains(phrase))
}
