//! Tools that the code calls as functions.
//!
//! They run one at a time, as an agent's own calls do, so that a person has one question to answer.
//! They run on the task of `run_python`'s call, which is where an MCP client can be asked.

use std::{fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use sandbox_core::{Call, FunctionError, Functions};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use super::signature::Signature;
use crate::{Context, Error, ToolError, Toolset, tool::AnyTool};

/// A run can wait for a day at most.
const LONGEST_OWN_TIME: Duration = Duration::from_secs(23 * 3600);

#[derive(Debug, Default)]
pub(super) struct Offered {
    pub(super) tools: AssertUnwindSafe<Toolset>,
    signatures: Vec<Signature>,
}

/// A call, which tool it is for, and where its answer goes.
type Asked = (Call, usize, oneshot::Sender<Result<String, FunctionError>>);

impl Offered {
    pub(super) fn new(tools: Toolset) -> Result<Self, Error> {
        let signatures =
            tools.0.iter().map(|tool| Signature::of(&**tool)).collect::<Result<_, _>>()?;
        let offered = Self { tools: AssertUnwindSafe(tools), signatures };
        offered.functions(&mpsc::channel(1).0).validate()?;
        Ok(offered)
    }

    /// How long the code may wait for them in one call, approvals included.
    pub(super) fn max_wait(&self) -> Duration {
        let slowest = self.tools.0.0.iter().map(|tool| tool.extra_time()).max();
        slowest
            .map_or(Duration::ZERO, |own| Functions::DEFAULT_MAX_WAIT + own.min(LONGEST_OWN_TIME))
    }

    /// Answers the calls that `run` makes. A failure that ends an agent's run cancels this one.
    pub(super) async fn serve<F: Future>(
        &self,
        context: &Context,
        run: impl FnOnce(Functions) -> F,
    ) -> Result<F::Output, ToolError> {
        let (asking, mut asked) = mpsc::channel::<Asked>(1);
        let answering = async {
            while let Some((call, at, mut answer)) = asked.recv().await {
                let (tool, signature) = (&self.tools.0.0[at], &self.signatures[at]);
                let outcome = tokio::select! {
                    biased;
                    () = answer.closed() => continue,
                    outcome = answer_with(tool, signature, call, context) => outcome?,
                };
                let _ = answer.send(outcome);
            }
            Ok::<_, ToolError>(())
        };
        tokio::select! {
            outcome = run(self.functions(&asking)) => Ok(outcome),
            Err(error) = answering => Err(error),
        }
    }

    fn functions(&self, asking: &mpsc::Sender<Asked>) -> Functions {
        let add = |functions: Functions, (at, signature): (usize, &Signature)| {
            let asking = asking.clone();
            functions.with(&signature.name, move |call| {
                let (asking, (answer, answered)) = (asking.clone(), oneshot::channel());
                async move {
                    asking.send((call, at, answer)).await?;
                    answered.await?
                }
            })
        };
        self.signatures.iter().enumerate().fold(Functions::new().max_wait(self.max_wait()), add)
    }
}

async fn answer_with(
    tool: &Arc<dyn AnyTool>,
    signature: &Signature,
    call: Call,
    context: &Context,
) -> Result<Result<String, FunctionError>, ToolError> {
    let arguments: Box<RawValue> = match call.bind(&signature.parameters()) {
        Ok(arguments) => arguments,
        Err(mismatch) => return Ok(Err(mismatch)),
    };
    context.called(tool.tool_name(), arguments.get(), tool.withholds_arguments());
    let (text, failed) = match tool.call_json(arguments.get(), context).await {
        Ok(output) => (output.text, output.failed),
        Err(error) if error.is_fatal() => return Err(error),
        Err(error) => (error.message(), true),
    };
    context.told_model(tool.tool_name(), text.clone(), failed);
    Ok(if failed { Err(text.into()) } else { Ok(text) })
}

/// What follows the rest of `run_python`'s description.
impl fmt::Display for Offered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.signatures.is_empty() {
            f.write_str(
                "\n\nThe code can call these functions, without an import, as often as it needs. \
                 They run outside the sandbox. Each returns text, which you see only if the code \
                 prints it, and raises RuntimeError if it fails.",
            )?;
        }
        self.signatures.iter().try_for_each(|signature| write!(f, "\n\n{signature}"))
    }
}
