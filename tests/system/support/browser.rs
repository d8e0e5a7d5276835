//! Real Chromium, driven as a user would drive it. Every step waits until it can be done.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use fantoccini::elements::Element;
use fantoccini::error::{CmdError, ErrorStatus};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{PASSWORD, TestApp, client, signal, wait_for};

/// A process, and all that it starts. Dropping it kills them.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::create(log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = (command.process_group(0).spawn())
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child, log: log.to_owned() }
    }

    /// Waits for `marker` in the output, and returns the word after it.
    pub async fn logs(&mut self, marker: &str) -> String {
        wait_for(marker, async || {
            let (exit, log) = (self.child.try_wait().unwrap(), self.output());
            assert!(exit.is_none(), "the process exited:\n{log}");
            let line = log.split_once(marker)?.1.split_once('\n')?.0;
            Some(line.split(' ').next()?.to_owned())
        })
        .await
    }

    pub async fn exit(&mut self) -> ExitStatus {
        wait_for("the process to exit", async || self.child.try_wait().unwrap()).await
    }

    /// Such as `STOP` or `CONT`.
    pub fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let kill = format!("kill -KILL -{}", self.child.id());
        let _ = Command::new("sh").args(["-c", &kill]).stderr(Stdio::null()).status();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}:\n{}", self.log.display(), self.output());
        }
    }
}

pub struct Browser {
    pub client: Client,
    console: String,
    driver_url: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    /// Opens the console, and logs in as its admin.
    pub async fn log_in(app: &TestApp) -> Self {
        let profile = TempDir::new().unwrap();
        let mut chromedriver = Command::new("chromedriver");
        chromedriver.arg("--port=0").env("TMPDIR", profile.path());
        let mut driver = Process::start(&mut chromedriver, &profile.path().join("driver.log"));
        let port = driver.logs("started successfully on port ").await;
        let driver_url = format!("http://127.0.0.1:{}", port.trim_end_matches('.'));

        let user_data = format!("--user-data-dir={}", profile.path().join("data").display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1280,1600",
            &user_data,
        ];
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        flags.extend(is_root.then_some("--no-sandbox"));
        let capabilities = [("goog:chromeOptions".to_owned(), json!({"args": flags}))];
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities.into_iter().collect())
            .connect(&driver_url)
            .await
            .expect("chromedriver starts Chromium");

        let console = app.url.clone();
        let browser = Self { client, console, driver_url, _driver: driver, _profile: profile };
        browser.open("/").await;
        browser.fill("User name", "admin").await;
        browser.fill("Password", PASSWORD).await;
        browser.press("Log in").await;
        browser.sees("h1", "Apps").await;
        browser
    }

    pub async fn open(&self, path: &str) {
        self.client.goto(&format!("{}{path}", self.console)).await.unwrap();
    }

    /// Gives pages the screen of a phone, which is narrower than a window can be.
    pub async fn emulate_phone(&self) {
        self.emulate((375, 667)).await;
    }

    /// Gives pages exactly so many pixels.
    pub async fn emulate(&self, (width, height): (u32, u32)) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen});
        let session = self.client.session_id().await.unwrap().unwrap();
        let url = format!("{}/session/{session}/goog/cdp/execute", self.driver_url);
        client().post(url).json(&command).send().await.unwrap().error_for_status().unwrap();
    }

    /// Clicks the first button, link, fold or checkbox of the content whose words start with `words`.
    pub async fn press(&self, words: &str) {
        let kinds = "self::button or self::a or self::summary or self::label[input]";
        let path = format!("//main//*[{kinds}][starts-with(normalize-space(), '{words}')]");
        let click = async |element: Element| match element.click().await {
            // WebDriver takes what is under a sticky bar to be in view, where a user would scroll.
            Err(CmdError::Standard(it)) if it.error == ErrorStatus::ElementClickIntercepted => {
                let script = "arguments[0].scrollIntoView({block: 'nearest'})";
                self.client.execute(script, vec![serde_json::json!(element)]).await?;
                element.click().await
            }
            clicked => clicked,
        };
        self.act_on(&path, click).await;
    }

    /// Replaces the text of the first field with this label.
    pub async fn fill(&self, label: &str, text: &str) {
        // Control and A select what is there, and the null key lets Control go.
        let keys = format!("\u{e009}a\u{e000}{text}");
        self.act_on(&labelled(label), async |field| field.send_keys(&keys).await).await;
    }

    pub async fn choose(&self, label: &str, option: &str) {
        self.act_on(&labelled(label), async |list| list.select_by_label(option).await).await;
        // A user's choice fires `input`, and WebDriver's only `change`.
        let script = "document.evaluate(arguments[0], document).iterateNext()
            .dispatchEvent(new Event('input', {bubbles: true}))";
        self.client.execute(script, vec![labelled(label).into()]).await.unwrap();
    }

    async fn act_on(&self, xpath: &str, act: impl AsyncFn(Element) -> Result<(), CmdError>) {
        let attempt = async || act(self.client.find(Locator::XPath(xpath)).await.ok()?).await.ok();
        wait_for(xpath, attempt).await;
    }

    /// Waits until an element that `css` selects shows `words`, and returns all that it shows.
    pub async fn sees(&self, css: &str, words: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .filter(element => element.checkVisibility())
            .map(element => element.innerText.replace(/\\s+/g, ' '))
            .find(text => text.includes(arguments[1]))";
        wait_for(&format!("{words:?} in {css}"), async || {
            let text = self.client.execute(script, vec![css.into(), words.into()]).await.ok()?;
            Some(text.as_str()?.to_owned())
        })
        .await
    }

    /// The value of a JavaScript expression.
    pub async fn read(&self, expression: &str) -> Value {
        self.client.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }
}

fn labelled(label: &str) -> String {
    format!("//*[@id = //label[normalize-space() = '{label}']/@for]")
}
