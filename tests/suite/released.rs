//! What the last release printed must still be there: help, results, MCP tools and transcripts.
//!
//! The records are in `tests/released`. `cargo xtask record-release` writes them anew.

use std::{collections::BTreeSet, env, fs};

use atlas_tests::{
    cli::{self, Live, atlas},
    model::{Script, call, message, ok, response},
    needs_engine, path,
    web::{Site, Tripwire},
};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

/// Fields whose values differ from run to run, or are wording. Only their types are promised.
const FREE_VALUES: [&str; 15] = [
    "at",
    "base64",
    "cause",
    "cpu_s",
    "description",
    "duration_s",
    "error",
    "notes",
    "peak_memory_bytes",
    "reason",
    "seconds",
    "stderr",
    "summary",
    "text",
    "traceback",
];

fn released(name: &str, now: &str) -> String {
    let file = path("tests/released").join(name);
    if env::var_os("ATLAS_RECORD_RELEASE").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, now).unwrap();
    }
    fs::read_to_string(file).unwrap()
}

/// Names each place at which a reader of `old` would be let down by `new`. Fields may be added.
fn json_breaks(at: &str, old: &Value, new: Option<&Value>) -> Vec<String> {
    let Some(new) = new else { return vec![format!("{at} is gone")] };
    let is_free = FREE_VALUES.contains(&at.rsplit('/').next().unwrap());
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old
            .iter()
            .flat_map(|(name, value)| json_breaks(&format!("{at}/{name}"), value, new.get(name)))
            .collect(),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).flat_map(|(old, new)| json_breaks(at, old, Some(new))).collect()
        }
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) if is_free => {
            Vec::new()
        }
        _ if old == new => Vec::new(),
        _ => vec![format!("{at} was {old}, and is {new}")],
    }
}

fn json_lines(text: &str) -> Value {
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

fn assert_json_is_kept(name: &str, now: &str) {
    let breaks = json_breaks(name, &json_lines(&released(name, now)), Some(&json_lines(now)));
    assert!(breaks.is_empty(), "{breaks:#?}");
}

/// What a script can rely on in a help text: the usage, and each name with its default and values.
fn help_promises(help: &str) -> BTreeSet<String> {
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in help.lines() {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if line.starts_with("Usage:") {
            entries.push((line.replace(" [OPTIONS]", ""), String::new()));
        } else if indent == 2 || (indent == 6 && text.starts_with("--")) {
            let (name, about) = text.split_once("  ").unwrap_or((text, ""));
            entries.push((name.into(), about.into()));
        } else if let Some((_, about)) = entries.last_mut().filter(|_| indent > 0) {
            *about += &format!(" {text}");
        }
    }
    let mut promises = BTreeSet::new();
    for (name, about) in entries {
        for label in ["[default: ", "[env: ", "[possible values: "] {
            let values = about.split_once(label).and_then(|(_, rest)| rest.split_once(']'));
            for value in values.iter().flat_map(|(values, _)| values.split(", ")) {
                promises.insert(format!("{name} {label}{value}]"));
            }
        }
        let listed = about.split_once("Possible values:").map_or("", |(_, list)| list);
        for (value, _) in listed.split(" - ").filter_map(|item| item.split_once(':')) {
            promises.insert(format!("{name} [possible values: {value}]"));
        }
        promises.insert(name);
    }
    promises
}

fn help_breaks(old: &str, new: &str) -> Vec<String> {
    help_promises(old).difference(&help_promises(new)).cloned().collect()
}

#[tokio::test]
async fn every_command_and_flag_is_kept() {
    let overview = released("help/atlas-sandbox.txt", &cli::run(&["--help"]).await.stdout);
    let listed = overview.lines().skip_while(|&line| line != "Commands:").skip(1);
    let commands: Vec<_> = listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|&name| !matches!(name, "" | "help"))
        .collect();
    assert!(commands.contains(&"run"), "{commands:?}");
    assert_eq!(help_breaks(&overview, &cli::run(&["--help"]).await.stdout), [""; 0]);
    for command in commands {
        let now = cli::run(&[command, "--help"]).await.success().stdout;
        let mut breaks = help_breaks(&released(&format!("help/{command}.txt"), &now), &now);
        // It is 600 s. A longer wait lets down no script: a response that came in time still does.
        breaks.retain(|it| it != "--model-timeout <SECONDS> [default: 300]");
        assert_eq!(breaks, [""; 0]);
    }
}

#[tokio::test]
async fn the_results_json_is_kept() {
    needs_engine!();
    let requests = fs::read(path("tests/released/requests.jsonl")).unwrap();
    let mut command = atlas(&["batch", "--image", "data", "--jobs", "1", "--timeout", "60"]);
    let mut results = cli::finish(&mut command, requests).await.success().stdout;
    results += &cli::run(&["run", "--json", "-c", "6 * 7"]).await.success().stdout;
    let mut lines = String::new();
    for mut result in json_lines(&results).as_array().unwrap().clone() {
        // Whether a timeout has this note depends on the tests that run beside it.
        if result["note_codes"] == serde_json::json!(["starved"]) {
            (result["notes"], result["note_codes"]) = (Value::Array(vec![]), Value::Array(vec![]));
        }
        lines += &format!("{result}\n");
    }
    assert_json_is_kept("results.jsonl", &lines);
}

#[tokio::test]
async fn the_mcp_tools_are_kept() {
    needs_engine!();
    let mut mcp = Live::start(&mut atlas(&["mcp"]));
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "", "version": ""}});
    let request = |method: &str, params: Value| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    mcp.ask(&request("initialize", client)).await;
    mcp.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
    let listed = mcp.ask(&request("tools/list", json!({}))).await;
    let mut lines = String::new();
    for name in ["run_python", "reset_python"] {
        let mut tools = listed["result"]["tools"].as_array().unwrap().iter();
        lines += &format!("{}\n", tools.find(|tool| tool["name"] == name).unwrap());
    }
    for code in ["print(1)\nopen('a', 'w').close()\n[2]", "1 / 0"] {
        let call = json!({"name": "run_python", "arguments": {"code": code}});
        let mut result = mcp.ask(&request("tools/call", call)).await["result"].take();
        result["content"][0]["text"] = json_lines(result["content"][0]["text"].as_str().unwrap());
        lines += &format!("{result}\n");
    }
    assert_json_is_kept("mcp.jsonl", &lines);
}

#[tokio::test]
async fn a_version_1_transcript_is_kept_and_can_be_added_to() {
    needs_engine!();
    let (site, other) = (Site::new().await, Tripwire::new().await);
    let start = site.page("/", "<button style='padding: 50px'>Go</button>").await;
    let click = json!({"type": "click", "x": 20, "y": 20, "button": "left"});
    let clicks = json!([{"type": "computer_call", "call_id": "1", "actions": [click]}]);
    let opens = json!([call("open_url", json!({"url": format!("http://{}/", other.address())}))]);
    let computer = Script::playing([clicks, json!([message("Done.")])]).await;
    let browse = Script::new(move |number, _| match number {
        0 => ResponseTemplate::new(503),
        1 => ok(&response(number, opens.clone())),
        _ => ResponseTemplate::new(401),
    })
    .await;

    let stored = fs::read_to_string(path("tests/released/transcript.jsonl")).unwrap_or_default();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &stored).unwrap();
    for (name, script) in [("computer", computer), ("browse", browse)] {
        let mut command = atlas(&[name, "Go.", "--url", start.as_str(), "--approve", "all"]);
        cli::finish(script.serve(&mut command).arg("--transcript").arg(file.path()), "").await;
    }
    let whole = fs::read_to_string(&file).unwrap();
    let added = whole.strip_prefix(&stored).expect("the stored lines are untouched");
    let added = added.replace(&site.0.address().to_string(), "SITE");
    assert_json_is_kept("transcript.jsonl", &added.replace(&other.address(), "OTHER"));
}

#[test]
fn a_break_in_a_help_text_is_found_and_an_addition_is_not_one() {
    let help = fs::read_to_string(path("tests/released/help/computer.txt")).unwrap();
    for (old, new) in [
        ("--no-store", "--forget"),
        ("--allow <HOST[:PORT]>", "--allow"),
        ("[default: 20]", "[default: 30]"),
        ("- deny:", "- none:"),
        ("--url <URL> <TASK>", "--url <URL> --key <KEY> <TASK>"),
    ] {
        assert!(!help_breaks(&help, &help.replace(old, new)).is_empty(), "{old}");
    }
    let added = help.replace("      --no-store", "      --new\n          Is new\n      --no-store");
    assert_eq!(help_breaks(&help, &added), [""; 0]);
}

#[test]
fn a_break_in_json_is_found_and_an_addition_is_not_one() {
    for (name, old, new) in [
        ("results.jsonl", "\"has_result\"", "\"answered\""),
        ("results.jsonl", "\"timeout\"", "\"time_limit\""),
        ("results.jsonl", "\"error\":null", "\"error\":\"\""),
        ("mcp.jsonl", "\"reset_python\"", "\"reset\""),
        ("mcp.jsonl", "[\"code\"]", "[\"code\",\"mode\"]"),
        ("transcript.jsonl", "\"version\":1", "\"version\":2"),
        ("transcript.jsonl", "\"approved\":true", "\"approved\":\"yes\""),
    ] {
        let text = fs::read_to_string(path("tests/released").join(name)).unwrap();
        let breaks = |new: String| json_breaks(name, &json_lines(&text), Some(&json_lines(&new)));
        assert!(!breaks(text.replace(old, new)).is_empty(), "{name}: {old}");
        assert_eq!(breaks(text.replace("}\n", ",\"added\":1}\n")), [""; 0]);
    }
}
