//! `exec`: one command in a new workspace, with its output shown live.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use clap::Args;
use sandbox_core::{
    Workspace,
    workspace::{Child, ChildOutput, Command, Exit},
};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{
    args::{SandboxArgs, with_workspace_defaults},
    context::Context,
    failure::{Failure, Outcome},
    files::FileArgs,
    spelling::FLAGS,
    terminal,
    workspace::{WorkspaceArgs, check_patch_path},
};

/// As `timeout` and `docker run` have them.
const TIMED_OUT: u8 = 124;
pub(crate) const OUR_FAILURE: u8 = 125;

const AFTER_HELP: &str = "\
Example:  atlas-sandbox exec --repo . --patch fix.patch -- sh -c 'python fix.py && pytest'

Exit status: the command's own; 124 at the time limit; 125 if it could not be run, or its changes \
could not be saved; 126 if the program cannot be executed; 127 if there is no such program.";

/// Run a command in a workspace, and bring back its files or a patch
///
/// A workspace is confined as a run is, except that programs in it can be executed. Our standard
/// input is passed on, unless it is a terminal.
#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP, mut_args = with_workspace_defaults)]
pub(crate) struct Exec {
    /// The program and its arguments. For pipes and the like, use sh -c '...'
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,

    #[command(flatten)]
    workspace: WorkspaceArgs,

    #[command(flatten)]
    files: FileArgs,

    /// Write all changes to --repo in this file, for `git apply`
    #[arg(long, value_name = "FILE", requires = "repo")]
    patch: Option<PathBuf>,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Exec {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        self.execute(context).await.map_err(|failure| failure.with_code(OUR_FAILURE))
    }

    async fn execute(self, context: &Context) -> Outcome {
        if self.sandbox.limits()?.cpu_limit().is_some() {
            return Err(Failure::input("a command has no limit on CPU time; use --timeout"));
        }
        // The patch may be meant for the --out folder, which this makes.
        let mut plan = self.workspace.open(&self.files)?;
        self.patch.as_deref().map(check_patch_path).transpose()?;
        plan.patch = self.patch;
        let workspace = context.workspaces(&self.sandbox, |builder| builder).await?.open().await?;
        let filled = plan.fill(&workspace).await?;
        let mut command = Command::new(&self.command).foreground();
        if !io::stdin().is_terminal() {
            command = command.piped_stdin();
        }
        let child = workspace.spawn(command).await?;
        let saving = context.must_save(async move { filled.bring_back().await });
        let exit = follow(child).await?;
        explain(&exit, &self.command, &workspace);
        if saving.await.is_err() {
            return Ok(OUR_FAILURE.into());
        }
        Ok(if exit.timed_out() { TIMED_OUT } else { exit.code() as u8 }.into())
    }
}

async fn follow(mut child: Child) -> Result<Exit, Failure> {
    if let Some(mut stdin) = child.take_stdin() {
        // It ends with our input, with the command's, or with this process.
        tokio::spawn(async move { tokio::io::copy(&mut tokio::io::stdin(), &mut stdin).await });
    }
    let stdout = show(child.take_stdout(), tokio::io::stdout(), io::stdout().is_terminal());
    let stderr = show(child.take_stderr(), tokio::io::stderr(), io::stderr().is_terminal());
    // Failing to write diagnostics is no reason to stop.
    let stderr = async { Ok(stderr.await.unwrap_or(true)) };
    let exit = async { Ok::<_, Failure>(child.wait().await?) };
    let (exit, is_whole, is_whole_too) =
        tokio::try_join!(exit, async { Ok(stdout.await?) }, stderr)?;
    if !(is_whole && is_whole_too) {
        return Err(Failure::input("the workspace was lost before all of the output had come"));
    }
    Ok(exit)
}

/// A pipe or a file gets the bytes exactly. Tells whether the stream came to its end.
async fn show(
    stream: Option<ChildOutput>,
    mut to: impl AsyncWrite + Unpin,
    is_terminal: bool,
) -> io::Result<bool> {
    let Some(mut stream) = stream else { return Ok(true) };
    let (mut piece, mut decoder) = (Vec::with_capacity(1 << 16), terminal::Decoder::default());
    loop {
        let Ok(count) = stream.read_buf(&mut piece).await else { return Ok(false) };
        match is_terminal {
            true => to.write_all(decoder.inert(&piece).as_bytes()).await?,
            false => to.write_all(&piece).await?,
        }
        to.flush().await?;
        piece.clear();
        if count == 0 {
            return Ok(true);
        }
    }
}

fn explain(exit: &Exit, words: &[String], workspace: &Workspace) {
    if exit.timed_out() {
        let seconds = workspace.limits().timeout().as_secs_f64();
        terminal::say(format_args!(
            "timeout: killed at the time limit of {seconds} s; raise it with --timeout"
        ));
    }
    if exit.code() == 127 && words.len() == 1 && words[0].contains(' ') {
        terminal::say(
            "note: No shell reads the command. Give its words apart, or use sh -c '...'.",
        );
    }
    for note in exit.notes() {
        terminal::say(format_args!("note: {}", note.spelled(FLAGS)));
    }
}
