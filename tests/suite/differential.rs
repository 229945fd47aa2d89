//! One verdict for one program: bare, cold, warm, reused and judged.

use atlas_tests::{needs_engine, needs_variable, path};
use sandbox_core::{Compare, Image, InputFile, Mode, Request, Sandbox, Submission, Test, Verdict};
use sandbox_docker::Docker;

const STDIN: &str = "1 2\r\né\nlast";
const MODULES: &str = "bisect collections collections.abc copy dataclasses decimal fractions \
    functools heapq json json.decoder math mmap operator queue random re select string threading \
    traceback typing";
/// Runs `main.py` in a new interpreter, with the same image, limits and files around it.
const BARE: &str = "
import os, subprocess, sys
os.unlink(__file__)
if INPUT['plain']: del os.environ['PYTHONUNBUFFERED']
done = subprocess.run([sys.executable, 'main.py'], capture_output=True)
[done.returncode % 256 if done.returncode >= 0 else 128 - done.returncode, done.stdout.decode(), done.stderr.decode()]";

/// The exit status, stdout and stderr.
type Seen = (i32, String, String);

struct Program {
    name: String,
    code: String,
    modes: &'static [Mode],
}

fn corpus(random: &mut fastrand::Rng) -> Vec<Program> {
    let both = &[Mode::Plain, Mode::Answer];
    let text = std::fs::read_to_string(path("tests/cases/awkward.txt")).unwrap();
    let mut programs = Vec::new();
    for section in text.split("\n### ").skip(1) {
        let (name, code) = section.split_once('\n').unwrap();
        let modes = if name.ends_with("(plain)") { &both[..1] } else { both };
        programs.push(Program { name: name.into(), code: code.into(), modes });
    }
    for _ in 0..8 {
        let imports = random.choose_multiple(MODULES.split(' '), 3).join(", ");
        let limit = random.u32(30..3000);
        let code = format!(
            "import sys\nimport {imports}\n\
             for name, module in sorted(sys.modules.items()):\n    \
                 print(name, [k for k in sorted(vars(module)) if f'{{name}}.{{k}}' in sys.modules or type(getattr(module, k, 0)) is type(sys)])\n\
             sys.setrecursionlimit({limit})\n\
             def down(n):\n    try: return down(n + 1)\n    except RecursionError: return n\n\
             print(down(0))"
        );
        programs.push(Program { name: format!("{imports}, {limit} deep"), code, modes: both });
    }
    programs
}

async fn bare(sandbox: &Sandbox, code: &str, mode: Mode) -> Seen {
    let file = InputFile::new("main.py", code).unwrap();
    let given = serde_json::json!({"plain": mode == Mode::Plain});
    let request = Request::new(BARE).files([file]).input(given).stdin(STDIN);
    sandbox.run(request).await.unwrap().result().unwrap()
}

async fn ours(sandbox: &Sandbox, code: &str, mode: Mode) -> Seen {
    let run = sandbox.run(Request::new(code).mode(mode).stdin(STDIN)).await.unwrap();
    (run.exit_code().unwrap_or(-1), run.stdout().into(), run.stderr().into())
}

fn first_difference(ours: &Seen, bare: &Seen) -> String {
    let [ours, bare] =
        [ours, bare].map(|(code, out, err)| format!("exit {code}\n{out}\n{err}\nend"));
    let (ours, bare) = ours.lines().zip(bare.lines()).find(|(a, b)| a != b).unwrap_or_default();
    format!("  ours {ours:.300}\n  bare {bare:.300}")
}

/// Each program runs in all its modes when reused. A share of them also run cold, warm and judged.
async fn compare(image: Image, share_in_fresh: f64) {
    let docker = Docker::connect().await.unwrap();
    let builder = || Sandbox::builder(docker.clone()).image(image.clone());
    let reused = builder().reuse(true).concurrency(1).build().unwrap();
    let (cold, warm) = (builder().warm(0).build().unwrap(), builder().warm(1).build().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let (mut differences, mut compared) = (Vec::new(), 0);
    for Program { name, code, modes } in corpus(&mut random) {
        let in_fresh = (random.f64() < share_in_fresh).then(|| random.choice(modes).unwrap());
        for mode in modes {
            let expected = bare(&reused, &code, *mode).await;
            let mut lanes = vec![("reused", ours(&reused, &code, *mode).await)];
            if in_fresh == Some(mode) {
                let (in_cold, ready) = tokio::join!(ours(&cold, &code, *mode), warm.warm_up());
                ready.unwrap();
                lanes.extend([("cold", in_cold), ("warm", ours(&warm, &code, *mode).await)]);
            }
            for (lane, seen) in lanes {
                compared += 1;
                if seen != expected {
                    let difference = first_difference(&seen, &expected);
                    differences.push(format!("{name} ({mode:?}, {lane})\n{difference}"));
                }
            }
            if in_fresh == Some(mode) && *mode == Mode::Plain {
                let test = Test::prints(expected.1).stdin(STDIN).compare(Compare::Exact);
                let submission = Submission::new(Request::new(&code), [test.clone(), test]);
                let judged = cold.judge(submission).await.unwrap();
                let verdict =
                    if expected.0 == 0 { Verdict::Accepted } else { Verdict::RuntimeError };
                if judged.tests().iter().any(|test| test.verdict() != verdict) {
                    differences.push(format!("{name} (judged)\n  {judged:?}"));
                }
            }
        }
    }
    tokio::join!(reused.shutdown(), cold.shutdown(), warm.shutdown());
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(compared > 150, "only {compared} runs were compared");
}

#[tokio::test]
async fn awkward_programs_do_what_they_do_in_bare_python() {
    needs_engine!();
    compare(Image::python(), 0.3).await;
}

#[tokio::test]
async fn and_so_in_the_plain_image() {
    compare(Image::named(needs_variable!("ATLAS_TEST_PLAIN_IMAGE")), 0.15).await;
}
