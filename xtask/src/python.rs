//! The Python tools that tasks use, the wheel, and its tests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{outside_cargo, target};

/// E2B's SDKs, and the frameworks that build on each, cannot share an environment with the rest.
const E2B: [&str; 2] = ["e2b-oldest", "e2b-newest"];

/// Installs the pinned Python tools into a folder under `target`, and returns their `bin`.
pub(crate) fn tools(sh: &Shell, name: &str) -> Result<PathBuf> {
    let requirements = format!("tests/requirements/{name}.txt");
    let folder = target(sh).join("python").join(name);
    let (wanted, installed) = (sh.read_file(&requirements)?, folder.join("installed.txt"));
    if sh.read_file(&installed).ok().as_ref() != Some(&wanted) {
        let advice = "the tests need python3 with venv (on Debian, the package python3-venv)";
        cmd!(sh, "python3 -m venv {folder}").run().context(advice)?;
        // The frameworks have many thousands of files, most of which are never imported.
        let lazily = (name == "client" || E2B.contains(&name)).then_some("--no-compile");
        cmd!(sh, "{folder}/bin/python -m pip install --quiet {lazily...} -r {requirements}")
            .run()?;
        sh.write_file(installed, wanted)?;
    }
    Ok(folder.join("bin"))
}

/// The files of a package, without those that it depends on.
pub(crate) fn unpacked(sh: &Shell, python: &Path, name: &str, version: &str) -> Result<PathBuf> {
    let folder = target(sh).join("python").join(format!("{name}-{version}"));
    if !folder.exists() {
        let flags = ["--quiet", "--no-deps", "--no-compile", "--target"];
        cmd!(sh, "{python} -m pip install {flags...} {folder} {name}=={version}").run()?;
    }
    Ok(folder)
}

/// The wheel, built without optimisation, and installed beside the frameworks that it serves.
pub(crate) struct Installed {
    tools: PathBuf,
    for_e2b: Vec<PathBuf>,
    wheel: PathBuf,
    verl: PathBuf,
}

impl Installed {
    pub(crate) fn new(sh: &Shell) -> Result<Self> {
        let for_e2b = E2B.iter().map(|name| tools(sh, name)).collect::<Result<Vec<_>>>()?;
        let (tools, wheels) = (tools(sh, "client")?, target(sh).join("python/wheel"));
        sh.remove_path(&wheels)?;
        outside_cargo(cmd!(sh, "{tools}/maturin build --profile dev --strip --out {wheels}"))
            .run()?;
        let wheel = sh.read_dir(wheels)?.pop().context("maturin made no wheel")?;
        for bin in for_e2b.iter().chain([&tools]) {
            let flags = ["--quiet", "--force-reinstall", "--no-deps"];
            cmd!(sh, "{bin}/python -m pip install {flags...} {wheel}").run()?;
        }
        let verl = unpacked(sh, &tools.join("python"), "verl", "0.9.1")?;
        Ok(Self { tools, for_e2b, wheel, verl })
    }

    pub(crate) fn test(&self, sh: &Shell, arguments: &[String]) -> Result<()> {
        let pytest = sh.cmd(self.tools.join("pytest")).args(arguments);
        Ok(pytest.env("ATLAS_TEST_WHEEL", &self.wheel).env("ATLAS_TEST_VERL", &self.verl).run()?)
    }

    /// With each SDK, even if the first fails.
    pub(crate) fn test_e2b(&self, sh: &Shell, arguments: &[String]) -> Result<()> {
        let test = |bin| cmd!(sh, "{bin}/pytest tests/python/e2b_sdk {arguments...}").run();
        let outcomes: Vec<_> = self.for_e2b.iter().map(test).collect();
        Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
    }
}
