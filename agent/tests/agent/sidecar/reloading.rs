//! Files that are read again: rules, certificates and authorities.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::*;

/// The ways in which editors, deploy tools and Kubernetes replace a file.
const REPLACEMENTS: [fn(&Path, &str); 4] = [
    |file, text| fs::write(file, text).unwrap(),
    |file, text| {
        let before = file.metadata().unwrap().modified().unwrap();
        fs::write(file, text).unwrap();
        fs::File::options().write(true).open(file).unwrap().set_modified(before).unwrap();
    },
    |file, text| {
        fs::write(file.with_extension("new"), text).unwrap();
        fs::rename(file.with_extension("new"), file).unwrap();
    },
    |file, text| {
        fs::write(file.with_extension("target"), text).unwrap();
        std::os::unix::fs::symlink(file.with_extension("target"), file.with_extension("new"))
            .unwrap();
        fs::rename(file.with_extension("new"), file).unwrap();
    },
];

#[tokio::test]
async fn a_rules_file_is_followed_however_it_is_replaced() {
    let (dir, service) = (tempfile::tempdir().unwrap(), Service::start().await);
    let file = dir.path().join("rules.json");
    let closing = |number: usize| {
        let rule = web_rule("r", &format!("/{number}"), allow(0));
        json!({"version": 1, "rules": [{"enabled": true, "rule": rule}]}).to_string()
    };
    fs::write(&file, closing(9)).unwrap();
    // As the systemd unit starts it.
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate-agent"));
    command
        .env_clear()
        .env("TIDEGATE_RULES", &file)
        .args(["--app", "shop", "--state-dir"])
        .arg(dir.path());
    let sidecar = Sidecar::spawn(command, &service.url, &[]).await;
    for (number, replace) in REPLACEMENTS.iter().enumerate() {
        replace(&file, &closing(number));
        until("it is read", async || sidecar.status(&format!("/{number}")).await == 429).await;
    }
    fs::write(&file, "rules: [").unwrap();
    sidecar.logs("the last good rules stay in force").await;
    fs::remove_file(&file).unwrap();
    sidecar.logs("cannot read").await;
    assert_eq!(sidecar.status("/3").await, 429);
    fs::write(&file, closing(4)).unwrap();
    until("it is back", async || sidecar.status("/4").await == 429).await;
}

#[tokio::test]
async fn certificates_and_authorities_are_followed_and_a_bad_one_changes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let [cert, key, ca] = ["cert", "key", "ca"].map(|name| dir.path().join(name));
    let issue = || {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        (issued.cert.pem(), issued.signing_key.serialize_pem())
    };
    let first = issue();
    for (file, text) in [(&cert, &first.0), (&key, &first.1), (&ca, &first.0)] {
        fs::write(file, text).unwrap();
    }
    let [cert_flag, key_flag, ca_flag] = [&cert, &key, &ca].map(|file| file.to_str().unwrap());
    let (_console, _service, inner) =
        Sidecar::running(&[], &["--tls-cert", cert_flag, "--tls-key", key_flag]).await;
    let (_console, outer) = Sidecar::before(&inner.proxy, &[], &["--upstream-ca", ca_flag]).await;
    // A connection that was logged in is never kept, so each of these makes a handshake.
    let status = async || {
        let request = http().get(&outer.proxy).header("authorization", "NTLM x");
        request.send().await.unwrap().status()
    };
    assert_eq!(status().await, 200);
    for replace in REPLACEMENTS {
        let next = issue();
        replace(&cert, &next.0);
        replace(&key, &next.1);
        until("the new one is served", async || status().await == 502).await;
        replace(&ca, &next.0);
        until("it is trusted", async || status().await == 200).await;
    }

    let kept = || inner.log().matches("the last good certificate stays in use").count();
    let before = kept();
    fs::write(&key, issue().1).unwrap();
    fs::write(&ca, "").unwrap();
    until("the mismatch is logged", async || kept() == before + 1).await;
    inner.signal("HUP");
    until("SIGHUP reads it again", async || kept() == before + 2).await;
    assert_eq!(status().await, 200);
    outer.logs("the last good authorities stay in use").await;

    let (mut old, old_key) =
        (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    old.not_after = rcgen::date_time_ymd(2020, 1, 1);
    fs::write(&cert, old.self_signed(&old_key).unwrap().pem()).unwrap();
    fs::write(&key, old_key.serialize_pem()).unwrap();
    inner.logs("has expired; the last good certificate stays in use").await;
    assert_eq!(status().await, 200);

    let mut balancer = connect(&inner.proxy.replace("https", "http")).await;
    wire::ask(&mut balancer, "PROXY TCP4 192.0.2.7 127.0.0.1 4711 443\r\n").await;
    inner.logs("with --proxy-protocol").await;
}
