//! MiniWoB++ (Liu et al. 2018, after Shi et al. 2017; MIT licence), solved by scripts.
//!
//! This tests our actions and our snapshots, and not a model.

use atlas_tests::{cli, needs_variable, web::Site};
use computer_use::Action;
use wiremock::{Mock, Request, ResponseTemplate, matchers::path_regex};

use crate::browser::launch;

#[tokio::test]
async fn scripted_solvers_succeed_with_actions_alone() {
    let pages = needs_variable!("ATLAS_TEST_MINIWOB");
    let site = Site::new().await;
    site.folder("/wob", pages.into()).await;
    let (browser, _) = launch(site.allowlist()).await;
    let solvers = include_str!("miniwob.js");
    let tasks: Vec<String> =
        browser.evaluate(&format!("Object.keys(\n{solvers}\n)")).await.unwrap();
    assert!(tasks.len() >= 20);
    let mut failed = Vec::new();
    for task in tasks {
        browser.goto(&site.url(&format!("/wob/miniwob/{task}.html"))).await.unwrap();
        browser.screenshot().await.unwrap();
        let begin = format!(
            "Math.seedrandom(7), core.EPISODE_MAX_TIME = 1e6, core.startEpisodeReal(), \
             window.solver = (\n{solvers}\n)['{task}'](), WOB_DONE_GLOBAL"
        );
        assert!(!browser.evaluate::<bool>(&begin).await.unwrap());
        browser.screenshot().await.unwrap();
        for _ in 0..60 {
            let next = browser.evaluate::<Option<Action>>("solver.next().value ?? null").await;
            let Some(action) = next.unwrap_or_else(|error| panic!("{task}: {error}")) else {
                break;
            };
            browser.act(&action).await.unwrap();
            browser.screenshot().await.unwrap();
        }
        if !browser
            .evaluate::<bool>("WOB_DONE_GLOBAL && WOB_RAW_REWARD_GLOBAL === 1")
            .await
            .unwrap()
        {
            failed.push(task);
        }
    }
    assert_eq!(failed, [""; 0]);
}

/// Starts an episode, and reports its reward to the site, out of the solver's sight.
const EPISODE: &str = "<script>addEventListener('load', () => {
    const end = core.endEpisode;
    core.endEpisode = (reward, ...rest) => {
        fetch(`/reward?${location.pathname.match(/([^/]+).html/)[1]}=${reward}`);
        end(reward, ...rest);
    };
    Math.seedrandom(location.search), core.EPISODE_MAX_TIME = 1e6, core.startEpisodeReal();
    document.getElementById('reward-display').style.display = 'none';
})</script>";

#[tokio::test]
async fn scripted_solvers_succeed_with_snapshots_and_function_tools_alone() {
    let (pages, python) =
        (needs_variable!("ATLAS_TEST_MINIWOB"), needs_variable!("ATLAS_TEST_PYTHON"));
    let site = Site::new().await;
    site.folder("/wob", pages.clone().into()).await;
    let episode = move |request: &Request| {
        let html = std::fs::read_to_string(request.url.path().replacen("/wob", &pages, 1)).unwrap();
        ResponseTemplate::new(200).set_body_raw(html + EPISODE, "text/html; charset=utf-8")
    };
    Mock::given(path_regex(r"\.html$")).respond_with(episode).with_priority(1).mount(&site.0).await;

    let mut client = cli::peer(&python, "miniwob_solvers.py");
    client.arg(cli::program("atlas-sandbox")).args(["mcp", "--browser", "--approve", "all"]);
    client.args(["--allow", &site.0.address().to_string()]);
    let address = format!("{}/wob/miniwob/{{}}.html?7", site.0.uri());
    let tried = cli::finish(&mut client, address).await.success().stdout;
    let rewards = site.requests_to("/reward").await;
    let rewards: Vec<_> = rewards.iter().filter_map(|request| request.url.query()).collect();
    assert_eq!(rewards, tried.lines().map(|task| format!("{task}=1")).collect::<Vec<_>>());
    assert!(rewards.len() >= 30);
}
