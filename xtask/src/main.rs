//! The project's own tasks. Run `cargo xtask --help`.

mod api;
mod images;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use xshell::{Shell, cmd};

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Pull or build every image, and the plain CPython image that the tests use
    Images {
        /// The version of that CPython
        #[arg(long, default_value = "3.12")]
        python: String,
    },
    /// Run the isolation suites, for code, its egress and the browser
    IsolationTests,
    /// Run every test
    Test {
        /// The CPython version of the plain image that the cases and probes also run in
        #[arg(long, default_value = "3.12")]
        python: String,
    },
    /// Run rustfmt, clippy, rustdoc, ruff and mypy, and check the released API
    Lint,
    /// Check that the libraries still have all of their released API
    Api,
    /// Record the API, help, JSON and transcript of this commit as released
    RecordRelease,
    /// Measure each path beside its reference; see `cargo xtask bench -- --help`
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run for a long time with faults mixed in, and check that nothing grows
    Soak {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> Result<()> {
    let sh = Shell::new()?;
    let invoked_in = sh.current_dir();
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    match Task::parse() {
        Task::Images { python } => images::build(&sh, &python).map(drop),
        Task::IsolationTests => test(&sh, "3.12", &["--test", "suite", "isolation::"]),
        Task::Test { python } => test(&sh, &python, &[]),
        Task::Lint => lint(&sh),
        Task::Api => api::check(&sh),
        Task::RecordRelease => {
            api::record(&sh)?;
            sh.set_var("ATLAS_RECORD_RELEASE", "1");
            test(&sh, "3.12", &["--test", "suite", "released::", "--", "--skip", "a_break"])
        }
        Task::Bench { arguments } => measure(&sh, &invoked_in, "bench", &arguments),
        Task::Soak { arguments } => measure(&sh, &invoked_in, "soak", &arguments),
    }
}

/// `cargo run` sets variables that some build scripts watch, so passing them on would rebuild.
fn cargo(sh: &Shell) -> xshell::Cmd<'_> {
    let ours =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let mut cargo = sh.cmd("cargo");
    for name in std::env::vars().map(|(name, _)| name).filter(ours) {
        cargo = cargo.env_remove(name);
    }
    cargo
}

fn target(sh: &Shell) -> PathBuf {
    sh.current_dir().join(sh.var("CARGO_TARGET_DIR").unwrap_or_else(|_| "target".into()))
}

/// The folder of each crate that is a library.
fn libraries(sh: &Shell) -> Result<Vec<PathBuf>> {
    let mut folders = sh.read_dir("crates")?;
    folders.retain(|folder| folder.join("src/lib.rs").exists());
    Ok(folders)
}

/// Installs the pinned Python tools into a folder under `target`, and returns their `bin`.
fn python_tools(sh: &Shell, name: &str) -> Result<PathBuf> {
    let requirements = format!("tests/requirements/{name}.txt");
    let folder = target(sh).join("python").join(name);
    let (wanted, installed) = (sh.read_file(&requirements)?, folder.join("installed.txt"));
    if sh.read_file(&installed).ok().as_ref() != Some(&wanted) {
        let advice = "the tests need python3 with venv (on Debian, the package python3-venv)";
        cmd!(sh, "python3 -m venv {folder}").run().context(advice)?;
        cmd!(sh, "{folder}/bin/python -m pip install --quiet -r {requirements}").run()?;
        sh.write_file(installed, wanted)?;
    }
    Ok(folder.join("bin"))
}

fn test(sh: &Shell, python: &str, selection: &[&str]) -> Result<()> {
    sh.set_var("ATLAS_TEST_PLAIN_IMAGE", images::build(sh, python)?);
    let python = python_tools(sh, "test")?.join("python");
    // Only MiniWoB++'s pages are wanted, and not the packages that it depends on.
    let pages = target(sh).join("python/miniwob");
    if !pages.exists() {
        cmd!(sh, "{python} -m pip install --quiet --no-deps --target {pages} miniwob==1.1.0")
            .run()?;
    }
    sh.set_var("ATLAS_TEST_MINIWOB", pages.join("miniwob/html"));
    sh.set_var("ATLAS_TEST_PYTHON", python);
    sh.set_var("ATLAS_REQUIRE_DOCKER", "1");
    Ok(cargo(sh).args(["test", "--workspace", "--no-fail-fast"]).args(selection).run()?)
}

fn lint(sh: &Shell) -> Result<()> {
    let tools = python_tools(sh, "lint")?;
    cargo(sh).args(["fmt", "--all", "--check"]).run()?;
    cargo(sh).args(["fmt", "--check", "--manifest-path", "fuzz/Cargo.toml"]).run()?;
    cmd!(sh, "{tools}/ruff check").run()?;
    cmd!(sh, "{tools}/ruff format --check").run()?;
    cmd!(sh, "{tools}/mypy").run()?;
    cargo(sh).args(["clippy", "--workspace", "--all-targets", "--", "-Dwarnings"]).run()?;
    let fuzz = ["clippy", "--manifest-path", "fuzz/Cargo.toml", "--target-dir"];
    cargo(sh).args(fuzz).arg(target(sh)).args(["--", "-Dwarnings"]).run()?;
    let doc = ["doc", "--workspace", "--no-deps", "--lib"];
    cargo(sh).args(doc).env("RUSTDOCFLAGS", "-Dwarnings").run()?;
    api::check(sh)
}

fn measure(sh: &Shell, invoked_in: &Path, program: &str, arguments: &[String]) -> Result<()> {
    if program == "bench" {
        sh.set_var("ATLAS_TEST_PYTHON", python_tools(sh, "bench")?.join("python"));
    }
    cargo(sh).args(["build", "--release", "--workspace", "--bins"]).run()?;
    let program = target(sh).join("release").join(program);
    sh.change_dir(invoked_in);
    Ok(cmd!(sh, "{program} {arguments...}").run()?)
}
