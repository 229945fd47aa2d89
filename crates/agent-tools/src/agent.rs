//! The loop: ask the model, answer its calls, and go on until it stops or must be stopped.

use std::{
    fmt,
    ops::ControlFlow,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use sandbox_core::{Message, Spelling, backend::patiently};
use serde_json::{Value, json};

use crate::{
    Approver, BuiltinTool, Context, DenyAll, Ending, Error, Event, Model, Outcome, Tool, ToolError,
    ToolOutput, Toolset, Usage,
    context::Listener,
    conversation::Conversation,
    model::text_of,
    settings::{MAX_STEPS, MAX_TOKENS},
    tool::{AnyTool, Failure},
};

const TOOL_TIME: Duration = Duration::from_secs(600);

/// Either items for the model's next input, or the end of the run.
type Flow = ControlFlow<Ending, Vec<Value>>;
type Opening = Pin<Box<dyn Future<Output = Result<String, Error>> + Send>>;

/// A model, its tools, and the bounds on a run.
#[must_use]
pub struct Agent {
    model: Box<dyn Model>,
    instructions: Option<String>,
    pub(crate) briefing: Option<String>,
    opening: Option<Box<dyn Fn(Context) -> Opening + Send + Sync>>,
    tools: Vec<Arc<dyn AnyTool>>,
    builtin: Option<Box<dyn BuiltinTool>>,
    approver: Arc<dyn Approver>,
    listeners: Vec<Listener>,
    spelling: Spelling,
    max_steps: u32,
    max_tokens: u64,
    tool_timeout: Option<Duration>,
    store: bool,
}

impl Agent {
    /// An agent with no tools and no instructions.
    pub fn new(model: impl Model) -> Self {
        Self {
            model: Box::new(model),
            instructions: None,
            briefing: None,
            opening: None,
            tools: Vec::new(),
            builtin: None,
            approver: Arc::new(DenyAll),
            listeners: Vec::new(),
            spelling: Spelling::default(),
            max_steps: 20,
            max_tokens: 1_000_000,
            tool_timeout: None,
            store: false,
        }
    }

    /// Sets the instructions, which are sent with every request.
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: Some(instructions.into()), ..self }
    }

    /// Sets work to do at the start of each run. Its text follows the task, in the first request.
    pub fn opening<F>(self, work: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, Error>> + Send + 'static,
    {
        Self { opening: Some(Box::new(move |context| Box::pin(work(context)))), ..self }
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds every tool of a set.
    pub fn toolset(mut self, toolset: Toolset) -> Self {
        self.tools.extend(toolset.0);
        self
    }

    /// Sets the tool that the service defines. There can be one.
    pub fn builtin(self, builtin: impl BuiltinTool + 'static) -> Self {
        Self { builtin: Some(Box::new(builtin)), ..self }
    }

    /// Sets who approves actions. The default is [`DenyAll`].
    pub fn approver(self, approver: impl Approver) -> Self {
        Self { approver: Arc::new(approver), ..self }
    }

    /// Adds a listener, which is called with each event as it happens.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Sets how the text of events names settings. The model is never told of any.
    pub fn spelling(self, spelling: Spelling) -> Self {
        Self { spelling, ..self }
    }

    /// Sets how many responses the model may give. Calls in the last are not run, since the model
    /// would never learn what they did. The default is 20.
    pub fn max_steps(self, max_steps: u32) -> Self {
        Self { max_steps, ..self }
    }

    /// Sets the budget of input and output tokens, checked after each response. The default is a
    /// million.
    pub fn max_tokens(self, max_tokens: u64) -> Self {
        Self { max_tokens, ..self }
    }

    /// Sets how long a tool's call may take. A call that is waiting for a person is not cut off.
    /// The default is 10 minutes more than the tool's [own limit](Tool::own_timeout).
    pub fn tool_timeout(self, tool_timeout: Duration) -> Self {
        Self { tool_timeout: Some(tool_timeout), ..self }
    }

    /// With `true`, the service stores the conversation, and requests are chained by
    /// `previous_response_id`. With `false`, each request replays it, which local servers need.
    /// If the service refuses to store it, the run goes on by replaying.
    pub fn store(self, store: bool) -> Self {
        Self { store, ..self }
    }

    /// Works on a task. Dropping the future cancels the run.
    pub async fn run(&self, task: &str) -> Result<Outcome, Error> {
        let context = Context::new(self.approver.clone(), self.listeners.clone(), self.spelling);
        context.emit(Event::Started { model: self.model.name().into(), task: task.into() });
        let mut last =
            EmitOnDrop(&context, Event::Failed { error: "the run was interrupted".into() });
        let outcome = self.converse(task, &context).await;
        last.1 = match &outcome {
            Ok(outcome) => Event::Finished { outcome: outcome.clone() },
            Err(error) => Event::Failed { error: context.spell(error.message()) },
        };
        outcome
    }

    async fn converse(&self, task: &str, context: &Context) -> Result<Outcome, Error> {
        let request = self.first_request()?;
        let mut parts = Vec::from_iter([task.to_owned()].into_iter().chain(self.briefing.clone()));
        if let Some(opening) = &self.opening {
            parts.push(opening(context.clone()).await?);
        }
        let mut conversation = Conversation::new(request, self.store, parts.join("\n\n"));
        if let Some(builtin) = &self.builtin {
            builtin.begin(context).await?;
        }
        let (mut usage, mut steps) = (Usage::default(), 0);
        let ending = loop {
            let response = conversation.ask(&*self.model, context).await?;
            steps += 1;
            response.add_usage(conversation.request(), self.model.price(), &mut usage);
            tracing::debug!(
                step = steps,
                usage.input_tokens,
                usage.output_tokens,
                "the model responded"
            );
            let calls: Vec<_> = response.output.iter().filter(|item| self.is_call(item)).collect();
            let commentary = response.commentary(!calls.is_empty());
            context.emit(Event::Step { number: steps, commentary, usage });
            if let Some(ending) = response.ending(!calls.is_empty()) {
                break ending;
            } else if steps == self.max_steps {
                break Ending::StepCap;
            } else if usage.input_tokens.saturating_add(usage.output_tokens) >= self.max_tokens {
                break Ending::Budget;
            }
            let answers = match self.answer_all(&calls, context).await? {
                ControlFlow::Continue(answers) => answers,
                ControlFlow::Break(ending) => break ending,
            };
            conversation.add(response, answers)?;
        };
        Ok(Outcome { ending, steps, usage })
    }

    fn first_request(&self) -> Result<Value, Error> {
        for (setting, most) in [(MAX_STEPS, self.max_steps.into()), (MAX_TOKENS, self.max_tokens)] {
            if most == 0 {
                return Err(Error::invalid(Message::about(setting, "must be at least 1")));
            }
        }
        let mut tools = Vec::from_iter(self.builtin.as_ref().map(|builtin| builtin.definition()));
        for tool in &self.tools {
            let name = tool.tool_name();
            if tools.iter().any(|earlier| earlier["name"] == name) {
                return Err(Error::invalid(format!("two tools are named `{name}`; rename one")));
            }
            tools.push(tool.definition()?);
        }
        let mut request = json!({"model": self.model.name(), "tools": tools});
        if let Some(instructions) = &self.instructions {
            request["instructions"] = instructions.as_str().into();
        }
        Ok(request)
    }

    fn builtin_for(&self, item: &Value) -> Option<&dyn BuiltinTool> {
        self.builtin.as_deref().filter(|builtin| item["type"] == builtin.call_type())
    }

    fn is_call(&self, item: &Value) -> bool {
        item["type"] == "function_call" || self.builtin_for(item).is_some()
    }

    async fn answer_all(&self, calls: &[&Value], context: &Context) -> Result<Flow, Error> {
        let mut answers = Vec::new();
        for call in calls {
            let flow = match self.builtin_for(call) {
                None => self.answer_function(call, context).await?,
                Some(builtin) => builtin.answer(call, context).await?,
            };
            match flow {
                ControlFlow::Continue(items) => answers.extend(items),
                ended @ ControlFlow::Break(_) => return Ok(ended),
            }
        }
        Ok(ControlFlow::Continue(answers))
    }

    async fn answer_function(&self, call: &Value, context: &Context) -> Result<Flow, Error> {
        let name = text_of(call, "name");
        // Some local servers send the arguments as an object, and not as its text.
        let arguments =
            call["arguments"].as_str().map_or_else(|| call["arguments"].to_string(), String::from);
        // What was meant for a tool that takes secrets may be sent to a misspelling of its name.
        let is_known = self.tools.iter().any(|tool| tool.tool_name() == name);
        let mut meant = self.tools.iter().filter(|tool| !is_known || tool.tool_name() == name);
        context.called(name, &arguments, meant.any(|tool| tool.withholds_arguments()));
        let ToolOutput { mut text, images, failed, .. } =
            match self.call_tool(name, &arguments, context).await {
                Ok(output) => output,
                Err(ToolError(Failure::ForModel(why))) => {
                    ToolOutput { failed: true, ..format!("Error: {why}").into() }
                }
                Err(ToolError(Failure::Fatal(error))) => return Err(error),
                Err(ToolError(Failure::Declined(action))) => {
                    return Ok(ControlFlow::Break(Ending::Declined(action)));
                }
            };
        tracing::debug!(tool = ?format!("{name:.64}"), failed, "called a tool");
        let output = if images.is_empty() {
            json!(text)
        } else if self.model.takes_images() {
            let images = images.iter().map(|png| {
                let url = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png));
                json!({"type": "input_image", "image_url": url, "detail": "auto"})
            });
            [json!({"type": "input_text", "text": text})].into_iter().chain(images).collect()
        } else {
            text += "\n[The images were made, but cannot be shown to you.]";
            json!(text)
        };
        context.told_model(name, text, failed);
        let item =
            json!({"type": "function_call_output", "call_id": call["call_id"], "output": output});
        Ok(ControlFlow::Continue(vec![item]))
    }

    async fn call_tool(
        &self,
        name: &str,
        arguments: &str,
        context: &Context,
    ) -> Result<ToolOutput, ToolError> {
        let Some(tool) = self.tools.iter().find(|tool| tool.tool_name() == name) else {
            let names: Vec<_> = self.tools.iter().map(|tool| tool.tool_name()).collect();
            return Err(format!(
                "there is no tool `{name:.80}`. The tools are: {}.",
                names.join(", ")
            )
            .into());
        };
        let allowed = self.tool_timeout.unwrap_or(TOOL_TIME.saturating_add(tool.extra_time()));
        let mut call = pin!(tool.call_json(arguments, context));
        loop {
            match patiently(allowed, &mut call).await {
                Some(outcome) => return outcome,
                None if context.is_asking() => {}
                None => return Err(format!("the tool was stopped after {allowed:?}").into()),
            }
        }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("model", &self.model.name()).finish_non_exhaustive()
    }
}

/// Ends the stream of events, even if the run's future is dropped.
struct EmitOnDrop<'a>(&'a Context, Event);

impl Drop for EmitOnDrop<'_> {
    fn drop(&mut self) {
        self.0.emit(self.1.clone());
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use async_trait::async_trait;
    use tokio::time::{Instant, sleep, timeout};

    use super::*;
    use crate::{Approval, OpenAi, Question};

    struct Absent;

    #[async_trait]
    impl Approver for Absent {
        async fn approve(&self, _: &Question) -> Approval {
            pending().await
        }
    }

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}

    /// Gives up on a question, and then works for 20 minutes.
    struct Slow(Duration);

    #[async_trait]
    impl Tool for Slow {
        type Arguments = Nothing;

        fn name(&self) -> &str {
            "slow"
        }

        fn description(&self) -> &str {
            ""
        }

        fn own_timeout(&self) -> Duration {
            self.0
        }

        async fn call(&self, _: Nothing, context: &Context) -> Result<ToolOutput, ToolError> {
            let asking = context.approve(Question::new("go", "http://a.test/"));
            assert!(timeout(Duration::ZERO, asking).await.is_err());
            sleep(2 * TOOL_TIME).await;
            Ok("done".into())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_tool_has_its_own_limit_on_top_of_ours_and_a_dropped_question_lifts_neither() {
        for (own, is_ok, took) in
            [(Duration::ZERO, false, TOOL_TIME), (2 * TOOL_TIME, true, 2 * TOOL_TIME)]
        {
            let agent =
                Agent::new(OpenAi::builder().api_key("unused").build().unwrap()).tool(Slow(own));
            let context = Context::new(Arc::new(Absent), Vec::new(), Spelling::default());
            let began = Instant::now();
            assert_eq!(agent.call_tool("slow", "{}", &context).await.is_ok(), is_ok);
            assert_eq!(began.elapsed().as_secs(), took.as_secs());
        }
    }
}
