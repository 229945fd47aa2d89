//! `Sandbox`: the pool, the queue, files and events.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use atlas_tests::{
    cli,
    engine::{Containers, docker, sandbox},
    eventually, needs_engine,
};
use sandbox_core::{ErrorKind, Image, InputFile, Output, Request, Status};
use tokio::sync::Notify;

/// A request, and a signal that comes when it first prints.
pub fn announced(code: &str) -> (Request, Arc<Notify>) {
    let printed = Arc::new(Notify::new());
    let signal = printed.clone();
    let request =
        Request::new(format!("print('started')\n{code}")).timeout(Duration::from_secs(60));
    (request.on_output(move |_| signal.notify_one()), printed)
}

#[tokio::test]
async fn the_example_prints_its_answers() {
    needs_engine!();
    let finished =
        cli::finish(&mut cli::command("examples/quickstart", &[""; 0]), "").await.success();
    assert_eq!(finished.stdout, "6\nkept\n");
    assert!(Containers::of_process(finished.pid).all().await.is_empty());
}

#[tokio::test]
async fn a_run_takes_a_warm_container_and_another_takes_its_place() {
    needs_engine!();
    let (sandbox, containers) = sandbox(|builder| builder.warm(1)).await;
    sandbox.warm_up().await.unwrap();
    let warm = containers.all().await;
    assert_eq!(warm.len(), 1);
    assert_eq!(sandbox.run(Request::new("6 * 7")).await.unwrap().result::<u8>().unwrap(), 42);
    eventually(
        "it is replaced",
        20,
        async || matches!(&containers.all().await[..], [new] if *new != warm[0]),
    )
    .await;
    sandbox.shutdown().await;
    assert!(containers.all().await.is_empty());
    assert_eq!(sandbox.run(Request::new("1")).await.unwrap_err().kind(), ErrorKind::Closed);
}

#[tokio::test]
async fn a_reused_container_serves_until_its_limit_or_a_doubt() {
    needs_engine!();
    let (sandbox, _) =
        sandbox(|builder| builder.reuse(true).runs_per_container(3).concurrency(1)).await;
    // Hashes are seeded once for each container.
    let identify = async |code: &str| {
        let request =
            Request::new(format!("print(hash('a'))\n{code}")).timeout(Duration::from_secs(1));
        sandbox.run(request).await.unwrap().stdout().to_owned()
    };
    let mut seen = Vec::new();
    for code in ["open('a', 'w')", "1 / 0", "", "while True: pass", "", ""] {
        seen.push(identify(code).await);
    }
    let same_as_next: Vec<_> = seen.windows(2).map(|pair| pair[0] == pair[1]).collect();
    assert_eq!(same_as_next, [true, true, false, false, true]);
}

#[tokio::test]
async fn dropping_a_run_kills_its_container() {
    needs_engine!();
    let (sandbox, containers) = sandbox(|builder| builder).await;
    let (request, printed) = announced("while True: pass");
    tokio::select! {
        ended = sandbox.run(request) => panic!("{ended:?}"),
        () = printed.notified() => {}
    }
    containers.gone_within(10).await;
}

#[test]
fn a_runtime_that_ends_during_a_launch_leaves_nothing() {
    needs_engine!();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for milliseconds in [5, 15, 30, 60] {
        let containers = runtime().block_on(async {
            let (sandbox, containers) = sandbox(|builder| builder.warm(2)).await;
            sandbox.run(Request::new("1")).await.unwrap();
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
            containers
        });
        runtime().block_on(containers.gone_within(10));
    }
}

#[tokio::test]
async fn the_queue_is_bounded_and_time_in_it_does_not_count() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder.concurrency(1).max_queued(1)).await;
    let (slow, queued, refused) = tokio::join!(
        biased;
        sandbox.run(Request::new("import time; time.sleep(2)")),
        sandbox.run(Request::new("1").timeout(Duration::from_secs(1))),
        sandbox.run(Request::new("1")),
    );
    assert!(slow.unwrap().ok() && queued.unwrap().ok());
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Busy);
}

#[tokio::test]
async fn files_go_in_and_come_out_byte_for_byte_with_scratch_to_spare() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let mut random = fastrand::Rng::with_seed(1);
    let data: Vec<u8> = (0..20 << 20).map(|_| random.u8(..)).collect();
    let files =
        [InputFile::new("in/data", data.clone()).unwrap(), InputFile::new("empty", "").unwrap()];
    let code = "open('in/copy', 'wb').write(open('in/data', 'rb').read(15 << 20)[::-1])";
    let run = sandbox.run(Request::new(code).files(files)).await.unwrap();
    let [file] = run.files() else { panic!("{run:?}") };
    assert_eq!(file.path(), "in/copy");
    assert!(file.contents().unwrap().iter().eq(data[..15 << 20].iter().rev()));
}

#[tokio::test]
async fn events_add_up_to_the_output() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let heard = Arc::new(Mutex::new([String::new(), String::new()]));
    let texts = heard.clone();
    let code = "import os, time\nfor byte in 'é🙂'.encode():\n    os.write(1, bytes([byte]))\n    time.sleep(0.01)\n1 / 0";
    let request = Request::new(code).on_output(move |output| match output {
        Output::Stdout(text) => texts.lock().unwrap()[0] += text,
        Output::Stderr(text) => texts.lock().unwrap()[1] += text,
        _ => {}
    });
    let run = sandbox.run(request).await.unwrap();
    assert_eq!(run.status(), Status::Exception);
    assert_eq!(*heard.lock().unwrap(), ["é🙂", run.stderr()]);
}

#[tokio::test]
async fn the_description_is_the_images_own() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder.image(Image::data())).await;
    let session = sandbox.session().files([InputFile::new("a.csv", "a\n").unwrap()]);
    assert!(
        session
            .describe()
            .await
            .unwrap()
            .to_string()
            .ends_with("Files there: \"a.csv\" (2 bytes).")
    );
    let code = "import pandas, platform\nopen('b', 'w').close()\n[platform.python_version(), pandas.__version__]";
    let [python, pandas]: [String; 2] =
        session.run(Request::new(code)).await.unwrap().result().unwrap();
    let description = session.describe().await.unwrap();
    assert_eq!(description.python_version(), python);
    assert!(description.packages().any(|package| package == ("pandas", &pandas)));
    assert!(description.files().iter().map(|file| file.path()).eq(["a.csv", "b"]));
}

#[tokio::test]
async fn odd_sizes_give_their_places_back_and_lost_code_costs_no_warm_container() {
    needs_engine!();
    let (sandbox, containers) = sandbox(|builder| builder.warm(3)).await;
    sandbox.warm_up().await.unwrap();
    for size in [100, 101, 102, 256, 256, 256] {
        assert!(sandbox.run(Request::new("1").memory_mb(size)).await.unwrap().ok());
    }
    sandbox.warm_up().await.unwrap();
    eventually("only the pool is left", 30, async || containers.all().await.len() == 3).await;
    let before = containers.all().await;
    let mut odd = 0;
    for container in &before {
        let memory = docker(&["inspect", "-f", "{{.HostConfig.Memory}}", container]).await;
        odd += usize::from(memory != (256 << 20).to_string());
    }
    assert!(odd <= 1);

    let code =
        "import resource\nresource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))\nwhile True: pass";
    let run = sandbox.run(Request::new(code)).await.unwrap();
    assert_eq!(run.exception().unwrap().type_name(), "PermissionError");
    sandbox.warm_up().await.unwrap();
    assert!(containers.running().await.iter().filter(|id| before.contains(id)).count() >= 2);
}

#[tokio::test]
async fn figures_may_fill_a_large_scratch() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder.image(Image::data())).await;
    let code = "import matplotlib.pyplot as plt, numpy as np\nfor _ in range(3):\n    \
                plt.figure(figsize=(16, 16)).figimage(np.random.randint(0, 255, (1600, 1600, 3), 'uint8'))\n    plt.show()";
    let request = Request::new(code).memory_mb(768).timeout(Duration::from_secs(120));
    let run = sandbox.run(request.clone().scratch_mb(512)).await.unwrap();
    let sizes: Vec<_> = run.images().iter().map(|figure| figure.bytes().len()).collect();
    assert!(sizes.len() == 3 && sizes.iter().sum::<usize>() > 20 << 20, "{run:?}");
    assert!(run.images().iter().all(|figure| figure.bytes().ends_with(b"IEND\xaeB`\x82")));
    assert!(sandbox.run(request).await.unwrap().note_codes().eq(["figure_limit"]));
}
