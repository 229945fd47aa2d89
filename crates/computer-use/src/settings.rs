//! The settings of a browser that a [`Message`](sandbox_core::Message) may point at.

use sandbox_core::Setting;

/// [`BrowserBuilder::trust`](crate::BrowserBuilder::trust).
pub const TRUST: Setting = Setting::new("BrowserBuilder::trust");
