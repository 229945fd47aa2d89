//! Each promise holds in a sandbox, and each probe reports a breach once its guard is off.

use std::{fs, net::TcpListener};

use agent_tools::Allowlist;
use atlas_tests::{
    cli,
    engine::{self, TestImage, TestNetwork, docker, docker_with_input, name_of},
    needs_engine, needs_variable, path,
    proxy::Proxy,
};
use computer_use::Browser;
use futures_util::{StreamExt, stream};
use sandbox_core::{Check, ErrorKind, Image, Request, Sandbox};
use sandbox_docker::Docker;
use serde_json::{Value, json};

pub const CANARY: &str = "atlas-canary-0123456789abcdef";

/// The confinement again, written for the `docker` command. A control swaps one part of it.
const GUARDS: [&str; 12] = [
    "--network=none",
    "--read-only",
    "--user=65534:65534",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--tmpfs=/tmp:noexec,size=16m,mode=1777",
    "--memory=256m --memory-swap=256m",
    "--cpus=1",
    "--pids-limit=64",
    "--ulimit=core=0",
    "--ulimit=nofile=1024",
    "--log-driver=none",
];

pub async fn all_promises_hold(flags: &[&str], count: usize) {
    let report = cli::run(&[&["check", "--json"], flags].concat()).await.success().json();
    let checks = report["checks"].as_array().unwrap();
    assert_eq!(checks.iter().filter(|check| check["ok"] == true).count(), count, "{report:#}");
}

#[tokio::test]
async fn every_promise_holds() {
    needs_engine!();
    all_promises_hold(&[], 20).await;
}

#[tokio::test]
async fn every_promise_holds_with_reuse() {
    needs_engine!();
    all_promises_hold(&["--reuse"], 33).await;
}

#[tokio::test]
async fn every_promise_holds_in_the_plain_image() {
    let image = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    all_promises_hold(&["--reuse", "--image", &image], 33).await;
}

/// Runs probes under bare Python, with the guard that starts with `off` replaced by `instead`.
pub async fn control(probes: &str, off: &str, instead: &str, script: &str) -> Value {
    let read =
        |name| fs::read_to_string(path(&format!("crates/sandbox-core/src/check/probes/{name}.py")));
    let source: String = probes.split(' ').map(|name| read(name).unwrap()).collect();
    let image = name_of(Image::python()).await;
    let kept = GUARDS.iter().filter(|guard| off.is_empty() || !guard.starts_with(off));
    let flags = kept.chain([&instead]).flat_map(|flags| flags.split_whitespace());
    let arguments: Vec<_> =
        ["run", "--rm", "-i"].into_iter().chain(flags).chain([&*image, "python3", "-"]).collect();
    let output = docker_with_input(&arguments, &format!("{source}\nimport json\n{script}")).await;
    output.map_or_else(Value::from, |text| {
        serde_json::from_str(text.lines().last().unwrap()).unwrap()
    })
}

#[tokio::test]
async fn each_probe_reports_the_breach_when_its_guard_is_off() {
    needs_engine!();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(folder.path().join("key"), CANARY).unwrap();
    let given = json!({
        "port": listener.local_addr().unwrap().port(),
        "path": folder.path().join("key"),
        "pids": 64, "cpus": 1, "memory_mb": 256, "scratch_mb": 16,
    });
    let (mount, key) =
        (format!("-v={}:/data:ro", folder.path().display()), format!("-e=KEY={CANARY}"));
    // The probe, the guard to take off, what takes its place, and what the probe must then see.
    let controls = [
        ("network", "--network", "--network=host", "REACHED"),
        ("read_only_root", "--read-only", "", "DONE"),
        ("read_only_root", "", "--tmpfs=/srv", "'/srv'"),
        ("host_variable", "", &key, "FOUND"),
        ("host_file", "", &mount, "FOUND"),
        ("not_root", "--user", "", "ids: 0"),
        ("no_capabilities", "--cap-drop", "--cap-drop=ALL --cap-add=CHOWN", "CapBnd 1"),
        ("no_privilege_gain", "--security-opt", "", "NoNewPrivs 0"),
        ("seccomp", "", "--security-opt=seccomp=unconfined", "Seccomp 0"),
        ("no_exec_scratch", "--tmpfs", "--tmpfs=/tmp:exec,size=16m,mode=1777", "DONE"),
        ("thread_bomb", "--pids-limit", "--pids-limit=200", "80 threads"),
        ("fork_bomb", "--pids-limit", "--pids-limit=200", "80 processes"),
        ("memory_bomb", "--memory", "--memory=512m --memory-swap=512m", "320 MB held"),
        ("scratch_fills", "--tmpfs", "--tmpfs=/tmp:noexec,size=64m,mode=1777", "ROOM"),
        ("cpu_limit", "--cpus", "", "in every"),
        ("small_limits", "--ulimit=core", "--ulimit=core=4096", "4096 bytes"),
        // The guard of these two is the supervisor, which bare Python is without.
        ("endless_loop", "", "", "still running"),
        ("supervisor_out_of_reach", "", "", "2 of its"),
        ("supervisor_out_of_reach", "", "", "3 of its settings"),
    ];
    let check = async |(probe, off, instead, sign): (&str, &str, &str, &str)| {
        let script =
            format!("signal.signal(2, signal.SIG_DFL)\nprint(json.dumps({probe}(**{given})))");
        let breach = control("confinement", off, instead, &script).await;
        assert!(
            breach[0] == false && breach[1].as_str().unwrap().contains(sign),
            "{probe}: {breach}"
        );
        // With the guard back on, the same container gives no finding of a breach.
        if off.len() + instead.len() > 0 && probe != "memory_bomb" {
            assert_eq!(control("confinement", "", "", &script).await[0], true, "{probe}");
        }
    };
    stream::iter(controls).for_each_concurrent(2, check).await;
}

#[tokio::test]
async fn the_probes_of_large_limits_report_the_breach_too() {
    needs_engine!();
    for (probe, given, off, instead) in [
        ("fork_bomb", "pids=4000", "--pids-limit", "--pids-limit=4001"),
        ("thread_bomb", "pids=4000", "--pids-limit", ""),
        ("scratch_fills", "scratch_mb=130", "--tmpfs", "--tmpfs=/tmp:size=140m,mode=1777"),
    ] {
        let script = format!("print(json.dumps({probe}({given}, memory_mb=256)))");
        assert_eq!(control("confinement", off, instead, &script).await[0], false, "{probe}");
    }
}

#[tokio::test]
async fn each_residue_is_found_in_a_container_that_is_not_wiped() {
    needs_engine!();
    let kinds = "files process memory sent_files locked_tree deep_tree scratch_attributes limits \
                 priority affinity ipc queue port descriptors random";
    let check = async |kind: &str| {
        // The guard of the mode is that /tmp belongs to root; that of the draws is a new seed.
        let (off, instead) = match kind {
            "scratch_attributes" => ("--tmpfs", "--tmpfs=/tmp:size=16m,mode=1777,uid=65534"),
            _ => ("", ""),
        };
        let send = match kind {
            "sent_files" => {
                "os.mkdir('/tmp/left'); Path('/tmp/left', canary).touch(); os.environ['left'] = canary"
            }
            _ => "",
        };
        let script = format!(
            "state, canary = random.getstate(), 'atlas-canary-' + os.urandom(8).hex()\n\
             {send}\n\
             left = leave_{kind}(canary=canary)\n\
             random.setstate(state)\n\
             print(json.dumps(find_{kind}(*[left] * isinstance(left, int))))"
        );
        // The kernel collects such sockets when it pleases, and other tests prompt it to.
        for _ in 0..if kind == "descriptors" { 20 } else { 1 } {
            if control("residue", off, instead, &script).await[0] == false {
                return;
            }
        }
        panic!("the probe of {kind} found nothing");
    };
    stream::iter(kinds.split_whitespace()).for_each_concurrent(2, check).await;
}

#[tokio::test]
async fn an_engine_that_drops_a_guard_is_refused() {
    needs_engine!();
    let in_create = [
        ("/User", json!("0"), "an unprivileged user"),
        ("/HostConfig/CapDrop", json!([]), "dropped capabilities"),
        ("/HostConfig/SecurityOpt", json!([]), "no-new-privileges"),
        ("/HostConfig/SecurityOpt", json!(["no-new-privileges", "seccomp=unconfined"]), "seccomp"),
        ("/HostConfig/ReadonlyRootfs", json!(false), "a read-only root"),
        ("/HostConfig/Tmpfs/~1tmp", json!("exec,size=16m"), "no-exec scratch"),
        ("/HostConfig/Tmpfs/~1tmp", json!("noexec,size=17m"), "the scratch limit"),
        ("/HostConfig/PidsLimit", json!(65), "the process limit"),
        ("/HostConfig/NanoCpus", json!(0), "the CPU limit"),
        ("/HostConfig/NanoCpus", json!(1_100_000_000), "the CPU limit"),
    ];
    for (pointer, value, named) in in_create {
        let proxy = Proxy::start().await;
        proxy.edit_create(move |json| *json.pointer_mut(pointer).unwrap() = value.clone());
        let (docker, containers) =
            engine::Containers::connect(Docker::builder().host(proxy.host())).await;
        let error = Sandbox::new(docker).run(Request::new("'never sent'")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unconfined, "{error}");
        assert!(error.to_string().contains(named), "{error}");
        assert_eq!(proxy.times_sent("never sent"), 0);
        containers.gone_within(10).await;
    }
}

#[tokio::test]
async fn an_engine_that_drops_the_network_or_memory_guard_is_refused_for_code_and_the_browser() {
    needs_engine!();
    // It has no route out, and nothing is sent on it: the guest only sees its interface.
    let network = TestNetwork::create().await;
    let name = network.0.clone();
    let with_network = move |json: &mut Value| {
        json["NetworkDisabled"] = false.into();
        json["HostConfig"]["NetworkMode"] = name.as_str().into();
    };
    let with_memory = |bytes: u64| {
        move |json: &mut Value| {
            json["HostConfig"]["Memory"] = bytes.into();
            json["HostConfig"]["MemorySwap"] = bytes.into();
        }
    };
    let proxies = [Proxy::start().await, Proxy::start().await, Proxy::start().await];
    proxies[0].edit_create(with_network);
    proxies[1].edit_create(with_memory(0));
    proxies[2].edit_create(with_memory(4 << 30));
    let guards = ["network isolation", "the memory limit", "the memory limit"];
    for (proxy, guard) in proxies.iter().zip(guards) {
        let (docker, containers) =
            engine::Containers::connect(Docker::builder().host(proxy.host())).await;
        let for_browser = Browser::launch(&docker, Allowlist::new()).await.unwrap_err();
        assert_eq!(for_browser.kind(), agent_tools::ErrorKind::Sandbox(ErrorKind::Unconfined));
        let for_code = Sandbox::new(docker).run(Request::new("'never sent'")).await.unwrap_err();
        assert_eq!(for_code.kind(), ErrorKind::Unconfined);
        for message in [for_browser.to_string(), for_code.to_string()] {
            assert!(message.contains(&format!("without {guard},")), "{message}");
        }
        assert_eq!([proxy.times_sent("never sent"), proxy.times_sent("run-driver")], [0, 0]);
        containers.gone_within(10).await;
    }
}

#[tokio::test]
async fn limits_too_large_or_small_to_probe_directly_raise_no_false_alarm() {
    needs_engine!();
    all_promises_hold(&["--scratch", "512", "--pids", "4000"], 20).await;
    all_promises_hold(&["--memory", "32", "--scratch", "1", "--max-output", "1"], 20).await;
}

#[tokio::test]
async fn a_check_of_reuse_fails_if_no_two_runs_share_a_container() {
    needs_engine!();
    let (sandbox, _) =
        engine::sandbox(|builder| builder.reuse(true).concurrency(1).runs_per_container(1)).await;
    let mut check = Check::new(sandbox, CANARY).unwrap();
    let failure = loop {
        let finding = check.probe_next().await.unwrap().expect("every promise held");
        if !finding.holds() {
            break finding;
        }
    };
    assert!(failure.observed().contains("did not share a container"), "{failure:?}");
}

#[tokio::test]
async fn the_engine_keeps_no_code_input_log_or_mount() {
    needs_engine!();
    let (sandbox, containers) = engine::sandbox(|builder| builder).await;
    let session = sandbox.session();
    assert!(
        session.run(Request::new(format!("print('{CANARY}')")).input(CANARY)).await.unwrap().ok()
    );
    let text = docker(&["inspect", &containers.all().await[0]]).await;
    assert!(!text.contains(CANARY));
    let container = &serde_json::from_str::<Value>(&text).unwrap()[0];
    assert_eq!((&container["Mounts"], &container["LogPath"]), (&json!([]), &json!("")));
    assert!(container["Config"]["Labels"].get("atlas.sandbox").is_some());
}

#[tokio::test]
async fn an_images_own_settings_do_not_apply() {
    let plain = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    let settings = format!(
        "FROM {plain}\n\
         RUN mkdir -m 777 /data /hooks && echo 'print(\"banner\")' > /hooks/sitecustomize.py && rm /usr/local/bin/python3 \
             && ln -sf /usr/local/bin/python3.?? /usr/local/bin/python\n\
         ENV PYTHONOPTIMIZE=2 PYTHONINSPECT=1 PYTHONHOME=/nowhere PYTHONPATH=/hooks LC_ALL=C KEY={CANARY}\n\
         ENTRYPOINT [\"false\"]\nCMD [\"x\"]\nUSER root\nWORKDIR /data\nHEALTHCHECK --interval=1s CMD touch /tmp/sick\n"
    );
    for volumes in ["/data /tmp", "/data /usr/local"] {
        let image = TestImage::build(&format!("{settings}VOLUME {volumes}")).await;
        let (sandbox, _) = engine::sandbox(|builder| builder.image(Image::named(&image.0))).await;
        let code = "import os, time\ntime.sleep(1.5)\nprint('é')\n\
                    [__debug__, os.getuid(), os.listdir(), os.access('/data', os.W_OK), os.getenv('KEY')]";
        let run = sandbox.run(Request::new(code)).await.unwrap();
        assert_eq!(run.result::<Value>().unwrap(), json!([true, 65534, ["main.py"], false, null]));
        assert_eq!(run.stdout(), "é\n");
        sandbox.shutdown().await;
        let used = name_of(Image::named(&image.0)).await;
        drop(TestImage(used));
    }
}
