//! Files into and out of `mcp`, and the analyst's whole job.

use std::{fs, os::unix::fs::symlink, path::Path};

use atlas_tests::{
    cli::{self, atlas},
    mcp::{Client, says, view},
    needs_engine, needs_variable,
};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

async fn start(folder: &Path, flags: &[&str]) -> Client {
    Client::start(atlas(&["mcp"]).args(flags).current_dir(folder)).await
}

async fn resources(client: &mut Client) -> Vec<Value> {
    client.ask("resources/list", json!({})).await["result"]["resources"].as_array().unwrap().clone()
}

async fn read(client: &mut Client, uri: &Value) -> Value {
    client.ask("resources/read", json!({"uri": uri})).await
}

#[tokio::test]
async fn an_analyst_hands_back_a_workbook_with_the_settings_that_are_printed() {
    let mut client = cli::peer(&needs_variable!("ATLAS_TEST_PYTHON"), "mcp_analyst.py");
    let folder = tempfile::tempdir().unwrap();
    client.arg(cli::program("atlas-sandbox")).current_dir(&folder);
    cli::finish(&mut client, "").await.success();
}

#[tokio::test]
async fn files_are_saved_and_linked_and_nothing_else_can_be_read() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().canonicalize().unwrap().join("my out");
    fs::create_dir(&out).unwrap();
    fs::write(out.join("é #1.csv"), "the user's").unwrap();
    let mut client = start(folder.path(), &["--out", "my out"]).await;
    client.python("open('é #1.csv', 'w').write('draft')").await;
    let code = "import os\nopen('é #1.csv', 'w').write('a,b')\nos.symlink('/etc/passwd', 'link')";
    let result = client.call("run_python", json!({"code": code})).await;
    assert_eq!(view(&result)["saved"], json!([out.join("é #1-2.csv")]));
    assert_eq!(fs::read_dir(&out).unwrap().count(), 2);
    assert_eq!(fs::read(out.join("é #1.csv")).unwrap(), b"the user's");

    let link = &result["content"][1];
    assert_eq!([&link["type"], &link["mimeType"]], ["resource_link", "text/csv"]);
    client.call("reset_python", json!({})).await;
    assert_eq!(resources(&mut client).await[0]["uri"], link["uri"]);
    assert_eq!(read(&mut client, &link["uri"]).await["result"]["contents"][0]["text"], "a,b");
    let users = link["uri"].as_str().unwrap().replace("-2.csv", ".csv");
    for uri in [&users, "file:///etc/passwd", "sandbox://files/link", ""] {
        assert!(says(&read(&mut client, &json!(uri)).await["error"], "no call has made"), "{uri}");
    }

    fs::remove_dir_all(&out).unwrap();
    let unsaved = client.python("open('late', 'w').write('kept')").await;
    assert!(says(&unsaved["notes"], "has not received: 1") && unsaved["saved"].is_null());
    assert_eq!(resources(&mut client).await[0]["uri"], "sandbox://files/late");
}

#[tokio::test]
async fn without_a_folder_each_sessions_files_are_resources_while_it_has_them() {
    needs_engine!();
    let mut client = start(Path::new("/"), &[]).await;
    for (session, byte) in [("a b", 255), ("", 254)] {
        let code = format!("open('x.bin', 'wb').write(bytes([{byte}]))");
        client.call("run_python", json!({"code": code, "session": session})).await;
    }
    let listed = resources(&mut client).await;
    for (resource, base64) in listed.iter().zip(["/g==", "/w=="]) {
        assert_eq!(
            read(&mut client, &resource["uri"]).await["result"]["contents"][0]["blob"],
            base64
        );
    }
    client.call("reset_python", json!({})).await;
    assert!(says(&read(&mut client, &listed[0]["uri"]).await["error"], "reset"));
    assert_eq!(resources(&mut client).await, listed[1..]);
}

#[tokio::test]
async fn files_that_are_added_to_a_folder_arrive_at_the_next_call() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    fs::create_dir(&data).unwrap();
    fs::write(data.join("a"), "1").unwrap();
    let mut client = start(folder.path(), &["--file", "data", "--out", "data/[out] *"]).await;
    let look = "import glob\n{name: len(open(name).read()) for name in glob.glob('data/*')}";
    client.python("open('made', 'w').write('x')\nopen('data/a', 'w').write('edited')\nx = 7").await;
    assert_eq!(client.python(look).await, json!({"status": "ok", "result": {"data/a": 6}}));

    fs::write(data.join("a"), "22").unwrap();
    fs::write(data.join("ข้อมูล"), "333").unwrap();
    fs::write(data.join("large"), vec![b'x'; 30 << 20]).unwrap();
    let seen = client.python(look).await;
    assert_eq!(seen["result"], json!({"data/a": 2, "data/ข้อมูล": 3}));
    assert!(says(&seen["notes"], r#"since the last step: "data/a", "data/ข้อมูล"."#), "{seen}");
    assert!(says(&seen["notes"], "A reset starts with them") && seen["files"].is_null(), "{seen}");
    assert_eq!(client.python("x").await, json!({"status": "ok", "result": 7}));

    // No start could have these, and none is kept from starting by them.
    symlink("/etc/passwd", data.join("link")).unwrap();
    fs::write(data.join("Icon\r"), "").unwrap();
    fs::File::create(data.join("huge")).unwrap().set_len(300 << 20).unwrap();
    fs::write(data.join("~$book.xlsx"), "").unwrap();
    fs::write(data.join("b"), "4444").unwrap();
    for large in [Value::Null, json!(30 << 20)] {
        let seen = client.python(look).await;
        assert_eq!([&seen["result"]["data/b"], &seen["result"]["data/large"]], [&json!(4), &large]);
        for phrase in ["link is a link", "Icon", "data/huge is 300 MB"] {
            assert!(says(&seen["notes"], phrase), "{seen}");
        }
        assert!(!says(&seen, "reset") && !says(&seen, "book"), "{seen}");
        assert_eq!(client.python("1").await, json!({"status": "ok", "result": 1}));
        client.call("reset_python", json!({})).await;
    }
}

#[tokio::test]
async fn a_file_that_is_being_rewritten_never_costs_the_session() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("export.csv");
    fs::write(&file, "").unwrap();
    let mut client = start(folder.path(), &["--file", "export.csv", "--scratch", "64"]).await;
    client.python("x = 41").await;
    let _writer = AbortOnDropHandle::new(tokio::spawn(async move {
        while tokio::fs::write(&file, vec![b'x'; 8 << 20]).await.is_ok() {}
    }));
    for _ in 0..40 {
        assert_eq!(client.python("x + 1").await["result"], 42);
    }
}

#[tokio::test]
async fn a_saved_file_is_not_sent_back_over_the_one_that_is_open() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("data")).unwrap();
    fs::write(folder.path().join("data/a"), "").unwrap();
    let mut client = start(folder.path(), &["--file", "data", "--out", "."]).await;
    client.python("log = open('data/log', 'w')\nlog.write('1')").await;
    assert!(client.python("log.write('2')\nlog.close()").await["notes"].is_null());
    assert_eq!(fs::read(folder.path().join("data/log")).unwrap(), b"12");
}

#[tokio::test]
async fn the_files_of_a_cancelled_call_are_saved_at_the_next() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    let mut client = start(folder.path(), &["--out", ".", "--timeout", "600"]).await;
    client.tools().await;
    let code = "with open('report', 'w') as file: file.write('done')\nimport time\ntime.sleep(600)";
    let params =
        json!({"name": "run_python", "arguments": {"code": code}, "_meta": {"progressToken": 1}});
    client
        .live
        .send(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
        .await;
    client.wait_for(|message| message["method"] == "notifications/progress").await;
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    client.live.send(&cancel).await;
    assert!(says(&client.python("1").await["notes"], "cancelled"));
    assert_eq!(fs::read(folder.path().join("report")).unwrap(), b"done");
}
