//! The screen is what a person would see, and what it shows can be clicked.

use atlas_tests::{
    needs_engine,
    tools::{self, Tools},
    web::Site,
};
use serde_json::json;

use crate::browser::{click, launch, play, show};

/// A field at the top left, in a shadow root, with a button where its picker opens.
fn over_a_button(mode: &str, field: &str) -> String {
    format!(
        "<button onclick='log.push(`beneath`)' style='position: fixed; left: 0; top: 40px; width: 400px; height: 400px'></button>\
         <div><template shadowrootmode={mode}><style>input, select {{ position: fixed; left: 0; top: 0; width: 200px; \
         height: 30px; box-sizing: border-box }}</style>{}</template></div><script>log = []</script>",
        field.replacen('>', " onchange='log.push(this.value)'>", 1)
    )
}

#[tokio::test]
async fn a_click_on_any_picker_goes_to_it_and_not_to_what_is_beneath() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    let (icon, middle, cell) = ((188, 15), (100, 15), (120, 173));
    let select = "<select><option>one<option>two</select>";
    let cases = [
        ("closed", "<input type=date value=2026-03-01>", vec![icon, cell], "2026-03-18"),
        (
            "open",
            "<input type=date value=2026-03-01 onclick='this.showPicker()'>",
            vec![middle, cell],
            "2026-03-18",
        ),
        ("open", "<input type=week value=2026-W10>", vec![icon, cell], "2026-W12"),
        ("open", "<input type=month value=2026-03>", vec![icon, cell], "2026-11"),
        ("open", "<input type=time value=08:00>", vec![icon, (25, 100), (20, 100)], "06:08"),
        (
            "open",
            "<input type=datetime-local value=2026-03-01T08:00>",
            vec![icon, cell, (25, 100), (20, 100)],
            "2026-03-18T06:08",
        ),
        ("open", "<input type=color>", vec![middle, (218, 50)], "#ffffff"),
        (
            "open",
            "<input list=l><datalist id=l><option>one<option>two</datalist>",
            vec![middle, (50, 80)],
            "two",
        ),
        ("open", select, vec![middle, (50, 68)], "two"),
        ("closed", select, vec![middle, (50, 80)], "two"),
    ];
    for (mode, field, points, value) in cases {
        show(&browser, &site, &over_a_button(mode, field)).await;
        play(&browser, points.iter().map(|&(x, y)| click(x, y))).await;
        assert_eq!(
            browser.evaluate::<Vec<String>>("log").await.unwrap(),
            [value],
            "{mode} {field}"
        );
    }
    // A model may send both clicks at once, with no look between them.
    show(&browser, &site, &over_a_button("open", "<input type=date value=2026-03-01>")).await;
    for (x, y) in [icon, cell, cell] {
        browser.act(&click(x, y)).await.unwrap();
    }
    assert_eq!(browser.evaluate::<Vec<String>>("log").await.unwrap(), ["2026-03-18", "beneath"]);
}

#[tokio::test]
async fn a_picker_is_in_the_snapshot_too() {
    needs_engine!();
    let site = Site::new().await;
    let mut tools = Tools::new(&site).await;
    tools
        .show(&site, &over_a_button("open", "<input type=date value=2026-03-09 min=2026-03-05>"))
        .await;
    tools.refuses(tools::fill("date", "next week"), "such as 2026-03-15").await;
    tools
        .gives(
            ("click_at", json!({"x": 188, "y": 15})),
            &["A picker is open", "\"4 March 2026\" disabled"],
        )
        .await;
    tools.gives(tools::click("button \"› (Next month)\""), &["April 2026"]).await;
    tools.gives(tools::click("button \"2 April 2026\""), &["\"2026-04-02\""]).await;
}

#[tokio::test]
async fn common_scripts_symbols_and_scrollbars_are_drawn() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    show(
        &browser,
        &site,
        "<div id=pane style='height: 99px; overflow: auto'><p style='height: 999px'></div>",
    )
    .await;
    // Two characters that have no glyphs are drawn as the same box, as the last two are.
    let pairs = "潮汐 あア 한글 🚀🌊 مب של สว नम অক அக అక აბ Աբ ሀለ កខ ကခ ₹₽ ☰▾ ✓✗ ∑∈ ⌘⏎ \u{10fffd}\u{10fffc}";
    let same = format!(
        "(draw => '{pairs}'.split(' ').filter(([a, b]) => draw(a) === draw(b)))(c => {{
            const pen = document.createElement('canvas').getContext('2d');
            pen.font = '40px sans-serif'; pen.fillText(c, 50, 60); return pen.canvas.toDataURL() }})"
    );
    assert_eq!(browser.evaluate::<Vec<String>>(&same).await.unwrap(), ["\u{10fffd}\u{10fffc}"]);
    assert!(browser.evaluate::<bool>("pane.clientWidth < pane.offsetWidth").await.unwrap());
}
