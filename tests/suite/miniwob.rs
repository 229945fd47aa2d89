//! MiniWoB++ (Liu et al. 2018, after Shi et al. 2017; MIT licence), solved by scripts.
//!
//! This tests our actions, and not a model: the solvers read the page, and send only actions.

use atlas_tests::{needs_variable, web::Site};
use computer_use::Action;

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
