//! `mcp --print-config`: settings for a client that has neither our PATH, our folder nor our
//! variables.

use std::{
    any::TypeId,
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::{self, Path, PathBuf},
    process::ExitCode,
};

use clap::{Arg, ArgMatches, CommandFactory, parser::ValueSource};
use serde::Serialize;
use serde_json::json;

use super::Mcp;
use crate::{
    commands::Cli,
    failure::{Failure, Outcome},
    terminal,
};

/// The time is under the 60 s after which clients commonly give up.
const FOR_ANALYSIS: [(&str, &str); 4] =
    [("image", "analysis"), ("timeout", "50"), ("memory", "2048"), ("scratch", "512")];

const VARIABLES: [&str; 9] = [
    "ATLAS_SANDBOX_BASE",
    "ATLAS_SANDBOX_NO_PULL",
    "DOCKER_CERT_PATH",
    "DOCKER_CONFIG",
    "DOCKER_CONTEXT",
    "DOCKER_HOST",
    "DOCKER_TLS",
    "DOCKER_TLS_VERIFY",
    "SSL_CERT_FILE",
];
const PATH_VARIABLES: [&str; 3] = ["DOCKER_CERT_PATH", "DOCKER_CONFIG", "SSL_CERT_FILE"];

#[derive(Serialize)]
struct Server {
    command: String,
    args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<&'static str, String>,
}

pub(super) fn print(mcp: &Mcp) -> Outcome {
    // Whatever the server would refuse is better refused here, where the user is looking.
    let _ = (
        mcp.sandbox.limits()?,
        mcp.in_workspace.open(&mcp.files)?,
        mcp.sandbox.reach.hosts.allowlist()?,
    );
    let secrets = mcp.secrets()?;
    let is_for_analysis = !mcp.workspace && !mcp.browser;
    let mut env = BTreeMap::new();
    for name in VARIABLES {
        if let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) {
            env.insert(name, text(&value, PATH_VARIABLES.contains(&name))?);
        }
    }
    let command = text(env::current_exe()?.as_os_str(), true)?;
    let server = Server { command, args: arguments(is_for_analysis)?, env };
    let is_analysis = server.args.windows(2).any(|pair| pair == ["--image", "analysis"]);
    let config = format!("{:#}", json!({"mcpServers": {"atlas-sandbox": server}}));
    terminal::print(terminal::inert_json(&config))?;

    if is_analysis {
        terminal::say(
            "note: `atlas-sandbox image analysis` builds the image ahead, if it is not there yet",
        );
    }
    if is_for_analysis && mcp.in_workspace.out.is_none() {
        terminal::say("note: add --out DIR to have the files that the code makes saved there");
    }
    for name in secrets.hosts().map(|(name, _)| name) {
        terminal::say(format_args!(
            "note: add {name} to `env` yourself; a secret is never printed"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// The flags that were given, with every path made absolute.
fn arguments(is_for_analysis: bool) -> Result<Vec<String>, Failure> {
    let mut cli = Cli::command();
    let all = cli.try_get_matches_from_mut(env::args_os()).map_err(Failure::input)?;
    let mut words = vec!["mcp".to_owned()];
    let Some((command, given)) = cli.find_subcommand("mcp").zip(all.subcommand_matches("mcp"))
    else {
        return Ok(words);
    };
    for arg in command.get_arguments().filter(|arg| arg.get_id() != "print_config") {
        let Some(flag) = arg.get_long().filter(|_| !arg.is_global_set()) else { continue };
        let default = FOR_ANALYSIS.iter().find(|(name, _)| is_for_analysis && *name == flag);
        let mut values = values(arg, given);
        if values.is_empty() {
            values.extend(default.map(|(_, value)| value.into()));
        }
        for value in values {
            let value = text(&value, arg.get_value_parser().type_id() == TypeId::of::<PathBuf>())?;
            match arg.get_action().takes_values() {
                false => words.push(format!("--{flag}")),
                true if value.starts_with('-') => words.push(format!("--{flag}={value}")),
                true => words.extend([format!("--{flag}"), value]),
            }
        }
    }
    Ok(words)
}

/// Those from the command line or from a variable, and not a default.
fn values(arg: &Arg, given: &ArgMatches) -> Vec<OsString> {
    let id = arg.get_id().as_str();
    let Ok(Some(values)) = given.try_get_raw(id) else { return Vec::new() };
    let is_given = given.value_source(id) != Some(ValueSource::DefaultValue);
    values.filter(|value| is_given && !value.is_empty()).map(OsStr::to_owned).collect()
}

fn text(value: &OsStr, is_path: bool) -> Result<String, Failure> {
    let whole = if is_path { path::absolute(Path::new(value))?.into() } else { value.to_owned() };
    whole.into_string().map_err(|value| {
        Failure::input(format_args!("{} is not UTF-8, as JSON needs; rename it", value.display()))
    })
}
