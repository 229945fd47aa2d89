//! A scripted Responses server, over real HTTP. It is the only thing that the tests script.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use agent_tools::{OpenAi, OpenAiBuilder};
use serde_json::{Value, json};
use tokio::process::Command;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::path};

use crate::{cli, unique};

pub const KEY: &str = "sk-test-not-a-real-key-0123456789";

pub struct Script(MockServer);

impl Script {
    /// `reply` is given the request's number, counted from 0, and its body.
    pub async fn new(
        reply: impl Fn(usize, &Value) -> ResponseTemplate + Send + Sync + 'static,
    ) -> Self {
        let (server, count) = (MockServer::builder().start().await, AtomicUsize::new(0));
        let respond = move |request: &Request| {
            reply(count.fetch_add(1, SeqCst), &request.body_json().unwrap())
        };
        Mock::given(path("/v1/responses")).respond_with(respond).mount(&server).await;
        Self(server)
    }

    /// Gives each output in turn, and then answers with the last thing that a tool said.
    pub async fn playing(outputs: impl IntoIterator<Item = Value>) -> Self {
        let outputs: Vec<_> = outputs.into_iter().collect();
        Self::new(move |number, request| {
            let echo =
                || json!([message(&tool_outputs(request).pop().unwrap_or_else(|| "done".into()))]);
            ok(&response(number, outputs.get(number).cloned().unwrap_or_else(echo)))
        })
        .await
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.0.uri())
    }

    pub fn builder(&self) -> OpenAiBuilder {
        OpenAi::builder().model("gpt-6-luna").base_url(self.url()).api_key(KEY)
    }

    pub fn model(&self) -> OpenAi {
        self.builder().build().unwrap()
    }

    pub fn serve<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("OPENAI_BASE_URL", self.url()).env("OPENAI_API_KEY", KEY);
        command.env_remove("ATLAS_MODEL").env_remove("ATLAS_CU_MODEL")
    }

    pub async fn received(&self) -> Vec<Request> {
        self.0.received_requests().await.unwrap()
    }

    pub async fn requests(&self) -> Vec<Value> {
        self.received().await.iter().map(|request| request.body_json().unwrap()).collect()
    }

    /// All that the tools said, when each request replays the conversation.
    pub async fn told(&self) -> Vec<String> {
        tool_outputs(self.requests().await.last().unwrap())
    }

    /// Checks every request against the types in PyPI's `openai`.
    pub async fn validate(&self, python: &str) {
        let mut command = cli::peer(python, "validate_requests.py");
        cli::finish(&mut command, json!(self.requests().await).to_string()).await.success();
    }
}

pub fn tool_outputs(request: &Value) -> Vec<String> {
    let outputs = request["input"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["type"] == "function_call_output");
    outputs
        .map(|item| item["output"].as_str().or(item["output"][0]["text"].as_str()).unwrap().into())
        .collect()
}

pub fn ok(body: &Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

/// Its usage has no details, as llama.cpp's has none.
pub fn response(number: usize, output: Value) -> Value {
    let usage = json!({"input_tokens": 1000, "output_tokens": 100});
    json!({"id": format!("resp_{number}"), "status": "completed", "output": output, "usage": usage})
}

pub fn message(text: &str) -> Value {
    let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
    json!({"type": "message", "id": unique("msg"), "role": "assistant", "status": "completed", "content": content})
}

pub fn call(name: &str, arguments: Value) -> Value {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
    json!({"type": "function_call", "call_id": unique("call"), "name": name, "arguments": arguments})
}

pub fn python(code: &str) -> Value {
    json!([call("run_python", json!({"code": code}))])
}
