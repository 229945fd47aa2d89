//! The `shell` tool.

use std::time::Duration;

use async_trait::async_trait;
use sandbox_core::{
    Setting, Workspace,
    workspace::{Command, CommandResult},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::failure;
use crate::{
    Context, Tool, ToolError, ToolOutput,
    settings::FOR_MODEL,
    terminal::{REDRAWN, Screen},
    view::{self, cut},
};

/// A model that starts a server in the foreground should not have to wait for the user's limit.
const USUAL_TIMEOUT: Duration = Duration::from_secs(120);
const EAGAIN: i32 = 11;

pub(super) const RUNS: &str = "Runs a bash command in a sandboxed workspace, and returns its exit \
    code and output. Each call has a new shell in /workspace, so `cd` and variables do not last, and \
    files do. A process started with `&` runs on between calls: send its output to a file.";

pub(super) struct Shell {
    workspace: Workspace,
    description: String,
}

impl Shell {
    pub(super) fn new(workspace: Workspace, files: &str) -> Self {
        let limits = workspace.limits();
        let reach = workspace.describe_egress().unwrap_or_else(|| {
            "There is no network, but localhost works, and pip installs local wheels.".into()
        });
        let description = format!(
            "{RUNS} {reach} Only \
             /workspace, /home/user, /tmp and /var/tmp can be written to, with {} MB in each and \
             {} MB of memory for files and processes together. A command is killed after {} s, or \
             after `timeout_s`, which may be up to {}. At the start, /workspace has: {files}.",
            limits.scratch_mb(),
            limits.memory_mb(),
            USUAL_TIMEOUT.min(limits.timeout()).as_secs_f64(),
            limits.timeout().as_secs_f64(),
        );
        Self { workspace, description }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// The command line, or a whole script.
    command: String,
    /// After how many seconds to kill it.
    #[serde(alias = "timeout")]
    timeout_s: Option<f64>,
}

#[async_trait]
impl Tool for Shell {
    type Arguments = Arguments;

    fn name(&self) -> &str {
        "shell"
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn own_timeout(&self) -> Duration {
        self.workspace.limits().timeout()
    }

    async fn call(&self, arguments: Arguments, _: &Context) -> Result<ToolOutput, ToolError> {
        let longest = self.own_timeout();
        let timeout = match arguments.timeout_s {
            None => USUAL_TIMEOUT.min(longest),
            Some(seconds) if seconds < 0.001 => return Err("`timeout_s` must be above 0".into()),
            Some(seconds) => Duration::from_secs_f64(seconds.min(longest.as_secs_f64())),
        };
        let command = Command::shell(arguments.command).timeout(timeout);
        let mut notes = Vec::new();
        let output = match self.workspace.exec(command.clone()).await {
            // With no process left to start, the model has no other way back.
            Err(error) if error.errno() == Some(EAGAIN) => {
                self.workspace.kill_all().await.map_err(failure)?;
                notes.push(
                    "Background processes had used up the limit, and were all killed.".into(),
                );
                self.workspace.exec(command).await
            }
            outcome => outcome,
        };
        let output = output.map_err(failure)?;
        if output.exit().timed_out() {
            let longer =
                if timeout < longest { "Give a larger `timeout_s`, or run" } else { "Run" };
            notes.push(format!(
                "Killed at the time limit of {} s. {longer} it in the background, with `&`.",
                timeout.as_secs_f64()
            ));
        }
        for note in output.exit().notes() {
            notes.push(note.spelled(FOR_MODEL));
            if note.remedies().any(|remedy| remedy.setting() == Setting::PIDS) {
                notes.push("`kill -9 -1` ends every other process.".into());
            }
        }
        Ok(ToolOutput { failed: !output.exit().ok(), ..compact(&output, &notes.join(" ")).into() })
    }
}

#[derive(Serialize)]
struct View<'a> {
    exit_code: i32,
    #[serde(skip_serializing_if = "String::is_empty")]
    stdout: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stderr: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    notes: &'a str,
}

fn compact(output: &CommandResult, notes: &str) -> String {
    let [stdout, stderr] =
        [output.stdout(), output.stderr()].map(|bytes| Screen::of(&String::from_utf8_lossy(bytes)));
    let notes = format!("{notes} {}", if stdout.is_redrawn { REDRAWN } else { "" });
    view::fitted(view::MAX_BYTES, |allowance| View {
        exit_code: output.exit().code(),
        stdout: cut(&stdout.text, allowance),
        stderr: cut(&stderr.text, allowance),
        notes: notes.trim(),
    })
}
