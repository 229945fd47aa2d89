//! The project's own tasks. Run `cargo xtask --help`.

mod api;
mod fuzz;
mod images;
mod lab;
mod python;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use xshell::{Cmd, Shell, cmd};

use crate::python::Installed;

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
        /// Run the task `lint` first, while the images are built
        #[arg(long)]
        lint: bool,
    },
    /// Build the wheel, and run only its tests and the server's; the arguments are pytest's
    PythonTests {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Build the wheel, and run only the tests with E2B's SDKs; the arguments are pytest's
    E2bTests {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Test on Debian 13's Docker, Podman and gVisor, each in namespaces of its own; needs root
    Engines {
        /// Also build every image there, and test cgroup v2 and rootless engines under emulation
        #[arg(long)]
        slow: bool,
        /// For pytest
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Test on a Kubernetes cluster of two nodes, in namespaces of its own; needs root
    ClusterTests {
        /// Also run every case in a pod of its own, and probe a workspace
        #[arg(long)]
        slow: bool,
        /// For pytest
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Build each kind of package from the last commit, and run code with it outside the checkout
    Packages {
        /// For pytest
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Fuzz these targets, or all of them, one after another
    Fuzz {
        targets: Vec<fuzz::Target>,
        /// For each
        #[arg(long, default_value_t = 600)]
        seconds: u32,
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
    /// Send 1,000,000 requests through every door with faults mixed in, and check that nothing grows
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
        Task::Images { python } => images::build_while(&sh, &python, || Ok(())).map(drop),
        Task::IsolationTests => rust_tests(&sh, &["--test", "suite", "isolation::"]),
        Task::Test { python, lint } => all_tests(&sh, &python, lint),
        Task::PythonTests { arguments } => {
            images::build_while(&sh, "3.12", || Installed::new(&sh))?.1.test(&sh, &arguments)
        }
        Task::E2bTests { arguments } => {
            images::build_while(&sh, "3.12", || Installed::new(&sh))?.1.test_e2b(&sh, &arguments)
        }
        Task::Engines { slow, arguments } => lab::test(&sh, "tests/lab", slow, &arguments),
        Task::ClusterTests { slow, arguments } => {
            prepare_rust_tests(&sh)?;
            lab::test(&sh, "tests/cluster", slow, &arguments)
        }
        Task::Packages { arguments } => {
            let tools = python::tools(&sh, "lab")?;
            // Each builds in another folder, and so would compile every dependency again.
            sh.set_var("CARGO_TARGET_DIR", target(&sh).join("packages"));
            Ok(outside_cargo(cmd!(sh, "{tools}/pytest tests/packages {arguments...}")).run()?)
        }
        Task::Fuzz { targets, seconds } => fuzz::run(&sh, &targets, seconds),
        Task::Lint => lint(&sh),
        Task::Api => api::check(&sh),
        Task::RecordRelease => {
            api::record(&sh)?;
            sh.set_var("ATLAS_RECORD_RELEASE", "1");
            rust_tests(&sh, &["--test", "suite", "released::", "--", "--skip", "a_break"])
        }
        Task::Bench { arguments } => {
            let (release, python) = prepare_to_measure(&sh, "bench")?;
            sh.set_var("ATLAS_TEST_PYTHON", python);
            sh.change_dir(invoked_in);
            Ok(cmd!(sh, "{release}/bench {arguments...}").run()?)
        }
        Task::Soak { arguments } => {
            let (_, python) = prepare_to_measure(&sh, "soak")?;
            Ok(cmd!(sh, "{python} tests/soak/main.py {arguments...}").run()?)
        }
    }
}

/// `cargo run` sets variables that some build scripts watch, so passing them on would rebuild.
fn outside_cargo(command: Cmd<'_>) -> Cmd<'_> {
    let ours =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars().map(|(name, _)| name).filter(ours).fold(command, Cmd::env_remove)
}

fn cargo(sh: &Shell) -> Cmd<'_> {
    outside_cargo(sh.cmd("cargo"))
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

/// Installs and builds what the Rust tests need, but for the images.
fn prepare_rust_tests(sh: &Shell) -> Result<()> {
    let python = python::tools(sh, "test")?.join("python");
    let pages = python::unpacked(sh, &python, "miniwob", "1.1.0")?;
    sh.set_var("ATLAS_TEST_MINIWOB", pages.join("miniwob/html"));
    sh.set_var("ATLAS_TEST_PYTHON", python);
    Ok(cargo(sh).args(["test", "--workspace", "--no-run"]).run()?)
}

fn run_rust_tests(sh: &Shell, plain_image: &str, selection: &[&str]) -> Result<()> {
    let test = cargo(sh).args(["test", "--workspace", "--no-fail-fast"]).args(selection);
    Ok(test.env("ATLAS_TEST_PLAIN_IMAGE", plain_image).env("ATLAS_REQUIRE_DOCKER", "1").run()?)
}

fn rust_tests(sh: &Shell, selection: &[&str]) -> Result<()> {
    let (plain_image, ()) = images::build_while(sh, "3.12", || prepare_rust_tests(sh))?;
    run_rust_tests(sh, &plain_image, selection)
}

fn all_tests(sh: &Shell, python: &str, with_lint: bool) -> Result<()> {
    let prepare = || {
        if with_lint {
            lint(sh)?;
        }
        prepare_rust_tests(sh)?;
        Installed::new(sh)
    };
    let (plain_image, wheel) = images::build_while(sh, python, prepare)?;
    run_rust_tests(sh, &plain_image, &[])
        .and(run_rust_tests(sh, &plain_image, &["--doc", "Manual"]))
        .and(wheel.test(sh, &[]))
        .and(wheel.test_e2b(sh, &[]))
}

fn lint(sh: &Shell) -> Result<()> {
    let tools = python::tools(sh, "lint")?;
    cargo(sh).args(["fmt", "--all", "--check"]).run()?;
    cmd!(sh, "{tools}/ruff check").run()?;
    cmd!(sh, "{tools}/ruff format --check").run()?;
    // The adapters are checked against the real frameworks' types.
    let frameworks = python::tools(sh, "client")?;
    cmd!(sh, "{tools}/mypy --python-executable {frameworks}/python").run()?;
    let clippy = ["clippy", "--workspace", "--all-targets", "--features=atlas-fuzz/libfuzzer"];
    cargo(sh).args(clippy).args(["--", "-Dwarnings"]).run()?;
    let doc = ["doc", "--workspace", "--no-deps", "--lib"];
    cargo(sh).args(doc).env("RUSTDOCFLAGS", "-Dwarnings").run()?;
    api::check(sh)
}

/// Gives the folder of the optimised programs, and a Python whose client uses the command there.
fn prepare_to_measure(sh: &Shell, task: &str) -> Result<(PathBuf, PathBuf)> {
    // The fuzzers would turn on tokio's test clock.
    cargo(sh)
        .args(["build", "--release", "--workspace", "--exclude=atlas-fuzz", "--bins"])
        .run()?;
    let release = target(sh).join("release");
    sh.set_var("ATLAS_SANDBOX_BINARY", release.join("atlas-sandbox"));
    let folders =
        ["crates/atlas-sandbox/python", "tests/peers"].map(|it| sh.current_dir().join(it));
    sh.set_var("PYTHONPATH", std::env::join_paths(folders)?);
    Ok((release, python::tools(sh, task)?.join("python")))
}
