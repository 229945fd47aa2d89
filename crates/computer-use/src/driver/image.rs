//! The browser's image.

use sandbox_core::Recipe;

pub(crate) const CHROMIUM: &str = "/usr/lib/chromium/chromium-headless-shell";
pub(super) const DRIVER: [&str; 3] =
    ["/opt/playwright/node", "/opt/playwright/package/cli.js", "run-driver"];
const LINK_DRIVER: &str =
    "import os, playwright; os.symlink(playwright.__path__[0] + '/driver', '/opt/playwright')";
const SMOKE_TEST: &str = "/opt/atlas-sandbox/smoke_test.py";

/// How to build the browser's image. [`Browser::launch`](crate::Browser::launch) does so on first use.
pub fn recipe() -> Recipe {
    // The wheel holds Node and the driver, of the version that playwright-rs speaks. Chromium is
    // whichever Debian has, so the two are tried together.
    Recipe::new("browser")
        .debian("chromium-headless-shell")
        .debian("fonts-liberation")
        .debian("fonts-noto-color-emoji")
        .debian("fonts-noto-core")
        .debian("fonts-wqy-microhei")
        .debian("libnss3-tools")
        .pip("playwright==1.64.0")
        .file(SMOKE_TEST, include_str!("../../guest/smoke_test.py"))
        .command(["python3", "-c", LINK_DRIVER])
        .command(["python3", SMOKE_TEST, CHROMIUM])
}
