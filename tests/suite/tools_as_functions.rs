//! Tools that a model's code calls as functions.

use std::sync::{Arc, Mutex};

use agent_tools::{
    Agent, Approval, Approver, Context, Ending, Event, Question, RunPython, Tool, ToolError,
    ToolOutput, Toolset, async_trait,
};
use atlas_tests::{
    engine,
    model::{Script, python},
    needs_engine,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Payment {
    /// Who is paid.
    to: String,
    amount: u32,
    memo: Option<String>,
}

#[derive(Clone, Default)]
struct Pay(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Tool for Pay {
    type Arguments = Payment;

    fn name(&self) -> &str {
        "send-money"
    }

    fn description(&self) -> &str {
        "Pays someone."
    }

    async fn call(&self, payment: Payment, context: &Context) -> Result<ToolOutput, ToolError> {
        let Payment { to, amount, memo } = payment;
        if amount == 0 {
            return Err("the amount is 0".into());
        }
        let action = format!("pay {to} {amount} {}", memo.unwrap_or_default());
        if !context.approve(Question::new(action.trim(), "https://bank.test/")).await {
            return Err(ToolError::declined(action));
        }
        self.0.lock().unwrap().push(action.trim().into());
        Ok(format!("paid {amount}").into())
    }
}

struct NotTheLandlord;

#[async_trait]
impl Approver for NotTheLandlord {
    async fn approve(&self, question: &Question) -> Approval {
        if question.action().contains("landlord") { Approval::No } else { Approval::Yes }
    }
}

#[tokio::test]
async fn one_program_chains_many_calls_each_is_approved_and_a_refusal_ends_the_run() {
    needs_engine!();
    let (sandbox, _) = engine::sandbox(|builder| builder).await;
    let pay = Pay::default();
    let tool = RunPython::builder(sandbox.clone()).build().await.unwrap();
    let tool = tool.with_functions(Toolset::new().tool(pay.clone())).unwrap();
    let twice = tool.clone().with_functions(Toolset::new().tool(pay.clone())).unwrap_err();
    assert!(twice.to_string().contains("another has that name"), "{twice}");
    let script = Script::playing([
        python("[send_money('grocer', n) for n in (1, 2)] + [send_money(amount=3, to='baker', memo='rye')]"),
        python("send_money('grocer', 0)"),
        python("send_money('grocer', 1, speed='fast')"),
        python("try: send_money('landlord', 9)\nfinally: send_money('grocer', 4)"),
    ])
    .await;
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = events.clone();
    let agent = Agent::new(script.model()).tool(tool).approver(NotTheLandlord);
    let agent = agent.on_event(move |event| heard.lock().unwrap().push(event.clone()));
    let outcome = agent.run("Pay the bills.").await.unwrap();
    assert!(matches!(outcome.ending(), Ending::Declined { .. }), "{outcome:?}");
    assert_eq!(*pay.0.lock().unwrap(), ["pay grocer 1", "pay grocer 2", "pay baker 3 rye"]);

    let told = script.told().await;
    assert!(told[0].contains(r#"["paid 1","paid 2","paid 3"]"#), "{told:?}");
    assert!(told[1].contains("RuntimeError: the amount is 0"), "{told:?}");
    assert!(told[2].contains("TypeError") && told[2].contains("(to, amount, memo)"), "{told:?}");
    let described = script.requests().await[0]["tools"][0]["description"].take();
    let signature = "def send_money(to: str, amount: int, memo: str | None = None) -> str:";
    assert!(described.as_str().unwrap().contains(signature), "{described}");
    let count =
        |is_it: fn(&Event) -> bool| events.lock().unwrap().iter().filter(|it| is_it(it)).count();
    assert_eq!(count(|event| matches!(event, Event::Approval { .. })), 4);
    assert_eq!(
        count(|event| matches!(event, Event::ToolCall { name, .. } if name == "send-money")),
        5
    );
    sandbox.shutdown().await;
}

#[tokio::test]
async fn a_workspaces_python_can_call_that_workspaces_own_tools() {
    needs_engine!();
    let (workspace, _) = engine::workspace(|limits| limits).await;
    let tools = Toolset::workspace(&workspace).await.unwrap();
    let tool = RunPython::in_workspace(&workspace).await.unwrap().with_functions(tools).unwrap();
    let code =
        "import json\nwrite_file('a.txt', 'four')\njson.loads(shell('wc -c < a.txt'))['stdout']";
    let script = Script::playing([python(code)]).await;
    Agent::new(script.model())
        .toolset(Toolset::python_with_sessions(tool))
        .run("Count.")
        .await
        .unwrap();
    let told = script.told().await;
    assert!(told[0].contains(r#""result":"4\n""#), "{told:?}");
    workspace.close().await;
}
