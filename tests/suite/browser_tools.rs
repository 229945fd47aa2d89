//! The function tools, in real Chromium: what a snapshot says, and what each tool does.

use atlas_tests::{
    cli,
    engine::docker,
    needs_engine,
    tools::{Tools, click, fill, go, reference},
    web::Site,
};
use serde_json::json;

#[tokio::test]
async fn a_snapshot_has_what_can_be_seen_in_any_frame_or_shadow_root() {
    needs_engine!();
    let (site, other) = (Site::new().await, Site::new().await);
    let framed =
        other.page("/", "<button onclick='this.innerText = `Framed done`'>Framed</button>").await;
    let host = other.0.address().to_string();
    let mut tools =
        Tools::start(&mut Tools::command(&site, &["--approve", "all", "--allow", &host])).await;
    let page = format!(
        "<title>Shop</title><h1>Prices</h1><p>10<sup>6</sup> l, <s>9</s> 5<p hidden>unseen<ol><li>first</ol>\
         <details><summary>More</summary>folded</details><iframe src={framed}></iframe>\
         <label>Size <select><option>S<option selected>M</select></label><label><input type=checkbox> Gift</label>\
         <input disabled aria-label=Locked value=7><div id=host></div><script>host.attachShadow({{mode: 'closed'}}).innerHTML = \
         '<input type=password value=hunter2><input aria-label=Card value=4111><input aria-label=Name value=Ada>'</script>"
    );
    tools.show(&site, &page).await;
    let phrases = [
        "Title: Shop",
        "# Prices",
        "10^(6) l, ~~9~~ 5",
        "1. first",
        "button \"Framed\"",
        "select \"Size\" = \"M\" of \"S\", \"M\"",
        "password filled",
        "\"Card\" filled",
        "\"Name\" = \"Ada\"",
    ];
    let text = tools.gives(("snapshot", json!({})), &phrases).await;
    assert!(
        ["unseen", "folded", "hunter2", "4111"].iter().all(|word| !text.contains(word)),
        "{text}"
    );

    tools.gives(click("button \"More\""), &["folded"]).await;
    tools.gives(click("button \"Framed\""), &["Framed done"]).await;
    tools.gives(click("checkbox \"Gift\""), &["\"Gift\" checked"]).await;
    tools.gives(fill("textbox \"Name\"", "Né 日本"), &["\"Name\" = \"Né 日本\""]).await;
    let choose = |option| ("select", json!({"ref": "select", "options": [option]}));
    tools.gives(choose("s"), &["\"Size\" = \"S\""]).await;
    tools.refuses(choose("XL"), "it has \"S\", \"M\"").await;
    tools.refuses(fill("textbox \"Locked\"", "8"), "disabled").await;
    tools.refuses(fill("button \"More\"", "8"), "not a field").await;

    let old = reference(&tools.snapshot, "checkbox").unwrap();
    tools.show(&site, &page).await;
    tools.refuses(click(&old), "not in the latest snapshot").await;
}

#[tokio::test]
async fn a_long_page_comes_in_parts_that_add_up() {
    needs_engine!();
    let site = Site::new().await;
    let mut tools = Tools::new(&site).await;
    let rows: String = (0..600)
        .map(|n| {
            format!(
                "<tr><td>row {n}.<td><button onclick='this.innerText = `done`'>edit {n}</button>"
            )
        })
        .collect();
    tools.show(&site, &format!("<table>{rows}</table>")).await;
    let mut whole = String::new();
    for part in 1..=4 {
        let text =
            tools.gives(("snapshot", json!({"part": part})), &[&format!("part {part} of 4")]).await;
        assert!(text.len() < 6500);
        whole += &text;
    }
    assert!((0..600).all(|n| whole.matches(&format!("row {n}. |")).count() == 1));
    tools.refuses(("snapshot", json!({"part": 5})), "parts 1 to 4").await;
    tools.gives(("snapshot", json!({"find": "ROW 590."})), &["edit 590"]).await;
    tools.gives(click("button \"edit 590\""), &["part 4 of 4", "button \"done\""]).await;
}

#[tokio::test]
async fn keys_scrolling_waiting_tabs_and_dialogs() {
    needs_engine!();
    let site = Site::new().await;
    let mut tools = Tools::new(&site).await;
    site.page("/other", "second tab").await;
    let page = "<p id=log></p><form action=/other><input name=q aria-label=Search></form><a href=/other target=_blank>New</a>\
        <button onmouseenter='log.append(`hovered`)' ondblclick='setTimeout(() => log.append(`late`), 1500)'>Touch</button>\
        <button onclick='log.append(prompt(`Name?`))'>Ask</button><p style='height: 3000px'></p>\
        <script>onscroll = () => scrollY > 1000 && log.append('scrolled'); onkeyup = (e) => e.key === 'F2' && log.append('pressed')</script>";
    let url = tools.show(&site, page).await;
    tools.gives(("hover", json!({"ref": "button \"Touch\""})), &["hovered"]).await;
    tools.gives(("press_key", json!({"key": "F2"})), &["pressed"]).await;
    tools.gives(("click", json!({"ref": "button \"Touch\"", "button": "double"})), &[]).await;
    tools.gives(("wait", json!({"text": "late"})), &["late"]).await;
    tools.refuses(("wait", json!({"text": "never", "seconds": 0.1})), "still lacks").await;
    tools.refuses(("wait", json!({"seconds": 31})), "0 to 30").await;
    tools.gives(click("button \"Ask\""), &["Name?", "A dialog is open"]).await;
    tools.gives(fill("textbox", "Ada"), &[]).await;
    tools.gives(click("button \"OK\""), &["Ada", "Touch"]).await;
    tools.gives(("scroll", json!({"down": 1200})), &["scrolled"]).await;

    tools.gives(click("link \"New\""), &["Tab 2 (in front)", "second tab"]).await;
    tools.gives(("tabs", json!({"tab": 1})), &["Tab 1 (in front)", "Touch"]).await;
    assert!(
        !tools
            .gives(("tabs", json!({"tab": 2, "close": true})), &["Touch"])
            .await
            .contains("Tab 2")
    );
    tools.refuses(("tabs", json!({"close": true})), "last tab").await;
    tools
        .gives(
            ("type", json!({"ref": "textbox", "text": "tea", "submit": true})),
            &["/other?q=tea"],
        )
        .await;
    tools.gives(go("back"), &[url.as_str()]).await;
    tools.gives(fill("textbox", "milk\n"), &["/other?q=milk"]).await;
    tools.refuses(go("example"), "a whole URL").await;
    assert!(tools.screenshot().await.starts_with("iVBOR"));
}

#[tokio::test]
async fn a_click_never_lands_on_what_covers_its_element() {
    needs_engine!();
    let site = Site::new().await;
    let mut tools = Tools::new(&site).await;
    let page = "<button>Keep</button><button onclick='fetch(`/hit`)' style='position: fixed; inset: 0'>Delete</button>";
    tools.show(&site, &page.replace("inset: 0", "inset: 0; width: 100%; height: 100%")).await;
    tools.refuses(click("button \"Keep\""), "covered by the button \"Delete\"").await;
    assert!(site.requests_to("/hit").await.is_empty());
    tools.gives(("click_at", json!({"x": 20, "y": 20})), &[]).await;
    assert_eq!(site.requests_to("/hit").await.len(), 1);
}

#[tokio::test]
async fn a_server_replaces_a_browser_that_is_lost_and_leaves_none_behind() {
    needs_engine!();
    let site = Site::new().await;
    let mut tools = Tools::new(&site).await;
    let url = tools.show(&site, "alive").await;
    docker(&["kill", &tools.live.containers.running().await[0]]).await;
    tools.live.containers.gone_within(10).await;
    tools.gives(go(url), &["alive", "this is a new one"]).await;
    drop(tools.live.stdin);
    assert!(tools.live.child.wait().await.unwrap().success());
    assert!(tools.live.containers.all().await.is_empty());
}

#[tokio::test]
async fn a_server_can_have_a_workspace_beside_its_browser() {
    needs_engine!();
    let site = Site::new().await;
    let mut tools = Tools::start(&mut Tools::command(&site, &["--workspace"])).await;
    let listed = tools.live.ask(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).await;
    assert!(
        ["\"shell\"", "\"browser_click\""].iter().all(|name| listed.to_string().contains(name))
    );
    cli::run(&["mcp", "--browser"]).await.refused(2, &["--allow"]).await;
    for flag in ["--approve=all", "--ask-to-allow"] {
        cli::run(&["mcp", flag]).await.refused(2, &["--browser"]).await;
    }
}
