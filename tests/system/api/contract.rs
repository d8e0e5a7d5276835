//! The OpenAPI document and the JSON Schema of a rules file.

mod fuzzing;
pub mod samples;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Answer, TestApp, client, tidegate};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// What the console serves under this name, to anyone.
async fn served(console: &TestApp, name: &str) -> Value {
    Answer::to(client().get(format!("{}/api/v1/{name}", console.url))).await.ok()
}

fn printed_schema() -> Value {
    serde_json::from_slice(&tidegate().args(["rules", "schema"]).output().unwrap().stdout).unwrap()
}

#[tokio::test]
async fn the_snapshots_in_the_docs_are_what_the_console_serves() {
    let console = TestApp::start().await;
    for name in ["openapi.json", "rules.schema.json"] {
        let (file, now) = (in_repository("docs").join(name), served(&console, name).await);
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&file, format!("{now:#}\n")).unwrap();
        }
        let kept: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let advice = "run `UPDATE_SNAPSHOTS=1 cargo test snapshots`, and read the diff";
        assert!(kept == now, "docs/{name} is out of date; {advice}");
    }
    assert_eq!(printed_schema(), served(&console, "rules.schema.json").await);
}
