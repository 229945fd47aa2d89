//! `serve`: the sandbox behind HTTP.

mod ceilings;
mod e2b;
mod life;
mod spelling;

use std::{env, ffi::OsString, time::Duration};

use clap::Args;
use sandbox_core::{Image, Limits};
use sandbox_server::Server;

use self::{ceilings::CeilingArgs, e2b::E2bArgs, life::Signals};
use crate::{
    args::SandboxArgs,
    context::Context,
    failure::{Failure, Outcome},
    terminal,
    values::seconds,
};

const TOKEN: &str = "ATLAS_SANDBOX_TOKEN";
const EXAMPLE: &str = "Example:  atlas-sandbox serve -- python app.py

The flags under Sandbox are the defaults of a run. Workspaces have defaults of their own, and share \
--cpus, --env, the backend and what may be reached.";

/// Serve runs, the judge, sessions, workspaces and MCP over HTTP
///
/// Callers need the bearer token in ATLAS_SANDBOX_TOKEN, or else one that is made and printed.
/// /openapi.json describes the routes. SIGTERM lets what is under way finish, and then ends it.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Serve {
    /// PORT of loopback, HOST:PORT or unix:PATH [default: 8750, or any free port with a command]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,

    /// Also serve SandboxFusion's /run_code, as verl uses it, under a secret path
    #[arg(long)]
    sandbox_fusion: bool,

    /// The images that a request may name, beside --image and --workspace-image
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        default_value = "python,data,dev,analysis"
    )]
    images: Vec<String>,

    /// The image of a workspace that names none
    #[arg(long, value_name = "NAME", default_value = "dev")]
    workspace_image: Image,

    /// Requests to run at once, of all images [default: the engine's CPUs divided by --cpus, and at least 2, as far as its memory allows]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,

    /// Containers to keep ready for each image in use [default: --jobs, up to 8]
    #[arg(long, value_name = "N")]
    warm: Option<usize>,

    /// Give each run a new process in a wiped container. Much faster; only for code of one owner
    #[arg(long)]
    reuse: bool,

    /// Requests that may wait. One more is refused with 429
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_queued: usize,

    /// Sessions that may be open at once
    #[arg(long, value_name = "N", default_value_t = 16)]
    max_sessions: usize,

    /// Workspaces that may be open at once
    #[arg(long, value_name = "N", default_value_t = 16)]
    max_workspaces: usize,

    /// Expire a session or a workspace that goes unused for this long
    #[arg(long, value_name = "SECONDS", default_value = "900", value_parser = seconds)]
    session_idle: Duration,

    /// How long what is under way may go on after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "25", value_parser = seconds)]
    drain: Duration,

    /// It is the Python package's own: it ends with its stdin, and names settings as that does.
    #[arg(long, hide = true, conflicts_with = "command")]
    for_python: bool,

    /// A program to serve, with ATLAS_SANDBOX_URL and ATLAS_SANDBOX_TOKEN set, until it exits
    #[arg(last = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    e2b: E2bArgs,

    #[command(flatten)]
    ceilings: CeilingArgs,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

/// The package passes them in our environment, since any user can read our arguments.
fn variables_from_python() -> impl Iterator<Item = (String, String)> {
    env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str()?.strip_prefix("ATLAS_SANDBOX_ENV_")?;
        Some((name.into(), value.to_string_lossy().into()))
    })
}

impl Serve {
    pub(crate) async fn run(mut self, context: &Context) -> Outcome {
        if self.for_python {
            self.sandbox.variables.extend(variables_from_python());
        }
        let mut signals = Signals::new()?;
        let given_token = env::var_os(TOKEN).filter(|token| !token.is_empty());
        let server = tokio::select! {
            signal = signals.next() => return Err(Failure::signal(signal.as_raw())),
            () = life::owner_has_gone(self.for_python) => return Err(Failure::input("stdin was closed")),
            server = self.start(context, given_token.clone()) => server?,
        };
        let mut variables = vec![("ATLAS_SANDBOX_URL", server.url().to_owned())];
        variables.extend(server.sandbox_fusion_url().map(|url| ("SANDBOX_FUSION_ENDPOINT", url)));
        variables.extend(server.e2b_variables());
        if given_token.is_none() {
            variables.push((TOKEN, server.token().to_owned()));
        }
        if let Some((program, arguments)) = self.command.split_first() {
            return life::with_command(server, signals, program, arguments, variables).await;
        }
        let lines: Vec<_> =
            variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        terminal::print(lines.join("\n"))?;
        life::until_stopped(server, signals, self.drain, self.for_python).await
    }

    async fn start(&self, context: &Context, token: Option<OsString>) -> Result<Server, Failure> {
        let asked = self.sandbox.limits()?;
        let ceilings = self.ceilings.over(asked)?;
        let sandbox = context.sandbox(&self.sandbox, |mut builder| {
            if let Some(jobs) = self.jobs {
                builder = builder.concurrency(jobs);
            }
            if let Some(warm) = self.warm {
                builder = builder.warm(warm);
            }
            let builder = builder.limits(ceilings.lower(asked)).reuse(self.reuse);
            let builder = builder.max_queued(self.max_queued).max_sessions(self.max_sessions);
            builder.session_idle(self.session_idle)
        });
        let sandbox = sandbox.await?;
        let usual = Limits::workspace();
        let limits = usual.with_cpus(asked.cpus()).with_pids(asked.pids().max(usual.pids()));
        let e2b = self.e2b.settings();
        // Only E2B's clients open a workspace for each small job.
        let warm = self.warm.map_or(1, |warm| if e2b.is_some() { warm } else { warm.min(1) });
        let workspaces = context.workspaces(&self.sandbox, |builder| {
            let builder =
                builder.image(self.workspace_image.clone()).limits(ceilings.lower(limits));
            builder.warm(warm).max_workspaces(self.max_workspaces)
        });
        let names = self.images.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
        let mut builder = Server::builder(sandbox, workspaces.await?)
            .images(names.flat_map(str::parse))
            .ceilings(ceilings)
            .idle(self.session_idle)
            .spelling(if self.for_python { spelling::FOR_PYTHON } else { spelling::FOR_CALLERS })
            .sandbox_fusion(self.sandbox_fusion);
        if let Some(e2b) = e2b {
            builder = builder.e2b(e2b);
        }
        if let Some(token) = token {
            builder = builder.token(token.to_string_lossy());
        }
        let usual_address = if self.command.is_empty() { "8750" } else { "0" };
        let server = builder.bind(self.listen.as_deref().unwrap_or(usual_address)).await?;
        if self.warm != Some(0) {
            server.warm_up().await?;
        }
        Ok(server)
    }
}
