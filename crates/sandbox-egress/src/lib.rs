//! Where untrusted code and pages may connect. Nothing here knows a container or an agent.
//!
//! An [`Allowlist`] decides. A [`Proxy`] applies it to any stream that speaks HTTP to a proxy.
//! [`Secrets`] are values that only certain hosts may be given.

mod allowlist;

mod proxy;
mod resolver;
mod secrets;
mod site;
mod upstream;

pub use allowlist::{Allowlist, InvalidPattern, Refusal, Route};
pub use proxy::Proxy;
pub use resolver::Resolver;
pub use secrets::{InvalidSecret, Secrets};
