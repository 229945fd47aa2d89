//! What callers give and get: requests, results, limits, files and errors.

pub(crate) mod aliases;
pub(crate) mod answer;
pub(crate) mod displayed;
pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod exclusions;
pub(crate) mod file;
pub(crate) mod functions;
mod json_fields;
pub(crate) mod json_request;
mod json_tests;
pub(crate) mod judgement;
pub(crate) mod limits;
pub(crate) mod out_dir;
pub(crate) mod output;
pub(crate) mod remedy;
pub(crate) mod request;
pub(crate) mod result;
mod salvage;
pub(crate) mod submission;
