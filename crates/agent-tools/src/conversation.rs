//! The requests of one run: chained if the service stores them, and otherwise replayed.

use sandbox_core::Message;
use serde_json::{Value, json};

use crate::{
    Context, Error, Model, error::Unsupported, model::response::Response, settings::STORE,
};

pub(crate) struct Conversation {
    request: Value,
    /// It is kept even while the service stores it, since that may turn out to be refused.
    items: Vec<Value>,
    /// How many of those the service has.
    stored: usize,
}

impl Conversation {
    /// `request` has all but the input, and what depends on `store`.
    pub(crate) fn new(request: Value, store: bool, task: String) -> Self {
        let items = vec![json!({"role": "user", "content": task})];
        let mut conversation = Self { request, items, stored: 0 };
        conversation.set_store(store);
        conversation
    }

    /// The request that was sent last.
    pub(crate) fn request(&self) -> &Value {
        &self.request
    }

    /// Asks again without a feature that the service turns out to lack.
    pub(crate) async fn ask(
        &mut self,
        model: &dyn Model,
        context: &Context,
    ) -> Result<Response, Error> {
        loop {
            self.request["input"] = self.items[self.stored..].into();
            let error = match model.respond(&self.request, context).await {
                Ok(body) => return Response::read(body),
                Err(error) => error,
            };
            match error.unsupported {
                Some(Unsupported::EncryptedReasoning) if self.remove("include") => {}
                Some(Unsupported::Storing) if self.is_stored() => {
                    let notice = "the model's service stores no conversation, so it is replayed";
                    context.notice(
                        &Message::from(notice)
                            .advise("; {} does so from the start", [STORE.to(false)]),
                    );
                    self.replay_from_now_on();
                }
                _ => return Err(error),
            }
        }
    }

    pub(crate) fn add(&mut self, response: Response, answers: Vec<Value>) -> Result<(), Error> {
        if self.is_stored() {
            self.request["previous_response_id"] = response.id()?.into();
            self.stored = self.items.len() + response.output.len();
        }
        // The service writes this field, and refuses to read it.
        let output = response.output.into_iter().map(|item| without(item, "created_by"));
        self.items.extend(output.chain(answers));
        Ok(())
    }

    fn is_stored(&self) -> bool {
        self.request["store"] == true
    }

    fn set_store(&mut self, store: bool) {
        self.request["store"] = store.into();
        if !store {
            self.request["include"] = json!(["reasoning.encrypted_content"]);
        }
    }

    /// Returns whether the request had the field.
    fn remove(&mut self, field: &str) -> bool {
        self.request.as_object_mut().and_then(|fields| fields.remove(field)).is_some()
    }

    fn replay_from_now_on(&mut self) {
        self.set_store(false);
        self.remove("previous_response_id");
        self.stored = 0;
        // Such reasoning is only a reference to what was not stored, and the service would miss it
        // beside any item that it knows by its id.
        let is_lost =
            |item: &Value| item["type"] == "reasoning" && item["encrypted_content"].is_null();
        if self.items.iter().any(is_lost) {
            let kept = self.items.drain(..).filter(|item| !is_lost(item));
            self.items = kept.map(|item| without(item, "id")).collect();
        }
    }
}

fn without(mut item: Value, field: &str) -> Value {
    if let Some(fields) = item.as_object_mut() {
        fields.remove(field);
    }
    item
}
