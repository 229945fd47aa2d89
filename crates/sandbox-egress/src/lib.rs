//! Where untrusted code and pages may connect. Nothing here knows an engine or an agent.
//!
//! An [`Allowlist`] decides. A [`Proxy`] applies it to a browser, and [`Egress`] to the code of a
//! sandbox or a workspace. [`Secrets`] are values that only certain hosts may be given.

mod allowlist;
mod egress;
mod lenient;
mod proxy;
mod refusal;
mod resolver;
mod rule;
mod secrets;
mod server;
mod site;
mod upstream;

pub use allowlist::{Allowlist, InvalidPattern, Route};
pub use egress::Egress;
pub use proxy::Proxy;
pub use refusal::Refusal;
pub use resolver::Resolver;
pub use secrets::{InvalidSecret, Secrets};
