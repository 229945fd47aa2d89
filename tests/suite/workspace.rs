//! A workspace's commands, contexts and ports, from Rust.

use std::time::Duration;

use atlas_tests::{
    engine::{self, Containers},
    eventually, needs_engine, needs_variable,
};
use futures_util::future::join_all;
use sandbox_core::{
    ErrorKind, Image, Mode, Request, Session, Status,
    workspace::{Child, Command, CommandResult, Workspace},
};
use sandbox_docker::Docker;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

pub async fn start() -> Workspace {
    engine::workspace(|limits| limits).await.0
}

pub async fn sh(workspace: &Workspace, script: &str) -> CommandResult {
    workspace.exec(Command::shell(script)).await.unwrap()
}

/// Gives what a script printed, which must succeed.
pub async fn said(workspace: &Workspace, script: &str) -> String {
    let output = sh(workspace, script).await;
    assert!(output.exit().ok(), "{script}: {}", String::from_utf8_lossy(output.stderr()));
    String::from_utf8(output.stdout().into()).unwrap()
}

pub async fn count_reaches(workspace: &Workspace, name: &str, count: usize) {
    let (script, count) = (format!("pgrep -cx {name} || :"), format!("{count}\n"));
    eventually(&script, 20, async || said(workspace, &script).await == count).await;
}

async fn value(context: &Session, code: &str) -> Value {
    context.run(Request::new(code)).await.unwrap().result().unwrap()
}

#[tokio::test]
async fn a_command_gets_its_words_folder_variables_and_input_exactly() {
    needs_engine!();
    let workspace = start().await;
    let bytes: Vec<u8> = (0..=255).cycle().take(900_000).collect();
    let script = "printf '%s|' \"$PWD\" \"$A\" \"$@\" >&2; cat; exit 7";
    let command = Command::new(["sh", "-c", script, "sh", "a b", "$HOME", ""]);
    let command = command.current_dir("/home/user").env("A", "é\n'").stdin(bytes.clone());
    let output = workspace.exec(command).await.unwrap();
    assert_eq!(output.stderr(), "/home/user|é\n'|a b|$HOME||".as_bytes());
    assert_eq!((output.exit().code(), output.stdout() == bytes), (7, true));
    assert_eq!(
        said(&workspace, "cat; pwd; whoami; echo $HOME; yes | head -1").await,
        "/workspace\nuser\n/home/user\ny\n"
    );
    // Only its own three, and the one that `ls` reads the folder with.
    assert_eq!(said(&workspace, "ls /proc/self/fd").await, "0\n1\n2\n3\n");

    let unread = workspace.exec(Command::new(["true"]).stdin(vec![0; 50 << 20])).await.unwrap();
    assert!(unread.exit().ok());
    let long = format!("cat <<END | wc -c\n{}\nEND", "x".repeat(1 << 20));
    assert_eq!(said(&workspace, &long).await, "1048577\n");
    let many =
        Command::new(["sh", "-c", "echo $#"].into_iter().chain(vec!["0123456789abcdef"; 50_000]));
    assert_eq!(workspace.exec(many).await.unwrap().stdout(), b"49999\n");
}

#[tokio::test]
async fn what_cannot_be_started_says_why() {
    needs_engine!();
    let workspace = start().await;
    workspace.fs().write("data", "text").await.unwrap();
    for (program, code, why) in [
        ("nosuch", 127, "nosuch: command not found\n"),
        ("./nosuch", 127, "./nosuch: No such file or directory\n"),
        ("./data", 126, "./data: Permission denied\n"),
    ] {
        let output = workspace.exec(Command::new([program])).await.unwrap();
        assert_eq!((output.exit().code(), output.stderr()), (code, why.as_bytes()));
    }
    for (folder, errno) in [("nowhere", 2), ("data", 20), ("/root", 13)] {
        let error = workspace.exec(Command::shell(":").current_dir(folder)).await.unwrap_err();
        assert!(error.errno() == Some(errno) && error.to_string().contains(folder), "{error}");
    }
    for (command, kind) in [
        (Command::new([""; 0]), ErrorKind::InvalidInput),
        (Command::shell("a\0b"), ErrorKind::InvalidInput),
        (Command::shell(":").env("A=", "b"), ErrorKind::InvalidInput),
        (Command::shell(":").timeout(Duration::ZERO), ErrorKind::InvalidInput),
        (Command::new(["echo".into(), "x".repeat(1 << 17)]), ErrorKind::InputTooLarge),
    ] {
        assert_eq!(workspace.exec(command).await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn thirty_two_commands_at_once_keep_their_streams_apart() {
    needs_engine!();
    let workspace = start().await;
    let one = async |number: u8| {
        // None goes on until all 32 are running.
        let script = format!(
            "touch /tmp/{number}; until [ $(ls /tmp | wc -l) = 32 ]; do sleep 0.2; done
             tee /dev/stderr | tr '\\0-\\37' '\\100-\\137'; exit {number}"
        );
        let size = 600_000 + usize::from(number);
        let output =
            workspace.exec(Command::shell(script).stdin(vec![number; size])).await.unwrap();
        assert_eq!(output.exit().code(), i32::from(number));
        assert!(
            output.stdout() == vec![number + 64; size] && output.stderr() == vec![number; size]
        );
    };
    join_all((0..32).map(one)).await;
}

#[tokio::test]
async fn a_time_limit_kills_all_but_what_has_left_the_session() {
    needs_engine!();
    let workspace = start().await;
    let script = "trap '' TERM; setsid tail -f /dev/null & sleep 900 & timeout 900 sleep 900 &
                  until pgrep -x tail; do :; done > /dev/null; echo so far; wait";
    let output =
        workspace.exec(Command::shell(script).timeout(Duration::from_secs(4))).await.unwrap();
    assert_eq!((output.exit().timed_out(), output.exit().code()), (true, 137));
    assert_eq!(output.stdout(), b"so far\n");
    count_reaches(&workspace, "sleep", 0).await;
    count_reaches(&workspace, "tail", 1).await;
    assert!(!sh(&workspace, "kill -9 $$").await.exit().timed_out());

    tokio::select! {
        _ = sh(&workspace, "sleep 900 | sleep 900") => panic!("it ended"),
        () = count_reaches(&workspace, "sleep", 2) => {}
    }
    count_reaches(&workspace, "sleep", 0).await;
    workspace.kill_all().await.unwrap();
    assert_eq!(said(&workspace, "pgrep -cx tail || :").await, "0\n");
}

#[tokio::test]
async fn exit_and_the_end_of_output_are_separate() {
    needs_engine!();
    let workspace = start().await;
    let script = "(until [ -e go ]; do sleep 0.05; done; echo late) & echo early";
    let command = Command::shell(script).timeout(Duration::from_secs(5));
    assert_eq!(workspace.exec(command.clone()).await.unwrap().stdout(), b"early\n");
    let mut child = workspace.spawn(command).await.unwrap();
    assert!(child.wait().await.unwrap().ok());

    let listed = workspace.commands().await.unwrap();
    assert!(
        listed.len() == 2 && listed.iter().all(|it| it.title() == script && it.exit().is_some())
    );
    let mut left_by_exec = workspace.attach(listed[0].pid()).await.unwrap();
    workspace.fs().write("go", "").await.unwrap();
    for child in [&mut child, &mut left_by_exec] {
        let mut all = String::new();
        child.take_stdout().unwrap().read_to_string(&mut all).await.unwrap();
        assert_eq!(all, "early\nlate\n");
    }
}

#[tokio::test]
async fn output_waits_for_a_reader_and_without_one_only_its_end_is_kept() {
    needs_engine!();
    let workspace = start().await;
    let whole: String = (1..=1_000_000).map(|number| format!("{number}\n")).collect();
    let mut child = workspace.spawn(Command::shell("seq 1000000; touch done")).await.unwrap();
    let mut stdout = child.take_stdout().unwrap();
    assert_eq!(said(&workspace, "sleep 1; ls").await, "");
    let mut start = vec![0; 3_000_000];
    stdout.read_exact(&mut start).await.unwrap();
    assert!(whole.as_bytes().starts_with(&start) && stdout.position() == 3_000_000);

    let pid = child.pid();
    drop((stdout, child));
    eventually("it ends", 30, async || workspace.fs().stat("done").await.is_ok()).await;
    let mut again = workspace.attach(pid).await.unwrap();
    let (mut stdout, mut end) = (again.take_stdout().unwrap(), String::new());
    let position = stdout.position() as usize;
    stdout.read_to_string(&mut end).await.unwrap();
    assert!(
        end == whole[position..] && (256 << 10..=320 << 10).contains(&end.len()),
        "{}",
        end.len()
    );
    assert!(again.wait().await.unwrap().ok());
    assert_eq!(workspace.attach(1).await.unwrap_err().errno(), Some(3));

    let capped = sh(&workspace, "seq 1000000").await;
    assert_eq!(capped.omitted_bytes() as usize, whole.len() - 1_000_000);
    assert!(capped.stdout().starts_with(b"1\n2\n") && capped.stdout().ends_with(b"\n1000000\n"));
}

#[tokio::test]
async fn signals_and_a_terminal_work_as_they_do_outside() {
    needs_engine!();
    let workspace = start().await;
    let child = workspace.spawn(Command::new(["sleep", "900"])).await.unwrap();
    let (exit, ()) = tokio::try_join!(child.wait(), child.signal(15)).unwrap();
    assert_eq!((exit.signal(), exit.code()), (Some(15), 143));

    let script =
        "stty -echo; stty size </dev/tty; read a; echo got $a >&2; stty size; exec sleep 900";
    let mut child = workspace.spawn(Command::shell(script).terminal(100, 30)).await.unwrap();
    let mut lines = BufReader::new(child.take_stdout().unwrap()).lines();
    let mut keys = child.take_stdin().unwrap();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "30 100");
    child.resize(50, 20).await.unwrap();
    keys.write_all(b"this\r").await.unwrap();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "got this");
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "20 50");
    count_reaches(&workspace, "sleep", 1).await;
    keys.write_all(b"\x03").await.unwrap();
    assert_eq!(child.wait().await.unwrap().signal(), Some(2));
    assert_eq!(lines.next_line().await.unwrap(), None);

    let counted = workspace.exec(Command::new(["wc", "-l"]).stdin("a\nb\n").terminal(80, 24)).await;
    assert!(counted.unwrap().stdout().ends_with(b"2\r\n"));
    let ended =
        workspace.exec(Command::new(["cat"]).terminal(80, 24).timeout(Duration::from_secs(20)));
    assert!(ended.await.unwrap().exit().ok());
}

#[tokio::test]
async fn contexts_share_the_files_and_nothing_else() {
    needs_engine!();
    let workspace = start().await;
    workspace.fs().write("sub/helper.py", "X = 6").await.unwrap();
    let _bystander = workspace.spawn(Command::new(["sleep", "900"])).await.unwrap();
    let (first, second) = (workspace.python("sub"), workspace.python("."));
    let start = "import helper, os, threading, time
def later():
    while not os.path.exists('go'): time.sleep(0.01)
    open('went', 'w').close()
threading.Thread(target=later, daemon=True).start()
x = helper.X * 7
[x, os.getcwd()]";
    assert_eq!(value(&first, start).await, json!([42, "/workspace/sub"]));
    assert_eq!(
        value(&second, "import os; ['x' in dir(), os.listdir()]").await,
        json!([false, ["sub"]])
    );
    said(&workspace, "touch sub/go; until [ -e sub/went ]; do sleep 0.01; done").await;

    let stopped =
        first.run(Request::new("while True: pass").timeout(Duration::from_secs(1))).await.unwrap();
    assert_eq!((stopped.status(), stopped.state_lost()), (Status::Timeout, false));
    let failed = first.run(Request::new("print(x)\nopen('/x', 'w')")).await.unwrap();
    assert_eq!((failed.status(), failed.stdout()), (Status::Exception, "42\n"));
    assert!(failed.notes()[0].contains("/workspace, /home/user"), "{failed:?}");

    let crash = "import ctypes, subprocess; subprocess.Popen(['tail', '-f', '/dev/null']); ctypes.string_at(0)";
    let crashed = second.run(Request::new(crash)).await.unwrap();
    assert_eq!((crashed.status(), crashed.state_lost()), (Status::Signal, true));
    count_reaches(&workspace, "tail", 0).await;
    assert_eq!((value(&first, "x").await, value(&second, "1").await), (json!(42), json!(1)));
    count_reaches(&workspace, "sleep", 1).await;

    workspace.kill_all().await.unwrap();
    // Its loss is found before this step is sent, or by that.
    let after = first.run(Request::new("'x' in dir()")).await.unwrap();
    assert!(after.state_lost() && after.note_codes().eq(["context_lost"]), "{after:?}");
    assert_eq!(
        value(&first, "import os; sorted(os.listdir())").await,
        json!(["go", "helper.py", "went"])
    );
    drop((first, second));
    count_reaches(&workspace, "python3", 0).await;
    assert_eq!(workspace.python("none").run(Request::new("1")).await.unwrap_err().errno(), Some(2));
}

/// Makes a wheel of a program and a compiled module, which is one of Python's own under a new path.
pub const MAKE_WHEEL: &str = r#"
import _bz2, zipfile
with zipfile.ZipFile('native-1.0-py3-none-any.whl', 'w') as wheel:
    wheel.write(_bz2.__file__, 'native/' + _bz2.__file__.rpartition('/')[2])
    wheel.writestr('native/__init__.py', 'from . import _bz2\ndef main(): print(_bz2.__file__.partition("/lib/")[0])')
    for name, text in [
        ('METADATA', 'Metadata-Version: 2.1\nName: native\nVersion: 1.0\n'),
        ('WHEEL', 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n'),
        ('entry_points.txt', '[console_scripts]\nnative = native:main\n'),
        ('RECORD', ''),
    ]:
        wheel.writestr('native-1.0.dist-info/' + name, text)
"#;

#[tokio::test]
async fn pip_and_venv_simply_work_with_a_compiled_wheel() {
    needs_engine!();
    let workspace = start().await;
    let context = workspace.python(".");
    assert!(context.run(Request::new(MAKE_WHEEL)).await.unwrap().ok());
    assert_eq!(
        said(&workspace, "pip install -q native*.whl && native").await,
        "/home/user/.local\n"
    );
    assert_eq!(
        value(&context, "import native; native._bz2.BZ2Compressor.__name__").await,
        "BZ2Compressor"
    );
    let in_venv = "python -m venv v && . v/bin/activate && pip install -q native*.whl && native";
    assert_eq!(said(&workspace, in_venv).await, "/workspace/v\n");
    said(&workspace, "for tool in curl make patch ps pytest; do $tool --version || exit; done; git init && git commit --allow-empty -m x").await;
}

#[tokio::test]
async fn a_port_is_reached_only_once_exposed() {
    needs_engine!();
    let workspace = start().await;
    assert_eq!(workspace.connect(8000).await.unwrap_err().errno(), Some(111));
    let server = "import socketserver as s, shutil
class Echo(s.StreamRequestHandler):
    def handle(self): shutil.copyfileobj(self.rfile, self.wfile); self.wfile.write(b'end')
s.ThreadingTCPServer(('localhost', 8000), Echo).serve_forever()";
    drop(workspace.spawn(Command::new(["python3", "-c", server])).await.unwrap());
    eventually("it listens", 20, async || workspace.connect(8000).await.is_ok()).await;
    let exposed = workspace.expose(8000, 0).await.unwrap();
    let address = exposed.address();
    assert!(address.ip().is_loopback());
    let echo = async |number: u8| {
        let (mut from, mut to) = TcpStream::connect(address).await.unwrap().into_split();
        let (sent, mut received) = (vec![number; 3 << 20], Vec::new());
        let send = async { to.write_all(&sent).await.and(to.shutdown().await) };
        tokio::try_join!(send, from.read_to_end(&mut received)).unwrap();
        assert!(received == [&sent[..], b"end"].concat());
    };
    join_all((0..4).map(echo)).await;
    let taken = workspace.expose(8000, address.port()).await.unwrap_err();
    assert!(taken.to_string().contains("choose another"), "{taken}");
    drop(exposed);
    eventually("the port closes", 10, async || TcpStream::connect(address).await.is_err()).await;
}

#[tokio::test]
async fn a_freeze_holds_old_and_new_commands_and_a_thaw_wakes_only_those() {
    needs_engine!();
    let workspace = start().await;
    let sleeper = async || workspace.spawn(Command::new(["sleep", "900"])).await.unwrap();
    let reaches = async |child: &Child, state: &str| {
        let path = format!("/proc/{}/stat", child.pid());
        let stat = async || String::from_utf8(workspace.fs().read(&path).await.unwrap()).unwrap();
        eventually(state, 20, async || stat().await.contains(&format!(") {state} "))).await;
    };
    let (old, stopped) = (sleeper().await, sleeper().await);
    stopped.signal(19).await.unwrap();
    reaches(&stopped, "T").await;
    workspace.freeze().await.unwrap();
    let new = sleeper().await;
    for child in [&old, &new] {
        reaches(child, "T").await;
    }
    workspace.thaw().await.unwrap();
    for (child, state) in [(&old, "S"), (&new, "S"), (&stopped, "T")] {
        reaches(child, state).await;
    }
}

#[tokio::test]
async fn a_command_that_leads_no_session_is_still_killed_whole() {
    needs_engine!();
    let workspace = start().await;
    let script = "printf abc; timeout 900 sleep 900 & exec setsid sh -c 'sleep 900; :'";
    let child = workspace.spawn(Command::shell(script).leads_session(false)).await.unwrap();
    count_reaches(&workspace, "sleep", 2).await;
    child.kill().await.unwrap();
    let exit = child.wait().await.unwrap();
    assert_eq!((exit.signal(), exit.printed()), (Some(9), [3, 0]));
    count_reaches(&workspace, "sleep", 0).await;
}

#[tokio::test]
async fn a_cell_shows_its_values_and_leaves_later_steps_as_they_were() {
    needs_engine!();
    let workspace = start().await;
    let context = workspace.python_with(".", [("A".into(), "its own".into())]).unwrap();
    let code = "import os\nresult = display(os.environ['A'])\n[1]";
    let cell = context.run(Request::cell(code).env("A", "b")).await.unwrap();
    let shown = cell.displays().iter().map(|displayed| {
        let formats: Vec<_> = displayed.formats().collect();
        json!([displayed.is_value(), formats])
    });
    let expected = json!([
        [false, [["text/plain", "'b'"]]],
        [true, [["application/json", [1]], ["text/plain", "[1]"]]],
    ]);
    assert_eq!((shown.collect::<Value>(), cell.result_json()), (expected, None));

    let step = Request::new("display(os.environ['A'])").mode(Mode::Notebook);
    let step = context.run(step).await.unwrap();
    assert_eq!((step.stdout(), step.displays().len()), ("'its own'\n", 0));
    let mixed = context.run(Request::cell("1").mode(Mode::Answer)).await.unwrap();
    assert_eq!(mixed.status(), Status::InvalidRequest);
}

#[tokio::test]
async fn a_pool_has_a_cap_and_gives_each_a_new_container() {
    let image = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    let (docker, containers) = Containers::connect(Docker::builder()).await;
    let builder = Workspace::builder().image(Image::named(image)).env("PYTHONHASHSEED", "7");
    let pool = builder.max_workspaces(1).pool(docker).unwrap();
    pool.warm_up().await.unwrap();
    let warm = containers.running().await;
    let first = pool.open().await.unwrap();
    assert_eq!(pool.open().await.unwrap_err().kind(), ErrorKind::Busy);
    let hash = said(&first, "touch left; python3 -c 'print(hash(\"a\"))'").await;
    assert_eq!(value(&first.python("."), "hash('a')").await.to_string(), hash.trim());
    assert_eq!(engine::docker(&["exec", &warm[0], "ls", "/workspace"]).await, "left");

    first.clone().close().await;
    assert!(!containers.all().await.contains(&warm[0]));
    assert_eq!(first.fs().list(".").await.unwrap_err().kind(), ErrorKind::Closed);
    let second = pool.open().await.unwrap();
    assert_eq!(said(&second, "ls").await, "");
    let running = second.spawn(Command::new(["sleep", "900"])).await.unwrap();
    pool.shutdown().await;
    assert_eq!(running.wait().await.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(containers.all().await, [""; 0]);
}
