//! What `exec` and `mcp` share: starting a workspace with the user's files, and its changes.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use clap::Args;
use sandbox_core::{
    Error, InputFile, OutDir, Workspace,
    workspace::{Baseline, Changes, ExposedPort, Repo},
};

use crate::{failure::Failure, files::FileArgs, terminal};

/// So many saved files are named, and the rest counted.
const MAX_NAMED: usize = 20;

#[derive(Debug, Args)]
pub(crate) struct WorkspaceArgs {
    /// A folder to be the working directory, without what git ignores. It is never written to
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,

    /// Save the files that are new or changed in this folder, overwriting nothing
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,

    /// Make a port inside reachable at 127.0.0.1, as the same port or as HOST_PORT; may be repeated
    #[arg(long, value_name = "[HOST_PORT:]PORT", value_parser = ports)]
    expose: Vec<(u16, u16)>,
}

fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let (host, inside) = text.split_once(':').unwrap_or((text, text));
    match (host.parse(), inside.parse()) {
        (Ok(host), Ok(inside @ 1..)) => Ok((host, inside)),
        _ => Err("give a port such as 8000, or 9000:8000 to reach it at 9000; 0:8000 picks one"),
    }
}

impl WorkspaceArgs {
    /// Finds what is wrong with the user's paths, before any container is started.
    pub(crate) fn open(&self, files: &FileArgs) -> Result<Plan, Error> {
        let open = |repo| Repo::open(repo, &files.exclusions_in(repo, self.out.as_deref())?);
        Ok(Plan {
            repo: self.repo.as_deref().map(open).transpose()?,
            files: files.open()?,
            out: self.out.as_ref().map(OutDir::create).transpose()?,
            ports: self.expose.clone(),
            patch: None,
        })
    }
}

/// What goes into a workspace, and where its changes are to go.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) repo: Option<Repo>,
    pub(crate) files: Vec<InputFile>,
    pub(crate) out: Option<OutDir>,
    pub(crate) patch: Option<PathBuf>,
    ports: Vec<(u16, u16)>,
}

impl Plan {
    pub(crate) async fn fill(self, workspace: &Workspace) -> Result<Filled, Error> {
        let mut ports = Vec::new();
        for (host, inside) in self.ports {
            let port = workspace.expose(inside, host).await?;
            terminal::say(format_args!("port {inside} is at {}", port.address()));
            ports.push(port);
        }
        let baseline = Baseline::send(workspace, self.repo, &self.files).await?;
        say_notes(baseline.notes());
        Ok(Filled {
            workspace: workspace.clone(),
            baseline,
            out: self.out,
            patch: self.patch,
            _ports: ports,
        })
    }
}

pub(crate) struct Filled {
    workspace: Workspace,
    baseline: Baseline,
    out: Option<OutDir>,
    patch: Option<PathBuf>,
    _ports: Vec<ExposedPort>,
}

impl Filled {
    pub(crate) async fn write_patch(&self) -> Result<Option<Changes>, Error> {
        match &self.patch {
            Some(path) => self.baseline.write_patch(path).await.map(Some),
            None => Ok(None),
        }
    }

    /// Ends every process, and saves the changes.
    pub(crate) async fn bring_back(&self) -> Result<(), Failure> {
        if self.patch.is_none() && self.out.is_none() {
            return Ok(());
        }
        let saved = self.save().await;
        saved.map_err(|error| Failure::from(error).leading_with("the changes were not all saved"))
    }

    /// Files are saved even if the patch cannot be written.
    async fn save(&self) -> Result<(), Error> {
        // Nothing may be changing the files while they are read.
        self.workspace.kill_all().await?;
        let patched = self.write_patch().await;
        if let (Ok(Some(report)), Some(path)) = (&patched, &self.patch) {
            say_notes(report.notes());
            match report.paths().len() {
                0 => terminal::say(format_args!("nothing changed, so {} is empty", path.display())),
                count => terminal::say(format_args!(
                    "saved {}, which changes {count} file(s)",
                    path.display()
                )),
            }
        }
        if let Some(out) = &self.out {
            let report = self.baseline.save(out).await?;
            for path in report.paths().iter().take(MAX_NAMED) {
                terminal::say(format_args!("saved {}", path.display()));
            }
            if let Some(more @ 1..) = report.paths().len().checked_sub(MAX_NAMED) {
                terminal::say(format_args!("saved {more} more in {}", out.path().display()));
            }
            say_notes(report.notes());
        }
        patched.map(drop)
    }
}

fn say_notes(notes: &[String]) {
    notes.iter().for_each(|note| terminal::say(format_args!("note: {note}")));
}

/// An earlier patch may be replaced, and nothing else.
pub(crate) fn check_patch_path(path: &Path) -> Result<(), Failure> {
    let refuse = |why: &str| Err(Failure::input(format_args!("--patch {} {why}", path.display())));
    if ["/", "/."].iter().any(|end| path.to_string_lossy().ends_with(end)) {
        return refuse("names a folder; name a file");
    }
    let Ok(found) = fs::symlink_metadata(path) else {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        return match tempfile::tempfile_in(folder.unwrap_or(Path::new("."))) {
            Ok(_) if path != Path::new("-") => Ok(()),
            Ok(_) => refuse("would mix with the command's output; name a file"),
            Err(error) => {
                refuse(&format!("cannot be written: {}; choose another folder", error.kind()))
            }
        };
    };
    let mut start = Vec::new();
    let is_read = found.is_file()
        && fs::File::open(path).and_then(|file| file.take(11).read_to_end(&mut start)).is_ok();
    match is_read && (start.is_empty() || start == b"diff --git ") {
        true => Ok(()),
        false => refuse("exists, and is not a patch; choose another name"),
    }
}
