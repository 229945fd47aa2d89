//! `atlas-sandbox batch`, as a filter and as a server.

use std::time::Duration;

use atlas_tests::{
    cli::{self, Live, atlas},
    memory_kib, needs_engine,
};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::run::as_saved;

#[tokio::test]
async fn lines_are_read_however_they_were_saved() {
    needs_engine!();
    for saved in as_saved("{\"id\": \"é\", \"code\": \"1\"}\n{\"id\": 2, \"code\": \"'日'\"}\n") {
        let results =
            cli::finish(&mut atlas(&["batch", "--reuse"]), saved).await.success().json_lines();
        let answers: Vec<_> =
            results.iter().map(|result| json!([result["id"], result["result"]])).collect();
        assert_eq!(answers, [json!(["é", 1]), json!([2, "日"])]);
    }
}

#[tokio::test]
async fn a_bad_line_is_named_and_the_rest_go_on() {
    needs_engine!();
    let input = b"{\"code\": \n\n[1]\n{\"id\": 4}\n{\"code\": 5}\n\"\xe9\"\n{\"code\": \"1\", \"mem_mb\": 0}\n{}\r{}\n```\n{\"code\": \"8\"}";
    let finished = cli::finish(&mut atlas(&["batch", "-"]), input).await.success();
    let results = finished.json_lines();
    let causes = [
        "1: EOF",
        "3: it is an array",
        "4: `code` is missing",
        "5: `code` must be",
        "6: it is not UTF-8",
        "7: mem_mb",
        "8: its lines end in CR",
        "9: \"```\" is not a JSON object",
    ];
    for (result, cause) in results.iter().zip(causes) {
        assert!(
            result["error"]
                .as_str()
                .unwrap()
                .starts_with(&format!("invalid_request: line {cause}")),
            "{result}"
        );
    }
    assert_eq!((&results[2]["id"], &results[8]["result"]), (&json!(4), &json!(8)));
    assert!(finished.stderr.ends_with(": 1 ok, 8 invalid_request\n"), "{finished:?}");
}

#[tokio::test]
async fn it_serves_an_open_pipe_and_a_slow_line_holds_up_no_other() {
    needs_engine!();
    let mut server = Live::start(&mut atlas(&["batch", "--unordered", "--jobs", "2"]));
    server.send(&json!({"code": "import time; time.sleep(600)", "timeout_s": 600})).await;
    for number in 0..3 {
        assert_eq!(server.ask(&json!({"code": "INPUT", "input": number})).await["result"], number);
    }
}

#[tokio::test]
async fn sessions_that_are_closed_in_turn_never_meet_the_cap() {
    needs_engine!();
    let lines: String = (0..5)
        .flat_map(|n| {
            [
                json!({"session": n, "code": format!("x = {n}")}),
                json!({"session": n, "code": "x", "close": true}),
            ]
        })
        .map(|line| format!("{line}\n"))
        .collect();
    let mut command = atlas(&["batch", "--jobs", "4", "--max-sessions", "2"]);
    let results = cli::finish(&mut command, lines).await.success().json_lines();
    assert!(
        results
            .iter()
            .skip(1)
            .step_by(2)
            .map(|result| &result["result"])
            .eq(&[0, 1, 2, 3, 4].map(Value::from))
    );
}

#[tokio::test]
async fn memory_does_not_grow_with_the_number_of_lines() {
    needs_engine!();
    let Live { child, mut stdin, mut lines, .. } = Live::start(&mut atlas(&["batch", "--reuse"]));
    let line = format!("{}\n", json!({"code": "INPUT", "input": "x".repeat(50_000)}));
    let _writer =
        tokio::spawn(async move { while stdin.write_all(line.as_bytes()).await.is_ok() {} });
    let mut peak_after = async |count| {
        for _ in 0..count {
            assert!(lines.next_line().await.unwrap().unwrap().contains("\"ok\":true"));
        }
        memory_kib(child.id().unwrap(), "VmHWM")
    };
    // 75 MB go each way between the two looks.
    let (early, late) = (peak_after(100).await, peak_after(1500).await);
    assert!(late < early + 40 * 1024, "{early} KiB, then {late}");
}

#[tokio::test]
async fn after_a_signal_lines_are_whole_and_no_container_is_left() {
    needs_engine!();
    for (signal, code) in
        [("INT", Some(130)), ("TERM", Some(143)), ("", Some(141)), ("KILL", None), ("KILL", None)]
    {
        let mut live = Live::start(&mut atlas(&["batch"]));
        for _ in 0..100 {
            live.send(&json!({"code": "'x' * 300_000"})).await;
        }
        live.line().await;
        if signal.is_empty() {
            drop(live.lines);
        } else {
            // A result is larger than the pipe. With one byte of it read, the rest is being written.
            let mut output = live.lines.into_inner();
            let mut rest = String::from(output.read_u8().await.unwrap() as char);
            tokio::time::sleep(Duration::from_millis(fastrand::u64(0..400))).await;
            cli::signal(&live.child, signal).await;
            output.read_to_string(&mut rest).await.unwrap();
            let is_whole = |line| serde_json::from_str::<Value>(line).is_ok();
            assert!(signal == "KILL" || (rest.ends_with('\n') && rest.lines().all(is_whole)));
        }
        assert_eq!(live.child.wait().await.unwrap().code(), code);
        live.containers.gone_within(if signal == "KILL" { 5 } else { 0 }).await;
    }
}

#[tokio::test]
async fn a_line_past_the_limit_is_refused_without_being_held_and_a_long_one_is_run() {
    needs_engine!();
    let mut live = Live::start(&mut atlas(&["batch"]));
    live.send_megabytes(300).await;
    let refused = live.ask(&json!(0)).await;
    let error = refused["error"].as_str().unwrap();
    assert!(error.starts_with("input_too_large: line 1: it is 301 MB"), "{error}");
    assert!(memory_kib(live.child.id().unwrap(), "VmHWM") < 64 * 1024);

    let code = "INPUT == '0123456789' * 2_000_000";
    let answered = live.ask(&json!({"code": code, "input": "0123456789".repeat(2_000_000)})).await;
    assert_eq!(answered["result"], true, "{answered}");
}

#[tokio::test]
async fn a_line_that_cannot_be_parsed_or_held_is_answered_by_its_id() {
    needs_engine!();
    let mut live = Live::start(&mut atlas(&["batch", "--unordered"]));
    for (start, megabytes, cause) in [
        (&b"{\"input\": [NaN], \"code\": \""[..], 0, "NaN at column 12 is not JSON"),
        (b"{\"code\": \"caf\xe9", 0, "not UTF-8"),
        (b"{\"code\": \"", 257, "over the fixed limit"),
    ] {
        live.stdin.write_all(start).await.unwrap();
        live.send_megabytes(megabytes).await;
        live.stdin.write_all(b"\", \"id\": 7}\n").await.unwrap();
        let reply: Value = serde_json::from_str(&live.line().await).unwrap();
        assert!(reply["id"] == 7 && reply["error"].as_str().unwrap().contains(cause), "{reply}");
    }
}

#[tokio::test]
async fn a_full_house_is_busy_and_memory_does_not_grow_with_the_names_refused() {
    needs_engine!();
    let mut live = Live::start(&mut atlas(&["batch", "--max-sessions", "1"]));
    live.ask(&json!({"session": "held", "code": "1"})).await;
    let mut peak_after = async |names: std::ops::Range<u32>| {
        for name in names {
            assert_eq!(
                live.ask(&json!({"session": name, "code": "x = 6"})).await["status"],
                "busy"
            );
        }
        memory_kib(live.child.id().unwrap(), "VmHWM")
    };
    let (early, late) = (peak_after(0..100).await, peak_after(100..5000).await);
    assert!(late < early + 4 * 1024, "{early} KiB, then {late}");

    live.ask(&json!({"session": "held", "close": true})).await;
    let midway = live.ask(&json!({"session": 0, "code": "x * 7"})).await;
    assert_eq!(midway["note_codes"], json!(["earlier_step_refused"]));
    assert_eq!(midway["state_lost"], true);
}
