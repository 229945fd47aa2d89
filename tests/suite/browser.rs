//! `Browser`, in real Chromium: each action, and each way in which a page can go wrong.

use std::time::Duration;

use agent_tools::{Allowlist, ErrorKind};
use atlas_tests::{
    engine::{Containers, docker},
    eventually, needs_engine,
    web::Site,
};
use computer_use::{Action, Browser, Button};
use sandbox_docker::Docker;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

pub async fn launch(allowlist: Allowlist) -> (Browser, Containers) {
    let (docker, containers) = Containers::connect(Docker::builder()).await;
    (Browser::launch(&docker, allowlist).await.unwrap(), containers)
}

pub async fn show(browser: &Browser, site: &Site, html: &str) {
    let url = site.page(&format!("/{}", atlas_tests::unique("page")), html).await;
    browser.goto(&url).await.unwrap();
    browser.screenshot().await.unwrap();
}

/// Acts as a model does, with a look after each action, and gives the last screenshot.
pub async fn play(browser: &Browser, actions: impl IntoIterator<Item = Action>) -> Vec<u8> {
    let mut png = Vec::new();
    for action in actions {
        browser.act(&action).await.unwrap();
        png = browser.screenshot().await.unwrap();
    }
    png
}

pub fn click(x: u32, y: u32) -> Action {
    Action::click((x, y), Button::Left)
}

async fn read(browser: &Browser, expression: &str) -> Value {
    browser.evaluate(expression).await.unwrap()
}

/// Elements of 200 by 50 pixels, one under another from the top left corner.
pub const ROWS: &str = "<style>body { margin: 0 } body > *:not(script), form > * { display: block; box-sizing: border-box; \
    width: 200px; height: 50px; margin: 0; border: 0 }</style><body>";

#[tokio::test]
async fn every_action_button_and_modifier_reaches_the_page() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    let page = "<textarea></textarea><input><div style='overflow: scroll'><p style='width: 900px; height: 900px'></div>\
        <p draggable=true ondragstart='event.dataTransfer.setData(`text`, `cargo`)'></p>\
        <p ondragover='return false' ondrop='log.push(event.dataTransfer.getData(`text`)); return false'></p>\
        <p onmouseenter='log.push(`hover`)' ondblclick='log.push(`double`)' \
           onmouseup='log.push([event.button, event.shiftKey, event.ctrlKey].map(Number).join(``))'></p><script>log = []</script>";
    show(&browser, &site, &format!("{ROWS}{page}")).await;
    let at = (100, 275);
    let mouse = [
        Action::move_to(at),
        Action::click(at, Button::Right),
        Action::click(at, Button::Wheel),
        click(100, 275).holding(["SHIFT", "ctrl"]),
        Action::double_click(at),
        Action::drag([(100, 175), (100, 225)]),
        Action::scroll((100, 125), 30, 200),
        Action::wait(),
    ];
    play(&browser, mouse).await;
    assert_eq!(
        read(&browser, "log").await,
        json!(["hover", "200", "100", "011", "000", "000", "double", "cargo"])
    );
    assert_eq!(
        read(&browser, "(p => [p.scrollLeft, p.scrollTop])(document.querySelector('div'))").await,
        json!([30, 200])
    );

    let keys = [
        click(100, 25),
        Action::type_text("old"),
        Action::keypress(["CMD", "A"]),
        Action::type_text("Né 日本\nx"),
        Action::keypress(["ARROWLEFT"]),
        Action::keypress(["SHIFT", "b"]),
        Action::keypress(["C"]),
        Action::type_text("\tnext"),
    ];
    play(&browser, keys).await;
    assert_eq!(
        read(&browser, "[...document.body.children].slice(0, 2).map(e => e.value)").await,
        json!(["Né 日本\nBcx", "next"])
    );
    for bad in [click(1280, 0), Action::keypress(["HYPER"])] {
        assert_eq!(browser.act(&bad).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn tabs_and_history_work_from_the_screen() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    site.page("/b", &format!("{ROWS}<button onclick='window.close()'>close</button>")).await;
    browser
        .goto(
            &site
                .page("/a", &format!("{ROWS}<a href=b>same</a><a href=b?new target=_blank>new</a>"))
                .await,
        )
        .await
        .unwrap();
    browser.screenshot().await.unwrap();
    for (action, path) in [
        (click(20, 10), "/b"),
        (Action::click((0, 0), Button::Back), "/a"),
        (Action::click((0, 0), Button::Forward), "/b"),
        (Action::keypress(["ALT", "LEFT"]), "/a"),
        (click(20, 60), "/b?new"),
        (Action::keypress(["CTRL", "TAB"]), "/a"),
        (Action::keypress(["CTRL", "TAB"]), "/b?new"),
        (click(20, 10), "/a"),
        (click(20, 60), "/b?new"),
        (Action::click((0, 0), Button::Back), "/a"),
    ] {
        play(&browser, [action.clone()]).await;
        assert_eq!(browser.url().await.unwrap(), site.url(path).as_str(), "after {action}");
    }
}

#[tokio::test]
async fn dialogs_and_select_lists_work_from_the_screen() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    let page = "<button onclick='said = [alert(`Hello <b>`) ?? 0, confirm(`Sure?`), confirm(`Really?`), prompt(`Name?`, `x`)]'>ask</button>\
        <select onchange='picked = this.value'><option>Apple<option style='height: 200px'>Pear</select>";
    show(&browser, &site, &format!("{ROWS}{page}")).await;
    let (ok, cancel) = (click(810, 282), click(700, 282));
    let plain = play(&browser, [Action::move_to((20, 20))]).await;
    assert_ne!(play(&browser, [click(20, 20)]).await, plain);
    play(&browser, [ok.clone(), cancel, ok, Action::type_text("Ada\n")]).await;
    assert_eq!(read(&browser, "said").await, json!([0, false, true, "Ada"]));

    let closed = play(&browser, [Action::move_to((20, 75))]).await;
    let open = play(&browser, [click(20, 75)]).await;
    assert!(open.len() > closed.len());
    play(&browser, [click(20, 220)]).await;
    assert_eq!(read(&browser, "picked").await, "Pear");
}

#[tokio::test]
async fn a_screenshot_waits_for_a_slow_reply_and_not_for_a_restless_page() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    site.reply("/slow", ResponseTemplate::new(200).set_delay(Duration::from_millis(700))).await;
    site.reply("/large", ResponseTemplate::new(200).set_body_bytes(vec![0; 20 << 20])).await;
    show(
        &browser,
        &site,
        &format!(
            "{ROWS}<button onclick='fetch(`/slow`).then(() => this.innerText = `done`)'>go</button>"
        ),
    )
    .await;
    play(&browser, [click(20, 20)]).await;
    assert_eq!(read(&browser, "document.body.innerText").await, "done");

    // Downloads that never stop share the container's streams with the driver.
    let restless = "<script>got = 0; for (const _ of [1, 2, 3]) (async () => { for (;;) \
        document.title = got += (await (await fetch('/large', {cache: 'no-store'})).arrayBuffer()).byteLength })()</script>";
    show(&browser, &site, restless).await;
    eventually("a download ends", 60, async || read(&browser, "got >= 20 << 20").await == true)
        .await;
    browser.screenshot().await.unwrap();
}

#[tokio::test]
async fn a_screenshot_shows_the_end_of_what_a_click_began() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    for script in [
        "this.animate({opacity: [0, 1]}, 70)",
        "this.animate({opacity: [0, 1]}, 300)",
        "(function step(n) { p.innerText = n; if (n) setTimeout(step, 15, n - 1) })(8)",
        "fetch(`/`).then(() => p.innerText = `got`)",
    ] {
        show(&browser, &site, &format!("{ROWS}<button onclick='{script}'>go</button><p id=p>"))
            .await;
        let at_once = play(&browser, [click(20, 20)]).await;
        assert!(at_once == play(&browser, [Action::wait()]).await, "{script}");
    }
}

#[tokio::test]
async fn large_requests_and_broken_text_do_not_lose_the_browser() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    let script = "fetch(`/save`, {method: `POST`, body: `x`.repeat(9e6)}); \
                  new Image().src = `data:,` + `x`.repeat(9e6); alert(`😀`[0])";
    show(&browser, &site, &format!("{ROWS}<button onclick='{script}'></button>")).await;
    play(&browser, [click(20, 20), Action::keypress(["ENTER"])]).await;
    eventually("it arrives", 30, async || !site.requests_to("/save").await.is_empty()).await;
    assert_eq!(read(&browser, "6 * 7").await, 42);
}

#[tokio::test]
async fn a_page_that_never_loads_is_reported_and_the_browser_goes_on() {
    needs_engine!();
    let site = Site::new().await;
    // This listener hangs up without a word.
    let down = atlas_tests::web::Tripwire::new().await;
    let (browser, _) = launch(site.allowlist().allow(&down.address()).unwrap()).await;
    let error =
        browser.goto(&format!("http://{}/", down.address()).parse().unwrap()).await.unwrap_err();
    assert!(error.to_string().contains("check that the site is up"), "{error}");
    let never =
        site.reply("/never", ResponseTemplate::new(200).set_delay(Duration::from_secs(600))).await;
    assert_eq!(browser.goto(&never).await.unwrap_err().kind(), ErrorKind::Page);
    show(&browser, &site, &format!("{ROWS}<a href=never>go</a><img src=never>")).await;
    assert!(play(&browser, [click(10, 10)]).await.starts_with(b"\x89PNG"));
}

#[tokio::test]
async fn a_page_that_spins_or_a_crash_loses_the_browser_and_leaves_no_container() {
    needs_engine!();
    let site = Site::new().await;
    let kill_chromium =
        "for p in /proc/[0-9]*; do grep -q chromium $p/comm && kill -9 ${p#/proc/}; done; true";
    for (fault, phrase) in
        [("spin", "stopped answering"), ("crash", "crashed"), ("kill", "container ended")]
    {
        let (browser, containers) = launch(site.allowlist()).await;
        show(&browser, &site, &format!("{ROWS}<button onclick='for (;;);'>spin</button>")).await;
        let id = &containers.running().await[0];
        match fault {
            "crash" => drop(docker(&["exec", id, "sh", "-c", kill_chromium]).await),
            "kill" => drop(docker(&["kill", id]).await),
            _ => {}
        }
        let error = browser.act(&click(20, 20)).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::BrowserLost && error.to_string().contains(phrase),
            "{fault}: {error}"
        );
        assert_eq!(browser.screenshot().await.unwrap_err().to_string(), error.to_string());
        containers.gone_within(10).await;
    }
}

#[tokio::test]
async fn a_large_reply_or_a_long_run_does_not_lose_the_browser() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    assert_eq!(browser.evaluate::<String>("','.repeat(300000)").await.unwrap().len(), 300_000);
    for script in ["'x'.repeat(9 << 20)", "Array(200000).fill(0)"] {
        let error = browser.evaluate::<Value>(script).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Page && error.to_string().contains("ask for less"),
            "{error}"
        );
    }
    show(&browser, &site, &format!("{ROWS}<button onclick='location.hash = `1,`.repeat(250000)'>"))
        .await;
    play(&browser, [click(20, 20), Action::keypress(["ALT", "LEFT"])]).await;
    assert_eq!(read(&browser, "location.hash").await, "");
    // The driver announces each frame with its name, so these come to twice the budget.
    let add_frame = "(frame => {
        frame.name = 'x'.repeat(500000);
        document.body.appendChild(frame).remove();
        return true;
    })(document.createElement('iframe'))";
    for _ in 0..70 {
        assert_eq!(read(&browser, add_frame).await, true);
    }
    show(&browser, &site, "still here").await;
    assert_eq!(read(&browser, "document.body.innerText").await, "still here");
}
