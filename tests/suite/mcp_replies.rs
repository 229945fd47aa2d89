//! What a model reads in the replies of `run_python`.

use atlas_tests::{
    cli::atlas,
    mcp::{Client, says, text, view},
    needs_engine,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

async fn start(flags: &[&str]) -> Client {
    Client::start(atlas(&["mcp", "--timeout", "60"]).args(flags)).await
}

/// The width and the height of each picture.
fn sides(result: &Value) -> Vec<[u32; 2]> {
    let pictures =
        result["content"].as_array().unwrap().iter().filter_map(|it| it["data"].as_str());
    let side = |png: &[u8], at: usize| u32::from_be_bytes(png[at..at + 4].try_into().unwrap());
    let pngs = pictures.map(|data| BASE64_STANDARD.decode(data).unwrap());
    pngs.map(|png| [side(&png, 16), side(&png, 20)]).collect()
}

#[tokio::test]
async fn figures_come_at_sizes_that_clients_accept() {
    needs_engine!();
    let mut client = start(&["--image", "data"]).await;
    client
        .python("import matplotlib.pyplot as plt, numpy as np\ng = np.random.default_rng(0)")
        .await;
    let mut draw = async |code: &str| client.call("run_python", json!({"code": code})).await;
    let dense = "for _ in range(2):\n  plt.figure(figsize=(12, 8))\n  \
                 plt.scatter(*g.random((2, 20000)), c=g.random(20000), s=12, alpha=.5)";
    let dense = draw(dense).await;
    assert!(sides(&dense).len() == 2 && dense.to_string().len() < 1_000_000);
    assert!(says(&view(&dense)["notes"], "Picture 2 is scaled from"));
    let tall = draw("plt.figure(figsize=(4, 120))\nplt.plot([1, 2])").await;
    assert_eq!(sides(&tall)[0][1], 2000);
    for (code, count) in [
        ("plt.plot([1, 2]); plt.savefig('line.png'); plt.close()", 1),
        ("plt.subplots(layout='constrained'); plt.savefig('line.pdf'); plt.show()", 1),
        ("from PIL import Image\nImage.open('line.png')", 1),
        ("for n in range(6):\n  plt.plot([1, n]); plt.show()", 6),
    ] {
        assert_eq!(sides(&draw(code).await).len(), count, "{code}");
    }
}

#[tokio::test]
async fn a_workspaces_picture_is_scaled_too() {
    needs_engine!();
    let mut client = start(&["--workspace", "--image", "data"]).await;
    client.python("from PIL import Image\nImage.new('L', (9000, 90)).save('wide.png')").await;
    let result = client.call("read_file", json!({"path": "wide.png"})).await;
    assert!(sides(&result) == [[2000, 20]] && says(&result, "from 9000x90"), "{result}");
}

#[tokio::test]
async fn values_and_errors_are_written_for_a_model() {
    needs_engine!();
    let mut client = start(&["--image", "data"]).await;
    let frame =
        client.python("import pandas as pd\ndf = pd.DataFrame({'fee': range(1461)})\ndf").await;
    assert!(says(&frame["text"], "1460") && says(&frame["text"], "[1461 rows x 1 columns]"));
    assert!(frame.to_string().len() < 400, "{frame}");
    for (code, expected) in [
        ("{'a': [1, None]}", json!({"status": "ok", "result": {"a": [1, null]}})),
        ("b'date;m\\xe9t'", json!({"status": "ok", "text": "b'date;m\\xe9t'"})),
        ("result = [1, 2]\nsum(result)", json!({"status": "ok", "result": [1, 2], "text": "3"})),
    ] {
        assert_eq!(client.python(code).await, expected);
    }
    let assigned = client.python("result = df").await;
    assert!(says(&assigned["result"], "[\"fee\"]\n0: [0]\n1: [1]\n"), "{assigned}");
    assert!(says(&assigned["result"], "1461 rows x 1 columns") && assigned.to_string().len() < 400);
    let named = client.python("next(df.itertuples())").await;
    assert_eq!(named, json!({"status": "ok", "result": [0, 0], "text": "Pandas(Index=0, fee=0)"}));
    let failed = client.python("df['fees']").await;
    assert_eq!(failed["error"], "exit 1: KeyError: 'fees'");
    assert!(failed["stderr"].as_str().unwrap().lines().count() < 10, "{failed}");
    let missing = client.python("import seaborn").await;
    assert!(says(&missing["notes"], "cannot install") && !says(&missing["notes"], "image"));
    let ignored = client.call("run_python", json!({"code": "1", "timeout": 120})).await;
    assert!(says(&view(&ignored)["notes"], "are ignored. Every call may take 60 s"));
}

#[tokio::test]
async fn a_bar_and_a_warning_are_shown_once_and_long_output_fills_the_room() {
    needs_engine!();
    let mut client = start(&[]).await;
    let bar = r#"for i in range(3000): print(f"\r\x1b[32m{i // 30}% done\x1b[0m", end="")"#;
    let bar = client.python(bar).await;
    assert!(bar["stdout"].as_str().unwrap().ends_with("\n99% done"), "{bar}");
    assert!(bar.to_string().len() < 300, "{bar}");
    let warns = "import warnings\nwarnings.simplefilter('always')\nfor _ in range(50): warnings.warn('sl' + 'ow')";
    assert_eq!(client.python(warns).await.to_string().matches("slow").count(), 1);

    let long = json!({"code": "print('x' * 49_000)"});
    assert!(
        (11_500..=12_000).contains(&text(&client.call("run_python", long.clone()).await).len())
    );
    let raised = start(&["--max-output", "50000"]).await.call("run_python", long).await;
    assert_eq!(view(&raised)["stdout"].as_str().unwrap().len(), 49_001);
}

#[tokio::test]
async fn conversations_that_name_their_sessions_keep_apart() {
    needs_engine!();
    for flags in [&[][..], &["--workspace"]] {
        let mut client = start(flags).await;
        let names = [json!("a"), json!("b"), Value::Null];
        for name in &names {
            let code = format!("x = '{name}'");
            client.call("run_python", json!({"code": code, "session": name})).await;
        }
        client.call("reset_python", json!({"session": "b"})).await;
        for (name, expected) in names.iter().zip(["\"a\"", "gone", "null"]) {
            let arguments = json!({"code": "globals().get('x', 'gone')", "session": name});
            assert_eq!(view(&client.call("run_python", arguments).await)["result"], expected);
        }
        let long =
            client.call("run_python", json!({"code": "1", "session": "x".repeat(101)})).await;
        assert!(text(&long).contains("shorten"));
    }
}

#[tokio::test]
async fn a_new_conversation_takes_the_place_of_the_idlest_which_is_told() {
    needs_engine!();
    let mut client = start(&[]).await;
    let mut run = async |name: u8, code: &str| {
        view(&client.call("run_python", json!({"code": code, "session": name.to_string()})).await)
    };
    for name in 1..=17 {
        assert_eq!(run(name, "x = 7\nx").await, json!({"status": "ok", "result": 7}));
    }
    assert_eq!(run(2, "x").await["result"], 7);
    let closed = run(1, "'x' in dir()").await;
    assert!(closed["result"] == false && says(&closed["notes"], "closed to make room"), "{closed}");
}
