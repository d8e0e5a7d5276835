//! What can be checked of the files in `deploy/` with no systemd, Docker or Kubernetes running.

use tempfile::TempDir;

use super::programs::{deployed, file_in, run, run_with_errors};
use crate::support::agent_program;

#[tokio::test]
#[ignore = "needs systemd-analyze"]
async fn systemd_finds_no_fault_in_the_units() {
    let dir = TempDir::new().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_tidegate"), dir.path().join("tidegate"))
        .unwrap();
    std::os::unix::fs::symlink(agent_program(), dir.path().join("tidegate-agent")).unwrap();
    let programs = dir.path().to_str().unwrap();
    for unit in ["tidegate.service", "tidegate-agent@.service"] {
        let path = file_in(dir.path(), unit);
        let text = deployed(&format!("systemd/{unit}"), &[("/usr/local/bin", programs)]);
        std::fs::write(&path, text).unwrap();
        // A misspelt setting is only a warning.
        let (_, warnings) = run_with_errors("systemd-analyze", &["verify", &path], "").await;
        assert!(!warnings.contains("tidegate"), "{warnings}");
    }
}

#[tokio::test]
async fn the_deployment_files_use_only_flags_that_exist() {
    let agent = run(agent_program().to_str().unwrap(), &["--help"]).await;
    let console = run(env!("CARGO_BIN_EXE_tidegate"), &["serve", "--help"]).await;
    for (file, marker, help) in [
        ("systemd/tidegate.service", "ExecStart=", &console),
        ("Dockerfile", "CMD ", &console),
        ("systemd/tidegate-agent@.service", "ExecStart=", &agent),
        ("kubernetes.yaml", "- --", &agent),
    ] {
        let text = deployed(file, &[]);
        let lines = text.lines().filter(|line| line.contains(marker));
        let words = lines.flat_map(|line| line.split([' ', '=', '"']));
        let flags = Vec::from_iter(words.filter(|word| word.starts_with("--")));
        assert!(!flags.is_empty(), "{file}");
        for flag in flags {
            assert!(help.contains(&format!("{flag} <")), "{file} has {flag}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PyYAML"]
async fn a_pod_is_ready_only_when_its_service_is() {
    let to_json =
        "import json, sys, yaml; json.dump(next(yaml.safe_load_all(sys.stdin)), sys.stdout)";
    let text = deployed("kubernetes.yaml", &[]);
    let (json, _) = run_with_errors("python3", &["-c", to_json], &text).await;
    let pod =
        &serde_json::from_str::<serde_json::Value>(&json).unwrap()["spec"]["template"]["spec"];
    let port = &pod["containers"][0]["readinessProbe"]["tcpSocket"]["port"];
    let upstream = format!("--upstream=http://127.0.0.1:{port}").into();
    assert!(pod["initContainers"][0]["args"].as_array().unwrap().contains(&upstream), "{port}");
}
