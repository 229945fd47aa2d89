//! What callers give and get: requests, results, limits, files and errors.

pub(crate) mod error;
pub(crate) mod file;
pub(crate) mod json_request;
pub(crate) mod limits;
pub(crate) mod out_dir;
pub(crate) mod output;
pub(crate) mod remedy;
pub(crate) mod request;
pub(crate) mod result;
mod salvage;
