//! What is said of a sandbox, and the list of them.

use std::{cmp::Reverse, sync::Arc};

use axum::{
    Extension, Json,
    http::HeaderName,
    response::{AppendHeaders, IntoResponse},
};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::Named;
use crate::{
    e2b::{fault::Fault, life::Phase, sandbox::Sandbox, service::TheService},
    http::parts::Params,
    problem::Problem,
};

/// An SDK that ignores our address sends code to a host under this name, or, given none, to E2B's
/// cloud. No host is ever under `.invalid`.
pub(crate) const DOMAIN: &str = "atlas-sandbox.invalid";
/// By this the SDK itself refuses the features of later versions, which we do not have.
const ENVD_VERSION: &str = "0.5.7";
const PAGE: usize = 100;

fn state(sandbox: &Sandbox) -> &'static str {
    if sandbox.life.spell().phase == Phase::Paused { "paused" } else { "running" }
}

fn describe(sandbox: &Sandbox) -> Value {
    let (spell, policy, limits) =
        (sandbox.life.spell(), sandbox.life.policy, sandbox.workspace().limits());
    let is_paused = spell.phase == Phase::Paused;
    let written = |time: Timestamp| format!("{time:.6}");
    json!({
        "sandboxID": sandbox.id,
        "templateID": sandbox.template,
        "alias": sandbox.template,
        "clientID": "atlas-sandbox",
        "envdVersion": ENVD_VERSION,
        "domain": DOMAIN,
        "state": state(sandbox),
        "startedAt": written(sandbox.created),
        "endAt": written(if is_paused { spell.began } else { spell.ends }),
        "expiresAt": is_paused.then(|| written(spell.ends)),
        "pausedRetentionSeconds": policy.keep_paused.as_secs(),
        "lifecycle": {
            "onTimeout": if policy.auto_pause { "pause" } else { "kill" },
            "autoResume": policy.auto_resume,
        },
        "cpuCount": limits.cpus().ceil() as u64,
        "memoryMB": limits.memory_mb(),
        "diskSizeMB": limits.scratch_mb(),
        "metadata": sandbox.metadata,
        "allowInternetAccess": false,
    })
}

pub(super) fn with_token(sandbox: &Sandbox) -> Value {
    let mut described = describe(sandbox);
    for name in ["envdAccessToken", "trafficAccessToken"] {
        described[name] = sandbox.token.reveal().into();
    }
    described
}

pub(super) async fn one(Named(sandbox): Named) -> Json<Value> {
    Json(with_token(&sandbox))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Query {
    /// States, with commas between them.
    state: Option<String>,
    /// A query of its own, whose names and values were escaped once before that.
    metadata: Option<String>,
    template: Option<String>,
    started_after: Option<String>,
    order: Option<String>,
    limit: Option<usize>,
    /// The time of creation and the id of the last sandbox on the page before.
    next_token: Option<String>,
}

impl Query {
    fn admits(&self, sandbox: &Sandbox) -> bool {
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let metadata = self.metadata.as_deref().unwrap_or_default();
        self.state.as_ref().is_none_or(|states| states.split(',').any(|it| it == state(sandbox)))
            && self.template.as_ref().is_none_or(|template| *template == sandbox.template)
            && form_urlencoded::parse(metadata.as_bytes())
                .all(|(name, value)| sandbox.metadata.get(&plain(&name)) == Some(&plain(&value)))
    }
}

/// These sort as the sandboxes were made.
fn place(sandbox: &Arc<Sandbox>) -> String {
    format!("{:020}-{}", sandbox.created.as_nanosecond(), sandbox.id)
}

pub(super) async fn list(
    Extension(service): TheService,
    query: Result<Params<Query>, Problem>,
) -> Result<impl IntoResponse, Fault> {
    let Params(query) = query?;
    let after = query.started_after.as_deref().map(str::parse::<Timestamp>).transpose();
    let after = after.map_err(|error| Fault::invalid(format!("`startedAfter`: {error}")))?;
    let mut found = service.all();
    found.retain(|it| query.admits(it) && after.is_none_or(|after| it.created > after));
    if query.order.as_deref() == Some("asc") {
        found.sort_by_cached_key(place);
        found.retain(|it| query.next_token.as_ref().is_none_or(|last| place(it) > *last));
    } else {
        found.sort_by_cached_key(|it| Reverse(place(it)));
        found.retain(|it| query.next_token.as_ref().is_none_or(|last| place(it) < *last));
    }
    let limit = query.limit.unwrap_or(PAGE).clamp(1, PAGE);
    let next = (found.len() > limit)
        .then(|| (HeaderName::from_static("x-next-token"), place(&found[limit - 1])));
    let page: Vec<_> = found.iter().take(limit).map(|sandbox| describe(sandbox)).collect();
    Ok((AppendHeaders(next), Json(page)))
}
