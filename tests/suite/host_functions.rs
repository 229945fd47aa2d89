//! Functions of the host, called from code.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use atlas_tests::{engine, eventually, needs_engine, needs_variable};
use sandbox_core::{Call, FunctionError, Functions, Image, Mode, Request, Status};
use serde_json::{Value, json};
use tokio::time::sleep;

fn functions() -> Functions {
    Functions::new()
        .with("echo", async |call: Call| Ok((call.args::<Value>()?, call.kwargs::<Value>()?)))
        .with("text", async |call: Call| Ok("x".repeat(call.args::<(usize,)>()?.0)))
        .with("fail", async |call: Call| {
            Err::<(), _>(FunctionError::new(&call.args::<(String,)>()?.0, "no such \"thing\""))
        })
        .with("crash", async |call: Call| Ok(call.args::<Vec<u8>>()?[0]))
        .with("nap", async |call: Call| {
            sleep(Duration::from_secs_f64(call.args::<(f64,)>()?.0)).await;
            Ok(())
        })
}

fn calling(code: &str) -> Request {
    Request::new(code).functions(functions())
}

#[tokio::test]
async fn values_and_errors_cross_in_runs_steps_reused_containers_and_contexts() {
    needs_engine!();
    let plain = Image::named(needs_variable!("ATLAS_TEST_PLAIN_IMAGE"));
    let code = r"import concurrent.futures, datetime, multiprocessing
def error(call):
    try: call()
    except Exception as error: return f'{type(error).__name__}: {error}'
print(echo(1, 'é\n😀', None, when=datetime.date(2020, 1, 2), deep={'a': [(True, 2.5)]}))
print(error(lambda: fail('ValueError')), error(lambda: fail('SystemExit')), sep='\n')
print(error(crash), error(lambda: text('a')), error(lambda: echo({1})), sep='\n')
print(error(lambda: echo(float('nan')))[:10], error(lambda: echo('x' * (5 << 20))), error(lambda: text(17 << 20)), sep='\n')
with concurrent.futures.ThreadPoolExecutor(20) as threads, multiprocessing.get_context('fork').Pool(2) as forks:
    print([len(it) for pool in (threads, forks) for it in pool.map(text, range(50))] == [*range(50)] * 2)
len(text(10 << 20)), len(echo('y' * (3 << 20))[0][0])";
    let expected = r#"[[1, 'é\n😀', None], {'deep': {'a': [[True, 2.5]]}, 'when': '2020-01-02'}]
ValueError: no such "thing"
RuntimeError: SystemExit: no such "thing"
RuntimeError: the function panicked
TypeError: text() cannot take these arguments: invalid type: string "a", expected usize
TypeError: a set cannot be sent to the host; use dicts, lists, text and numbers
ValueError
ValueError: the arguments of echo() are over 4 MiB as JSON; send less at once
RuntimeError: the value of text() is over 16 MiB as JSON; ask for less
True
"#;
    let (sandbox, _) = engine::sandbox(|builder| builder.image(plain)).await;
    let (reusing, _) = engine::sandbox(|builder| builder.reuse(true).concurrency(1)).await;
    let (workspace, _) = engine::workspace(|limits| limits).await;
    let request = || calling(code).timeout(Duration::from_secs(60));
    for run in [
        sandbox.run(request()).await,
        sandbox.session().run(request().mode(Mode::Notebook)).await,
        reusing.run(request()).await,
        reusing.run(request()).await,
        workspace.python(".").run(request()).await,
    ] {
        let run = run.unwrap();
        assert_eq!(run.stdout(), expected, "{run:?}");
        assert_eq!(run.result_json().unwrap(), json!([10 << 20, 3 << 20]).to_string());
    }
    let next = reusing.run(Request::new("echo")).await.unwrap();
    assert!(next.error().unwrap().contains("NameError"), "{next:?}");
    tokio::join!(sandbox.shutdown(), reusing.shutdown(), workspace.close());
}

#[tokio::test]
async fn a_function_lasts_only_as_long_as_it_is_offered() {
    needs_engine!();
    let (sandbox, _) = engine::sandbox(|builder| builder).await;
    let session = sandbox.session();
    assert!(session.run(calling("kept = echo")).await.unwrap().ok());
    let other = Functions::new().with("other", async |_| Ok(()));
    for (functions, why) in
        [(Functions::new(), "only during a run that offers it"), (other, "does not offer")]
    {
        let step = session.run(Request::new("kept()").functions(functions)).await.unwrap();
        assert!(step.error().unwrap().contains(why), "{step:?}");
    }
    assert!(session.run(calling("kept()")).await.unwrap().ok());
    let refused = sandbox.run(calling("1").mode(Mode::Plain)).await.unwrap();
    assert_eq!(refused.status(), Status::InvalidRequest);
    sandbox.shutdown().await;
}

#[tokio::test]
async fn waiting_is_free_up_to_its_own_limit_and_buys_no_computing() {
    needs_engine!();
    let (sandbox, _) = engine::sandbox(|builder| builder).await;
    let spin = "import threading\nthreading.Thread(target=nap, args=[50], daemon=True).start()\nwhile True: pass";
    for (code, max_wait, status) in [
        ("nap(3); nap(3)", 60, Status::Ok),
        ("nap(50)", 1, Status::Timeout),
        ("import time; nap(1); time.sleep(50)", 60, Status::Timeout),
        (spin, 600, Status::Timeout),
    ] {
        let code = code.replace("50", "100_000");
        let request =
            Request::new(&code).functions(functions().max_wait(Duration::from_secs(max_wait)));
        let run = sandbox.run(request.timeout(Duration::from_secs(1)));
        let run = tokio::time::timeout(Duration::from_secs(50), run).await.expect(&code).unwrap();
        assert_eq!(run.status(), status, "{code}: {run:?}");
    }
    sandbox.shutdown().await;
}

#[tokio::test]
async fn calls_are_bounded_in_number_and_at_once_and_are_dropped_with_their_run() {
    needs_engine!();
    let (sandbox, _) = engine::sandbox(|builder| builder).await;
    let counting =
        Request::new("for n in range(9): echo(); print(n)").functions(functions().max_calls(2));
    let run = sandbox.run(counting).await.unwrap();
    assert!(run.stdout() == "0\n1\n" && run.error().unwrap().contains("2 times"), "{run:?}");

    let (begun, under_way) = (Arc::new(AtomicUsize::new(0)), Arc::new(()));
    let (count, held) = (begun.clone(), Arc::downgrade(&under_way));
    let stuck = Functions::new().with("stuck", move |_| {
        count.fetch_add(1, SeqCst);
        let held = held.upgrade();
        async move {
            let _held = held;
            pending::<Result<(), FunctionError>>().await
        }
    });
    let code = "import threading, time
for _ in range(30): threading.Thread(target=stuck, daemon=True).start()
time.sleep(2)";
    assert!(sandbox.run(Request::new(code).functions(stuck)).await.unwrap().ok());
    assert_eq!(begun.load(SeqCst), 16);
    eventually("every call is dropped", 5, async || Arc::strong_count(&under_way) == 1).await;
    sandbox.shutdown().await;
}
