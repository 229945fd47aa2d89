//! OpenAI's Responses API, or any server that speaks it.

use std::{env, fmt, time::Duration};

use async_openai::{
    Client, config::OpenAIConfig, error::OpenAIError, middleware::HttpRequestFactory,
};
use async_trait::async_trait;
use reqwest::{StatusCode, header};
use sandbox_core::Message;
use serde_json::Value;
use url::Url;

use super::{Model, Price, refusal, retry};
use crate::{Context, Error, ErrorKind, Event, http, settings::MODEL_TIMEOUT};

const DEFAULT_MODEL: &str = "gpt-6-luna";
const MAX_RESPONSE_BYTES: usize = 32 << 20;

/// A model behind the Responses API. Its key is sent to the service, and appears nowhere else.
#[derive(Clone)]
pub struct OpenAi {
    name: String,
    price: Option<Price>,
    takes_images: bool,
    config: OpenAIConfig,
    transport: Transport,
}

impl OpenAi {
    /// Starts from `ATLAS_MODEL`, `OPENAI_API_KEY` and `OPENAI_BASE_URL`.
    pub fn builder() -> OpenAiBuilder {
        let variable = |name| env::var(name).ok().filter(|value: &String| !value.trim().is_empty());
        OpenAiBuilder {
            name: variable("ATLAS_MODEL").unwrap_or_else(|| DEFAULT_MODEL.into()),
            key: variable("OPENAI_API_KEY"),
            base_url: variable("OPENAI_BASE_URL"),
            price: None,
            takes_images: None,
            timeout: Duration::from_secs(600),
        }
    }
}

/// Settings for an [`OpenAi`].
#[derive(Clone)]
#[must_use]
pub struct OpenAiBuilder {
    name: String,
    key: Option<String>,
    base_url: Option<String>,
    price: Option<Price>,
    takes_images: Option<bool>,
    timeout: Duration,
}

impl OpenAiBuilder {
    /// Sets the model's name.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets the key. None is needed when a base URL is set.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the server, such as `http://127.0.0.1:8080/v1`. A query in it is sent with each request.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sets the price. Only that of `gpt-6-luna` is built in.
    pub fn price(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// Sets whether figures are sent to the model. By default they are if its name starts `gpt-`.
    pub fn takes_images(self, takes_images: bool) -> Self {
        Self { takes_images: Some(takes_images), ..self }
    }

    /// Sets how long one attempt at a request may take. The default is 10 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Checks the settings. Nothing is sent yet.
    pub fn build(self) -> Result<OpenAi, Error> {
        // A key read from a file often ends in a line break.
        let key = self.key.as_deref().unwrap_or_default().trim();
        if key.is_empty() && self.base_url.is_none() {
            return Err(Error::invalid(
                "set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own",
            ));
        }
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::invalid(
                "OPENAI_API_KEY has a space or an odd character; copy it again",
            ));
        }
        if self.timeout.is_zero() {
            return Err(Error::invalid(Message::about(MODEL_TIMEOUT, "must be above 0")));
        }
        let base = self.base_url.as_deref().unwrap_or(async_openai::config::OPENAI_API_BASE).trim();
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            Error::invalid("OPENAI_BASE_URL must be like http://127.0.0.1:8080/v1")
        })?;
        let query = url.query().map(String::from);
        url.set_query(None);
        url.set_fragment(None);
        let known = (self.name == DEFAULT_MODEL).then_some(Price::OF_DEFAULT_MODEL);
        Ok(OpenAi {
            price: self.price.or(known),
            takes_images: self
                .takes_images
                .unwrap_or(self.name.starts_with("gpt-") && !self.name.contains("oss")),
            config: OpenAIConfig::new()
                .with_api_base(url.as_str().trim_end_matches('/'))
                .with_api_key(key),
            transport: Transport {
                client: http::client(|client| client.timeout(self.timeout))?,
                server: url.origin().ascii_serialization(),
                query,
                key: key.to_owned(),
            },
            name: self.name,
        })
    }
}

#[async_trait]
impl Model for OpenAi {
    fn name(&self) -> &str {
        &self.name
    }

    async fn respond(&self, request: &Value, context: &Context) -> Result<Value, Error> {
        // async-openai's own retry has no time limit, and loses the status of some errors.
        let (transport, context) = (self.transport.clone(), context.clone());
        let service =
            tower::service_fn(move |requests| transport.clone().send(requests, context.clone()));
        let client = Client::build(self.transport.client.clone(), self.config.clone())
            .with_http_service(service);
        client.responses().create_byot(request).await.map_err(|error| {
            let why = match error {
                OpenAIError::Boxed(error) => match error.downcast::<Error>() {
                    Ok(ours) => return *ours,
                    Err(other) => other.to_string(),
                },
                OpenAIError::JSONDeserialize(_, body) => {
                    format!("the reply is not JSON: {:?}", excerpt(&body))
                }
                other => http::root_cause(&other),
            };
            Error::new(
                ErrorKind::ModelUnavailable,
                self.transport.cause(&why) + "; check OPENAI_BASE_URL",
            )
        })
    }

    fn price(&self) -> Option<Price> {
        self.price
    }

    fn takes_images(&self) -> bool {
        self.takes_images
    }
}

#[derive(Clone)]
struct Transport {
    client: reqwest::Client,
    server: String,
    query: Option<String>,
    key: String,
}

impl Transport {
    async fn send(
        self,
        requests: HttpRequestFactory,
        context: Context,
    ) -> Result<reqwest::Response, OpenAIError> {
        let mut retries = 0;
        loop {
            let (error, pause) = match self.attempt(requests.build().await?).await {
                Ok((status, _, body)) if status.is_success() => {
                    return Ok(::http::Response::new(body).into());
                }
                Ok((status, headers, body)) => {
                    let json: Value = serde_json::from_str(&body).unwrap_or_default();
                    let error = &json["error"];
                    let said = error["message"].as_str().or(error.as_str()).unwrap_or(&body);
                    let cause = self.cause(&format!("{status}: {}", excerpt(said)));
                    let pause = retry::pause(retries, Some((status, &headers)));
                    (
                        refusal::explain(cause, Some(status.as_u16()), error),
                        pause.filter(|_| !refusal::is_out_of_credit(error)),
                    )
                }
                Err(error) => (self.failure(error), retry::pause(retries, None)),
            };
            let Some(pause) = pause else { return Err(OpenAIError::Boxed(Box::new(error))) };
            context.emit(Event::Retrying {
                cause: context.spell(error.message()),
                seconds: pause.as_secs_f64(),
            });
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }

    /// The body is read here, so that one which stalls half-way is retried too.
    async fn attempt(
        &self,
        mut request: reqwest::Request,
    ) -> reqwest::Result<(StatusCode, header::HeaderMap, String)> {
        request.url_mut().set_query(self.query.as_deref());
        if self.key.is_empty() {
            request.headers_mut().remove(header::AUTHORIZATION);
        }
        let mut response = self.client.execute(request).await?;
        let (body, _) = http::read_body(&mut response, MAX_RESPONSE_BYTES).await?;
        let mut body = String::from_utf8_lossy(&body).into_owned();
        // Servers quote a key that they refuse. A local server's stand-in may be an ordinary word.
        if self.key.len() >= if response.status().is_success() { 20 } else { 6 } {
            body = body.replace(&self.key, "[key]");
        }
        Ok((response.status(), response.headers().clone(), body))
    }

    fn failure(&self, error: reqwest::Error) -> Error {
        let message = if error.is_timeout() && !error.is_connect() {
            Message::from(self.cause("no reply in time") + "; try again")
                .advise(", or raise {}", [MODEL_TIMEOUT])
        } else {
            Message::from(
                self.cause(&http::root_cause(&error)) + "; check the network and OPENAI_BASE_URL",
            )
        };
        // The address may hold a password.
        Error::from_message(ErrorKind::ModelUnavailable, message).with_source(error.without_url())
    }

    fn cause(&self, why: &str) -> String {
        let why = why.trim_end_matches([' ', ':', '.']);
        format!("the model's service at {} failed: {why}", self.server)
    }
}

fn excerpt(text: &str) -> String {
    format!("{:.400}", text.trim()).replace(char::is_control, " ")
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAi").field("name", &self.name).finish_non_exhaustive()
    }
}

impl fmt::Debug for OpenAiBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
