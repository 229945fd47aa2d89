//! `mcp`: the sandbox as a server for any MCP client.

use std::{process::ExitCode, sync::Arc, time::Duration};

use agent_tools::{RunPython, Toolset, mcp};
use clap::{ArgGroup, Args};
use computer_use::Operator;
use sandbox_core::workspace::Workspaces;
use tokio::sync::{Mutex, OnceCell};

use crate::{
    agent::{BrowserArgs, Reach, Record, browser_settings},
    args::{FileArgs, SandboxArgs, seconds, with_workspace_defaults_if_asked},
    context::Context,
    failure::{Failure, Outcome},
    spelling::FLAGS,
    workspace::{Filled, Plan, WorkspaceArgs},
};

const OUT: &str =
    "Save a workspace's changes, or the browser's downloads and report, here, overwriting nothing";

/// Serve Python, a workspace or a browser to an MCP client, on standard input and output
#[derive(Debug, Args)]
#[command(
    mut_args = with_workspace_defaults_if_asked,
    group(ArgGroup::new("with_files_out").args(["workspace", "browser"]).multiple(true)),
    mut_arg("out", |arg| arg.requires("with_files_out").help(OUT)),
    mut_arg("repo", |arg| arg.requires("workspace")),
    mut_arg("expose", |arg| arg.requires("workspace")),
    mut_group("Reach", |group| group.requires("browser")),
    mut_group("BrowserArgs", |group| group.requires("browser")),
)]
pub(crate) struct Mcp {
    #[command(flatten)]
    files: FileArgs,

    /// Expire the session when it goes unused for this long
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds, conflicts_with = "with_files_out")]
    session_idle: Duration,

    /// Work in a workspace, with its defaults, and add shell, read_file, write_file and edit_file.
    /// With --repo and --out, changes.patch there is kept up to date
    #[arg(long)]
    workspace: bool,

    #[command(flatten)]
    in_workspace: WorkspaceArgs,

    /// Serve a real browser's tools, alone or beside a workspace's. It may upload what --file gives
    #[arg(long)]
    browser: bool,

    #[command(flatten)]
    reach: Reach,

    #[command(flatten)]
    in_browser: BrowserArgs,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Mcp {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if self.workspace || self.browser {
            return self.serve_toolsets(context).await;
        }
        let files = self.files.open()?;
        let sandbox = context
            .sandbox(&self.sandbox, |builder| builder.warm(0).session_idle(self.session_idle));
        mcp::serve_stdio(RunPython::builder(sandbox.await?).files(files).spelling(FLAGS)).await?;
        Ok(ExitCode::SUCCESS)
    }

    async fn serve_toolsets(self, context: &Context) -> Outcome {
        let plan = self.in_workspace.open(&self.files)?;
        let browser =
            if self.browser { self.browser(&plan, context).await? } else { Toolset::new() };
        let record = Record::start(plan.out.clone().filter(|_| self.browser), context)?;
        let served = if self.workspace { Some(self.served(plan, context).await?) } else { None };
        let at_end = served.clone();
        let saving = context.must_save(async move {
            match at_end.as_ref().and_then(|served| served.filled.get()) {
                Some(filled) => filled.lock().await.bring_back().await,
                None => Ok(()),
            }
        });
        let tools = move || {
            let (served, browser) = (served.clone(), browser.clone());
            async {
                match served {
                    Some(served) => Ok(served.tools().await?.and(browser)),
                    None => Ok(browser),
                }
            }
        };
        let server =
            mcp::Server::new(tools).spelling(FLAGS).approver(self.reach.approver_over_mcp());
        server.on_event(move |event| record.add(event)).serve_stdio().await?;
        Ok(saving.await.err().unwrap_or(ExitCode::SUCCESS))
    }

    async fn browser(&self, plan: &Plan, context: &Context) -> Result<Toolset, Failure> {
        let secrets = self.in_browser.secrets()?;
        if self.reach.is_nothing() && secrets.is_empty() {
            return Err(Failure::input(
                "the browser could reach nothing; name a host with --allow",
            ));
        }
        let (allowlist, uploads) = (self.reach.allowlist()?, plan.files.clone());
        let settings = browser_settings(allowlist, secrets, uploads, plan.out.clone()).await?;
        let backend = context.backend(self.sandbox.runtime.as_deref()).await?;
        let operator = Operator::on_demand(settings, backend);
        let tools = operator.toolset();
        context.on_close(async move { operator.close().await });
        Ok(tools)
    }

    async fn served(&self, mut plan: Plan, context: &Context) -> Result<Arc<Served>, Failure> {
        let workspaces = context.workspaces(&self.sandbox, 0).await?;
        if let (Some(_), Some(out)) = (&plan.repo, &plan.out) {
            plan.patch = Some(out.create_file("changes.patch")?.0);
        }
        Ok(Arc::new(Served { workspaces, plan, filled: OnceCell::new() }))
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
