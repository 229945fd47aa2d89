//! Gives each boundary random inputs for as long as it is asked to.

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::{cargo, lab, rust_tests};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Target {
    Frames,
    Lanes,
    Patch,
    Proxy,
    Intercept,
    Server,
    Files,
    Seal,
}

pub(crate) fn run(sh: &Shell, targets: &[Target], seconds: u32) -> Result<()> {
    sh.set_var("ATLAS_FUZZ_SECONDS", seconds.to_string());
    for target in if targets.is_empty() { Target::value_variants() } else { targets } {
        match target {
            Target::Files => {
                rust_tests(sh, &["--test", "suite", "workspace_files::", "--", "--nocapture"])?;
            }
            Target::Seal => {
                lab::test(
                    sh,
                    "tests/cluster",
                    false,
                    &["-sk", "no_random_calls"].map(String::from),
                )?;
            }
            guided => with_libfuzzer(sh, &format!("{guided:?}").to_lowercase(), seconds)?,
        }
    }
    Ok(())
}

fn with_libfuzzer(sh: &Shell, name: &str, seconds: u32) -> Result<()> {
    cmd!(sh, "cargo fuzz --version").quiet().run().context("run `cargo install cargo-fuzz`")?;
    let corpus = sh.create_dir(format!("fuzz/corpus/{name}"))?;
    let seeds = Some(format!("fuzz/seeds/{name}")).filter(|folder| sh.path_exists(folder));
    // There is no unsafe code of ours for a sanitizer to watch, and without one stable Rust will do.
    let run = ["fuzz", "run", "--sanitizer=none", "--codegen-units=16", "--features=libfuzzer"];
    let limits =
        [format!("-max_total_time={seconds}"), "-timeout=30".into(), "-len_control=0".into()];
    Ok(cargo(sh).args(run).arg(name).arg(corpus).args(seeds).arg("--").args(limits).run()?)
}
