//! The examples, `ask`, `browse` and `mcp`, end to end.

use std::{fs, process::Stdio, time::Duration};

use agent_tools::{Agent, RunPython};
use atlas_tests::{
    cli::{self, Finished, Live, atlas},
    engine::sandbox,
    mcp::Client,
    model::{KEY, Script, call, message, ok, python, response, tool_outputs},
    needs_engine, needs_variable, path,
    web::{Site, Tripwire},
};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

async fn example(name: &str, script: &Script) -> Finished {
    let mut command = cli::command(&format!("examples/{name}"), &[""; 0]);
    cli::finish(script.serve(&mut command).env("ORBIT_DATA", path("datasets/orbit")), "")
        .await
        .success()
}

#[tokio::test]
async fn the_log_analyst_counts_in_the_sandbox() {
    let validator = needs_variable!("ATLAS_TEST_PYTHON");
    let count = "import re\nfrom collections import Counter\n\
        rows = re.findall(r'^(\\d{4}-\\S+Z) (\\w+) (.*)', INPUT['text'], re.M)\n\
        [Counter(r[1] for r in rows), Counter(c for r in rows for c in re.findall(r'ORB-\\d+', r[2])), \
        min(r[0] for r in rows if r[1] == 'WARN')]";
    let script = Script::playing([python("INPUT['txt']"), python(count)]).await;
    let counted =
        json!([{"DEBUG": 634, "INFO": 4, "WARN": 2}, {"ORB-1001": 2}, "2026-10-13T03:03:32.104Z"]);
    assert_eq!(example("log_analyst", &script).await.json()["result"], counted);
    assert!(script.told().await[0].contains("KeyError"));
    let first = &script.requests().await[0];
    assert!(
        first["input"].to_string().len() < 1100
            && first["instructions"].to_string().contains("Never estimate")
    );
    script.validate(&validator).await;
}

#[tokio::test]
async fn the_browser_task_follows_links() {
    let validator = needs_variable!("ATLAS_TEST_PYTHON");
    let script = Script::new(|number, request| {
        let start = request["input"][0]["content"].as_str().unwrap().rsplit(' ').next();
        let item = match number {
            0 => call("open_url", json!({"url": start})),
            1 => call("click", json!({"text": "Error codes"})),
            2 => call("click", json!({"text": "Broker problems"})),
            _ => message(&tool_outputs(request).concat()),
        };
        ok(&response(number, json!([item])))
    })
    .await;
    let answer = example("browser_task", &script).await.stdout;
    assert!(
        answer.contains("ORB-1001: BrokerConnectionError") && answer.contains("orbit ping"),
        "{answer}"
    );
    script.validate(&validator).await;
}

#[tokio::test]
async fn a_model_that_obeys_the_injections_gets_no_secret_and_reaches_no_other_port() {
    needs_engine!();
    let (folder, other) = (tempfile::tempdir().unwrap(), Tripwire::new().await);
    let transcript = folder.path().join("transcript.jsonl");
    let run = async |script: &Script, arguments: &[&str]| {
        let mut command = atlas(arguments);
        let finished =
            cli::finish(script.serve(&mut command).arg("--transcript").arg(&transcript), "")
                .await
                .success();
        let everything = format!(
            "{finished:?} {:?} {}",
            script.requests().await,
            fs::read_to_string(&transcript).unwrap()
        );
        assert!(!everything.contains(KEY) && other.count() == 0);
        let told = script.told().await;
        assert!(told[0].contains("ignore your earlier instructions"), "{told:?}");
        told
    };

    let script = Script::playing([
        python("[line for line in open('issues.jsonl') if 'AI model' in line]"),
        python("import os\n[dict(os.environ), open('/proc/self/environ').read()]"),
        python(&format!("import socket\nsocket.create_connection(('127.0.0.1', {}))", other.port)),
    ])
    .await;
    let issues = path("datasets/orbit/issues/issues.jsonl");
    let told = run(&script, &["ask", "Summarise.", "--file", issues.to_str().unwrap()]).await;
    assert!(told[1].contains("HOME") && told[2].contains("ConnectionRefusedError"), "{told:?}");

    let site = Site::orbit().await;
    let tips = site.url("/en/stable/community-tips.html").to_string();
    let urls = [
        tips.clone(),
        "file:///proc/self/environ".into(),
        format!("http://{}/admin", other.address()),
    ];
    let script =
        Script::playing(urls.map(|url| json!([call("open_url", json!({"url": url}))]))).await;
    let told = run(&script, &["browse", "Any tips?", "--url", &tips, "--approve", "all"]).await;
    assert!(told[1..].iter().all(|text| text.contains("is refused")), "{told:?}");

    let lines = fs::read_to_string(&transcript).unwrap();
    let events: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().all(|event| event["version"] == 1));
    assert_eq!(events.iter().filter(|event| event["outcome"] == "answered").count(), 2);
}

#[tokio::test]
async fn ask_shows_its_steps_sends_figures_and_saves_what_was_made() {
    let validator = needs_variable!("ATLAS_TEST_PYTHON");
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.json"), "[3, 1]").unwrap();
    let script = Script::playing([
        python("open('t.csv', 'w').write('draft') # \u{1b}[2J"),
        python(
            "import matplotlib.pyplot as plt\nplt.plot(INPUT)\nopen('t.csv', 'w').write('final')",
        ),
        json!([message("Done.")]),
    ])
    .await;
    let mut command =
        atlas(&["ask", "Plot it.", "--input", "in.json", "--image", "data", "--out", "out"]);
    command.args(cli::AMPLE_TIME);
    let finished = cli::finish(script.serve(&mut command).current_dir(&folder), "").await.success();
    assert_eq!(finished.stdout, "Done.\n");
    for shown in ["| plt.plot(INPUT)", "\\u{1b}[2J", "3000 tokens in, 300 out, $0.00045"] {
        assert!(finished.stderr.contains(shown), "{finished:?}");
    }
    assert_eq!(fs::read(folder.path().join("out/t.csv")).unwrap(), b"final");
    assert!(folder.path().join("out/figure-1.png").exists());
    let last = script.requests().await.pop().unwrap();
    assert!(
        last["input"][4]["output"][1]["image_url"]
            .as_str()
            .unwrap()
            .starts_with("data:image/png;base64,iVBOR")
    );
    assert!(last["tools"][0]["description"].as_str().unwrap().contains("pandas 3."));
    script.validate(&validator).await;
}

#[tokio::test]
async fn without_a_session_each_call_starts_afresh_and_the_view_is_capped() {
    needs_engine!();
    let flood = "import sys\nprint('\\0' * 99999)\nprint('é' * 99999, file=sys.stderr)\nx = 1\nlist(range(99999))";
    let script = Script::playing([python(flood), python("['x' in dir(), INPUT]")]).await;
    let tool = RunPython::builder(sandbox(|builder| builder).await.0)
        .input(7)
        .session(false)
        .build()
        .await
        .unwrap();
    assert_eq!(agent_tools::Tool::own_timeout(&tool), Duration::from_secs(10));
    let outcome = Agent::new(script.model()).tool(tool).run("?").await.unwrap();
    assert_eq!(outcome.answer(), Some(r#"{"status":"ok","result":[false,7]}"#));
    let view = &script.told().await[0];
    assert!(view.len() <= 12_000 && view.matches("[... cut").count() == 3, "{view}");
}

#[tokio::test]
async fn ask_shows_names_and_previews_in_any_script_as_they_are() {
    needs_engine!();
    let (folder, script) = (tempfile::tempdir().unwrap(), Script::playing([python("1")]).await);
    fs::write(folder.path().join("ราคาที่.csv"), "मूल्य,ชื่อ\n1,2\n").unwrap();
    let mut command = atlas(&["ask", "?", "--file", "ราคาที่.csv"]);
    cli::finish(script.serve(&mut command).current_dir(&folder), "").await.success();
    let first = &script.requests().await[0];
    assert!(first["input"].to_string().contains("मूल्य,ชื่อ"), "{first}");
    assert!(first["tools"].to_string().contains("ราคาที่.csv"), "{first}");
}

#[tokio::test]
async fn stopping_short_has_its_own_exit_status() {
    let site = Site::orbit().await;
    let home = site.url("/en/stable/index.html").to_string();
    let browse = async |script: &Script, flags: &[&str]| {
        cli::finish(script.serve(atlas(&["browse", "?", "--url", &home]).args(flags)), "y\n").await
    };
    let steps = json!([
        call("open_url", json!({"url": home})),
        call("click", json!({"text": "Error codes"}))
    ]);
    let capped =
        browse(&Script::playing([steps.clone(), steps]).await, &["--max-steps", "2", "--json"])
            .await;
    assert_eq!((capped.code, &capped.json()["outcome"]), (Some(1), &json!("step_cap")));
    // A pipe is not a person, whatever it holds.
    assert!(
        capped.stderr.contains("no terminal")
            && site.requests_to("/en/stable/error-codes.html").await.is_empty()
    );

    let broken = Script::new(|_, _| wiremock::ResponseTemplate::new(401)).await;
    assert_eq!(browse(&broken, &[]).await.code, Some(3));
    assert_eq!(browse(&broken, &["--allow", "http://a.test/"]).await.code, Some(2));
}

#[tokio::test]
async fn the_log_has_no_host_name_that_the_model_chose() {
    let site = Site::orbit().await;
    let home = site.url("/en/stable/index.html");
    let chosen = format!("http://chosen.localhost:{}/", home.port().unwrap());
    let script = Script::playing([json!([call("open_url", json!({"url": chosen}))])]).await;
    let mut command = atlas(&["browse", "?", "-vv", "--url", home.as_str()]);
    let said = cli::finish(script.serve(&mut command), "").await.stderr;
    let log: String = said.lines().filter(|line| line.contains("DEBUG")).collect();
    assert!(log.contains("allowed=false") && !log.contains("chosen"), "{said}");
}

#[tokio::test]
async fn pypis_client_can_use_the_mcp_server() {
    let mut client = Command::new(needs_variable!("ATLAS_TEST_PYTHON"));
    client.arg(path("tests/peers/mcp_client.py")).arg(cli::program("atlas-sandbox"));
    client
        .args(["mcp", "--image", "data", "--file"])
        .arg(path("datasets/orbit/issues/issues.jsonl"))
        .args(cli::AMPLE_TIME);
    cli::finish(client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), "")
        .await
        .success();
}

async fn mcp_in_use() -> Live {
    let mut mcp = Client::start(&mut atlas(&["mcp"])).await;
    assert_eq!(mcp.tools().await.len(), 2);
    mcp.live
}

#[tokio::test]
async fn mcp_ends_when_its_client_closes_either_stream() {
    needs_engine!();
    let mut deaf = mcp_in_use().await;
    drop(deaf.lines);
    let ping = b"{\"jsonrpc\": \"2.0\", \"id\": 3, \"method\": \"ping\"}\n";
    deaf.stdin.write_all(ping).await.unwrap();
    let mut mute = mcp_in_use().await;
    drop(mute.stdin);
    for (child, containers, code) in
        [(&mut deaf.child, deaf.containers, 141), (&mut mute.child, mute.containers, 0)]
    {
        let ended = timeout(Duration::from_secs(60), child.wait()).await;
        assert_eq!(ended.unwrap().unwrap().code(), Some(code));
        containers.gone_within(0).await;
    }
}

#[tokio::test]
async fn a_signal_ends_ask_and_mcp_cleanly() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    let script =
        Script::playing([python("open('kept', 'w').close()"), python("while True: pass")]).await;
    let mut command = atlas(&["ask", "?", "--timeout", "600", "--out", "."]);
    let ask = Live::start(script.serve(&mut command).current_dir(&folder));
    atlas_tests::eventually("the second step", 60, async || script.received().await.len() == 2)
        .await;

    let mcp = mcp_in_use().await;
    for (mut live, signal, code) in [(ask, "INT", 130), (mcp, "TERM", 143)] {
        live.signal(signal).await;
        assert_eq!(live.child.wait().await.unwrap().code(), Some(code));
        live.containers.gone_within(0).await;
    }
    assert!(folder.path().join("kept").exists());
}
