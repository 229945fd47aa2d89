//! The loop and the model's client, against a service that misbehaves.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_tools::{
    Agent, Context, Ending, ErrorKind, Event, Tool, ToolError, ToolOutput, async_trait,
};
use atlas_tests::model::{KEY, Script, call, message, ok, response};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Division {
    top: u32,
    bottom: u32,
}

struct Divide;

#[async_trait]
impl Tool for Divide {
    type Arguments = Division;

    fn name(&self) -> &str {
        "divide"
    }

    fn description(&self) -> &str {
        "Divides."
    }

    async fn call(
        &self,
        Division { top, bottom }: Division,
        _: &Context,
    ) -> Result<ToolOutput, ToolError> {
        if top == 0 {
            std::future::pending::<()>().await;
        }
        Ok(top.checked_div(bottom).ok_or("division by zero")?.to_string().into())
    }
}

fn divide(top: u32, bottom: u32) -> Value {
    call("divide", json!({"top": top, "bottom": bottom}))
}

pub fn recorded(agent: Agent) -> (Agent, Arc<Mutex<Vec<Event>>>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = events.clone();
    (agent.on_event(move |event| heard.lock().unwrap().push(event.clone())), events)
}

#[tokio::test]
async fn every_item_is_replayed_and_every_call_answered() {
    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"},
        {"type": "made_up_tomorrow", "anything": [1.5, null]},
        message("Let me see."),
        divide(6, 3),
        divide(1, 0),
        divide(0, 1),
        call("divide", json!("{\"top\": ")),
        call("multiply", json!({})),
    ]);
    let script = Script::playing([output.clone(), json!([message("Two.")])]).await;
    let agent = Agent::new(script.model()).instructions("Be brief.").tool(Divide);
    let outcome = agent.tool_timeout(Duration::from_millis(50)).run("6 / 3?").await.unwrap();
    assert_eq!(
        (outcome.answer(), outcome.steps(), outcome.usage().input_tokens()),
        (Some("Two."), 2, 2000)
    );
    assert!((outcome.usage().cost_usd().unwrap() - 0.0003).abs() < 1e-12);

    let [first, second] = &script.requests().await[..] else { panic!() };
    assert_eq!(
        (&first["tools"], &first["instructions"]),
        (&second["tools"], &second["instructions"])
    );
    let (input, output) = (second["input"].as_array().unwrap(), output.as_array().unwrap());
    assert_eq!(&input[1..9], output);
    assert!(
        input[9..]
            .iter()
            .map(|item| &item["call_id"])
            .eq(output[3..].iter().map(|item| &item["call_id"]))
    );
    let starts = [
        "2",
        "Error: division by zero",
        "Error: the tool was stopped",
        "Error: invalid arguments",
        "Error: there is no tool",
    ];
    for (told, start) in script.told().await.iter().zip(starts) {
        assert!(told.starts_with(start), "{told}");
    }
}

#[tokio::test]
async fn what_is_not_an_answer_never_looks_like_one() {
    let with = |mut value: Value, field: &str, new: Value| {
        value[field] = new;
        value
    };
    let working = response(0, json!([message("It is probably 2."), divide(6, 3)]));
    let musing = response(0, json!([with(message("Thinking."), "phase", json!("commentary"))]));
    let refusal = with(message(""), "content", json!([{"type": "refusal", "refusal": "No."}]));
    let cut = with(working.clone(), "status", json!("incomplete"));
    let costly =
        with(working.clone(), "usage", json!({"input_tokens": u64::MAX, "output_tokens": 1}));
    let uncounted = with(
        response(0, json!([message(&"x".repeat(50_000)), divide(6, 3)])),
        "usage",
        json!(null),
    );
    for (body, ending, steps) in [
        (working, Ending::StepCap, 3),
        (musing, Ending::StepCap, 3),
        (costly, Ending::Budget, 1),
        (uncounted, Ending::Budget, 1),
        (response(0, json!([refusal])), Ending::Refused("No.".into()), 1),
        (
            with(cut, "incomplete_details", json!({"reason": "max_output_tokens"})),
            Ending::Incomplete("max_output_tokens".into()),
            1,
        ),
        (
            response(0, json!([])),
            Ending::Incomplete("it has neither an answer nor a call".into()),
            1,
        ),
    ] {
        let script = Script::new(move |_, _| ok(&body)).await;
        let outcome = Agent::new(script.model())
            .tool(Divide)
            .max_steps(3)
            .max_tokens(10_000)
            .run("?")
            .await
            .unwrap();
        assert_eq!((outcome.ending(), outcome.answer(), outcome.steps()), (&ending, None, steps));
        assert_eq!(script.requests().await.len(), steps as usize);
    }
}

#[tokio::test]
async fn a_passing_fault_is_retried_after_the_pause_asked_for() {
    let faults = [
        (ResponseTemplate::new(429).insert_header("retry-after", "1.25"), 1.25..=1.25),
        (
            ResponseTemplate::new(500)
                .set_body_json(json!({"error": {"code": 500, "message": "oops"}})),
            0.375..=0.5,
        ),
        (ResponseTemplate::new(200).set_delay(Duration::from_secs(600)), 0.375..=0.5),
    ];
    for (fault, pause) in faults {
        let answer = ok(&response(1, json!([message("fine")])));
        let script =
            Script::new(move |number, _| if number == 0 { fault.clone() } else { answer.clone() })
                .await;
        let (agent, events) =
            recorded(Agent::new(script.builder().timeout(Duration::from_secs(2)).build().unwrap()));
        assert_eq!(agent.run("?").await.unwrap().answer(), Some("fine"));
        assert!(
            matches!(&events.lock().unwrap()[1], Event::Retrying { seconds, .. } if pause.contains(seconds))
        );
    }
}

#[tokio::test]
async fn a_lasting_fault_is_an_error_that_does_not_quote_the_key() {
    use ErrorKind::{ModelRejected, ModelUnavailable};
    let wrong_key = json!({"error": {"message": format!("Incorrect API key provided: {KEY}")}});
    for (reply, kind, attempts, phrase) in [
        (
            ResponseTemplate::new(401).set_body_json(wrong_key),
            ModelRejected,
            1,
            "[key]; check OPENAI_API_KEY",
        ),
        (
            ResponseTemplate::new(500).set_body_string("<h1>down"),
            ModelUnavailable,
            3,
            "500 Internal Server Error",
        ),
        (
            ResponseTemplate::new(429).insert_header("retry-after", "9999"),
            ModelUnavailable,
            1,
            "429",
        ),
        (
            ResponseTemplate::new(200).set_delay(Duration::from_secs(600)),
            ModelUnavailable,
            3,
            "raise `OpenAiBuilder::timeout`",
        ),
        (
            ResponseTemplate::new(200).set_body_string(format!("<html>{KEY}")),
            ModelUnavailable,
            1,
            "not JSON",
        ),
        (ok(&json!(["choices"])), ModelUnavailable, 1, "Responses API"),
        (
            ok(&json!({"status": "failed", "output": [], "error": {"message": "boom"}})),
            ModelUnavailable,
            1,
            "boom",
        ),
    ] {
        let script = Script::new(move |_, _| reply.clone()).await;
        let model = script.builder().timeout(Duration::from_secs(2)).build().unwrap();
        assert!(!format!("{model:?} {:?}", script.builder()).contains(KEY));
        let error = Agent::new(model).run("?").await.unwrap_err();
        assert!(
            error.to_string().contains(phrase) && !format!("{error:?}").contains(KEY),
            "{error}"
        );
        let received = script.received().await;
        assert_eq!((error.kind(), received.len()), (kind, attempts), "{error}");
        assert_eq!(received[0].headers["authorization"], format!("Bearer {KEY}"));
    }
}
