//! `atlas-sandbox run`, as users meet it.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::Path};

use atlas_tests::{
    cli::{self, Finished, Live, atlas},
    engine::{TestImage, name_of},
    memory_kib, needs_engine,
};
use sandbox_core::Image;

async fn run_in(folder: &Path, arguments: &[&str]) -> Finished {
    cli::finish(atlas(&["run"]).args(arguments).current_dir(folder), "").await
}

/// One text, in each way that people save it.
pub fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
    let spaced = format!("\n{}\n  \n", text.replace('\n', "\n\n"));
    vec![
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        text.trim_end().into(),
        spaced.into(),
        windows.clone().into(),
    ]
}

#[tokio::test]
async fn the_answer_goes_to_stdout_and_the_verdict_sets_the_exit_status() {
    needs_engine!();
    let answered =
        cli::run(&["run", "-c", "print('a', end='')\n{'b': 2**70, 'a': '\\x9b'}"]).await.success();
    assert_eq!(answered.stdout, "a\n{\"b\":1180591620717411303424,\"a\":\"\\u009b\"}\n");
    let failed =
        cli::finish(&mut atlas(&["run", "-"]), "raise KeyError('\\x1b[2J'.center(5))").await;
    assert_eq!(failed.stdout, "");
    failed.refused(1, &["Traceback", "exit 1: KeyError"]).await;
    let timed_out = cli::run(&["run", "--json", "--timeout", "0.2", "-c", "while 1: pass"]).await;
    assert_eq!((timed_out.code, &timed_out.json()["status"]), (Some(1), &"timeout".into()));
}

#[tokio::test]
async fn code_and_input_are_read_however_they_were_saved() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    let inputs = as_saved("{\n\"é\": 2\n}\n");
    for (code, input) in as_saved("n = INPUT['é']\nn * int(input())\n").into_iter().zip(inputs) {
        fs::write(folder.path().join("mon café.py"), code).unwrap();
        fs::write(folder.path().join("entrée 1.json"), input).unwrap();
        fs::write(folder.path().join("stdin"), "21\r\n").unwrap();
        let finished =
            run_in(folder.path(), &["mon café.py", "--input", "entrée 1.json", "--stdin", "stdin"])
                .await;
        assert_eq!(finished.success().stdout, "42\n");
    }
}

#[tokio::test]
async fn bad_input_gets_its_own_message_and_leaves_no_container() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("d")).unwrap();
    for (name, bytes) in
        [("bad.json", &b"{'a': 1}"[..]), ("latin.py", b"1\n'\xe9'"), ("a", b""), ("d/a", b"")]
    {
        fs::write(at(name), bytes).unwrap();
    }
    fs::write(at("nan.json"), "[1,\n -Infinity]").unwrap();
    // Sparse, so reading one would take long and show in memory.
    fs::File::create(at("huge")).unwrap().set_len(1 << 40).unwrap();
    fs::File::create(at("big.log")).unwrap().set_len(250 << 20).unwrap();
    let ours = name_of(Image::python()).await;
    let without = TestImage::build(&format!("FROM {ours}\nRUN rm /usr/bin/python*")).await;
    let broken =
        TestImage::build(&format!("FROM {ours}\nRUN find /usr -name _ctypes.* -delete")).await;
    let cases: &[(&[&str], &[&str])] = &[
        (&["--image", "atlas-test/absent"], &["no image", "docker pull atlas-test/absent"]),
        (&["--image", "../containers"], &["not an image's name"]),
        (&["--image", &without.0], &["has no Python", "--image"]),
        (&["--image", &broken.0], &["ctypes", "CPython 3.10"]),
        (&["--runtime", "absent"], &["absent", "--runtime"]),
        (&["--memory", "0"], &["--memory", "from 32"]),
        (&["--memory", "1g"], &["--memory", "without a unit"]),
        (&["--timeout", "-1"], &["--timeout", "above 0"]),
        (&["--cpus", "1000"], &["--cpus", "the engine has only"]),
        (&["--input", "bad.json"], &["bad.json", "line 1 column 2"]),
        (&["--input", "nan.json"], &["line 2 column 3", "no NaN or Infinity"]),
        (&["--input", "latin.py"], &["latin.py, line 2", "save it as UTF-8"]),
        (&["--input", "huge"], &["huge is 1048576 MB", "256 MB"]),
        (&["--stdin", "big.log", "--memory", "64"], &["big.log is 250 MB", "--memory"]),
        (&["--file", "huge"], &["huge is 1048576 MB", "256 MB"]),
        (&["--file", "big.log"], &["big.log is 250 MB", "--memory 1024"]),
        (&["--file", "absent"], &["cannot read absent", "--file"]),
        (&["--file", "/dev/null"], &["not a regular file"]),
        (&["--file", "a", "--file", "d/a"], &["\"a\" and \"d/a\"", "rename"]),
        (&["--out", "a"], &["cannot write a", "--out"]),
    ];
    for (flags, phrases) in cases {
        let finished = run_in(folder.path(), &[&["-c", "print('ran')"], *flags].concat()).await;
        assert_eq!(finished.stdout, "");
        finished.refused(2, phrases).await;
    }
}

#[tokio::test]
async fn an_engine_that_is_absent_or_forbidden_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("docker.sock");
    let host = format!("unix://{}", socket.display());
    let absent = cli::finish(atlas(&["run", "-c", "1"]).env("DOCKER_HOST", &host), "").await;
    assert!(absent.code == Some(3) && absent.stderr.contains("start Docker"), "{absent:?}");

    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    fs::set_permissions(&socket, PermissionsExt::from_mode(0o000)).unwrap();
    let mut command = atlas(&["run", "-c", "1"]);
    if std::os::unix::fs::MetadataExt::uid(&socket.metadata().unwrap()) == 0 {
        // Root may open anything, so a copy that anyone may run is run as nobody.
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        let copy = folder.path().join("atlas-sandbox");
        let cp =
            std::process::Command::new("cp").arg(cli::program("atlas-sandbox")).arg(&copy).status();
        assert!(cp.unwrap().success());
        command = cli::command(copy.to_str().unwrap(), &["run", "-c", "1"]);
        command.uid(65534).current_dir("/");
    }
    let forbidden = cli::finish(command.env("DOCKER_HOST", &host), "").await;
    assert!(
        forbidden.code == Some(3) && forbidden.stderr.contains("`docker` group"),
        "{forbidden:?}"
    );
}

#[tokio::test]
async fn files_and_figures_are_saved_and_nothing_is_overwritten() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("out")).unwrap();
    fs::write(folder.path().join("out/sum.txt"), "mine").unwrap();
    fs::write(folder.path().join("n.csv"), "n\n1\n2\n").unwrap();
    let code = "import os, pandas as pd\ndf = pd.read_csv('n.csv')\nopen('sum.txt', 'w').write(str(df.n.sum()))\n\
                os.symlink('/etc/passwd', 'link')\n_ = df.plot()";
    let flags = ["-c", code, "--image", "data", "--file", "n.csv", "--out", "out"];
    let finished = run_in(folder.path(), &[&flags[..], &cli::AMPLE_TIME].concat()).await;
    assert!(finished.success().stderr.contains("sum-2.txt (sum.txt was taken)"));
    let read = |name| fs::read(folder.path().join("out").join(name)).unwrap();
    assert_eq!([read("sum.txt"), read("sum-2.txt")], [&b"mine"[..], b"3"]);
    assert!(read("figure-1.png").starts_with(b"\x89PNG"));
    assert_eq!(fs::read_dir(folder.path().join("out")).unwrap().count(), 3);
}

#[tokio::test]
async fn a_file_that_cannot_be_saved_whole_is_not_left_in_part() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    let with_small_files = "trap '' XFSZ; ulimit -f 8; exec \"$@\"";
    let mut command = cli::command("/bin/sh", &["-c", with_small_files, "sh"]);
    command.arg(cli::program("atlas-sandbox")).current_dir(&folder);
    command.args(["run", "-c", "open('big', 'wb').write(bytes(100_000))", "--out", "."]);
    cli::finish(&mut command, "").await.refused(2, &["cannot write", "big", "too large"]).await;
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[tokio::test]
async fn a_large_log_is_streamed_in_and_output_is_streamed_out() {
    needs_engine!();
    let mut log = tempfile::Builder::new().prefix("app").suffix(".log").tempfile().unwrap();
    let block = format!("{:49}\n", "INFO").repeat(999) + &format!("{:49}\n", "WARN");
    (0..2100).for_each(|_| log.write_all(block.as_bytes()).unwrap());
    let code = "import glob, time\nprint(sum('WARN' in l for l in open(glob.glob('*.log')[0])))\ntime.sleep(600)";
    let mut live = Live::start(
        atlas(&["run", "-c", code, "--timeout", "600", "--memory", "512", "--file"])
            .arg(log.path()),
    );
    assert_eq!(live.line().await, "2100");
    assert!(memory_kib(live.child.id().unwrap(), "VmHWM") < 64 * 1024);
}

#[tokio::test]
async fn a_pipe_past_the_limit_is_refused_without_being_held() {
    needs_engine!();
    let mut live = Live::start(&mut atlas(&["run", "-c", "1", "--stdin", "-"]));
    live.send_megabytes(256).await;
    assert!(memory_kib(live.child.id().unwrap(), "VmHWM") < 64 * 1024);
    // The pipe stays open, so the refusal does not wait for its end.
    live.send(&serde_json::json!(0)).await;
    assert_eq!(live.child.wait().await.unwrap().code(), Some(2));
}

#[tokio::test]
async fn a_long_pipe_arrives_whole_even_with_no_temporary_folder() {
    needs_engine!();
    let code = "import sys; sys.stdin.read() == '0123456789' * 2_000_000";
    let folder = tempfile::tempdir().unwrap();
    for temporary in [folder.path(), &folder.path().join("missing")] {
        let mut command = atlas(&["run", "-c", code, "--stdin", "-"]);
        let input = "0123456789".repeat(2_000_000);
        let finished = cli::finish(command.env("TMPDIR", temporary), input).await.success();
        assert_eq!(finished.stdout, "true\n");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn data_given_the_wrong_way_is_pointed_to_the_right_flag() {
    needs_engine!();
    let count = ["run", "-c", "import sys; len(sys.stdin.read())"];
    let ignored = cli::finish(&mut atlas(&count), "abc").await.success();
    assert!(ignored.stderr.contains("--stdin -"), "{ignored:?}");
    let passed = cli::finish(atlas(&count).args(["--stdin", "-"]), "abc").await.success();
    assert_eq!((&*passed.stdout, &*passed.stderr), ("3\n", ""));
    cli::run(&["run", "-c", "1", "--input", "{}"]).await.refused(2, &["takes a file"]).await;
}

#[tokio::test]
async fn a_signal_or_a_closed_stdout_ends_the_command_and_its_container() {
    needs_engine!();
    let code = "import time\nwhile True: print('tick'); time.sleep(0.05)";
    for (signal, code_wanted) in
        [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None), ("", Some(141))]
    {
        let mut live = Live::start(&mut atlas(&["run", "--timeout", "600", "-c", code]));
        live.line().await;
        assert_eq!(live.containers.running().await.len(), 1);
        if signal.is_empty() {
            drop(live.lines)
        } else {
            live.signal(signal).await
        }
        assert_eq!(live.child.wait().await.unwrap().code(), code_wanted);
        live.containers.gone_within(if signal == "KILL" { 3 } else { 0 }).await;
    }
}
