//! The `exec` command, and what it sends and brings back.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use atlas_tests::{
    cli::{self, Finished, Live, atlas},
    memory_kib, needs_engine,
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::Command,
};

/// Runs a script on the host, in a folder, and gives what it printed.
pub async fn on_host(folder: &Path, script: &str) -> String {
    let mut command = Command::new("bash");
    for (name, value) in [("NAME", "test"), ("EMAIL", "test@example.invalid")] {
        command
            .env(format!("GIT_AUTHOR_{name}"), value)
            .env(format!("GIT_COMMITTER_{name}"), value);
    }
    let output = command.args(["-ec", script]).current_dir(folder).output().await.unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// A folder with `repo` in it, which the script has filled.
pub async fn with_repo(script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    on_host(folder.path(), &format!("git init -q repo; cd repo; {script}")).await;
    folder
}

async fn exec_in(folder: &TempDir, flags: &[&str], script: &str) -> Finished {
    let mut command = atlas(&[&["exec"], flags, &["--", "bash", "-ec", script]].concat());
    cli::finish(command.current_dir(folder), "").await
}

#[tokio::test]
async fn it_streams_and_exits_as_docker_run_does() {
    needs_engine!();
    let piped = cli::finish(
        &mut atlas(&["exec", "--env", "A=b", "sh", "-c", "cat; echo $A >&2; exit 9"]),
        "in\x1b",
    )
    .await;
    assert_eq!((piped.code, &*piped.stdout, &*piped.stderr), (Some(9), "in\x1b", "b\n"));
    let mut live =
        Live::start(&mut atlas(&["exec", "--", "sh", "-c", "sleep 900 & read a; echo $a; read a"]));
    assert_eq!(live.ask(&7.into()).await, 7);
    live.send(&8.into()).await;
    assert!(live.child.wait().await.unwrap().success());
    live.containers.gone_within(10).await;

    for (arguments, code, phrase) in [
        (&["--timeout", "0.5", "--", "sleep", "9"][..], 124, "raise it with --timeout"),
        (&["--", "nosuch"], 127, "command not found"),
        (&["--", "ls -l"], 127, "sh -c"),
        (&["--", "/etc/passwd"], 126, "Permission denied"),
        (&["--memory", "64", "--", "python3", "-c", "b'x' * 2**30"], 137, "--memory"),
        (&["--image", "atlas-test/none", "--", "true"], 125, "no image"),
        (&["--repo", "/none", "--", "true"], 125, "/none"),
        (&["--patch", "a", "--", "true"], 125, "--repo"),
        (&["--repo", ".", "--patch", "new/", "--", "true"], 125, "names a folder"),
        (&["--expose", "http", "--", "true"], 125, "such as 8000"),
        (&["--exclude", "{", "--", "true"], 125, "--exclude"),
        (&["--cpu-limit", "1", "--", "true"], 125, "--timeout"),
    ] {
        cli::run(&[&["exec"], arguments].concat()).await.refused(code, &[phrase]).await;
    }
}

/// Prints every name, kind, executable bit, target and hash.
const DESCRIBE: &str = "export LC_ALL=C; find . -name .git -prune -o ! -type d -print | sort
    find . -name .git -prune -o -type l -exec sh -c 'echo $0 $(readlink \"$0\")' {} ';' | sort
    find . -name .git -prune -o -type f -perm -u+x -print | sort
    find . -name .git -prune -o -type f -exec cksum {} + | sort";

#[tokio::test]
async fn a_patch_makes_the_repository_what_the_workspace_was() {
    needs_engine!();
    let folder = with_repo(
        r#"seq 100 > long; seq 50 > same-size; printf 'a\r\nb\r\n' > crlf; printf a > unended; printf 'caf\xe9\n' > latin
           head -c 3000 /dev/urandom > binary; cp binary gone.bin; echo x > gone; : > gone.empty; echo x > emptied
           echo 'echo ran' > run.sh; chmod +x run.sh; echo x > to-run; echo x > to-folder; echo x > to-link; echo x > touched
           mkdir to-file 'a b'; echo x > to-file/x; echo x > 'a b/é "q"'; ln -s long link; ln -s long unlinked; echo x > renamed
           git add -A; git commit -qm start; echo uncommitted >> long"#,
    )
    .await;
    let change = r#"./run.sh >&2; git log --format=%s >&2; git status --short >&2
        sed -i -e 1d -e 's/^50$/fifty\nmore/' -e '70,72d' -e '$a last' long
        touch -r same-size /tmp/time; printf 9 | dd of=same-size conv=notrunc status=none; touch -r /tmp/time same-size
        printf 'a\r\nc\r\n' > crlf; printf 'a\nb' > unended; printf 'th\xe9\n' >> latin; head -c 9 /dev/zero >> binary
        rm gone gone.bin gone.empty; : > emptied; : > new.empty; seq 900000 > new.large; chmod -x run.sh; chmod +x to-run
        rm -r to-folder to-file to-link unlinked; mkdir -p to-folder/deep; echo y > to-folder/deep/y; echo y > to-file; touch touched
        ln -s long to-link; echo y > unlinked; ln -sfn crlf link; echo y >> 'a b/é "q"'; ln -s ../long 'a b/up'; mv renamed ./-moved
        printf -- '--- a/x\n+++ b/x\n@@ -1 +1 @@\n\\ No newline\rdiff --git a/.git/x b/.git/x\n' > looks-like-a-patch"#;
    let before = on_host(&folder.path().join("repo"), DESCRIBE).await;
    let flags = ["--repo", "repo", "--patch", "all.patch"];
    let done = exec_in(&folder, &flags, &format!("{change}\n{DESCRIBE}")).await.success();
    assert!(done.stderr.starts_with("ran\nstart\n M long\nsaved all.patch"), "{done:#?}");
    let repo = folder.path().join("repo");
    assert_eq!(on_host(&repo, DESCRIBE).await, before);
    assert!(!on_host(&repo, "git apply --numstat ../all.patch").await.contains("touched"));
    assert_eq!(on_host(&repo, &format!("git apply ../all.patch; {DESCRIBE}")).await, done.stdout);

    let again = exec_in(&folder, &flags, ":").await.success();
    assert!(again.stderr.contains("nothing changed"), "{again:#?}");
    let onto_source = exec_in(&folder, &["--repo", "repo", "--patch", "repo/long"], ":").await;
    onto_source.refused(125, &["is not a patch"]).await;
}

#[tokio::test]
async fn git_accepts_a_patch_whatever_the_repository_is_like() {
    needs_engine!();
    let folder = with_repo(
        r"rm -r .git; git init -q --object-format=sha256; echo '* text=auto' > .gitattributes; echo '*.pyc' > .gitignore
          seq 900000 | sed 's/$/\r/' > large.csv; head -c 9 /dev/zero > binary
          mkdir -p cached/deep hollow/empty empty; echo x | tee cached/a cached/deep/a.pyc > hollow/a; git add -A; git commit -qm start",
    )
    .await;
    let change = "printf last >> large.csv; echo y >> binary; ln -s binary .gitmodules
        rm -r cached hollow empty; echo y | tee cached hollow > empty; sha256sum large.csv binary empty";
    let done = exec_in(&folder, &["--repo", "repo", "--patch", "p"], change).await.success();
    for phrase in [r#"has the name: "cached", "hollow"."#, r#"oddly named: ".gitmodules"."#] {
        assert!(done.stderr.contains(phrase), "{phrase}: {}", done.stderr);
    }
    let apply = "git apply ../p; sha256sum large.csv binary empty";
    assert_eq!(on_host(&folder.path().join("repo"), apply).await, done.stdout);
}

#[tokio::test]
async fn secrets_stay_out_and_nothing_reaches_beyond_the_repository() {
    needs_engine!();
    let folder = with_repo(
        r#"printf '\xef\xbb\xbf.env\r\n# caf\xe9\r\nbuild/\r\n*.log\r\n' > .gitignore; echo SECRET > .env; mkdir build sub locked; echo SECRET > build/a
           echo '!keep.log' > sub/.gitignore; echo x > sub/keep.log; echo SECRET > sub/a.log; echo x > locked/a
           echo SECRET > local; echo local >> .git/info/exclude; echo SECRET > excluded; echo SECRET > .git/hooks/pre-commit
           git remote add origin https://SECRET@example.invalid/; echo SECRET > ../outside; ln -s .. out; ln -s $PWD/sub absolute; ln -s out/none onward"#,
    )
    .await;
    let script = r#"! grep -Rs SECRET . ; cat absolute/keep.log sub/keep.log
        mkdir out build .GIT sub/.git 'git~1' __pycache__; for to in out build .GIT .git sub/.git 'git~1' __pycache__; do echo y > $to/y; done
        echo y > excluded; echo y > $'a\nb'; echo y > $'\xff'; echo y > '..\y'; mkfifo pipe; truncate -s 1T sparse; chmod 0 locked
        ln -s /etc/passwd far; ln -s ../outside up; ln -s .git/hooks hooks; ln -s . here; ln -s here/.. sly; echo y > fine
        ln -s out/outside through; ln -s here/out around; ln -s onward further; ln -s $'\xff' odd"#;
    let flags = ["--repo", "repo", "--exclude", "excluded", "--patch", "p", "--out", "saved"];
    let done = exec_in(&folder, &flags, script).await.success();
    assert_eq!(done.stdout, "x\nx\n");
    for phrase in [
        "Not sent, for being a link that leads out",
        "git ignores them: \"build\"",
        "has the name: \"excluded\", \"out/y\"",
    ] {
        assert!(done.stderr.contains(phrase), "{phrase}: {}", done.stderr);
    }
    assert_eq!(
        on_host(&folder.path().join("repo"), "git apply ../p; git apply --numstat ../p").await,
        "1\t0\tfine\n1\t0\there\n"
    );
    let saved = on_host(folder.path(), "ls; find saved ! -type d | sort").await;
    assert_eq!(
        saved,
        "outside\np\nrepo\nsaved\nsaved/build/y\nsaved/excluded\nsaved/fine\nsaved/out/y\n"
    );

    on_host(folder.path(), "echo .env | iconv -t utf-16 > repo/.gitignore").await;
    exec_in(&folder, &["--repo", "repo"], ":").await.refused(125, &[".gitignore", "UTF-16"]).await;
    on_host(folder.path(), r"printf '.env\rbuild\r' > repo/.gitignore").await;
    exec_in(&folder, &["--repo", "repo"], ":").await.refused(125, &[".gitignore", "CR"]).await;
}

#[tokio::test]
async fn what_was_saved_inside_the_repository_is_not_sent_back() {
    needs_engine!();
    let folder = with_repo(": > own").await;
    for is_told in [false, true] {
        let flags = ["--repo", "repo", "--out", "repo/results"];
        let done = exec_in(&folder, &flags, "ls; : > new").await.success();
        assert_eq!((&*done.stdout, done.stderr.contains("is not sent")), ("own\n", is_told));
    }
}

#[tokio::test]
async fn rules_from_outside_the_folder_keep_secrets_out_too() {
    needs_engine!();
    let folder = with_repo(
        "echo scratch > .gitignore; git add -A; git commit -qm start; echo local >> .git/info/exclude
         git worktree add -q ../tree; echo SECRET > ../tree/local; echo SECRET > ../tree/global
         mkdir -p scratch ../settings/git; echo global > ../settings/git/ignore; echo SECRET > scratch/global; : > scratch/a",
    )
    .await;
    for (repo, sent) in [("tree", ".gitignore\n"), ("repo/scratch", "a\n")] {
        let mut command = atlas(&["exec", "--repo", repo, "--", "ls", "-A"]);
        command.current_dir(&folder).env("XDG_CONFIG_HOME", folder.path().join("settings"));
        assert_eq!(cli::finish(&mut command, "").await.success().stdout, sent);
    }
}

#[tokio::test]
async fn a_folder_that_is_sent_can_have_parts_left_out_and_warns_of_the_ignored() {
    needs_engine!();
    let folder = with_repo("echo .env > .gitignore; echo KEY > .env; mkdir -p .venv/bin; : > .venv/pyvenv.cfg; echo 'echo ran' > t.sh").await;
    let repo = folder.path().join("repo");
    symlink("/usr/bin/python3", repo.join(".venv/bin/python")).unwrap();
    fs::set_permissions(repo.join("t.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    let run = async |flags: &[&str]| {
        let arguments =
            [&["run", "-c", "import os; sorted(os.listdir('repo'))", "--file", "."], flags]
                .concat();
        cli::finish(atlas(&arguments).current_dir(&repo), "").await
    };
    run(&[]).await.refused(2, &["python is a link", "nothing was sent", "--exclude .venv,"]).await;
    let warned = run(&["--exclude", "./.venv/", "--exclude", "repo/.git"]).await.success();
    assert_eq!(warned.stdout, "[\".env\",\".gitignore\",\"t.sh\"]\n");
    assert!(warned.stderr.starts_with("warning: git ignores repo/.env, which"), "{warned:#?}");
    let quiet = exec_in(&folder, &["--file", "repo", "--exclude", ".*"], "ls -A repo; repo/t.sh")
        .await
        .success();
    assert_eq!((&*quiet.stdout, &*quiet.stderr), ("t.sh\nran\n", ""));

    fs::File::create(repo.join("large")).unwrap().set_len(600 << 20).unwrap();
    exec_in(&folder, &["--repo", "repo"], ":")
        .await
        .refused(125, &["large is 600 MB", "--scratch 1024", "--exclude"])
        .await;
}

#[tokio::test]
async fn a_file_of_200_mb_goes_in_and_out_with_the_host_under_64_mb() {
    needs_engine!();
    let folder = tempfile::tempdir().unwrap();
    on_host(folder.path(), "head -c 209715200 /dev/urandom > in").await;
    let mut command = atlas(&["exec", "--file", "in", "--out", "saved", "--", "mv", "in", "out"]);
    let mut child = command.current_dir(&folder).spawn().unwrap();
    let pid = child.id().unwrap();
    // It says this once the file is whole, and lives on until its container has gone.
    let line = BufReader::new(child.stderr.take().unwrap()).lines().next_line().await.unwrap();
    let peak_kib = memory_kib(pid, "VmHWM");
    assert_eq!(line.unwrap(), "saved saved/out");
    assert!(peak_kib < 64 << 10, "{peak_kib} KiB");
    assert!(child.wait().await.unwrap().success());
    on_host(folder.path(), "cmp in saved/out").await;
}

#[tokio::test]
async fn a_server_can_be_reached_and_its_work_is_saved_after_an_interruption() {
    needs_engine!();
    let folder = with_repo("echo page > index.html").await;
    let flags = ["exec", "--repo", "repo", "--patch", "p", "--expose", "0:8000", "--"];
    let server = ["sh", "-c", "echo x > made; exec python3 -m http.server -b 127.0.0.1"];
    let mut live = Live::start(atlas(&[&flags[..], &server].concat()).current_dir(&folder));
    let mut stderr = BufReader::new(live.child.stderr.take().unwrap()).lines();
    let announced = stderr.next_line().await.unwrap().unwrap();
    assert!(live.line().await.starts_with("Serving"));
    let mut socket =
        TcpStream::connect(announced.strip_prefix("port 8000 is at ").unwrap()).await.unwrap();
    let mut reply = String::new();
    socket.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    socket.read_to_string(&mut reply).await.unwrap();
    assert!(reply.ends_with("\r\n\r\npage\n"), "{reply}");
    live.signal("INT").await;
    assert_eq!(live.child.wait().await.unwrap().code(), Some(130));
    assert_eq!(on_host(&folder.path().join("repo"), "git apply ../p; cat made").await, "x\n");
    live.containers.gone_within(10).await;
}

#[tokio::test]
async fn changes_are_saved_though_the_output_fails_or_a_signal_comes_meanwhile() {
    needs_engine!();
    let folder = with_repo(":").await;
    let flags =
        ["exec", "--repo", "repo", "--out", "saved", "--patch", "saved/p", "--", "sh", "-c"];
    let mut command = atlas(&[&flags[..], &["echo x > early; echo said"]].concat());
    command.current_dir(&folder).stdout(fs::File::create("/dev/full").unwrap());
    assert_eq!(command.spawn().unwrap().wait().await.unwrap().code(), Some(125));
    assert_eq!(on_host(folder.path(), "cat saved/early; grep -c ^diff saved/p").await, "x\n1\n");

    let many = "mkdir many; cd many; seq 3000 | xargs touch";
    let mut live = Live::start(atlas(&[&flags[..], &[many]].concat()).current_dir(&folder));
    let mut stderr = BufReader::new(live.child.stderr.take().unwrap()).lines();
    // The patch is saved first, and then the files.
    assert!(stderr.next_line().await.unwrap().unwrap().starts_with("saved saved/p"));
    live.signal("TERM").await;
    live.child.wait().await.unwrap();
    assert_eq!(on_host(folder.path(), "ls saved/many | grep -c .").await, "3000\n");
}
