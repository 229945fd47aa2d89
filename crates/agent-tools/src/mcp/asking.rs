//! Puts a tool's questions to the client's user, by elicitation.
//!
//! Up to revision 2025-11-25 a server asks while the call is open. From 2026-07-28 it ends the call
//! with the question, and the client calls again with the answer. So each call runs in a task of
//! its own, which can wait between the two.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use rmcp::{
    ErrorData, RoleServer,
    model::{
        CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
        InputRequest, InputRequiredResult, ProtocolVersion,
    },
    service::RequestContext,
};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::{Approval, Approver, Question, ToolOutput, lock};

/// A call that waits holds the browser, and its client may never come back.
const ANSWER_TIME: Duration = Duration::from_secs(300);
const KEY: &str = "approval";

type Asked = (Question, oneshot::Sender<Approval>);

tokio::task_local! {
    /// The way to the client of the call at hand, if that client can ask.
    static CLIENT: Option<mpsc::Sender<Asked>>;
}

/// Asks the user of the client that made the call. If the client cannot ask, the answer is no.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct AskClient;

fn client() -> Option<mpsc::Sender<Asked>> {
    CLIENT.try_with(Clone::clone).ok().flatten()
}

#[async_trait]
impl Approver for AskClient {
    async fn approve(&self, question: &Question) -> Approval {
        let Some(client) = client() else { return Approval::No };
        let (answer, answered) = oneshot::channel();
        let _ = client.send((question.clone(), answer)).await;
        answered.await.unwrap_or(Approval::No)
    }

    fn asks_a_person(&self, _: &Question) -> bool {
        client().is_some()
    }
}

/// Dropping it interrupts a step, and kills a command.
pub(super) struct Call {
    task: AbortOnDropHandle<ToolOutput>,
    questions: mpsc::Receiver<Asked>,
}

pub(super) enum Progress {
    Done(ToolOutput),
    Asking(InputRequiredResult),
}

impl Call {
    pub(super) fn start(
        work: impl Future<Output = ToolOutput> + Send + 'static,
        request: &RequestContext<RoleServer>,
    ) -> Self {
        let elicitation = request.client_capabilities().and_then(|all| all.elicitation);
        let can_ask = elicitation.is_some_and(|modes| modes.supports_form());
        let (client, questions) = mpsc::channel(1);
        let task = tokio::spawn(CLIENT.scope(can_ask.then_some(client), work));
        Self { task: AbortOnDropHandle::new(task), questions }
    }
}

type Waiting = HashMap<String, (Call, oneshot::Sender<Approval>)>;

/// The calls whose question is with the client, by the state that it will send back.
#[derive(Default)]
pub(super) struct Parked(Arc<Mutex<Waiting>>);

impl Parked {
    /// Runs a call to its end, or to a question that the client must call again to answer.
    pub(super) async fn drive(
        &self,
        mut call: Call,
        request: &RequestContext<RoleServer>,
    ) -> Result<Progress, ErrorData> {
        let internal = |why: String| ErrorData::internal_error(why, None);
        loop {
            let (question, answer) = tokio::select! {
                Some(asked) = call.questions.recv() => asked,
                ended = &mut call.task => {
                    return ended.map(Progress::Done).map_err(|error| internal(error.to_string()));
                }
            };
            let form = form(&question).map_err(|error| internal(error.to_string()))?;
            if request.protocol_version().is_some_and(|v| v >= ProtocolVersion::V_2026_07_28) {
                let asks = [(KEY.into(), InputRequest::Elicitation(ElicitRequest::new(form)))];
                let state = self.park(call, answer);
                return Ok(Progress::Asking(InputRequiredResult::new(
                    Some(asks.into()),
                    Some(state),
                )));
            }
            let _ = answer.send(approval(request.peer.create_elicitation(form).await.ok()));
        }
    }

    fn park(&self, call: Call, answer: oneshot::Sender<Approval>) -> String {
        let state = format!("{:032x}", fastrand::u128(..));
        lock(&self.0).insert(state.clone(), (call, answer));
        let (waiting, expiring) = (Arc::downgrade(&self.0), state.clone());
        tokio::spawn(async move {
            tokio::time::sleep(ANSWER_TIME).await;
            waiting.upgrade().inspect(|waiting| drop(lock(waiting).remove(&expiring)));
        });
        state
    }

    /// Gives the answer in a request to the call that waits for it, if one still does.
    pub(super) fn resume(&self, request: &CallToolRequestParams) -> Option<Call> {
        let (call, answer) = lock(&self.0).remove(request.request_state.as_ref()?)?;
        let given = request.input_responses.as_ref().and_then(|all| all.get(KEY).cloned());
        let _ = answer.send(approval(given.and_then(|json| serde_json::from_value(json).ok())));
        Some(call)
    }
}

fn form(question: &Question) -> serde_json::Result<ElicitRequestParams> {
    let mut fields = json!({});
    if question.site().is_some() {
        let title = "Do not ask again on this site";
        fields["trust_site"] = json!({"type": "boolean", "title": title, "default": false});
    }
    serde_json::from_value(json!({
        "mode": "form",
        "message": format!("Go ahead?\n{question}"),
        "requestedSchema": {"type": "object", "properties": fields},
    }))
}

fn approval(result: Option<ElicitResult>) -> Approval {
    match result.filter(|result| result.action == ElicitationAction::Accept) {
        None => Approval::No,
        Some(result) if result.content.as_ref().is_some_and(|form| form["trust_site"] == true) => {
            Approval::YesForSite
        }
        Some(_) => Approval::Yes,
    }
}
