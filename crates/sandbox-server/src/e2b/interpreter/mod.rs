//! The code interpreter: contexts, and the cells that run in them.

mod execute;
mod lines;

use std::sync::Arc;

use axum::{
    Json, Router,
    http::StatusCode,
    routing::{delete, get, post},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    access::{Inside, Sent},
    fault::{Fault, Kind},
    kernel::{Kernel, Language},
    sandbox::{HOME, Sandbox, resolve},
};
use crate::{http::parts::Id, lock, state::Shared};

const MAX_CONTEXTS: usize = 64;

pub(super) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/execute", post(execute::execute))
        .route("/contexts", get(list).post(create))
        .route("/contexts/{id}", delete(remove))
        .route("/contexts/{id}/restart", post(restart))
}

fn new_kernel(sandbox: &Sandbox, language: Language, folder: &str) -> Result<Kernel, Fault> {
    Kernel::new(sandbox.workspace(), &sandbox.open.environment, language, folder.into())
        .map_err(|error| sandbox.fault(error))
}

fn place_of(kernels: &[Arc<Kernel>], id: &str) -> Result<usize, Fault> {
    kernels.iter().position(|kernel| kernel.id == id).ok_or_else(|| {
        Fault::new(Kind::NotFound, "there is no such context; `list_code_contexts` has them")
    })
}

fn named(sandbox: &Sandbox, id: &str) -> Result<Arc<Kernel>, Fault> {
    let kernels = lock(&sandbox.kernels);
    Ok(kernels[place_of(&kernels, id)?].clone())
}

fn default_for(sandbox: &Sandbox, language: Language) -> Result<Arc<Kernel>, Fault> {
    let mut kernels = lock(&sandbox.kernels);
    if let Some(kernel) = kernels.iter().find(|it| it.is_default && it.language == language) {
        return Ok(kernel.clone());
    }
    let kernel = Arc::new(new_kernel(sandbox, language, HOME)?.into_default());
    kernels.insert(0, kernel.clone());
    Ok(kernel)
}

fn describe(kernel: &Arc<Kernel>) -> Value {
    json!({"id": kernel.id, "language": kernel.language.name(), "cwd": kernel.folder})
}

#[derive(Deserialize)]
struct NewContext {
    language: Option<String>,
    cwd: Option<String>,
}

async fn create(
    sandbox: Inside,
    Sent(asked, _room): Sent<NewContext>,
) -> Result<Json<Value>, Fault> {
    let language = Language::named(asked.language.as_deref())?;
    let folder = resolve(&asked.cwd.unwrap_or_default());
    let made = sandbox.workspace().fs().make_dir(&folder).await;
    made.map_err(|error| sandbox.fault(error))?;
    let kernel = Arc::new(new_kernel(&sandbox, language, &folder)?);
    let mut kernels = lock(&sandbox.kernels);
    if kernels.len() >= MAX_CONTEXTS {
        return Err(Fault::invalid(format!("the sandbox has {MAX_CONTEXTS} contexts; remove one")));
    }
    kernels.push(kernel.clone());
    Ok(Json(describe(&kernel)))
}

async fn list(sandbox: Inside) -> Json<Vec<Value>> {
    Json(lock(&sandbox.kernels).iter().map(describe).collect())
}

async fn restart(sandbox: Inside, Id(id): Id) -> Result<StatusCode, Fault> {
    let mut kernels = lock(&sandbox.kernels);
    let place = place_of(&kernels, &id)?;
    let old = kernels[place].clone();
    kernels[place] = Arc::new(new_kernel(&sandbox, old.language, &old.folder)?.in_place_of(&old));
    old.retired.cancel();
    Ok(StatusCode::NO_CONTENT)
}

async fn remove(sandbox: Inside, Id(id): Id) -> Result<StatusCode, Fault> {
    let mut kernels = lock(&sandbox.kernels);
    let place = place_of(&kernels, &id)?;
    kernels.remove(place).retired.cancel();
    Ok(StatusCode::NO_CONTENT)
}
