//! Our own routes, and the OpenAPI document that is made from them.

pub(crate) mod commands;
pub(crate) mod files;
pub(crate) mod functions;
pub(crate) mod openapi;
pub(crate) mod runs;
mod schemas;
pub(crate) mod service;
pub(crate) mod workspaces;
