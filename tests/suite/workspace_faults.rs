//! A workspace outlives what its commands do to it, and says so when it does not.

use std::time::Duration;

use atlas_tests::{
    engine::{self, Containers, docker},
    eventually, needs_engine,
    proxy::Proxy,
};
use sandbox_core::{
    ErrorKind, Request, Setting, Status,
    workspace::{Command, Exit, Workspace},
};
use sandbox_docker::Docker;
use tokio::io::{self, AsyncReadExt};

use crate::workspace::{count_reaches, said, sh, start};

fn advice(exit: &Exit) -> Vec<Setting> {
    exit.notes().iter().flat_map(|note| note.remedies().map(|remedy| remedy.setting())).collect()
}

#[tokio::test]
async fn memory_that_runs_out_costs_only_the_largest_process() {
    needs_engine!();
    let (workspace, _) = engine::workspace(|limits| limits.with_memory_mb(128)).await;
    let (context, bystander) = (workspace.python("."), workspace.python("."));
    bystander.run(Request::new("x = 1")).await.unwrap();
    said(&workspace, "sleep 900 &").await;
    // Filling it slowly makes the kernel thrash, and not kill.
    for fill in ["b'x' * (1 << 30)", "a = []\nwhile True: a.append(str(len(a)))"] {
        let output = workspace.exec(Command::new(["python3", "-c", fill])).await.unwrap();
        let exit = output.exit();
        assert_eq!(
            (exit.code(), exit.out_of_memory(), advice(exit)),
            (137, true, vec![Setting::MEMORY])
        );
        assert_eq!(context.run(Request::new(fill)).await.unwrap().status(), Status::Oom);
    }
    assert!(!sh(&workspace, "kill -9 $$").await.exit().out_of_memory());
    assert_eq!(bystander.run(Request::new("x")).await.unwrap().result::<u8>().unwrap(), 1);
    count_reaches(&workspace, "sleep", 1).await;
}

#[tokio::test]
async fn a_context_that_is_killed_between_steps_does_not_blame_the_next() {
    needs_engine!();
    let (workspace, _) = engine::workspace(|limits| limits.with_memory_mb(192)).await;
    let context = workspace.python(".");
    assert!(context.run(Request::new("held = b'x' * (120 << 20)")).await.unwrap().ok());
    said(&workspace, "python3 -c 'b\"x\" * (80 << 20)'").await;
    let next = context.run(Request::new("1")).await.unwrap();
    assert!(next.status() == Status::Oom && next.state_lost(), "{next:?}");
    assert!(context.run(Request::new("1")).await.unwrap().ok());
}

#[tokio::test]
async fn a_full_folder_loses_no_file_and_can_be_emptied() {
    needs_engine!();
    let (workspace, _) = engine::workspace(|limits| limits.with_scratch_mb(8)).await;
    let fs = workspace.fs();
    fs.write("kept", "old").await.unwrap();
    let error = fs.write_from("kept", io::repeat(0)).await.unwrap_err();
    assert!(error.errno() == Some(28) && error.to_string().contains("full at 8 MB"), "{error}");
    assert_eq!(said(&workspace, "ls -A; cat kept").await, "kept\nold");

    let exit = sh(&workspace, "yes > /tmp/flood").await.exit().clone();
    assert_eq!((exit.code(), advice(&exit)), (1, vec![Setting::SCRATCH]));
    assert!(exit.notes()[0].to_string().starts_with("/tmp is full"));
    assert_eq!(fs.rename("kept", "/tmp/kept").await.unwrap_err().errno(), Some(28));
    assert_eq!(said(&workspace, "rm /tmp/flood; ls -A /tmp; cat kept").await, "old");
}

#[tokio::test]
async fn files_that_fill_the_memory_can_be_removed() {
    needs_engine!();
    let workspace = start().await;
    for fill in [
        "for to in . /tmp ~ /var/tmp; do cat /dev/zero > $to/flood; done",
        "for to in . /tmp ~ /var/tmp; do cat /dev/zero > $to/flood & done; wait",
        "for to in . /tmp; do setsid sh -c \"while :; do cat /dev/zero >> $to/flood; done\" & done; wait",
    ] {
        let output = sh(&workspace, fill).await;
        assert!(output.exit().out_of_memory(), "{output:?}");
        assert!(output.exit().notes()[0].to_string().starts_with("Files filled"), "{output:?}");
        assert_eq!(workspace.fs().write("/var/tmp/more", "x").await.unwrap_err().errno(), Some(12));
        count_reaches(&workspace, "cat", 0).await;
        said(&workspace, "echo a > ~/small && rm -f {.,/tmp,~,/var/tmp}/flood").await;
    }
}

#[tokio::test]
async fn a_step_whose_files_fill_the_memory_is_oom_and_the_next_can_remove_them() {
    needs_engine!();
    let (workspace, _) = engine::workspace(|limits| limits.with_memory_mb(384)).await;
    let context = workspace.python(".");
    let fill = "with open('flood', 'wb') as file:\n  while True: file.write(bytes(65536))";
    assert_eq!(context.run(Request::new(fill)).await.unwrap().status(), Status::Oom);
    assert!(context.run(Request::new("import os; os.remove('flood')")).await.unwrap().ok());
}

#[tokio::test]
async fn a_file_that_is_sent_is_refused_before_any_command_is_killed_for_it() {
    needs_engine!();
    let (workspace, _) = engine::workspace(|limits| limits.with_memory_mb(128)).await;
    said(&workspace, "sleep 900 &").await;
    let error = workspace.fs().write_from("flood", io::repeat(0)).await.unwrap_err();
    assert_eq!(error.errno(), Some(12));
    count_reaches(&workspace, "sleep", 1).await;
}

#[tokio::test]
async fn a_fork_bomb_leaves_files_and_a_way_back() {
    needs_engine!();
    let (workspace, _) = engine::workspace(|limits| limits.with_pids(64)).await;
    let bomb = Command::shell("bomb() { bomb | bomb & wait; }; bomb; sleep 900")
        .timeout(Duration::from_secs(3));
    let exit = workspace.exec(bomb).await.unwrap().exit().clone();
    assert_eq!(advice(&exit), [Setting::PIDS]);
    eventually("it is gone", 20, async || {
        workspace
            .exec(Command::shell("[ $(pgrep -c bash) = 1 ] && :"))
            .await
            .is_ok_and(|it| it.exit().ok())
    })
    .await;

    // Each of these leaves the session, and takes any place that comes free.
    let escaping = "import os, time
while True:
    try: os.fork() or os.setsid()
    except OSError: time.sleep(0.05)";
    drop(workspace.spawn(Command::new(["python3", "-c", escaping])).await.unwrap());
    let is_refused = async || {
        workspace.exec(Command::new(["true"])).await.is_err_and(|error| error.errno() == Some(11))
    };
    eventually("no process is left to have", 30, is_refused).await;
    workspace.fs().write("a", "still here").await.unwrap();
    workspace.kill_all().await.unwrap();
    assert_eq!(said(&workspace, "cat a").await, "still here");
}

#[tokio::test]
async fn a_flood_that_nobody_reads_holds_up_nothing_and_is_still_killed_in_time() {
    needs_engine!();
    let workspace = start().await;
    let flood = Command::shell("yes & yes >&2").timeout(Duration::from_secs(3));
    let unread = workspace.spawn(flood.clone()).await.unwrap();
    let mut dropped = workspace.spawn(flood.clone()).await.unwrap();
    drop((dropped.take_stdout(), dropped.take_stderr()));
    assert_eq!(said(&workspace, "echo here").await, "here\n");
    let capped = workspace.exec(flood).await.unwrap();
    assert!(capped.exit().timed_out() && capped.stdout().len() < 1_000_100);
    for child in [unread, dropped] {
        assert!(child.wait().await.unwrap().timed_out());
    }
    let peak_kib: u64 =
        said(&workspace, "grep VmHWM /proc/1/status | tr -dc 0-9").await.parse().unwrap();
    assert!(peak_kib < 32 << 10, "{peak_kib}");
}

#[tokio::test]
async fn commands_that_have_ended_leave_nothing_in_pid_1() {
    needs_engine!();
    let workspace = start().await;
    // More than it has descriptors.
    for number in 0..1100 {
        let command = Command::new(["true"]).piped_stdin();
        let command = if number % 2 == 0 { command.terminal(80, 24) } else { command };
        assert!(workspace.spawn(command.clone()).await.unwrap().wait().await.unwrap().ok());
        assert!(workspace.exec(command).await.unwrap().exit().ok());
        assert!(workspace.connect(1).await.is_err_and(|error| error.errno() == Some(111)));
    }
    eventually("only the latest are known", 10, async || {
        workspace.commands().await.unwrap().len() == 32
    })
    .await;
}

#[tokio::test]
async fn a_deadline_holds_when_calls_have_taken_every_descriptor() {
    needs_engine!();
    let workspace = start().await;
    let server = "import os, socket, time
listener = socket.create_server(('127.0.0.1', 8000), backlog=4000)
os.fork() or os.setpgid(0, 0)
time.sleep(900)";
    let server = Command::new(["python3", "-c", server]).timeout(Duration::from_secs(15));
    let child = workspace.spawn(server).await.unwrap();
    eventually("it listens", 10, async || workspace.connect(8000).await.is_ok()).await;
    let mut held = Vec::new();
    let refusal = loop {
        match workspace.connect(8000).await {
            Ok(connection) => held.push(connection),
            Err(error) => break error,
        }
    };
    assert_eq!(refusal.errno(), Some(24), "{refusal}");
    assert!(child.wait().await.unwrap().timed_out());
    drop(held);
    let none_is_left = Command::shell("! pgrep -f 'create_serve[r]'");
    eventually("all of it is killed", 10, async || {
        workspace.exec(none_is_left.clone()).await.is_ok_and(|it| it.exit().ok())
    })
    .await;
}

#[tokio::test]
async fn a_command_cannot_lock_the_next_out_of_the_working_directory() {
    needs_engine!();
    let workspace = start().await;
    workspace.fs().write("a", "here").await.unwrap();
    for folder in [".", "/tmp"] {
        let lock = Command::new(["chmod", "0", "/workspace"]).current_dir(folder);
        assert!(workspace.exec(lock.clone()).await.unwrap().exit().ok());
        assert_eq!(said(&workspace, "cat a").await, "here");
        assert!(workspace.exec(lock).await.unwrap().exit().ok());
        assert_eq!(workspace.fs().list(".").await.unwrap().len(), 1);
    }
}

async fn every_call_says_that_it_is_lost(
    workspace: &Workspace,
    cause: &str,
    lose: impl Future<Output = ()>,
) {
    said(workspace, "head -c 9999999 /dev/zero > big").await;
    let mut child = workspace.spawn(Command::new(["sleep", "900"])).await.unwrap();
    let mut file = workspace.fs().open("big").await.unwrap();
    let context = workspace.python(".");
    context.run(Request::new("1")).await.unwrap();
    let step = context.run(Request::new("open('began', 'w')\nwhile True: pass"));
    let once_begun = async {
        eventually("the step begins", 20, async || workspace.fs().stat("began").await.is_ok())
            .await;
        lose.await;
    };
    let (output, exit, step, ()) =
        tokio::join!(workspace.exec(Command::shell("sleep 900")), child.wait(), step, once_begun);
    assert_eq!(step.unwrap().status(), Status::SandboxLost);
    for error in
        [output.unwrap_err(), exit.unwrap_err(), workspace.fs().list(".").await.unwrap_err()]
    {
        assert!(
            error.kind() == ErrorKind::Unavailable && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert!(child.take_stdout().unwrap().read_to_end(&mut Vec::new()).await.is_err());
    assert!(file.read_to_end(&mut Vec::new()).await.is_err());
}

#[tokio::test]
async fn a_container_that_is_killed_ends_every_call() {
    needs_engine!();
    let (workspace, containers) = engine::workspace(|limits| limits).await;
    let kill = async { drop(docker(&["kill", &containers.running().await[0]]).await) };
    every_call_says_that_it_is_lost(&workspace, "the container ended", kill).await;
    containers.gone_within(20).await;
}

#[tokio::test]
async fn a_connection_that_goes_silent_ends_every_call() {
    needs_engine!();
    let proxy = Proxy::start().await;
    let (docker, containers) = Containers::connect(Docker::builder().host(proxy.host())).await;
    let workspace = Workspace::builder().start(&docker).await.unwrap();
    every_call_says_that_it_is_lost(&workspace, "stopped answering", async { proxy.freeze() })
        .await;
    containers.gone_within(60).await;
}
