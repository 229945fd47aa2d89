//! A container with a shell, live files and background work.
//!
//! ```no_run
//! # async fn example(backend: impl sandbox_core::Backend) -> Result<(), sandbox_core::Error> {
//! use sandbox_core::workspace::{Command, Workspace};
//!
//! let workspace = Workspace::builder().start(&backend).await?;
//! workspace.fs().write("a.txt", "hello").await?;
//! let output = workspace.exec(Command::shell("wc -c < a.txt")).await?;
//! assert_eq!(output.stdout(), b"5\n");
//! # Ok(()) }
//! ```
//!
//! A command's failure is in its [`Exit`]. A call on a file or a port that fails is an error with
//! an [`errno`](crate::Error::errno). Once the container is lost, every call is an error that says
//! how.

mod builder;
mod capture;
mod child;
mod client;
mod command;
mod context;
mod egress;
mod entry;
mod errno;
mod exit;
mod fs;
mod handle;
mod order;
mod ports;
mod repo;

pub use builder::{WorkspaceBuilder, Workspaces};
pub use capture::CommandResult;
pub use child::{Child, ChildOutput, CommandInfo};
pub use command::Command;
pub use entry::{Entry, EntryKind};
pub use exit::Exit;
pub use fs::{FileReader, Fs};
pub use handle::Workspace;
pub use ports::{ExposedPort, Listener};
pub use repo::{Baseline, Changes, Repo};

pub use crate::link::lane::Lane;
