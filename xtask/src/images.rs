//! Our images, and one laid out like the official Python image.

use std::{panic::resume_unwind, path::Path, thread};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Takes our additions out of our own image, and puts CPython where the official image has it.
/// Starting again from `scratch` drops our labels.
const LOOK_ALIKE: &str = r#"
ARG OURS
FROM $OURS AS system
RUN apt-get purge -y --auto-remove libnss-myhostname 'python3*' 'libpython3*' 2>&1 >/dev/null; rm -rf /opt/atlas-sandbox /usr/local/*
COPY python /usr/local
RUN find /usr/local -name __pycache__ -prune -exec rm -r {} + && ! test -e /usr/bin/python3
FROM scratch
COPY --from=system / /
ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
CMD ["python3"]
"#;

/// Returns the name of the plain image, and what `meanwhile` does. A build keeps only one core busy.
pub(crate) fn build_while<T>(
    sh: &Shell,
    python: &str,
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<(String, T)> {
    cmd!(sh, "docker version")
        .quiet()
        .ignore_stdout()
        .run()
        .context("start Docker, and try again")?;
    // The same selection as the tests', so that they find everything built.
    crate::cargo(sh).args(["build", "--workspace", "--bins", "--examples"]).run()?;
    // Another build may replace the original.
    let binary = crate::target(sh).join("debug/atlas-sandbox-for-images");
    sh.copy_file(binary.with_file_name("atlas-sandbox"), &binary)?;
    thread::scope(|scope| {
        let building = scope.spawn(|| build(&Shell::new()?, &binary, python));
        let done = meanwhile();
        Ok((building.join().unwrap_or_else(|panic| resume_unwind(panic))?, done?))
    })
}

fn build(sh: &Shell, binary: &Path, python: &str) -> Result<String> {
    let ours = cmd!(sh, "{binary} image python").read()?;
    for image in ["data", "dev", "analysis", "browser"] {
        cmd!(sh, "{binary} image {image}").run()?;
    }

    let name = format!("atlas-test/plain:{python}");
    let official = format!("python:{python}-slim");
    let may_pull =
        sh.var("ATLAS_SANDBOX_NO_PULL").map_or(true, |value| value.is_empty() || value == "0");
    if cmd!(sh, "docker image inspect {name}").quiet().ignore_stderr().read().is_ok() {
        return Ok(name);
    }
    if may_pull && cmd!(sh, "docker pull {official}").run().is_ok() {
        cmd!(sh, "docker tag {official} {name}").run()?;
        return Ok(name);
    }
    let context = sh.create_temp_dir()?;
    let context = context.path();
    cmd!(sh, "micromamba create -qy -p {context}/python --relocate-prefix /usr/local --always-copy -c conda-forge python={python}")
        .run()
        .with_context(|| format!("without a registry, a stand-in for {official} needs micromamba"))?;
    sh.write_file(context.join("Dockerfile"), LOOK_ALIKE)?;
    cmd!(sh, "docker build -q --network none --build-arg OURS={ours} -t {name} {context}").run()?;
    Ok(name)
}
