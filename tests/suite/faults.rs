//! The engine fails, by way of a proxy. Each request gets one answer, code never runs twice, the
//! pool recovers, and nothing is left.

use std::{sync::Arc, time::Duration};

use atlas_tests::{
    cli::{self, Live, atlas},
    engine::{self, Containers, docker},
    eventually, needs_engine,
    proxy::{Fault, Proxy},
    unique,
};
use futures_util::future::join_all;
use sandbox_core::{ErrorKind, Request, Sandbox, Status};
use sandbox_docker::Docker;
use serde_json::json;
use tokio::{sync::Notify, time::timeout};

use crate::library::announced;

const BOUND: Duration = Duration::from_secs(90);

struct Rig {
    proxy: Proxy,
    sandbox: Sandbox,
    containers: Containers,
}

impl Rig {
    async fn new(warm: usize) -> Self {
        let proxy = Proxy::start().await;
        let (docker, containers) = Containers::connect(Docker::builder().host(proxy.host())).await;
        Self { sandbox: Sandbox::builder(docker).warm(warm).build().unwrap(), proxy, containers }
    }

    /// Gives whether the code ran, having checked that it was sent just as often.
    async fn run_once(&self) -> bool {
        let marker = unique("code");
        let outcome =
            timeout(BOUND, self.sandbox.run(Request::new(format!("'{marker}'")))).await.unwrap();
        match &outcome {
            Ok(run) => assert_eq!(run.result::<String>().unwrap(), marker),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}"),
        }
        assert_eq!(self.proxy.times_sent(&marker), usize::from(outcome.is_ok()));
        outcome.is_ok()
    }

    async fn recovers_and_leaves_nothing(self) {
        assert!(self.run_once().await);
        timeout(BOUND, self.sandbox.shutdown()).await.unwrap();
        self.containers.gone_within(20).await;
    }
}

#[tokio::test]
async fn a_call_that_drops_or_hangs() {
    needs_engine!();
    let steps = ["/containers/create", "/attach", "/start", "DELETE "];
    let faults = [Fault::Drop, Fault::DropReply, Fault::Hang, Fault::HangReply];
    let check = async |step: &'static str, fault| {
        let rig = Rig::new(0).await;
        rig.proxy.break_next(step, fault);
        if step == "DELETE " {
            // Removal is asked for only if waiting for the container to go fails.
            rig.proxy.break_next("/wait", fault);
        }
        let ran = rig.run_once().await;
        // A dropped call is made again. One that hung has used up the request's patience.
        assert!(ran || matches!(fault, Fault::Hang | Fault::HangReply), "{step} {fault:?}");
        eventually("the fault happens", 20, async || rig.proxy.has_fired()).await;
        rig.recovers_and_leaves_nothing().await;
    };
    join_all(steps.iter().flat_map(|step| faults.map(|fault| check(step, fault)))).await;
}

#[tokio::test]
async fn a_connection_that_drops_or_hangs_in_mid_run_gives_no_verdict() {
    needs_engine!();
    let check = async |fault: fn(&Proxy)| {
        let (rig, marker) = (Rig::new(0).await, unique("code"));
        let (request, printed) = announced(&format!("import time; time.sleep(1) # {marker}"));
        let run = timeout(BOUND, rig.sandbox.run(request.timeout(Duration::from_secs(3))));
        let (run, ()) = tokio::join!(run, async {
            printed.notified().await;
            fault(&rig.proxy)
        });
        let run = run.unwrap().unwrap();
        assert_eq!(run.status(), Status::SandboxLost);
        assert!(run.stdout().starts_with("started"));
        assert_eq!(rig.proxy.times_sent(&marker), 1);
        rig.recovers_and_leaves_nothing().await;
    };
    tokio::join!(check(Proxy::cut), check(Proxy::freeze));
}

#[tokio::test]
async fn a_warm_container_that_was_killed_or_cut_off_is_not_given_the_code() {
    needs_engine!();
    let rig = Rig::new(2).await;
    rig.sandbox.warm_up().await.unwrap();
    for id in rig.containers.running().await {
        docker(&["kill", &id]).await;
    }
    assert!(rig.run_once().await);
    rig.sandbox.warm_up().await.unwrap();
    rig.proxy.freeze();
    // After so long a silence, a container is asked whether it is there.
    tokio::time::sleep(Duration::from_secs(21)).await;
    rig.recovers_and_leaves_nothing().await;
}

#[tokio::test]
async fn a_container_killed_in_mid_run_is_not_called_oom() {
    needs_engine!();
    let rig = Rig::new(0).await;
    let (request, printed) = announced("while True: pass");
    let (run, _) = tokio::join!(rig.sandbox.run(request), async {
        printed.notified().await;
        docker(&["kill", &rig.containers.running().await[0]]).await
    });
    assert_eq!(run.unwrap().status(), Status::SandboxLost);
    rig.recovers_and_leaves_nothing().await;
}

#[tokio::test]
async fn the_engine_goes_away_and_comes_back() {
    needs_engine!();
    let rig = Rig::new(2).await;
    rig.sandbox.warm_up().await.unwrap();
    rig.proxy.set_away(true);
    tokio::time::sleep(Duration::from_millis(50)).await;
    assert!(!rig.run_once().await);
    rig.proxy.set_away(false);
    assert!(rig.run_once().await);
    eventually("the pool refills", 30, async || rig.containers.running().await.len() == 2).await;
    rig.recovers_and_leaves_nothing().await;
}

#[tokio::test]
async fn a_batch_answers_every_line_while_the_engine_is_away() {
    needs_engine!();
    let proxy = Proxy::start().await;
    let mut server = Live::start(atlas(&["batch"]).env("DOCKER_HOST", proxy.host()));
    for (away, status) in [(false, "ok"), (true, "sandbox_lost"), (false, "ok")] {
        proxy.set_away(away);
        assert_eq!(server.ask(&json!({"code": "1"})).await["status"], status);
    }
    drop(server.stdin);
    assert!(server.child.wait().await.unwrap().success());
    server.containers.gone_within(20).await;
}

#[tokio::test]
async fn futures_cancelled_at_random_points_leak_nothing() {
    needs_engine!();
    let (sandbox, containers) = engine::sandbox(|builder| builder.warm(1).concurrency(3)).await;
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..12 {
        let mut soon = || Duration::from_micros(1 << random.u32(6..20));
        let (session, request) = (sandbox.session(), Request::new("import time; time.sleep(0.1)"));
        let _ = tokio::join!(
            timeout(soon(), sandbox.run(request.clone())),
            timeout(soon(), session.run(request))
        );
    }
    assert!(sandbox.run(Request::new("1")).await.unwrap().ok());
    drop(sandbox);
    containers.gone_within(30).await;
}

#[tokio::test]
async fn a_container_being_created_at_shutdown_is_removed_without_being_started() {
    needs_engine!();
    let rig = Rig::new(1).await;
    let creating = Arc::new(Notify::new());
    let signal = creating.clone();
    rig.proxy.edit_create(move |_| signal.notify_one());
    rig.proxy.break_next("/start", Fault::Drop);
    let (warmed, ()) = tokio::join!(rig.sandbox.warm_up(), async {
        creating.notified().await;
        rig.sandbox.shutdown().await;
    });
    assert_eq!(warmed.unwrap_err().kind(), ErrorKind::Closed);
    assert!(!rig.proxy.has_fired());
    rig.containers.gone_within(20).await;
}

#[tokio::test]
async fn one_process_never_removes_anothers_containers() {
    needs_engine!();
    // This one's container is created and not started, as a leaked one is, but its owner lives.
    let proxy = Proxy::start().await;
    proxy.break_next("/start", Fault::Hang);
    let starting = Live::start(atlas(&["run", "-c", "1"]).env("DOCKER_HOST", proxy.host()));
    let mut server = Live::start(&mut atlas(&["batch"]));
    server.ask(&json!({"session": "a", "code": "x = 1"})).await;
    eventually("it is created", 20, async || proxy.has_fired()).await;
    cli::run(&["clean"]).await.success();
    assert_eq!(starting.containers.all().await.len(), 1);
    assert_eq!(server.ask(&json!({"session": "a", "code": "x"})).await["result"], 1);

    starting.signal("KILL").await;
    starting.containers.gone_within(3).await;
}

#[tokio::test]
async fn a_container_that_appears_long_after_sigkill_is_removed() {
    needs_engine!();
    let proxy = Proxy::start().await;
    proxy.break_next("/containers/create", Fault::Delay);
    let killed = Live::start(atlas(&["run", "-c", "1"]).env("DOCKER_HOST", proxy.host()));
    eventually("it asks for a container", 60, async || proxy.has_fired()).await;
    killed.signal("KILL").await;
    tokio::time::sleep(Duration::from_secs(6)).await;
    // Another test's sweep may be the one to remove it, so see that its own janitor is still at work.
    let sweeps = proxy.times_asked("/containers/json");
    eventually("it sweeps again", 20, async || proxy.times_asked("/containers/json") > sweeps + 1)
        .await;
    killed.containers.gone_within(10).await;
}
