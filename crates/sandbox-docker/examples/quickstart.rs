//! Runs a snippet in a fresh container, and then two steps of a session.
#![allow(clippy::print_stdout)]

use sandbox_core::{Error, Request, Sandbox};
use sandbox_docker::Docker;
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let sandbox = Sandbox::new(Docker::connect().await?);

    let run = sandbox.run(Request::new("sum(INPUT['xs'])").input(json!({"xs": [1, 2, 3]}))).await?;
    println!("{}", run.result::<u32>()?);

    let session = sandbox.session();
    session.run(Request::new("words = 'state is kept'.split()")).await?;
    println!("{}", session.run(Request::new("words[-1]")).await?.result::<String>()?);

    sandbox.shutdown().await;
    Ok(())
}
