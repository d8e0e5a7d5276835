//! Label settings on the command line, and in rules files.

use serde_json::{Value, json};

use super::{file, rule, rules, stored};
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, path, zone_setting};
use crate::support::sidecar::{Sidecar, proxy};

fn labelled(settings: Value) -> Value {
    let mut file = file([blocking("place")]);
    file["rules"][0]["label_settings"] = settings;
    file
}

#[tokio::test]
async fn a_label_outlives_its_pods_and_is_shown_and_cleared() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    let said = rules(&shop, "disable orders --label zone=b", "").await.exits(0);
    assert!(
        said.contains("where zone=b") && said.contains("No machine has these labels"),
        "{said}"
    );
    let pod = Agent::join_in(&shop, "pod", "b").await;
    assert!(!pod.refuses("place"));
    for command in ["list", "show orders"] {
        let said = rules(&shop, command, "").await.exits(0);
        assert!(said.contains("enabled; disabled where zone=b"), "{said}");
    }
    rules(&shop, "enable orders --machine pod", "").await.exits(0);
    let said = rules(&shop, "disable orders --label zone=b", "").await.exits(0);
    assert!(said.contains("It stays as it was on pod"), "{said}");
    rules(&shop, "clear orders --machine pod", "").await.exits(0);
    assert!(!pod.refuses("place"));

    rules(&shop, "clear orders --label zone=c", "").await.refuses("has none for zone=c");
    let said = rules(&shop, "clear orders --label zone=b", "").await.exits(0);
    assert!(said.starts_with("Cleared the setting for zone=b. orders is enabled."), "{said}");
    assert!(pod.refuses("place"));
}

#[tokio::test]
async fn an_own_setting_is_listed_before_any_label_setting_meets_it() {
    let shop = Shop::start().await;
    let _pod = Agent::join_in(&shop, "pod", "b").await;
    shop.add(blocking("place")).await;
    rules(&shop, "enable orders --machine pod", "").await.exits(0);
    let said = rules(&shop, "list", "").await.exits(0);
    assert!(said.contains("enabled; enabled on pod by own setting"), "{said}");
}

#[tokio::test]
async fn a_file_carries_label_settings_and_one_that_omits_them_leaves_them_alone() {
    let mut shop = Shop::start().await;
    let settings = json!([zone_setting("b", false), zone_setting("a", true)]);
    let _pod = Agent::join_in(&shop, "first", "a").await;
    let said = rules(&shop, "apply -", labelled(settings.clone())).await.exits(0);
    assert!(said.contains("no machine has zone=b yet") && !said.contains("has zone=a"), "{said}");
    shop.restart().await;
    assert!(!Agent::join_in(&shop, "pod", "b").await.refuses("place"));
    let exported = rules(&shop, "export", "").await.exits(0);
    assert!(exported.contains("label_settings"), "{exported}");
    rules(&shop, "diff --prune -", &exported).await.exits(0);

    let said = rules(&shop, "apply --prune -", file([blocking("other")])).await.exits(0);
    assert!(said.contains("label settings stay: disabled where zone=b, enabled where"), "{said}");
    assert_eq!(stored(&shop, "orders").await["label_settings"], settings);

    let said = rules(&shop, "apply -", labelled(json!([]))).await.exits(0);
    assert!(said.contains("enabled where zone=a -> (none)"), "{said}");
    assert_eq!(stored(&shop, "orders").await["label_settings"], json!([]));
    rules(&shop, "diff -", labelled(json!([]))).await.exits(0);
}

#[tokio::test]
async fn a_file_needs_force_only_to_undo_a_label_setting_that_a_hand_made() {
    let shop = Shop::start().await;
    rules(&shop, "apply -", file([blocking("place"), rule("other")])).await.exits(0);
    rules(&shop, "disable orders --label zone=b", "").await.exits(0);
    rules(&shop, "apply -", file([blocking("edited")])).await.exits(0);
    rules(&shop, "apply -", labelled(json!([]))).await.refuses("by hand to \"orders\"");
    rules(&shop, "apply -", labelled(json!([zone_setting("b", false)]))).await.exits(0);
    rules(&shop, "apply -", labelled(json!([zone_setting("c", false)]))).await.exits(0);
    rules(&shop, "clear orders", "").await.exits(0);
    rules(&shop, "apply -", labelled(json!([zone_setting("c", false)]))).await.refuses("by hand");

    rules(&shop, "enable orders --label zone=b", "").await.exits(0);
    rules(&shop, "apply --prune -", file([rule("other")])).await.refuses("by hand");
}

#[tokio::test]
async fn pruning_a_rule_that_a_hand_disabled_by_label_needs_force() {
    let shop = Shop::start().await;
    rules(&shop, "apply -", file([rule("a"), rule("b")])).await.exits(0);
    rules(&shop, "disable b --label zone=b", "").await.exits(0);
    rules(&shop, "apply --prune -", file([rule("a")])).await.refuses("by hand to \"b\"");
    rules(&shop, "apply --prune --force -", file([rule("a")])).await.exits(0);
}

#[tokio::test]
async fn dead_machines_do_not_block_pruning() {
    let shop = Shop::start().await;
    rules(&shop, "apply -", file([rule("a"), rule("b"), rule("c")])).await.exits(0);
    let pod = Agent::join_in(&shop, "pod", "b").await;
    rules(&shop, "enable b --machine pod", "").await.exits(0);
    rules(&shop, "disable c --machine pod", "").await.exits(0);
    drop(pod);
    shop.offline("pod").await;
    let said = rules(&shop, "apply --prune -", file([rule("a")])).await.exits(0);
    assert!(said.contains("removed 2"), "{said}");
}

#[tokio::test]
async fn a_file_ends_canaries_only_where_its_label_setting_disables_the_rule() {
    let shop = Shop::start().await;
    rules(&shop, "apply -", file([blocking("place")])).await.exits(0);
    let (a, b) = (Agent::join_in(&shop, "a", "a").await, Agent::join_in(&shop, "b", "b").await);
    let before = stored(&shop, "orders").await;
    shop.canary(&before, blocking("canary"), json!(["a", "b"])).await.ok();
    let said = rules(&shop, "apply -", labelled(json!([zone_setting("b", false)]))).await.exits(0);
    assert!(said.contains("its canary ends on b, and goes on"), "{said}");
    assert!(a.refuses("canary") && !b.refuses("canary"));
    assert_eq!(shop.get(&path(&before, "")).await.ok()["revision"], before["revision"]);
}

#[tokio::test]
async fn a_faulty_label_setting_is_named_with_its_fix() {
    let shop = Shop::start().await;
    for (settings, why) in [
        (json!([{"labels": {"zone": 1}, "enabled": true}]), "\"zone\" as text, in quotes"),
        (json!([{"labels": {"zone": "b"}}]), "label_settings[0].enabled: is required"),
        (json!([zone_setting("b", true), zone_setting("b", false)]), "has zone=b twice"),
    ] {
        rules(&shop, "apply -", labelled(settings)).await.refuses(why);
    }
}

#[tokio::test]
async fn an_agent_with_no_console_follows_a_files_label_settings_by_its_own_labels() {
    let dir = tempfile::tempdir().unwrap();
    let closed = json!({"name": "closed", "type": "web", "targets": [{"path": "/**"}],
                        "limits": [{"kind": "rate", "threshold": 0}]});
    let entry =
        json!({"enabled": true, "label_settings": [zone_setting("b", false)], "rule": closed});
    let file = dir.path().join("rules.json");
    std::fs::write(&file, json!({"version": 1, "rules": [entry]}).to_string()).unwrap();
    for (label, status) in [("zone=a", 429), ("zone=b", 200)] {
        let mut command = proxy().await;
        command.args(["--label", label, "--rules"]).arg(&file);
        let sidecar = Sidecar::start(&mut command, &dir.path().join(label)).await;
        assert_eq!(sidecar.status("/").await, status, "{label}");
    }
}
