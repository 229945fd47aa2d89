//! What may be secret is not recorded, and a given secret goes to its own host alone.

use std::fs;

use agent_tools::Approval;
use atlas_tests::{
    cli::{self, atlas},
    model::Script,
    needs_engine,
    tools::{Tools, click, fill},
    web::Site,
};
use computer_use::Action;
use serde_json::json;

use crate::{
    browser::{self, ROWS, launch},
    computer::acts,
    text_browser::Answers,
};

#[tokio::test]
async fn text_is_masked_unless_its_field_is_surely_plain() {
    needs_engine!();
    let (site, other) = (Site::new().await, Site::new().await);
    let (browser, _) = launch(site.allowlist().allow_url(&other.url("/")).unwrap()).await;
    let shadow = |mode: &str, html: &str| {
        format!(
            "<div><template shadowrootmode={mode}><style>* {{ height: 50px }}</style>{html}</template></div>"
        )
    };
    let password = "<input type=password>";
    let framed = other.page("/", &format!("{ROWS}{}", shadow("closed", password))).await;
    for (html, text, is_shown) in [
        ("<input name=city>".into(), "word", true),
        (shadow("closed", "<input name=city>"), "word", true),
        (shadow("open", password), "word", false),
        (shadow("closed", password), "word", false),
        (shadow("closed", &shadow("closed", password)), "word", false),
        (format!("<iframe src={framed}></iframe>"), "word", false),
        ("<input style='-webkit-text-security: disc'>".into(), "word", false),
        ("<input autocomplete=cc-number>".into(), "word", false),
        ("<input autocomplete=one-time-code>".into(), "word", false),
        ("<input name=city>".into(), "4111 1111 1111 1111", false),
        ("<canvas tabindex=0></canvas>".into(), "word", false),
    ] {
        let start =
            site.page(&format!("/{}", atlas_tests::unique("page")), &format!("{ROWS}{html}")).await;
        let actions = json!([browser::click(20, 20), Action::type_text(text)]);
        let (script, answers) =
            (Script::playing([acts(actions)]).await, Answers::new(&[Approval::Yes; 2]));
        let folder = tempfile::tempdir().unwrap();
        let recorder =
            computer_use::Recorder::create(sandbox_core::OutDir::create(folder.path()).unwrap())
                .unwrap();
        let agent =
            computer_use::agent(script.model(), browser.clone(), start).approver(answers.clone());
        agent.on_event(move |event| recorder.record(event).unwrap()).run("Go.").await.unwrap();
        assert_eq!(answers.asked()[1].text() == Some(text), is_shown, "{html}");
        for name in ["transcript.jsonl", "report.html"] {
            let recorded = fs::read_to_string(folder.path().join(name)).unwrap();
            let quoted = [format!("\"{text}"), format!("&quot;{text}")];
            assert_eq!(
                quoted.iter().any(|text| recorded.contains(text)),
                is_shown,
                "{html}: {name}"
            );
        }
    }
}

async fn with_secret(site: &Site, value: &str, flags: &[&str]) -> Tools {
    let secret = format!("WORD@{}", site.0.address());
    let mut command = Tools::command(site, &["--approve", "all", "--secret", &secret]);
    Tools::start(command.args(flags).env("WORD", value)).await
}

#[tokio::test]
async fn a_secret_is_typed_on_no_other_site() {
    needs_engine!();
    let (site, other) = (Site::new().await, Site::new().await);
    let field = |name| format!("<input aria-label={name} oninput='fetch(`/got?` + this.value)'>");
    let framed = other.page("/", &field("Theirs")).await;
    let mut tools =
        with_secret(&site, "sesame", &["--allow", &other.0.address().to_string()]).await;
    tools.show(&other, &field("Theirs")).await;
    tools.refuses(fill("textbox", "{{WORD}}"), "was not typed").await;

    // The third field hands the focus to the other site's frame.
    let page = format!(
        "{}<iframe src={framed}></iframe><input aria-label=Sly onfocus='frames[0].focus()'>\
         <button onclick='fetch(`/got?` + prompt())'>Ask</button>",
        field("Ours")
    );
    tools.show(&site, &page).await;
    tools.refuses(fill("textbox \"Theirs\"", "a{{WORD}}"), "was not typed").await;
    tools.refuses(fill("textbox \"Sly\"", "{{WORD}}"), "focus").await;
    assert!(
        !tools
            .gives(fill("textbox \"Ours\"", "{{WORD}}"), &["\"Ours\" filled"])
            .await
            .contains("sesame")
    );
    tools.refuses(("press_key", json!({"key": "Ctrl+V"})), "pasted").await;
    tools.gives(click("button \"Ask\""), &[]).await;
    tools.refuses(fill("textbox", "{{WORD}}"), "was not typed").await;
    assert_eq!(site.requests_to("/got").await[0].url.query(), Some("sesame"));
    assert!(other.requests_to("/got").await.is_empty());
}

#[tokio::test]
async fn a_picture_does_not_depend_on_a_secret_that_the_page_shows() {
    needs_engine!();
    let site = Site::new().await;
    let page = |word: &str| {
        format!(
            "<body style='font: 20px monospace'>It is {word}. <input value={word}><textarea>{word}</textarea>\
             <input placeholder={word}><img src=none alt={word}><p><b>{}</b>{}<p data-word={word} id=after></p>\
             <select><option>{word}</select><style>#after::after {{ content: attr(data-word) }}</style>",
            &word[..2],
            &word[2..]
        )
    };
    let mut pictures = Vec::new();
    for (secret, shown) in [("sesame", "sesame"), ("barley", "barley"), ("barley", "sesame")] {
        let mut tools = with_secret(&site, secret, &[]).await;
        tools.show(&site, &page(shown)).await;
        assert_eq!(tools.snapshot.contains(shown), secret != shown);
        let plain = tools.screenshot().await;
        tools.gives(("press_key", json!({"key": "Ctrl+A"})), &[]).await;
        let selected = tools.screenshot().await;
        assert_ne!(plain, selected);
        // The browser's complaint about an address quotes it.
        tools.show(&site, "<form><input type=email style='caret-color: transparent'></form>").await;
        tools.gives(fill("email", "{{WORD}}\n"), &["is not valid"]).await;
        pictures.push([plain, selected, tools.screenshot().await]);
    }
    assert!(pictures[0] == pictures[1] && pictures[0] != pictures[2]);
}

#[tokio::test]
async fn a_page_that_keeps_redrawing_a_secret_never_shows_it() {
    needs_engine!();
    let site = Site::new().await;
    let mut pictures = Vec::new();
    for word in ["sesame", "barley"] {
        let mut tools = with_secret(&site, word, &[]).await;
        let page = format!(
            "<p id=p></p><script>setInterval(() => p.innerHTML = '<b>{word}</b>', 5)</script>"
        );
        tools.show(&site, &page).await;
        pictures.push(tools.screenshot().await);
        tools.gives(("snapshot", json!({})), &["{{WORD}}"]).await;
    }
    assert!(pictures[0] == pictures[1]);
}

#[tokio::test]
async fn a_secret_fills_a_row_of_boxes_and_is_never_cut_or_misnamed_in_silence() {
    needs_engine!();
    let site = Site::new().await;
    let mut tools = with_secret(&site, "4821", &[]).await;
    let boxes = "<input name=d maxlength=1 oninput='nextElementSibling.focus()'>".repeat(4);
    let page = format!(
        "<form method=post action=/code>{boxes}<button>Go</button></form><input type=password maxlength=3>"
    );
    tools.show(&site, &page).await;
    tools.refuses(fill("password", "{{ WORD }}"), "there is {{WORD}}").await;
    tools.refuses(fill("password", "{{WORD}}"), "longer than its field").await;
    tools.gives(fill("textbox", "{{WORD}}\n"), &[]).await;
    assert_eq!(site.requests_to("/code").await[0].body, b"d=4&d=8&d=2&d=1");
}

#[tokio::test]
async fn what_was_masked_stays_out_of_later_pictures_and_snapshots() {
    needs_engine!();
    let site = Site::new().await;
    let mut tools = Tools::new(&site).await;
    let form = |value| {
        format!(
            "<input aria-label=Note value='{value}'><input aria-label=CVV><input aria-label=Order value=7654321>\
                 <button onclick='prompt(`Your PIN?`)'>Next</button>"
        )
    };
    let mut pictures = Vec::new();
    for (card, code) in [("4111 1111 1111 1111", "123"), ("5500 0000 0000 0004", "987")] {
        tools.show(&site, &form("")).await;
        tools.gives(fill("textbox \"Note\"", card), &[]).await;
        // The site sends the form back, with the card in it.
        tools.show(&site, &form(card)).await;
        tools
            .gives(fill("textbox \"CVV\"", code), &["\"Note\" filled", "\"CVV\" filled", "7654321"])
            .await;
        tools.gives(("click_at", json!({"x": 600, "y": 600})), &[]).await;
        pictures.push(tools.screenshot().await);
    }
    assert!(pictures[0] == pictures[1]);
    tools.gives(click("button"), &[]).await;
    tools.gives(fill("textbox", "word"), &["\"Your PIN?\" filled"]).await;
}

#[tokio::test]
async fn a_secret_that_is_given_wrongly_is_refused_and_not_repeated() {
    for (given, value, phrase) in [
        ("sesame!", "x", "PASSWORD@example.com"),
        ("WORD=sesame@a.test", "x", "PASSWORD@example.com"),
        ("sesame@a.test", "x", "export it"),
        ("WORD@a.test", "", "is empty"),
        ("WORD@a.test", "sesame\n", "line break"),
        ("WORD@https://a.test/", "sesame", "bad host"),
    ] {
        let mut command = atlas(&["mcp", "--browser", "--secret", given]);
        let finished = cli::finish(command.env("WORD", value), "").await;
        assert!(finished.code == Some(2) && finished.stderr.contains(phrase), "{finished:?}");
        assert!(!finished.stderr.contains("sesame"), "{finished:?}");
    }
}
