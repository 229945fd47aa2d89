//! What a case cannot show of grading: the library, load, containers, and the host's memory.

use std::time::Duration;

use atlas_tests::{
    cli::{self, Live, atlas},
    engine::{docker, sandbox},
    memory_kib, needs_engine,
};
use futures_util::{StreamExt, future::join_all, stream};
use sandbox_core::{ErrorKind, Limits, Request, Status, Submission, Test, Verdict};
use serde_json::json;
use tokio::process::{Child, Command};

/// Prints what tells one container from another.
const WHICH_CONTAINER: &str = "print(open('/proc/1/stat').read().split()[21], hash('a'))";

fn needs_cpu(seconds: f64) -> String {
    format!("import time\nwhile time.process_time() < {seconds}: pass\nprint('done')")
}

/// Two tests that each crowd the CPUs would together wait for longer than any allowance.
static CPUS: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

fn busy_loops(count: usize) -> Vec<Child> {
    let start = |_| {
        let mut command = Command::new("sh");
        command.args(["-c", "while :; do :; done"]).kill_on_drop(true).spawn().unwrap()
    };
    (0..count).map(start).collect()
}

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

#[tokio::test]
async fn the_library_judges_and_refuses() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let code = "def pair(n): return n, {n}\nif __name__ == '__main__': print(*pair(int(input())))";
    let tests = [
        Test::prints("1 {1}").stdin("1"),
        Test::returns("pair", [1], (1, [1])),
        Test::returns_repr("pair", [1], "[1, {1}]"),
    ];
    let judged = sandbox.judge(Submission::new(Request::new(code), tests)).await.unwrap();
    assert_eq!((judged.ok(), judged.verdict(), judged.passed()), (false, Verdict::WrongAnswer, 2));
    assert_eq!(judged.tests()[2].output(), Some("(1, {1})"));

    let large = Test::prints("").stdin(vec![0; 100 << 20]);
    for (tests, words) in [
        (vec![Test::prints(""); 10_001], "`tests` has 10,001"),
        (vec![large.clone(); 3], "over the fixed limit"),
        (vec![Test::prints(""), large], "tests[1]: stdin is 100 MB"),
    ] {
        let submission = Submission::new(Request::new("").memory_mb(64), tests);
        let refused = sandbox.judge(submission).await.unwrap();
        assert_eq!(refused.refusal().unwrap().kind(), ErrorKind::InputTooLarge);
        assert!(refused.error().unwrap().contains(words) && !refused.ok(), "{refused:?}");
    }
}

#[tokio::test]
async fn a_submission_has_one_container_which_is_fresh_unless_reused() {
    needs_engine!();
    for reuse in [false, true] {
        let (sandbox, _) = sandbox(|builder| builder.reuse(reuse).concurrency(1)).await;
        let mut containers = Vec::new();
        // A timeout costs no container within a submission, and after it the one that was reused.
        for first in ["pass", "while True: pass", "pass"] {
            let code = format!("exec(input())\n{WHICH_CONTAINER}");
            let tests = ["pass", first, "pass"].map(|line| Test::prints("").stdin(line));
            let request = Request::new(code).cpu_limit(Duration::from_millis(300));
            let judged = sandbox.judge(Submission::new(request, tests)).await.unwrap();
            let [first, _, last] = judged.tests() else { panic!("{judged:?}") };
            assert_eq!(first.output(), last.output());
            containers.push(last.output().unwrap().to_owned());
        }
        assert_eq!(containers[0] == containers[1], reuse);
        assert_ne!(containers[1], containers[2]);
    }
}

#[tokio::test]
async fn a_lost_container_is_no_verdict_and_the_next_test_gets_another() {
    needs_engine!();
    let (sandbox, containers) = sandbox(|builder| builder).await;
    let request = Request::new("exec(input())").timeout(Duration::from_secs(60));
    let waits = "import time; open('/proc/self/comm', 'w').write('waiting'); time.sleep(60)";
    let tests = [Test::prints("").stdin(waits), Test::prints("1").stdin("print(1)")];
    let kill = async {
        let mut id = String::new();
        atlas_tests::eventually("the first test runs", 60, async || {
            id = containers.running().await.pop().unwrap_or_default();
            !id.is_empty() && docker(&["top", &id, "-o", "pid,comm"]).await.contains("waiting")
        })
        .await;
        docker(&["kill", &id]).await;
    };
    let (judged, ()) = tokio::join!(sandbox.judge(Submission::new(request, tests)), kill);
    let verdicts: Vec<_> = judged.unwrap().tests().iter().map(|test| test.verdict()).collect();
    assert_eq!(verdicts, [Verdict::NoVerdict, Verdict::Accepted]);
}

#[tokio::test]
async fn output_of_any_length_is_compared_in_little_memory() {
    needs_engine!();
    let mut batch = Live::start(&mut atlas(&["batch"]));
    let code = "import sys\nfor _ in range(3000): sys.stdout.write(' ' * 65536)\nprint(7)";
    let test = json!({"code": code, "tests": [{"expect": "7"}], "max_output_chars": 200_000_000});
    assert_eq!(batch.ask(&test).await["verdict"], "accepted");
    assert!(memory_kib(batch.child.id().unwrap(), "VmHWM") < 64 << 10);
}

#[tokio::test]
async fn beside_busy_loops_code_within_its_cpu_limit_is_accepted() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder.reuse(true)).await;
    let _alone = CPUS.lock().await;
    let _load = busy_loops(4);
    // The wall limit is as tight as the other, so only the allowance for waiting lets these pass.
    let limit = Duration::from_millis(200);
    let request = Request::new(needs_cpu(0.05)).cpu_limit(limit).timeout(limit);
    let submit = |_| sandbox.judge(Submission::new(request.clone(), [Test::prints("done")]));
    let judged: Vec<_> = stream::iter(0..200).map(submit).buffer_unordered(8).collect().await;
    let failed: Vec<_> = judged.into_iter().map(Result::unwrap).filter(|j| !j.ok()).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[tokio::test]
async fn code_that_waits_for_a_cpu_gets_a_note_or_its_time() {
    needs_engine!();
    let _alone = CPUS.lock().await;
    let crowd = 4 * cores();
    let limits = Limits::default().with_timeout(Duration::from_secs(1));
    let (sandbox, _) =
        sandbox(|builder| builder.reuse(true).concurrency(crowd).limits(limits)).await;
    sandbox.warm_up().await.unwrap();
    let request = Request::new(needs_cpu(0.6));

    let runs = join_all((0..crowd).map(|_| sandbox.run(request.clone()))).await;
    let late: Vec<_> = runs.into_iter().map(Result::unwrap).filter(|run| !run.ok()).collect();
    assert!(!late.is_empty(), "the crowd starved nobody");
    for run in late {
        assert!(run.status() == Status::Timeout && run.note_codes().eq(["starved"]), "{run:?}");
    }

    sandbox.warm_up().await.unwrap();
    for run in join_all((0..crowd).map(|_| sandbox.run(request.clone().patient(true)))).await {
        assert!(run.as_ref().is_ok_and(|run| run.ok()), "{run:?}");
    }

    sandbox.warm_up().await.unwrap();
    let submission = Submission::new(request, [Test::prints("done")]);
    let judged = join_all((0..crowd).map(|_| sandbox.judge(submission.clone()))).await;
    let tests: Vec<_> =
        judged.into_iter().map(|judged| judged.unwrap().tests()[0].clone()).collect();
    assert!(tests.iter().all(|test| test.verdict() == Verdict::Accepted), "{tests:?}");
    assert!(tests.iter().any(|test| test.duration() > limits.timeout()), "{tests:?}");
}

#[tokio::test]
async fn the_same_line_gets_the_same_verdict_alone_and_in_a_burst() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder.warm(2).concurrency(2)).await;
    sandbox.warm_up().await.unwrap();
    let code = "import collections\ncollections.abc.Sequence\npass";
    for run in join_all((0..8).map(|_| sandbox.run(Request::new(code)))).await {
        assert_eq!(run.unwrap().exception().map(|e| e.type_name()), Some("AttributeError"));
    }
}

#[tokio::test]
async fn variables_are_there_from_the_start_and_the_engine_never_has_them() {
    needs_engine!();
    let flags =
        ["--env", "PYTHONHASHSEED=0", "--env", "KEY=hush=1", "--env", "PYTHONPATH=/tmp/src"];
    let mut batch = Live::start(&mut atlas(&[&["batch", "--mode", "plain"], &flags[..]].concat()));
    let code =
        "import heapq, os, sys\nprint(sys.flags.hash_randomization, os.environ['KEY'], heapq.X)";
    let env = json!({"PYTHONHASHSEED": "0", "OWN": "hush"});
    let reply =
        batch.ask(&json!({"code": code, "env": env, "files": {"src/heapq.py": "X = 1"}})).await;
    assert_eq!(reply["stdout"], "0 hush=1 1\n", "{reply}");
    let step = json!({"code": "1", "env": env, "session": "a", "mode": "answer"});
    assert_eq!(batch.ask(&step).await["result"], 1);
    let mut inspected = 0;
    for id in batch.containers.running().await {
        if let Ok(text) = atlas_tests::engine::docker_with_input(&["inspect", &id], "").await {
            assert!(text.contains("PYTHONUNBUFFERED") && !text.contains("hush"));
            inspected += 1;
        }
    }
    assert!(inspected > 0);

    cli::run(&["run", "-c", "1", "--env", "HOME"]).await.refused(2, &["NAME=VALUE"]).await;
    let spins = ["run", "-c", "while True: pass", "--cpu-limit", "0.1"];
    cli::run(&spins).await.refused(1, &["CPU time"]).await;
}
