//! What reaching the host costs: a function beside a step, and a download beside `--file`.

use std::{fs, time::Duration};

use agent_tools::Allowlist;
use anyhow::{Context, Result, ensure};
use atlas_tests::{cli::Live, memory_kib, origin::Origin};
use sandbox_core::{Call, Functions, InputFile, Limits, Request};
use sandbox_egress::{Egress, Secrets};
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
const TOKEN: &str = "sk-0123456789abcdef0123456789abcdef";
const WAYS: [(&str, &str); 3] =
    [("HTTP", "$HTTP"), ("HTTPS", "$HTTPS"), ("HTTPS with a secret", "$OTHER")];
/// Every way ends with the same file in the sandbox, and none brings it back.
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
    let secret =
        Secrets::new().with("TOKEN", &format!("localhost:{}", origin.other_https), TOKEN)?;
    let hosts = [origin.http, origin.https].map(|port| format!("localhost:{port}"));
    let allowlist = Allowlist::new().allow(&hosts[0])?.allow(&hosts[1])?;
    let egress = Egress::new(allowlist).secrets(secret)?.trust(origin.authority())?;
    let limits = Limits::default().with_memory_mb(512).with_scratch_mb(200);
    let sandbox = bench.sandbox().limits(limits).egress(egress).build()?;
    let codes =
        WAYS.map(|(_, url)| origin.fill(&format!("{}\n{CHECK}", DOWNLOAD.replace("URL", url))));

    let mut samples = <[Samples; 4]>::default();
    for _ in 0..bench.samples.div_ceil(3) {
        let sent = Request::new(CHECK).files(InputFile::from_path(origin.file("data"))?);
        for (request, samples) in codes.iter().map(Request::new).chain([sent]).zip(&mut samples) {
            sandbox.warm_up().await?;
            bench.baseline.settle(1).await?;
            let run = samples
                .time(async { Ok(sandbox.run(request.file_contents(false)).await?) })
                .await?;
            ensure!(run.result::<u32>().ok() == Some(sum.sum()), "wrong answer: {run:?}");
        }
    }
    sandbox.shutdown().await;
    for ((name, _), ours) in WAYS.iter().zip(&samples) {
        row(&format!("{MEGABYTES} MB downloaded by {name}"), ours, "sent as a file", &samples[3]);
    }

    let secret = format!("--secret=TOKEN@localhost:{}", origin.other_https);
    let flags = [
        "batch",
        "--memory=512",
        "--scratch=200",
        "--allow",
        &hosts[0],
        "--allow",
        &hosts[1],
        &secret,
    ];
    let mut batch = Live::start(origin.atlas(&flags).env("TOKEN", TOKEN));
    for code in codes {
        ensure!(batch.ask(&json!({"code": code})).await["result"] == sum.sum());
    }
    let peak = memory_kib(batch.child.id().context("it ended")?, "VmHWM").div_ceil(1024);
    drop(batch.stdin);
    batch.child.wait().await?;
    Ok(vec![format!("Through those three downloads, `batch` held {peak} MB at most.")])
}
