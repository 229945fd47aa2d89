//! What reaching the host costs: a function beside a step, and a download beside `--file`.

use std::{fs, time::Duration};

use agent_tools::{Allowlist, Egress};
use anyhow::{Context, Result, ensure};
use atlas_tests::{cli::Live, memory_kib, origin::Origin};
use sandbox_core::{Call, Functions, Request};
use serde_json::json;

use crate::{
    Bench, TRIVIAL, checked,
    table::{Samples, row},
};

const MEGABYTES: usize = 100;
/// Each call is the first of its step, and is timed by the code.
const ONE_CALL: &str = "import time
began = time.perf_counter()
assert double(21) == 42
time.perf_counter() - began";
/// Both ways end with the same file in the sandbox.
const DOWNLOAD: &str = "import shutil, urllib.request
with open('data', 'wb') as file: shutil.copyfileobj(urllib.request.urlopen('URL/data'), file)";
const CHECK: &str = "import zlib; zlib.crc32(open('data', 'rb').read())";

pub async fn measure(bench: &Bench) -> Result<Vec<String>> {
    runs(bench).await?;
    functions(bench).await?;
    downloads(bench).await
}

async fn runs(bench: &Bench) -> Result<()> {
    let egress = Egress::new(Allowlist::new().allow("localhost:1")?);
    let (closed, open) = (bench.sandbox().build()?, bench.sandbox().egress(egress).build()?);
    tokio::try_join!(closed.warm_up(), open.warm_up())?;
    let [mut without, mut with] = <[Samples; 2]>::default();
    for _ in 0..bench.samples {
        bench.warm_run(&closed, TRIVIAL, &mut without, 1).await?;
        bench.warm_run(&open, TRIVIAL, &mut with, 1).await?;
    }
    tokio::join!(closed.shutdown(), open.shutdown());
    row("warm run with a host allowed", &with, "with none", &without);
    Ok(())
}

async fn functions(bench: &Bench) -> Result<()> {
    let sandbox = bench.sandbox().warm(0).build()?;
    let session = sandbox.session();
    let functions =
        Functions::new().with("double", async |call: Call| Ok(call.args::<(u32,)>()?.0 * 2));
    checked(session.run(Request::new(TRIVIAL))).await?;
    let [mut call, mut step] = <[Samples; 2]>::default();
    for _ in 0..bench.samples * 10 {
        let run = session.run(Request::new(ONE_CALL).functions(functions.clone())).await?;
        call.add(Duration::from_secs_f64(run.result_json().context("no answer")?.parse()?));
        step.time(checked(session.run(Request::new(TRIVIAL)))).await?;
    }
    sandbox.shutdown().await;
    row("a host function's round trip", &call, "a session step", &step);
    Ok(())
}

async fn downloads(bench: &Bench) -> Result<Vec<String>> {
    let python = std::env::var("ATLAS_TEST_PYTHON").context("run this by `cargo xtask bench`")?;
    let origin = Origin::start(&python).await;
    let (mut data, mut sum) = (vec![0; MEGABYTES << 20], flate2::Crc::new());
    fastrand::fill(&mut data);
    sum.update(&data);
    fs::write(origin.file("data"), data)?;
    let download =
        |url| json!({"code": origin.fill(&format!("{}\n{CHECK}", DOWNLOAD.replace("URL", url)))});
    let ways = [
        ("", "--jobs=1".into(), json!({"code": CHECK, "files": [origin.file("data")]})),
        ("HTTP", format!("--allow=localhost:{}", origin.http), download("$HTTP")),
        ("HTTPS", format!("--allow=localhost:{}", origin.https), download("$HTTPS")),
        (
            "HTTPS with a secret",
            format!("--secret=TOKEN@localhost:{}", origin.https),
            download("$HTTPS"),
        ),
    ];
    let (mut samples, mut peak_kib) = (<[Samples; 4]>::default(), 0);
    for _ in 0..bench.samples.div_ceil(3) {
        for ((name, flag, request), samples) in ways.iter().zip(&mut samples) {
            bench.baseline.settle(0).await?;
            let mut command = origin.atlas(&["batch", "--memory=512", "--scratch=200", flag]);
            let mut batch =
                Live::start(command.env("TOKEN", "sk-0123456789abcdef0123456789abcdef"));
            ensure!(batch.ask(&json!({"code": "42"})).await["result"] == 42);
            let result = samples.time(async { Ok(batch.ask(request).await) }).await?;
            ensure!(result["result"] == sum.sum(), "wrong answer: {result}");
            if !name.is_empty() {
                peak_kib = peak_kib.max(memory_kib(batch.child.id().context("ended")?, "VmHWM"));
            }
            drop(batch.stdin);
            batch.child.wait().await?;
        }
    }
    for ((name, ..), ours) in ways.iter().zip(&samples).skip(1) {
        row(&format!("{MEGABYTES} MB downloaded by {name}"), ours, "`--file`", &samples[0]);
    }
    Ok(vec![format!("In those downloads the host held {} MB at most.", peak_kib.div_ceil(1024))])
}
