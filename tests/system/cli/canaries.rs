//! Trying a rule, and then withdrawing or promoting it.

use serde_json::json;

use super::{Ran, command, fleet, refusing, run};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::visitor::Visitor;
use crate::support::{text, wait_for};

#[tokio::test]
async fn another_threshold_is_tried_withdrawn_and_promoted() {
    let shop = Shop::start().await;
    let (agents, stored) = (fleet(&shop).await, shop.add(blocking("place")).await);
    let line = "rules canary orders --threshold 1000 --label zone=east --ttl 1d --guard 20";
    let said = run(&shop, line).await.ok();
    assert!(said.contains("Canary: Allow 1,000") && said.contains("over 20% of 100"), "{said}");
    assert_eq!(refusing(&agents, "place"), [false, false, true]);
    let live = &run(&shop, "rules show orders --json").await.json()["canaries"][0];
    assert_eq!(live["ttl_ms"], 86_400_000);
    assert_eq!(live["guard"], json!({"max_refused_percent": 20.0, "min_calls": 100}));

    run(&shop, "rules withdraw orders --machine web-1").await.ok();
    assert_eq!(refusing(&agents, "place"), [true, false, true]);
    let shown = run(&shop, "rules show orders").await.ok();
    assert!(shown.contains("withdrawn") && shown.contains("Allow 1,000"), "{shown}");

    assert!(run(&shop, "rules promote orders").await.ok().starts_with("Promoted orders: Allow"));
    assert_eq!(refusing(&agents, "place"), [false; 3]);
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["rule"]["limits"][0]["threshold"], 1000);
    run(&shop, "rules promote orders").await.fails_with("nothing to promote");
}

#[tokio::test]
async fn a_file_holds_a_new_rule_or_another_version_and_differing_canaries_need_a_token() {
    let shop = Shop::start().await;
    let agents = fleet(&shop).await;
    let yaml = "\u{feff}# Tonight\r\nname: orders\r\ntype: Method\r\n\
                targets: [{interface: Orders, method: place}]\r\nlimits: [{kind: rate, threshold: 0}]\r\n";
    std::fs::write(shop.dir().join("one.yaml"), yaml).unwrap();
    let rules = [named("other", blocking("pay")), blocking("cancel")].map(|it| json!({"rule": it}));
    let file = json!({"version": 1, "rules": rules});
    std::fs::write(shop.dir().join("all.json"), file.to_string()).unwrap();

    run(&shop, "rules canary --file one.yaml --machine web-1").await.ok();
    assert!(run(&shop, "rules list").await.ok().contains("orders  not stored  web-1      Refuse"));
    let second =
        run(&shop, "rules canary orders --file all.json --machine web-2 --json").await.json();
    assert_eq!(refusing(&agents, "place"), [true, false, false]);
    assert_eq!(refusing(&agents, "cancel"), [false, true, false]);

    for (rest, words) in [
        ("--file all.json", "all.json holds 2 rules; name the one"),
        ("ordres --file all.json", r#"did you mean "orders"?"#),
        ("other --file one.yaml", r#"one.yaml has no rule "other""#),
        ("--file missing.yaml", "cannot read missing.yaml"),
        ("orders --threshold 1", "--file"),
    ] {
        run(&shop, &format!("rules canary {rest} --percent 100")).await.fails_with(words);
    }
    let token = text(&second["canary"]);
    run(&shop, "rules promote orders").await.fails_with(&token);
    run(&shop, &format!("rules promote orders --canary {token}")).await.ok();
    assert_eq!(refusing(&agents, "place"), [false; 3]);
    assert_eq!(refusing(&agents, "cancel"), [true; 3]);
}

#[tokio::test]
async fn a_canary_that_is_incomplete_or_wrong_reaches_nobody() {
    let shop = Shop::start().await;
    let (_agents, stored) = (fleet(&shop).await, shop.add(blocking("place")).await);
    let typo = blocking("place").to_string().replace("threshold", "treshold");
    std::fs::write(shop.dir().join("typo.json"), typo).unwrap();
    for (rest, words) in [
        ("--threshold 1", "--machine"),
        ("--percent 10", "--threshold"),
        ("--percent 10 --threshold 1.5", "limits[0].threshold: must be a whole number"),
        ("--percent 10 --threshold 1 --limit cpu", "1 (rate)"),
        ("--percent 10 --threshold 1 --ttl 10", "with its unit"),
        ("--percent 10 --threshold 1 --ttl 31d", "30 days"),
        ("--percent 10 --threshold 1 --guard-min-calls 5", "--guard"),
        ("--percent 10 --file typo.json", "did you mean threshold?"),
    ] {
        run(&shop, &format!("rules canary orders {rest}")).await.fails_with(words);
    }
    assert_eq!(
        shop.get(&path(&stored, "/canary")).await.ok(),
        json!({"canaries": [], "ended": []})
    );
}

#[tokio::test]
async fn a_guard_from_the_environment_ends_a_canary_that_refuses_too_much() {
    let shop = Shop::start().await;
    let agents = fleet(&shop).await;
    shop.post("/apps/shop/rules", json!({"rule": blocking("place")})).await.ok();
    let mut canary = command(&shop.url);
    canary.args("rules canary orders --threshold 0 --machine web-1 --json".split(' '));
    canary.envs([("TIDEGATE_CANARY_GUARD", "50"), ("TIDEGATE_CANARY_GUARD_MIN_CALLS", "3")]);
    let pushed = Ran::of(&mut canary).await.json();
    wait_for("the guard", async || (!refusing(&agents, "place")[0]).then_some(())).await;
    assert_eq!(shop.ending(&pushed, "web-1").await, "guard");
}

#[tokio::test]
async fn the_command_and_the_form_say_what_a_canary_does_to_a_cluster_budget() {
    let shop = Shop::start().await;
    let (_agents, visitor) = (fleet(&shop).await, Visitor::log_in(&shop).await);
    let mut rule = blocking("place");
    rule["limits"] = json!([{"kind": "rate", "threshold": 10, "scope": "cluster"}]);
    let edit = path(&shop.add(rule.clone()).await, "/edit");
    let fields = visitor.get(&edit).await.fields().with("limits[0].threshold", "20");
    for (period_ms, typed, words) in [
        (1_000, "1 s", "A higher one adds at most the difference."),
        (60_000, "1 min", "the stored limit goes on holding"),
    ] {
        rule["limits"][0]["period_ms"] = period_ms.into();
        std::fs::write(shop.dir().join("rule.json"), rule.to_string()).unwrap();
        let line = "rules canary --file rule.json --threshold 20 --machine web-1";
        let said = run(&shop, line).await.ok();
        assert!(said.contains(words), "{said}");
        let typed = fields.clone().with("limits[0].period_ms", typed);
        visitor.press(&edit, &typed, "refresh").await.assert_says(words);
    }
}

#[tokio::test]
async fn a_command_that_did_nothing_says_so() {
    let shop = Shop::start().await;
    let (mut agents, _) = (fleet(&shop).await, shop.add(blocking("place")).await);
    for (line, says) in [
        ("rules withdraw orders", "orders has no canary.\n"),
        ("rules canary orders --threshold 9 --machine web-1", "Pushed canary"),
        ("rules withdraw orders --machine web-2", "orders has no canary on web-2.\n"),
        ("rules withdraw orders", "Withdrew the canary of orders from web-1.\n"),
        ("rules enable orders", "Nothing changed: orders is already enabled on all machines."),
        ("rules clear orders", "There was no setting to clear."),
        ("switch on", "Nothing changed: the switch of shop is already on."),
    ] {
        let said = run(&shop, line).await.ok();
        assert!(said.starts_with(says), "{line}: {said}");
        assert!(!says.contains("no canary") || said == says, "{line}: {said}");
    }
    drop(agents.pop());
    shop.offline("web-3").await;
    let ran = run(&shop, "rules canary orders --threshold 9 --machine web-3").await;
    assert!(ran.out.starts_with("Pushed no canary of orders"), "{ran:?}");
}
