//! Real clients, each of which can send a case of the corpus and say what came back.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::process::Command;

use crate::interop::programs::{Dialogue, file_in, peer};

/// A proxy may change these, since they are about one connection or one moment.
pub const OF_THE_HOP: [&str; 6] =
    ["connection", "content-length", "date", "keep-alive", "server", "transfer-encoding"];

pub enum Client {
    /// With an option that chooses the version of HTTP.
    Curl(&'static str),
    Script(Box<Dialogue>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub status: u64,
    pub headers: BTreeMap<String, Vec<String>>,
    /// Its SHA-256.
    pub body: String,
}

/// Each case has its `method`, and all of its `headers`.
pub fn corpus() -> Vec<Value> {
    let text = std::fs::read_to_string(peer("corpus.json")).unwrap();
    let mut cases: Vec<Value> = serde_json::from_str(&text).unwrap();
    for (number, case) in cases.iter_mut().enumerate() {
        case["is_first"] = (number == 0).into();
        case["method"] = case["method"].as_str().unwrap_or("GET").into();
        case["headers"]["x-case"] = number.to_string().into();
        for number in 0..case["many_headers"].as_u64().unwrap_or(0) {
            case["headers"][format!("x-{number}")] = "1".into();
        }
    }
    cases
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Client {
    pub fn all() -> [(&'static str, Self); 3] {
        [
            ("curl", Self::Curl("--http1.1")),
            ("http.client", Self::Script(Dialogue::start("corpus_client.py", &[]).into())),
            ("fetch", Self::Script(Dialogue::start("corpus_client.mjs", &[]).into())),
        ]
    }

    pub async fn send(&mut self, address: &str, case: &Value) -> Result<Answer, String> {
        let said = match self {
            Self::Curl(version) => curl(version, address, case).await,
            Self::Script(script) => script.ask(json!({"address": address, "case": case})).await,
        };
        let status = said["status"].as_u64().ok_or_else(|| said["error"].to_string())?;
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for header in said["headers"].as_array().unwrap() {
            let [name, value] = [0, 1].map(|part| header[part].as_str().unwrap().to_owned());
            headers.entry(name.to_lowercase()).or_default().push(value);
        }
        headers.retain(|name, _| !OF_THE_HOP.contains(&name.as_str()));
        Ok(Answer { status, headers, body: said["body"].as_str().unwrap().to_owned() })
    }
}

async fn curl(version: &str, address: &str, case: &Value) -> Value {
    let (dir, mut curl) = (TempDir::new().unwrap(), Command::new("curl"));
    let [sent, got] = ["sent", "got"].map(|name| file_in(dir.path(), name));
    curl.args(["-q", "-sS", "--globoff", "--path-as-is", "--noproxy", "*", "-m", "30", version]);
    curl.args(["-o", &got, "-D", "-", "-w", "%{http_code}"]);
    curl.arg(format!("http://{address}{}", case["target"].as_str().unwrap()));
    match case["method"].as_str().unwrap() {
        "HEAD" => curl.arg("--head"),
        method => curl.args(["-X", method]),
    };
    if let Some(size) = case["size"].as_u64() {
        std::fs::write(&sent, "x".repeat(size as usize)).unwrap();
        curl.args(["--data-binary", &format!("@{sent}")]);
    }
    curl.args(["-H", if case["expect"] == true { "Expect: 100-continue" } else { "Expect:" }]);
    curl.args((case["chunked"] == true).then_some("-HTransfer-Encoding: chunked"));
    for (name, value) in case["headers"].as_object().unwrap() {
        match value.as_str().unwrap() {
            "" => curl.arg(format!("-H{name};")),
            value => curl.arg(format!("-H{name}: {value}")),
        };
    }
    let output = curl.output().await.expect("curl");
    if !output.status.success() {
        return json!({"error": String::from_utf8_lossy(&output.stderr)});
    }
    let said = String::from_utf8(output.stdout).unwrap();
    let mut parts = said.rsplit("\r\n\r\n");
    let status: u64 = parts.next().unwrap().parse().unwrap();
    let lines = parts.next().unwrap().lines().skip(1).filter_map(|line| line.split_once(':'));
    let headers = Vec::from_iter(lines.map(|(name, value)| [name, value.trim()]));
    let body = std::fs::read(&got).ok().filter(|_| case["method"] != "HEAD").unwrap_or_default();
    json!({"status": status, "headers": headers, "body": digest(body)})
}
