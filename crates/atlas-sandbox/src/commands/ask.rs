//! `ask`: the analyst.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use agent_tools::{Agent, RunPython};
use clap::Args;
use sandbox_core::{Error, Figure, OutDir, RunResult};

use crate::{
    agent::AgentArgs,
    args::{MAX_OUTPUT_FOR_MODEL, SandboxArgs},
    context::Context,
    failure::{Failure, Outcome},
    files::FileArgs,
    save::{save_figures, save_file},
    text::Reader,
};

/// Have a model answer a question about your data, by computing in a sandbox
///
/// The model is sent the data's size and a 600-character preview, and then what its code prints.
#[derive(Debug, Args)]
#[command(
    mut_arg("max_output", |arg| arg.help(MAX_OUTPUT_FOR_MODEL)),
    after_help = "Example:  atlas-sandbox ask 'Which hour had the most errors?' --file app.log"
)]
pub(crate) struct Ask {
    /// What you want to know
    question: String,

    #[command(flatten)]
    files: FileArgs,

    /// A JSON file, which the code sees as INPUT
    #[arg(long, value_name = "FILE.json")]
    input: Option<PathBuf>,

    /// Save the files and figures that the code makes in this folder, overwriting nothing
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Whether the model is shown the figures [default: true if its name starts with gpt-]
    #[arg(long, value_name = "true|false")]
    images: Option<bool>,

    #[command(flatten)]
    agent: AgentArgs,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Ask {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let model = self.agent.model(|model| match self.images {
            Some(takes_images) => model.takes_images(takes_images),
            None => model,
        })?;
        let files = self.files.open()?;
        let input = match &self.input {
            Some(path) => Some(Reader(self.sandbox.limits()?).json(path).await?),
            None => None,
        };
        let out = self.out.map(OutDir::create).transpose()?;
        let sandbox = context.sandbox(&self.sandbox, |builder| builder.warm(0)).await?;
        let mut python = RunPython::builder(sandbox).files(files);
        if let Some(json) = input {
            python = python.input(json);
        }

        let made = Arc::new(Mutex::new(Made::default()));
        if out.is_some() {
            let made = made.clone();
            python = python
                .on_result(move |run| made.lock().unwrap_or_else(PoisonError::into_inner).add(run));
        }
        let save = move || {
            let made = std::mem::take(&mut *made.lock().unwrap_or_else(PoisonError::into_inner));
            out.as_ref().map_or(Ok(()), |out| made.save(out))
        };
        // What was made is saved after an error or an interruption too.
        let late = save.clone();
        context.on_close(async move { _ = late().map_err(|error| Failure::from(error).report()) });
        let code =
            self.agent.run(Agent::analyst(model, python.build().await?), &self.question).await?;
        save()?;
        Ok(code)
    }
}

/// The latest version of each file, so that a chart which the model corrected is saved once.
#[derive(Default)]
struct Made {
    files: BTreeMap<String, Vec<u8>>,
    figures: Vec<Figure>,
}

impl Made {
    fn add(&mut self, run: &RunResult) {
        let files = run
            .files()
            .iter()
            .filter_map(|file| Some((file.path().into(), file.contents()?.into())));
        self.files.extend(files);
        self.figures.extend_from_slice(run.images());
    }

    fn save(&self, out: &OutDir) -> Result<(), Error> {
        self.files.iter().try_for_each(|(name, contents)| save_file(out, name, contents))?;
        save_figures(out, &self.figures)
    }
}
