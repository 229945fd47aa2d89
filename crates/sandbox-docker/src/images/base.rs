//! The base that recipes are built on: the usual one from a registry, or else the fallback.

use std::time::Duration;

use sandbox_core::{Image, Limits, backend::Launch};
use tokio::io::AsyncReadExt;

use super::{build::Builder, check_name, debian, tag};
use crate::{ImageInfo, client::CALL_TIME, error::Fault, owner, process, settings};

const NO_BASE: &str = "Without a registry, the base is made on a Debian host, as root or with the \
    uidmap package. Or bring one: `docker load` python:3.12-slim, or set ATLAS_SANDBOX_BASE to a mirror's copy.";
const ASK_PYTHON: &str = "import platform as p; \
    print(p.python_version(), p.machine(), p.libc_ver()[1].partition('.')[2] or 17, \
    p.freedesktop_os_release().get('PRETTY_NAME', 'Linux'))";

impl Builder<'_> {
    pub(super) async fn usual_base(&self) -> Result<Option<ImageInfo>, Fault> {
        let name = &self.policy.base;
        check_name(name)?;
        let present = self.find(name).await?;
        if present.is_some() || !self.policy.pull {
            return Ok(present);
        }
        self.stage(&format!("Pulling {name}"));
        let pull = self.client.pull(name, |line| self.detail(line));
        match tokio::time::timeout(Duration::from_secs(15 * 60), pull).await {
            Ok(Ok(())) => return self.find(name).await,
            Ok(Err(Fault::Refused { message, .. })) => {
                self.stage(&format!("The pull failed: {message}"))
            }
            Ok(Err(fault)) => return Err(fault),
            Err(_) => self.stage("The pull took too long"),
        }
        self.stage("It will be tried again in an hour; ATLAS_SANDBOX_NO_PULL=1 turns that off");
        Ok(None)
    }

    pub(super) async fn fallback_base(&self) -> Result<ImageInfo, Fault> {
        let name = tag("debian", &[debian::PACKAGES]);
        if let Some(base) = self.find(&name).await? {
            return Ok(base);
        }
        self.stage("Making a base from Debian's packages");
        let step = format!("make a base in place of {}", self.policy.base);
        let failed = |cause: String| Fault::Build { step: step.clone(), cause, remedy: NO_BASE };
        let work = tempfile::tempdir().map_err(|error| failed(error.to_string()))?;
        let archive =
            debian::bootstrap(work.path(), &|line| self.detail(line)).await.map_err(failed)?;
        let archive =
            tokio::fs::File::open(archive).await.map_err(|error| failed(error.to_string()))?;
        self.client.import(archive, &name).await?;
        self.expect(&name).await
    }

    pub(super) async fn ask_python(&self, base: &ImageInfo) -> Result<String, Fault> {
        let command = ["python3", "-c", ASK_PYTHON].map(String::from).into();
        let launch = Launch::new(Image::named(&base.id), command, Limits::default());
        let settings = settings::container(&launch, base, None, owner::labels());
        let mut process = process::start(self.client, settings, true, &launch).await?;
        let mut answer = String::new();
        let mut stdout = (&mut process.stdout).take(1024);
        // An answer that is cut short fails the caller's parsing.
        let _ = tokio::time::timeout(CALL_TIME, stdout.read_to_string(&mut answer)).await;
        process.control.kill().await;
        Ok(answer)
    }
}
