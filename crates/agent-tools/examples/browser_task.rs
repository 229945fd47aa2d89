//! Looks up an error code in a product's manual, with a browser that can reach nothing else.
#![allow(clippy::print_stdout)]

use std::{env, error::Error, fs};

use agent_tools::{Agent, Allowlist, ApproveActions, OpenAi, TextBrowser};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::path};

/// Serves the pages on a free port of loopback.
async fn serve(folder: &str) -> std::io::Result<MockServer> {
    let server = MockServer::start().await;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let page = ResponseTemplate::new(200).set_body_raw(fs::read(entry.path())?, "text/html");
        let address = format!("/en/stable/{}", entry.file_name().display());
        Mock::given(path(address)).respond_with(page).mount(&server).await;
    }
    Ok(server)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let data = env::var("ORBIT_DATA").unwrap_or_else(|_| "datasets/orbit".into());
    let docs = serve(&format!("{data}/docs_html"))
        .await
        .map_err(|error| format!("cannot read the pages in {data}: {error}; set ORBIT_DATA"))?;
    let start = format!("{}/en/stable/index.html", docs.uri()).parse()?;

    let browser = TextBrowser::new(Allowlist::new().allow_url(&start)?)?;
    let agent =
        Agent::browsing(OpenAi::builder().build()?, browser).approver(ApproveActions).max_steps(8);
    let task = format!("What does ORB-1001 mean, and what should I check first? Start at {start}");
    let outcome = agent.run(&task).await?;
    println!("{}", outcome.answer().ok_or_else(|| outcome.ending().to_string())?);
    Ok(())
}
