//! `mcp`: the sandbox as a server for any MCP client.

use std::{process::ExitCode, sync::Arc, time::Duration};

use agent_tools::{RunPython, Toolset, mcp};
use clap::Args;
use sandbox_core::workspace::Workspaces;
use tokio::sync::{Mutex, OnceCell};

use crate::{
    args::{FileArgs, SandboxArgs, seconds, with_workspace_defaults_if_asked},
    context::Context,
    failure::{Failure, Outcome},
    spelling::FLAGS,
    workspace::{Filled, Plan, WorkspaceArgs},
};

/// Serve run_python and reset_python to an MCP client, on standard input and output
#[derive(Debug, Args)]
#[command(
    mut_args = with_workspace_defaults_if_asked,
    mut_group("WorkspaceArgs", |group| group.requires("workspace")),
)]
pub(crate) struct Mcp {
    #[command(flatten)]
    files: FileArgs,

    /// Expire the session when it goes unused for this long
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds, conflicts_with = "workspace")]
    session_idle: Duration,

    /// Work in a workspace, with its defaults, and add shell, read_file, write_file and edit_file.
    /// With --repo and --out, changes.patch there is kept up to date
    #[arg(long)]
    workspace: bool,

    #[command(flatten)]
    in_workspace: WorkspaceArgs,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Mcp {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if self.workspace {
            return self.serve_workspace(context).await;
        }
        let files = self.files.open()?;
        let sandbox = context
            .sandbox(&self.sandbox, |builder| builder.warm(0).session_idle(self.session_idle));
        mcp::serve_stdio(RunPython::builder(sandbox.await?).files(files).spelling(FLAGS)).await?;
        Ok(ExitCode::SUCCESS)
    }

    async fn serve_workspace(self, context: &Context) -> Outcome {
        let mut plan = self.in_workspace.open(&self.files)?;
        let workspaces = context.workspaces(&self.sandbox, 0).await?;
        if let (Some(_), Some(out)) = (&plan.repo, &plan.out) {
            plan.patch = Some(out.create_file("changes.patch")?.0);
        }
        let served = Arc::new(Served { workspaces, plan, filled: OnceCell::new() });
        let at_end = served.clone();
        let saving = context.must_save(async move {
            match at_end.filled.get() {
                Some(filled) => filled.lock().await.bring_back().await,
                None => Ok(()),
            }
        });
        mcp::serve_toolset(move || served.clone().tools(), FLAGS).await?;
        Ok(saving.await.err().unwrap_or(ExitCode::SUCCESS))
    }
}

struct Served {
    workspaces: Workspaces,
    plan: Plan,
    /// The lock keeps an older patch from taking the place of a newer.
    filled: OnceCell<Mutex<Filled>>,
}

impl Served {
    async fn tools(self: Arc<Self>) -> Result<Toolset, agent_tools::Error> {
        let workspace = self.workspaces.open().await?;
        let filled = self.plan.clone().fill(&workspace).await?;
        let python = Toolset::python(RunPython::in_workspace(&workspace).await?);
        let tools = python.and(Toolset::workspace(&workspace).await?);
        let _ = self.filled.set(Mutex::new(filled));
        // Clients often kill their server, so the patch cannot wait for the end.
        Ok(tools.after_each_call(move || self.clone().update_patch()))
    }

    async fn update_patch(self: Arc<Self>) {
        if let Some(filled) = self.filled.get() {
            let written = filled.lock().await.write_patch().await;
            let _ = written.map_err(|error| Failure::from(error).report());
        }
    }
}
