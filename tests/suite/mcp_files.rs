//! Files into and out of `mcp`, and the analyst's whole job.

use std::{fs, os::unix::fs::symlink, path::Path};

use atlas_tests::{
    cli::{self, atlas},
    mcp::{Client, says, view},
    needs_engine, needs_variable,
};
use serde_json::{Value, json};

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
    assert!(says(&seen["notes"], r#""data/large". A reset"#) && seen["files"].is_null(), "{seen}");
    assert_eq!(client.python("x").await, json!({"status": "ok", "result": 7}));

    symlink("/etc/passwd", data.join("link")).unwrap();
    let seen = client.python("x").await;
    assert!(seen["result"] == 7 && says(&seen["notes"], "is a link"), "{seen}");
    fs::remove_file(data.join("link")).unwrap();
    client.call("reset_python", json!({})).await;
    assert_eq!(client.python(look).await["result"]["data/large"], 30 << 20);
}
