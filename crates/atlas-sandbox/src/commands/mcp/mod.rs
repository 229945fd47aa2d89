//! `mcp`: the sandbox as a server for any MCP client.

mod config;

use std::{process::ExitCode, sync::Arc, time::Duration};

use agent_tools::{RunPython, Toolset, mcp};
use clap::{ArgGroup, Args};
use computer_use::Operator;
use sandbox_core::{OutDir, workspace::Workspaces};
use sandbox_egress::Secrets;
use tokio::sync::{Mutex, OnceCell};

use crate::{
    agent::{ApprovalArgs, Record, browser_settings},
    args::{MAX_OUTPUT_FOR_MODEL, SandboxArgs, with_workspace_defaults_if_asked},
    context::Context,
    engine::Engine,
    failure::{Failure, Outcome},
    files::FileArgs,
    spelling::FLAGS,
    values::seconds,
    workspace::{Filled, Plan, WorkspaceArgs},
};

const OUT: &str = "Save the files that the code makes, a workspace's changes, or the browser's \
    downloads and report, here, overwriting nothing of yours";

const SECRET: &str = "Your variable NAME, for that host alone, which is allowed too. Code has a \
    placeholder in NAME that works in headers, and in a browser the model types {{NAME}}";

/// Serve Python, a workspace or a browser to an MCP client, on standard input and output
#[derive(Debug, Args)]
#[command(
    mut_args = with_workspace_defaults_if_asked,
    group(ArgGroup::new("with_more_tools").args(["workspace", "browser"]).multiple(true)),
    mut_arg("out", |arg| arg.help(OUT)),
    mut_arg("max_output", |arg| arg.help(MAX_OUTPUT_FOR_MODEL)),
    mut_arg("repo", |arg| arg.requires("workspace")),
    mut_arg("expose", |arg| arg.requires("workspace")),
    mut_arg("secret", |arg| arg.help(SECRET)),
    mut_group("ApprovalArgs", |group| group.requires("browser")),
)]
pub(crate) struct Mcp {
    /// Print settings for a desktop client that starts the server with these flags, and exit.
    /// Without --workspace or --browser, the image and the limits default to those for analysis
    #[arg(long)]
    print_config: bool,

    #[command(flatten)]
    files: FileArgs,

    /// Expire a session when it goes unused for this long
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds, conflicts_with = "with_more_tools")]
    session_idle: Duration,

    /// Work in a workspace (by default `dev`, 600 s, 1024 MB, 512 MB of scratch), and add shell,
    /// read_file, write_file and edit_file. With --repo and --out, changes.patch there is kept up
    /// to date
    #[arg(long)]
    workspace: bool,

    #[command(flatten)]
    in_workspace: WorkspaceArgs,

    /// Serve a real browser's tools, alone or beside a workspace's. It may upload what --file gives
    #[arg(long)]
    browser: bool,

    #[command(flatten)]
    approval: ApprovalArgs,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Mcp {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if self.print_config {
            return config::print(&self);
        }
        context.connect_only_when_needed();
        if self.workspace || self.browser {
            return self.serve_toolsets(context).await;
        }
        let out = self.in_workspace.out.as_ref().map(OutDir::create).transpose()?;
        let list = self.files.lister(out.as_ref().map(OutDir::path))?;
        // A wrong path is refused at the start.
        list().into_iter().try_for_each(|entry| entry.map(drop))?;
        let sandbox = context
            .sandbox(&self.sandbox, |builder| builder.warm(0).session_idle(self.session_idle));
        let mut python = RunPython::builder(sandbox.await?).files_from(list).spelling(FLAGS);
        if let Some(out) = out {
            python = python.out(out);
        }
        mcp::Server::python(python).building(context.build_stage()).serve_stdio().await?;
        Ok(ExitCode::SUCCESS)
    }

    async fn serve_toolsets(self, context: &Context) -> Outcome {
        let plan = self.in_workspace.open(&self.files)?;
        let (browser, engine) = match self.browser {
            true => {
                self.browser(&plan, context).await.map(|(tools, engine)| (tools, Some(engine)))?
            }
            false => (Toolset::new(), None),
        };
        let outline = if self.workspace { mcp::workspace_outline() } else { Toolset::new() };
        let outline = outline.and(browser.clone());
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
            let (served, browser, engine) = (served.clone(), browser.clone(), engine.clone());
            async move {
                if let Some(engine) = engine {
                    engine.prepare(&computer_use::recipe().into()).await?;
                }
                match served {
                    Some(served) => Ok(served.tools().await?.and(browser)),
                    None => Ok(browser),
                }
            }
        };
        let server = mcp::Server::new(tools).outline(outline).building(context.build_stage());
        let server = server.spelling(FLAGS).approver(self.approval.approver_over_mcp());
        server.on_event(move |event| record.add(event)).serve_stdio().await?;
        Ok(saving.await.err().unwrap_or(ExitCode::SUCCESS))
    }

    fn secrets(&self) -> Result<Secrets, Failure> {
        let reach = &self.sandbox.reach;
        if self.browser && reach.is_nothing() && !self.approval.ask_to_allow {
            return Err(Failure::input(
                "the browser could reach nothing; name a host with --allow",
            ));
        }
        reach.secrets.secrets()
    }

    async fn browser(&self, plan: &Plan, context: &Context) -> Result<(Toolset, Engine), Failure> {
        let secrets = self.secrets()?;
        let (allowlist, uploads) = (self.sandbox.reach.hosts.allowlist()?, plan.files.clone());
        let settings = browser_settings(allowlist, secrets, uploads, plan.out.clone()).await?;
        let backend = context.backend(&self.sandbox.backend).await?;
        let operator = Operator::on_demand(settings, backend.clone());
        let tools = operator.toolset();
        context.on_close(async move { operator.close().await });
        Ok((tools, backend))
    }

    async fn served(&self, mut plan: Plan, context: &Context) -> Result<Arc<Served>, Failure> {
        let workspaces = context.workspaces(&self.sandbox, |builder| builder).await?;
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
        let python = Toolset::python_with_sessions(RunPython::in_workspace(&workspace).await?);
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
