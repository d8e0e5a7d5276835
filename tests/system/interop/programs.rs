//! Running outside programs: to their end, or in a dialogue of lines. A missing one fails the test.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

/// Long enough for a JVM to compile a file on a busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

pub fn in_repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn peer(file: &str) -> String {
    in_repository(&format!("tests/system/interop/peers/{file}"))
}

pub fn file_in(dir: &Path, name: &str) -> String {
    dir.join(name).display().to_string()
}

/// A file of `deploy/`, with texts that it must hold replaced.
pub fn deployed(file: &str, replacements: &[(&str, &str)]) -> String {
    let mut text = std::fs::read_to_string(in_repository(&format!("deploy/{file}"))).unwrap();
    for (from, to) in replacements {
        assert!(text.contains(from), "{file} no longer has {from:?}");
        text = text.replace(from, to);
    }
    text
}

/// Runs a program that must succeed, and returns its standard output and error.
pub async fn run_with_errors(program: &str, args: &[&str], input: &str) -> (String, String) {
    let mut child = spawn(Command::new(program).args(args).stderr(Stdio::piped()));
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = timeout(PATIENCE, child.wait_with_output()).await.expect(program).unwrap();
    let [said, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{program} {args:?} failed:\n{said}{errors}");
    (said, errors)
}

pub async fn run(program: &str, args: &[&str]) -> String {
    run_with_errors(program, args, "").await.0
}

fn spawn(command: &mut Command) -> Child {
    command.env("no_proxy", "*").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
}

/// A Python or Node peer that answers each line of JSON with one.
pub struct Dialogue {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Dialogue {
    pub fn start(script: &str, args: &[&str]) -> Self {
        let (program, flag) =
            if script.ends_with(".py") { ("python3", "-Bu") } else { ("node", "--no-warnings") };
        let mut child = spawn(Command::new(program).args([flag, &peer(script)]).args(args));
        Self { answers: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub async fn ask(&mut self, question: Value) -> Value {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{question}\n").as_bytes()).await.unwrap();
        let line = timeout(PATIENCE, self.answers.next_line()).await.expect("an answer in time");
        serde_json::from_str(&line.unwrap().expect("the peer exited")).unwrap()
    }
}

/// The final response that curl got.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
    /// How much of the request's body was sent.
    pub uploaded: u64,
    pub version: String,
    headers: Value,
}

impl Reply {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers[name][0].as_str().unwrap_or_default()
    }

    pub fn said(&self) -> (u16, &str) {
        (self.status, &self.body)
    }
}

pub async fn curl(url: &str, options: &[&str]) -> Reply {
    let figures = "%{stderr}%{http_code} %{size_upload} %{http_version} %{header_json}";
    let args = [&["-q", "-sS", "--max-time", "30", "-w", figures, url], options].concat();
    let (body, figures) = run_with_errors("curl", &args, "").await;
    let figures = Vec::from_iter(figures.splitn(4, ' '));
    Reply {
        status: figures[0].parse().unwrap(),
        uploaded: figures[1].parse().unwrap(),
        version: figures[2].to_owned(),
        headers: serde_json::from_str(figures[3]).unwrap(),
        body,
    }
}
