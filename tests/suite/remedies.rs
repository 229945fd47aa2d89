//! Each door gives advice that its own reader can follow, and errors keep their causes.

use std::{error::Error as _, io};

use agent_tools::{Agent, RunPython};
use atlas_tests::{
    cli::{self, atlas},
    engine::sandbox,
    model::{Script, call, ok, python, response},
    needs_engine,
    web::{Site, Tripwire},
};
use sandbox_core::{InputFile, Request, Setting};
use sandbox_docker::Docker;
use serde_json::json;
use wiremock::ResponseTemplate;

const AT_LIMITS: [&str; 5] = [
    "import absent",
    "input()",
    "raise MemoryError",
    "open('a', 'wb').write(bytes(20 << 20))",
    "import threading, time\nwhile True: threading.Thread(target=time.sleep, args=[1]).start()",
];

#[tokio::test]
async fn batch_names_flags_and_fields() {
    needs_engine!();
    let big = "x".repeat(20 << 20);
    let cases = [
        (
            json!({"code": AT_LIMITS[0]}),
            "Packages come with the image (--image data has pandas), and your own modules with --file.",
        ),
        (
            json!({"code": AT_LIMITS[1]}),
            "Standard input has no more to read. Pass it with --stdin (stdin).",
        ),
        (
            json!({"code": AT_LIMITS[2]}),
            "Memory is limited to 256 MB. --memory (mem_mb) raises that.",
        ),
        (json!({"code": AT_LIMITS[3]}), "may be incomplete. --scratch (scratch_mb) raises that."),
        (json!({"code": AT_LIMITS[4]}), "and threads was reached. --pids raises that."),
        (
            json!({"code": "", "timeout_s": 0}),
            "timeout_s (--timeout) is 0; give a value from 0.001 to 86400 seconds",
        ),
        (json!({"code": "", "mem_mb": 1}), "mem_mb (--memory) is 1; give"),
        (
            json!({"code": "", "mem_mb": 1 << 20}),
            "mem_mb (--memory) is 1048576; the engine has only",
        ),
        (json!({"code": "", "scratch_mb": 0}), "scratch_mb (--scratch) is 0; give"),
        (json!({"code": "", "max_output_chars": 0}), "max_output_chars (--max-output) is 0; give"),
        (
            json!({"code": "", "stdin": big, "mem_mb": 32}),
            "limit of 32 MB; raise it with --memory 128 (mem_mb)",
        ),
        (
            json!({"code": "", "files": {"a": "", "a/b": ""}}),
            "; rename one, or pass its folder to --file",
        ),
        (json!({"code": "", "session": "a"}), "\"ok\":true"),
        (
            json!({"code": "", "session": "a", "files": {"a": big}}),
            "; start with a larger --scratch (scratch_mb), or send it in the first step",
        ),
        (
            json!({"code": "", "session": "b"}),
            "1 sessions are open; close one, or raise --max-sessions",
        ),
    ];
    let lines: String = cases.iter().map(|(line, _)| format!("{line}\n")).collect();
    let mut command = atlas(&["batch", "--jobs", "1", "--max-sessions", "1"]);
    let results = cli::finish(&mut command, lines).await.success().stdout;
    assert_eq!(results.lines().count(), cases.len());
    for (result, (_, phrase)) in results.lines().zip(cases) {
        assert!(result.contains(phrase), "{phrase}: {result}");
    }
    for (flag, subject) in [
        ("--jobs", "error: the concurrency (--jobs) is 0; give a value from 1 to 1048576\n"),
        ("--max-sessions", "error: max_sessions (--max-sessions) is 0;"),
        ("--reuse-limit", "error: runs_per_container (--reuse-limit) is 0;"),
        ("--session-idle", "error: the idle time in ms (--session-idle) is 0;"),
        ("--pids", "error: --pids is 0;"),
    ] {
        cli::run(&["batch", flag, "0"]).await.refused(2, &[subject]).await;
    }
}

#[tokio::test]
async fn the_person_at_an_agent_is_told_flags_and_the_model_is_not() {
    let (site, other) = (Site::new().await, Tripwire::new().await);
    let (start, away) = (site.url("/").to_string(), format!("http://{}/", other.address()));
    let browse = async |script: &Script, flags: &[&str]| {
        let mut command = atlas(&["browse", "?", "--model", "any", "--url", &start]);
        cli::finish(script.serve(command.args(flags)), "").await.stderr
    };
    let opens = move |n, _: &_| ok(&response(n, json!([call("open_url", json!({"url": away}))])));
    let script = Script::new(opens).await;
    let said = browse(&script, &["--max-steps", "2"]).await;
    let allow = format!("allowlist; --allow {} would admit it\n", other.address());
    for phrase in [&allow, "reached; raise --max-steps\n", "cost unknown (--price gives it)\n"] {
        assert!(said.contains(phrase), "{phrase}: {said}");
    }
    assert!(!script.told().await[0].contains("--"));
    assert!(browse(&script, &["--max-tokens", "1"]).await.contains("out; raise --max-tokens\n"));

    let missing = Script::new(|_, _| ResponseTemplate::new(404)).await;
    assert!(browse(&missing, &[]).await.contains("; check --model and OPENAI_BASE_URL\n"));
    let said = browse(&missing, &["--model-timeout", "0"]).await;
    assert!(said.contains("error: --model-timeout must be above 0"), "{said}");
    let late = ResponseTemplate::new(200).set_delay(std::time::Duration::from_secs(600));
    let said =
        browse(&Script::new(move |_, _| late.clone()).await, &["--model-timeout", "0.1"]).await;
    assert_eq!(said.matches("; try again, or raise --model-timeout\n").count(), 3, "{said}");
}

#[tokio::test]
async fn a_model_is_told_only_what_it_can_do_and_a_program_gets_data() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let run = sandbox.run(Request::new("raise MemoryError")).await.unwrap();
    assert!(run.note_codes().eq(["no_memory"]));
    assert!(run.remedies().map(|remedy| remedy.setting()).eq([Setting::MEMORY]));
    assert_eq!(run.notes(), ["Memory is limited to 256 MB. `memory_mb` raises that."]);

    let script = Script::playing(AT_LIMITS.map(python)).await;
    let tool = RunPython::builder(sandbox).session(false).build().await.unwrap();
    Agent::new(script.model()).tool(tool).run("?").await.unwrap();
    let endings = [
        "the code cannot install more.\"}",
        "no more to read. Put the values in the code, and do not read them.\"}",
        "256 MB. Work on less data at a time.\"}",
        "incomplete. Delete files that you no longer need.\"}",
        "was reached. Start fewer processes and threads at once.\"}",
    ];
    let told = script.told().await;
    assert_eq!(told.len(), endings.len());
    for (told, ending) in told.iter().zip(endings) {
        assert!(told.ends_with(ending), "{told}");
    }
}

#[tokio::test]
async fn errors_keep_their_source() {
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent");
    let unread = agent_tools::Error::from(InputFile::from_path(&absent).unwrap_err());
    let cause = unread.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::NotFound));
    let unreached = Docker::builder().host(format!("unix://{}", absent.display())).connect().await;
    assert!(unreached.unwrap_err().source().unwrap().to_string().contains("No such file"));
}

#[tokio::test]
async fn logs_tell_of_containers_and_runs_and_hold_no_code_or_data() {
    needs_engine!();
    let run = async |flags: &[&str], filter: &str| {
        let mut command = atlas(&["run", "-c", "print('pri' + 'vate') # private"]);
        cli::finish(command.args(flags).env("RUST_LOG", filter), "").await.success().stderr
    };
    assert_eq!(run(&[], "").await, "");
    for said in [run(&["-v"], "").await, run(&["-vv"], "").await, run(&[], "trace").await] {
        assert!(said.contains("started a container") && said.contains("status=ok"), "{said}");
        assert!(!said.contains("private") && !said.contains("hyper"), "{said}");
    }
    let narrow = run(&[], "sandbox_docker=debug").await;
    assert!(narrow.contains("started a container") && !narrow.contains("status=ok"), "{narrow}");
}
