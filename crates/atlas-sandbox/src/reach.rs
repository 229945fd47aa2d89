//! The flags that say which hosts code or a browser may reach, and with which secrets.

use std::{env, path::Path};

use agent_tools::Allowlist;
use clap::Args;
use sandbox_core::Limits;
use sandbox_egress::{Egress, Secrets};

use crate::{failure::Failure, text::Reader, values::above_zero};

#[derive(Debug, Args)]
pub(crate) struct AllowArgs {
    /// A host to allow, on ports 80 and 443 or the one given; '*.example.com' works too
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<String>,
}

impl AllowArgs {
    pub(crate) fn allowlist(&self) -> Result<Allowlist, Failure> {
        let none = Allowlist::new().obey_proxy_variables();
        Ok(self.allow.iter().try_fold(none, |list, pattern| list.allow(pattern))?)
    }
}

#[derive(Debug, Args)]
pub(crate) struct SecretArgs {
    /// Give the code a placeholder in NAME, which becomes the value of your variable NAME in the
    /// headers of requests to that host alone, which is allowed too; may be repeated
    #[arg(long, value_name = "NAME@HOST[:PORT]")]
    secret: Vec<String>,
}

impl SecretArgs {
    /// What was given is never quoted whole, since it may be the value by mistake.
    pub(crate) fn secrets(&self) -> Result<Secrets, Failure> {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.secret.iter().try_fold(Secrets::new(), |secrets, given| {
            let Some((name, host)) = given.split_once('@').filter(|(name, _)| is_name(name)) else {
                return Err(Failure::input(
                    "--secret takes a variable's name and a host, such as PASSWORD@example.com",
                ));
            };
            let value = env::var(name).map_err(|_| {
                Failure::input(format_args!(
                    "--secret names a variable for {host} that is not set to text; export it, \
                     and give its name without a $"
                ))
            })?;
            secrets.with(name, host, &value).map_err(Failure::input)
        })
    }
}

#[derive(Debug, Args)]
pub(crate) struct EgressArgs {
    #[command(flatten)]
    pub(crate) hosts: AllowArgs,

    #[command(flatten)]
    pub(crate) secrets: SecretArgs,

    /// How much one run or workspace may send to those hosts and receive from them
    #[arg(long, value_name = "MB", default_value_t = Egress::DEFAULT_MAX_TRANSFER_MB, value_parser = above_zero, allow_negative_numbers = true)]
    max_transfer: u64,
}

impl EgressArgs {
    pub(crate) fn is_nothing(&self) -> bool {
        self.hosts.allow.is_empty() && self.secrets.secret.is_empty()
    }

    /// `variables` are the others that the code is given.
    pub(crate) async fn egress(
        &self,
        variables: &[(String, String)],
    ) -> Result<Option<Egress>, Failure> {
        if self.is_nothing() {
            return Ok(None);
        }
        let secrets = self.secrets.secrets()?;
        let is_given = |name: &&str| variables.iter().any(|(other, _)| other == name);
        if let Some(name) = secrets.hosts().map(|(name, _)| name).find(is_given) {
            return Err(Failure::input(format_args!(
                "--env would put {name} in the sandbox, which --secret keeps it out of; drop one"
            )));
        }
        let egress = Egress::new(self.hosts.allowlist()?).max_transfer_mb(self.max_transfer);
        let egress = egress.secrets(secrets)?;
        Ok(Some(match own_authorities().await? {
            Some(pem) => egress.trust(pem)?,
            None => egress,
        }))
    }
}

/// The certificates that this machine's own clients are told to trust, as PEM.
pub(crate) async fn own_authorities() -> Result<Option<String>, Failure> {
    let Some(path) = env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) else {
        return Ok(None);
    };
    let pem = Reader(Limits::default()).text(Path::new(&path)).await;
    pem.map(Some).map_err(|error| Failure::from(error).leading_with("SSL_CERT_FILE"))
}
