//! The browser: its start, a click with its screenshot, and the snapshot of a large page.

use anyhow::{Context, Result, ensure};
use atlas_tests::{tools::Tools, web::Site};
use computer_use::{Action, Browser, Button};
use serde_json::json;

use crate::{Bench, table::Samples};

const ROWS: usize = 5000;

pub async fn measure(bench: &Bench) -> Result<Vec<String>> {
    bench.docker.prepare(&computer_use::recipe().into()).await?;
    let site = Site::new().await;
    Ok(vec![clicks(bench, &site).await?, snapshots(bench, &site).await?])
}

async fn clicks(bench: &Bench, site: &Site) -> Result<String> {
    let page =
        site.page("/", "<button onclick='this.innerText++' style='padding: 50px'>0</button>").await;
    let [mut first, mut step] = <[Samples; 2]>::default();
    for _ in 0..bench.rounds {
        let browser = first
            .time(async {
                let browser = Browser::launch(&bench.docker, site.allowlist()).await?;
                browser.goto(&page).await?;
                browser.screenshot().await?;
                Ok(browser)
            })
            .await?;
        for _ in 0..10 {
            step.time(async {
                browser.act(&Action::click((40, 40), Button::Left)).await?;
                Ok(browser.screenshot().await?)
            })
            .await?;
        }
        ensure!(browser.evaluate::<String>("document.body.innerText").await? == "10");
        browser.close().await;
    }
    let (first, step) = (first.cell(), step.cell());
    Ok(format!(
        "Browser: first screenshot in {first} ms; a click and a settled screenshot in {step} ms."
    ))
}

/// Each call reads the whole page, and answers with one part.
async fn snapshots(bench: &Bench, site: &Site) -> Result<String> {
    let row = |n| {
        format!(
            "<tr class=order><td><a href=/orders/{n}>Order {n}</a><td>2026-03-15<td>{n}.00\
             <td><input type=checkbox aria-label=Paid><td><button class=small>Edit</button>"
        )
    };
    let html = format!("<table>{}</table>", (1..=ROWS).map(row).collect::<String>());
    let mut tools = Tools::new(site).await;
    tools.show(site, &html).await;
    let (_, heading) = tools.snapshot.split_once("part 1 of ").context("no parts")?;
    let parts: usize = heading.split('.').next().unwrap_or_default().parse()?;
    let (mut time, mut largest) = (Samples::default(), 0);
    for sample in 0..usize::from(bench.samples) {
        let step = ("snapshot", json!({"part": 1 + sample * parts / usize::from(bench.samples)}));
        largest =
            largest.max(time.time(async { Ok(tools.gives(step, &["Order"]).await) }).await?.len());
    }
    tools.gives(("snapshot", json!({"part": parts})), &[&format!("Order {ROWS}")]).await;
    drop(tools.live.stdin);
    tools.live.child.wait().await?;
    Ok(format!(
        "A settled snapshot over MCP, of {ROWS} rows with three controls each ({} kB of HTML): \
         {} ms; {parts} parts of up to {largest} bytes.",
        html.len() / 1000,
        time.cell()
    ))
}
