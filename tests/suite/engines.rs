//! Engines that cannot be run here, by way of a proxy that answers as each does. The containers
//! are real. `tests/lab` has the engines that can be run.

use std::fs;

use atlas_tests::{
    cli::{self, atlas},
    engine::{Containers, TestImage},
    needs_engine, needs_variable,
    proxy::{Fault, Proxy},
    unique,
};
use sandbox_core::{Error, ErrorKind, Limits, Recipe, Request, Sandbox};
use sandbox_docker::Docker;
use serde_json::{Value, json};

async fn run_through(proxy: &Proxy, code: &str) -> Result<Value, Error> {
    let (docker, containers) = Containers::connect(Docker::builder().host(proxy.host())).await;
    let sandbox = Sandbox::builder(docker).warm(0).build()?;
    let run = sandbox.run(Request::new(code)).await;
    sandbox.shutdown().await;
    containers.gone_within(20).await;
    run?.result()
}

async fn refusal(proxy: &Proxy) -> String {
    let error = run_through(proxy, "'never sent'").await.unwrap_err();
    assert_eq!(
        (error.kind(), proxy.times_sent("never sent")),
        (ErrorKind::Unconfined, 0),
        "{error}"
    );
    error.to_string()
}

/// Gives a container a filter that allows all but what the rule names.
fn denying(rule: Value) -> impl Fn(&mut Value) {
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]});
    move |create| {
        create["HostConfig"]["SecurityOpt"] =
            json!(["no-new-privileges", format!("seccomp={profile}")]);
    }
}

/// Rancher Desktop denies its limit on swap, and Podman on cgroup v2 its quota of CPU too.
#[tokio::test]
async fn an_engine_that_denies_the_guards_which_it_gives_is_used() {
    needs_engine!();
    let proxy = Proxy::start().await;
    proxy.edit_info(|info| {
        for claim in ["MemoryLimit", "SwapLimit", "PidsLimit", "CpuCfsQuota"] {
            info[claim] = false.into();
        }
    });
    assert_eq!(run_through(&proxy, "6 * 7").await.unwrap(), 42);
}

#[tokio::test]
async fn where_the_guest_cannot_see_a_guard_the_engine_must_claim_it() {
    needs_engine!();
    for (claim, named) in [
        ("MemoryLimit", "the memory limit"),
        ("SwapLimit", "the limit on swap"),
        ("PidsLimit", "the process limit"),
        ("CpuCfsQuota", "the CPU limit"),
    ] {
        let proxy = Proxy::start().await;
        proxy.edit_info(move |info| {
            (info["DefaultRuntime"], info[claim]) = ("kata".into(), false.into());
        });
        assert!(refusal(&proxy).await.contains(&format!("cannot give {named},")));
        assert_eq!(proxy.times_asked("/containers/create"), 0);
    }
}

#[tokio::test]
async fn a_container_that_could_swap_is_refused_only_if_the_engine_has_swap() {
    needs_engine!();
    for (total, is_refused) in [(0, false), (1024, true)] {
        // Beside the source, which an engine in a virtual machine shares too.
        let table = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::write(&table, format!("SwapTotal: {total} kB\n")).unwrap();
        fs::set_permissions(&table, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
        let bind = format!("{}:/proc/meminfo:ro", table.path().display());
        let proxy = Proxy::start().await;
        proxy.edit_create(move |create| {
            create["HostConfig"]["MemorySwap"] = (-1).into();
            create["HostConfig"]["Binds"] = json!([bind]);
        });
        if is_refused {
            assert!(refusal(&proxy).await.contains("For the limit on swap: boot"));
        } else {
            assert_eq!(run_through(&proxy, "6 * 7").await.unwrap(), 42);
        }
    }
}

#[tokio::test]
async fn any_other_mount_that_can_be_written_to_is_refused_by_its_name() {
    needs_engine!();
    for (place, options) in [
        ("/var/tmp", "exec,mode=1777"),
        ("/srv/a b", "noexec,size=4k,mode=1777"),
        // A folder in it could be open, even if it is not.
        ("/run", "noexec,size=4k,mode=755"),
        ("/dev/shm", "exec,size=1m,mode=1777"),
        ("/dev/shm", "noexec,size=257m,mode=1777"),
    ] {
        let proxy = Proxy::start().await;
        proxy.edit_create(move |create| create["HostConfig"]["Tmpfs"][place] = options.into());
        let message = refusal(&proxy).await;
        assert!(message.contains(&format!("outside scratch at {place}: take")), "{message}");
    }
}

#[tokio::test]
async fn each_missing_guard_has_its_own_remedy() {
    needs_engine!();
    for (options, for_memory) in [("name=seccomp", "cgroup_enable"), ("name=rootless", "Delegate=")]
    {
        let proxy = Proxy::start().await;
        proxy.edit_info(move |info| info["SecurityOptions"] = json!([options]));
        proxy.edit_create(|create| {
            let config = &mut create["HostConfig"];
            config["SecurityOpt"] = json!(["no-new-privileges", "seccomp=unconfined"]);
            (config["Memory"], config["MemorySwap"]) = (0.into(), 0.into());
        });
        let message = refusal(&proxy).await;
        let remedy = |guard| message.lines().find(|line| line.starts_with(guard)).unwrap();
        assert!(remedy("For a seccomp filter").contains("Docker 23"), "{message}");
        assert!(remedy("For the memory limit").contains(for_memory), "{message}");
    }
}

#[tokio::test]
async fn the_guest_bars_user_namespaces_where_the_engine_does_not_or_else_is_refused() {
    needs_engine!();
    let proxy = Proxy::start().await;
    proxy.edit_create(denying(json!({"names": ["reboot"], "action": "SCMP_ACT_ERRNO"})));
    let code = fs::read_to_string(atlas_tests::path("tests/lab/barred_calls.py")).unwrap();
    assert_eq!(run_through(&proxy, &code).await.unwrap(), json!([]));

    let add_a_filter = json!([{"index": 0, "value": 22, "op": "SCMP_CMP_EQ"}]);
    let rule = json!({"names": ["prctl"], "action": "SCMP_ACT_ERRNO", "args": add_a_filter});
    proxy.edit_create(denying(rule));
    assert!(refusal(&proxy).await.contains("without a bar on user namespaces, so"));
}

#[tokio::test]
async fn an_engine_that_claims_no_filter_is_used_only_if_the_guest_sees_a_strict_one() {
    needs_engine!();
    let proxy = Proxy::start().await;
    proxy.edit_info(|info| info["SecurityOptions"] = json!(["name=seccomp,profile=unconfined"]));
    assert_eq!(run_through(&proxy, "6 * 7").await.unwrap(), 42);
    proxy.edit_create(denying(json!({"names": ["reboot"], "action": "SCMP_ACT_ERRNO"})));
    assert!(refusal(&proxy).await.contains("without a seccomp filter, so"));
}

#[tokio::test]
async fn the_variable_that_the_guest_obeys_is_reserved() {
    needs_engine!();
    let run = cli::run(&["run", "--env=ATLAS_KEPT_VARIABLES=a", "-c", "1"]).await;
    run.refused(2, &["is reserved"]).await;
}

#[tokio::test]
async fn ubuntus_snap_is_named_and_the_image_is_not_blamed() {
    let plain = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    let proxy = Proxy::start().await;
    proxy.edit_create(|create| {
        let fail = "echo 'exec /usr/local/bin/python3: operation not permitted' >&2; exit 255";
        create["Entrypoint"] = json!(["sh", "-c", fail]);
    });
    let docker = Docker::builder().host(proxy.host()).connect().await.unwrap();
    let recipe = Recipe::based_on(plain).file("/opt/new", unique("text"));
    let for_build = docker.prepare(&recipe.into()).await.unwrap_err();
    assert_eq!(for_build.kind(), ErrorKind::Unconfined);
    for message in [for_build.to_string(), refusal(&proxy).await] {
        assert!(message.contains("snap, install Docker from apt"), "{message}");
        assert!(!message.contains("image"), "{message}");
    }
}

#[tokio::test]
async fn a_base_whose_python_fails_is_quoted() {
    let plain = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    let broken = "RUN cd /usr/local/bin && rm python3 \
        && printf '#!/bin/sh\\necho no such library >&2' >python3 && chmod +x python3";
    let base = TestImage::build(&format!("FROM {plain}\n{broken}")).await;
    cli::run(&["image", &base.0, "--pip", "six"]).await.refused(3, &["no such library"]).await;
}

#[tokio::test]
async fn a_slow_engine_is_not_called_unreachable() {
    needs_engine!();
    let said = async |step| {
        let proxy = Proxy::start().await;
        proxy.break_next(step, Fault::Hang);
        cli::finish(atlas(&["run", "-c", "1"]).env("DOCKER_HOST", proxy.host()), "").await.stderr
    };
    let (slow, silent) = tokio::join!(said("/start"), said("/version"));
    assert!(slow.contains("is slow: it did not start a container in time"), "{slow}");
    assert!(silent.contains("cannot reach") && !slow.contains("cannot reach"), "{silent}");
}

#[tokio::test]
async fn the_default_concurrency_fits_the_engines_memory() {
    needs_engine!();
    let proxy = Proxy::start().await;
    proxy.edit_info(|info| (info["NCPU"], info["MemTotal"]) = (10.into(), (2_u64 << 30).into()));
    let docker = Docker::builder().host(proxy.host()).connect().await.unwrap();
    for (memory_mb, concurrency) in [(64, 10), (256, 6), (1024, 1), (2048, 1)] {
        let limits = Limits::default().with_memory_mb(memory_mb);
        let builder = Sandbox::builder(docker.clone()).limits(limits);
        assert_eq!(builder.clone().build().unwrap().concurrency(), concurrency);
        assert_eq!(builder.concurrency(20).build().unwrap().concurrency(), 20);
    }
}

#[tokio::test]
async fn an_engine_of_windows_containers_is_refused() {
    needs_engine!();
    let proxy = Proxy::start().await;
    proxy.edit_info(|info| info["OSType"] = "windows".into());
    assert!(refusal(&proxy).await.contains("switch Docker Desktop to Linux containers"));
}

#[test]
fn the_troubleshooting_page_quotes_real_messages() {
    let mut source = String::new();
    for file in crate::layout::files_in(&atlas_tests::path("crates"), "rs") {
        source += &fs::read_to_string(file).unwrap();
    }
    // A string goes on over lines that end in a backslash.
    let source: String = source.split("\\\n").map(str::trim_start).collect();
    let page = fs::read_to_string(atlas_tests::path("docs/troubleshooting.md")).unwrap();
    let quotes: Vec<_> =
        page.lines().filter_map(|row| row.strip_prefix("| \"")?.split_once("\" |")).collect();
    assert!(quotes.len() > 20);
    for part in quotes.iter().flat_map(|(quote, _)| quote.split("...")) {
        assert!(source.contains(part.trim()), "no message has {part:?}");
    }
}
