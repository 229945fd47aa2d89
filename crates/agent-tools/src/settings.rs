//! The settings of an agent that a [`Message`](sandbox_core::Message) may point at.

use sandbox_core::Setting;

/// [`Agent::max_steps`](crate::Agent::max_steps).
pub const MAX_STEPS: Setting = Setting::new("max_steps");
/// [`Agent::max_tokens`](crate::Agent::max_tokens).
pub const MAX_TOKENS: Setting = Setting::new("max_tokens");
/// [`Agent::store`](crate::Agent::store).
pub const STORE: Setting = Setting::new("store");
/// [`OpenAiBuilder::model`](crate::OpenAiBuilder::model).
pub const MODEL: Setting = Setting::new("model");
/// [`OpenAiBuilder::price`](crate::OpenAiBuilder::price).
pub const PRICE: Setting = Setting::new("price");
/// [`OpenAiBuilder::timeout`](crate::OpenAiBuilder::timeout).
pub const MODEL_TIMEOUT: Setting = Setting::new("OpenAiBuilder::timeout");

/// A model can change no setting, so it is given no such advice.
pub const FOR_MODEL: sandbox_core::Spelling =
    sandbox_core::Spelling::new(|setting| setting.name().to_owned(), |_| None);
