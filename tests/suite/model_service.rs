//! The model's client against what real services refuse, and against how they charge.

use agent_tools::{Agent, ErrorKind, Event, Price};
use atlas_tests::model::{Script, call, message, ok, response};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::agent_loop::recorded;

fn refusal(status: u16, error: Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(json!({"error": error}))
}

/// Calls a tool until the conversation has an answer to that, and then ends.
fn call_then_answer(number: usize, request: &Value) -> ResponseTemplate {
    if request["input"].to_string().contains("function_call_output") {
        return ok(&response(number, json!([message("done")])));
    }
    let mut called = call("none", json!({}));
    (called["id"], called["created_by"]) = (json!("fc_1"), json!("the service"));
    ok(&response(number, json!([{"type": "reasoning", "id": "rs_1", "summary": []}, called])))
}

#[tokio::test]
async fn a_model_without_reasoning_is_asked_again_without_include() {
    let script = Script::new(|number, request| match request.get("include") {
        Some(_) => refusal(400, json!({"param": "include", "message": "Not supported."})),
        None => call_then_answer(number, request),
    })
    .await;
    let outcome = Agent::new(script.model()).run("?").await.unwrap();
    assert_eq!((outcome.answer(), outcome.steps()), (Some("done"), 2));
    let requests = script.requests().await;
    assert_eq!(requests.len(), 3);
    assert!(!requests[2].to_string().contains("created_by"));
}

#[tokio::test]
async fn a_service_that_stores_nothing_gets_the_conversation_replayed() {
    let retention =
        "Previous response cannot be used for this organization due to Zero Data Retention.";
    let cases = [
        ("previous_response_id", json!({"message": retention}), 3),
        ("store", json!({"message": "store: Invalid input: expected false", "code": 400}), 4),
    ];
    for (field, error, items) in cases {
        let script = Script::new(move |number, request| match &request[field] {
            Value::Null | Value::Bool(false) => call_then_answer(number, request),
            _ => refusal(400, error.clone()),
        })
        .await;
        let (agent, events) = recorded(Agent::new(script.model()).store(true));
        assert_eq!(agent.run("the task").await.unwrap().answer(), Some("done"));
        let last = script.requests().await.pop().unwrap();
        let input = last["input"].as_array().unwrap();
        assert_eq!((&input[0]["content"], input.len()), (&json!("the task"), items), "{last}");
        let is_told = |event: &Event| matches!(event, Event::Notice { text, .. } if text.contains("`store = false`"));
        assert!(events.lock().unwrap().iter().any(is_told));
    }
}

#[tokio::test]
async fn advice_fits_the_code_and_what_cannot_pass_is_not_tried_again() {
    let error = |code: &str| json!({"code": code, "message": "No."});
    let failed = |code| ok(&json!({"status": "failed", "output": [], "error": error(code)}));
    for (reply, advice) in [
        (refusal(400, error("context_length_exceeded")), "ask for less"),
        (failed("context_length_exceeded"), "ask for less"),
        (refusal(429, error("insufficient_quota")), "add credit"),
        (refusal(429, json!({"type": "insufficient_quota"})), "add credit"),
        (refusal(400, error("invalid_prompt")), "change the task"),
        (failed("bio_policy"), "change the task"),
        (failed("image_too_large"), "refuse the picture"),
        (failed("misalignment_policy_violation"), "change the task"),
    ] {
        let script = Script::new(move |_, _| reply.clone()).await;
        let error = Agent::new(script.model()).run("?").await.unwrap_err();
        let said = error.to_string();
        assert!(said.contains(advice), "{said}");
        assert!(!said.contains("OPENAI_") && !said.contains("try again"), "{said}");
        assert_eq!((error.kind(), script.requests().await.len()), (ErrorKind::ModelRejected, 1));
    }
}

#[tokio::test]
async fn a_refusal_that_no_change_of_request_ends_is_an_error() {
    for (param, attempts) in [("include", 2), ("store", 1)] {
        let script = Script::new(move |_, _| refusal(400, json!({"param": param}))).await;
        let error = Agent::new(script.model()).run("?").await.unwrap_err();
        assert_eq!(
            (error.kind(), script.requests().await.len()),
            (ErrorKind::ModelRejected, attempts)
        );
    }
}

#[tokio::test]
async fn the_query_of_a_base_url_stays_after_the_path() {
    for end in ["?api-version=a%20b&x", "/?api-version=a%20b&x#part"] {
        let script = Script::playing([]).await;
        let model = script.builder().base_url(script.url() + end).build().unwrap();
        Agent::new(model).run("?").await.unwrap();
        assert_eq!(script.received().await[0].url.query(), Some("api-version=a%20b&x"));
    }
}

#[tokio::test]
async fn cached_tokens_and_long_requests_have_their_own_price() {
    let own = Price::per_million(1.0, 2.0);
    for (price, input, microdollars) in [
        (None, 10_000, 100.0 + 80.0 + 125.0 + 50.0),
        (None, 300_000, 2.0 * (29_100.0 + 80.0 + 125.0) + 1.5 * 50.0),
        (Some(own), 10_000, 10_200.0),
        (Some(own.with_cache(0.5, 3.0)), 10_000, 1000.0 + 4000.0 + 3000.0 + 200.0),
    ] {
        let mut body = response(0, json!([message("done")]));
        body["usage"]["input_tokens"] = json!(input);
        body["usage"]["input_tokens_details"] =
            json!({"cached_tokens": 8000, "cache_write_tokens": 1000});
        let script = Script::new(move |_, _| ok(&body)).await;
        let model = match price {
            Some(price) => script.builder().price(price).build().unwrap(),
            None => script.model(),
        };
        let cost = Agent::new(model).run("?").await.unwrap().usage().cost_usd().unwrap();
        assert!((cost * 1e6 - microdollars).abs() < 1e-6, "{cost} for {input}");
    }
}
