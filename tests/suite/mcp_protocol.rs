//! `mcp` as a server: its start, its progress, broken requests, and its settings for a client.

use std::{fs, os::unix::fs::MetadataExt};

use atlas_tests::{
    cli::{self, atlas},
    engine::name_of,
    mcp::{Client, says, text, view},
    needs_engine,
    proxy::Proxy,
};
use sandbox_core::Image;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

fn signatures(tools: &[Value]) -> Vec<[&Value; 2]> {
    tools.iter().map(|tool| [&tool["name"], &tool["inputSchema"]]).collect()
}

fn is_news_of_tools(message: &Value) -> bool {
    message["method"] == "notifications/tools/list_changed"
}

#[tokio::test]
async fn it_lists_its_tools_while_the_engine_is_down_and_works_once_that_is_back() {
    needs_engine!();
    for flags in [&[][..], &["--workspace", "--browser", "--allow", "127.0.0.1:9"]] {
        let proxy = Proxy::start().await;
        proxy.set_away(true);
        let mut command = atlas(&["mcp"]);
        let mut client = Client::start(command.args(flags).env("DOCKER_HOST", proxy.host())).await;
        let outline = client.tools().await;
        let refused = client.call("run_python", json!({"code": "1"})).await;
        assert!(refused["isError"] == true && text(&refused).contains("Docker"), "{refused}");

        proxy.set_away(false);
        let first = client.call("run_python", json!({"code": "1"})).await;
        assert_eq!(view(&first)["result"], 1);
        assert!(says(&first["content"][1], "with the standard library"), "{first}");
        let second = client.call("run_python", json!({"code": "2"})).await;
        assert_eq!(second["content"].as_array().unwrap().len(), 1);
        client.wait_for(is_news_of_tools).await;
        assert_eq!(signatures(&outline), signatures(&client.tools().await));
    }
}

#[tokio::test]
async fn it_lists_its_tools_while_the_image_is_built_and_a_call_is_told() {
    needs_engine!();
    // The image seems to be missing, and another process seems to be building it.
    let (proxy, image) = (Proxy::start().await, name_of(Image::python()).await);
    proxy.alias_image(&image, "atlas-test/none");
    let folder = tempfile::tempdir().unwrap();
    let user = folder.path().metadata().unwrap().uid();
    let lock =
        fs::File::create(folder.path().join(format!("atlas-sandbox-build-{user}.lock"))).unwrap();
    lock.lock().unwrap();

    let mut command = atlas(&["mcp"]);
    command.env("DOCKER_HOST", proxy.host()).env("TMPDIR", folder.path());
    let mut client = Client::start(&mut command).await;
    assert_eq!(client.tools().await[0]["name"], "run_python");
    let waiting = client.call("run_python", json!({"code": "1"})).await;
    assert!(waiting["isError"] == true && text(&waiting).contains("being built"), "{waiting}");
    proxy.alias_image(&image, &image);
    drop(lock);
    client.wait_for(is_news_of_tools).await;
    assert_eq!(client.python("1").await["result"], 1);
}

#[tokio::test]
async fn a_wrong_setting_is_not_hidden_behind_an_outline() {
    needs_engine!();
    let mut client = Client::start(&mut atlas(&["mcp", "--image", "atlas-test/none"])).await;
    assert!(says(&client.ask("tools/list", json!({})).await["error"], "atlas-test/none"));
    cli::run(&["mcp", "--file", "none.csv"]).await.refused(2, &["none.csv", "--file"]).await;
}

#[tokio::test]
async fn a_long_call_sends_progress_if_it_is_asked_to() {
    needs_engine!();
    let mut client = Client::start(&mut atlas(&["mcp", "--timeout", "60"])).await;
    let arguments = json!({"code": "import time; time.sleep(11)"});
    let call =
        json!({"name": "run_python", "arguments": arguments, "_meta": {"progressToken": "t"}});
    client.ask("tools/call", call).await;
    let sent: Vec<_> = client.others.iter().map(|message| &message["params"]).collect();
    assert!(
        sent.len() >= 2 && sent.iter().all(|params| params["progressToken"] == "t"),
        "{sent:?}"
    );
    assert!(sent.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));
}

#[tokio::test]
async fn every_request_is_answered_and_the_server_goes_on() {
    needs_engine!();
    let mut client = Client::start(&mut atlas(&["mcp"])).await;
    let call = r#""jsonrpc":"2.0","method":"tools/call","params":"#;
    for (id, rest, code) in [
        (1, format!(r#"{call}{{"name":"run_python","arguments":{{"code":"\ud83d"}}}}}}"#), -32700),
        (2, call.to_owned(), -32700),
        (3, format!(r#"{call}{{"name":"run_python","arguments":"1"}}}}"#), -32602),
        (4, format!("{call}{{}}}}"), -32602),
        (5, format!("{call}7}}"), -32600),
        (6, r#""jsonrpc":"2.0","method":"tools/fly"}"#.to_owned(), -32601),
    ] {
        client.live.stdin.write_all(format!("{{\"id\":{id},{rest}\n").as_bytes()).await.unwrap();
        let reply = client.wait_for(|message| message["id"] == id).await;
        assert_eq!(reply["error"]["code"], code, "{reply}");
    }
    assert_eq!(client.python("1").await["result"], 1);
}

#[tokio::test]
async fn the_printed_settings_need_nothing_from_the_shell_and_hold_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let whole = |name: &str| folder.path().canonicalize().unwrap().join(name);
    fs::write(whole("a.csv"), "").unwrap();
    let print = async |flags: &[&str]| {
        let mut command = atlas(&["mcp", "--print-config"]);
        command.args(flags).current_dir(&folder).env_clear();
        command.env("DOCKER_HOST", "unix:///none").env("PASSWORD", "correct horse");
        cli::finish(&mut command, "").await
    };
    let server = |printed: &cli::Finished| printed.json()["mcpServers"]["atlas-sandbox"].take();

    let printed = print(&["--file", "a.csv", "--exclude=-x", "--memory", "999"]).await.success();
    let args = json!([
        "mcp",
        "--file",
        whole("a.csv"),
        "--exclude=-x",
        "--image",
        "analysis",
        "--timeout",
        "50",
        "--memory",
        "999",
        "--scratch",
        "512"
    ]);
    let command = cli::program("atlas-sandbox").canonicalize().unwrap();
    let env = json!({"DOCKER_HOST": "unix:///none"});
    assert_eq!(server(&printed), json!({"command": command, "args": args, "env": env}));

    let printed = print(&["--browser", "--secret", "PASSWORD@a.test"]).await.success();
    assert_eq!(
        server(&printed)["args"],
        json!(["mcp", "--browser", "--secret", "PASSWORD@a.test"])
    );
    assert!(printed.stderr.contains("add PASSWORD") && !format!("{printed:?}").contains("horse"));
    let refused = print(&["--file", "b.csv"]).await;
    assert!(refused.code == Some(2) && refused.stderr.contains("b.csv"), "{refused:?}");
}
