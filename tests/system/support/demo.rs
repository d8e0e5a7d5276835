//! A real `tidegate demo` process.

use super::{PASSWORD, TOKEN, TestApp, tidegate, wait_for};

impl TestApp {
    /// Starts the demo, whose flood begins after so many seconds, from so many addresses.
    pub async fn demo(flood_after: u32, clients: u8) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let log = std::fs::File::create(dir.path().join("console.log")).unwrap();
        let mut command = tidegate();
        command.args(["demo", "--listen", "127.0.0.1:0"]);
        command
            .args([format!("--flood-after={flood_after}"), format!("--flood-clients={clients}")]);
        command.env("TIDEGATE_ADMIN_PASSWORD", PASSWORD).env("TIDEGATE_ADMIN_TOKEN", TOKEN);
        // A demo that is killed cannot remove its own directory.
        command.env("TMPDIR", dir.path()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut app = Self { url: String::new(), process: command.spawn().unwrap(), dir };
        app.url = wait_for("the demo's address", async || app.printed("Console   ")).await;
        app
    }

    /// The address of the demo's page about its shop.
    pub async fn shop_page(&self) -> String {
        wait_for("the shop's address", async || self.printed("Shop      ")).await
    }

    fn printed(&self, label: &str) -> Option<String> {
        Some(self.log().split_once(label)?.1.split_once('\n')?.0.to_owned())
    }
}
