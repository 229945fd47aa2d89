//! Where untrusted code and pages may connect. Nothing here knows a container or an agent.
//!
//! An [`Allowlist`] decides. A [`Proxy`] applies it to any stream that speaks HTTP to a proxy.

mod allowlist;
mod proxy;
mod resolver;

pub use allowlist::{Allowlist, InvalidPattern, Refusal};
pub use proxy::Proxy;
pub use resolver::Resolver;
