//! Lists, and switching rules and apps.

use serde_json::json;
use tidegate_shared::protocol::{Rejection, Stats, ToConsole};

use super::{Ran, command, fleet, refusing, run};
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named};
use crate::support::text;

#[tokio::test]
async fn a_rule_is_switched_for_all_or_by_name_label_or_share() {
    let shop = Shop::start().await;
    let (agents, stored) = (fleet(&shop).await, shop.add(blocking("place")).await);
    let said = "Disabled orders on all machines.\n\
                MACHINE  ANSWER\nweb-1    applied\nweb-2    applied\nweb-3    applied\n";
    assert_eq!(run(&shop, "rules disable orders").await.ok(), said);
    for (flags, expected) in [
        ("--machine web-1 --machine web-3", [true, false, true]),
        ("--label zone=east", [true, true, false]),
        ("--label zone=east --percent 50%", [true, false, false]),
        ("--percent 34", [true, true, false]),
    ] {
        assert_eq!(refusing(&agents, "place"), [false; 3]);
        run(&shop, &format!("rules enable orders {flags}")).await.ok();
        assert_eq!(refusing(&agents, "place"), expected, "{flags}");
        run(&shop, &format!("rules disable {}", text(&stored["id"]))).await.ok();
    }
    // An agent's variables must not narrow it.
    let mut enable = command(&shop.url);
    enable.args(["rules", "enable", "orders"]).env("TIDEGATE_JSON", "1");
    enable.envs([("TIDEGATE_MACHINE", "web-1"), ("TIDEGATE_LABEL", "zone=west")]);
    assert_eq!(Ran::of(&mut enable).await.json()["enabled"], true);
    assert_eq!(refusing(&agents, "place"), [true; 3]);
}

#[tokio::test]
async fn a_mistake_changes_nothing_and_says_what_was_meant() {
    let shop = Shop::start().await;
    let agents = fleet(&shop).await;
    shop.add(blocking("place")).await;
    for (rest, words) in [
        ("ordres", r#"shop has no rule "ordres"; did you mean "orders"?"#),
        ("ORDERS", r#"did you mean "orders"?"#),
        ("search", "`tidegate rules list`"),
        ("orders --app shpo", r#"Did you mean "shop"?"#),
        ("orders --app shop/rules?", "shop/rules?"),
        ("orders --machine web-9", "no machine of this app"),
        ("orders --machine=", "no machine of this app"),
        ("orders --label zone=north --percent 50", "matches no machine"),
        ("orders --label zone=east --label zone=west", "two values"),
        ("orders --label east", "KEY=VALUE"),
        ("orders --percent 0", "above 0"),
        ("orders --percent NaN", "from 0 to 100"),
        ("orders --machine web-1 --percent 5", "cannot be used with"),
    ] {
        run(&shop, &format!("rules disable {rest}")).await.fails_with(words);
    }
    assert_eq!(refusing(&agents, "place"), [true; 3]);
}

#[tokio::test]
async fn the_switch_stops_every_rule_and_other_commands_mention_it() {
    let shop = Shop::start().await;
    let agents = fleet(&shop).await;
    shop.add(blocking("place")).await;
    let said = run(&shop, "switch OFF").await.ok();
    assert!(said.starts_with("Set the switch of shop to off. It was on.\nMACHINE"), "{said}");
    assert_eq!(refusing(&agents, "place"), [false; 3]);
    assert_eq!(run(&shop, "switch").await.ok(), "off\n");
    for line in ["rules list", "rules enable orders"] {
        assert!(run(&shop, line).await.err.contains("the switch of shop is set to off"));
    }
    assert_eq!(run(&shop, "switch on --json").await.json()["delivery"]["web-3"], "applied");
    assert_eq!(refusing(&agents, "place"), [true; 3]);
}

#[tokio::test]
async fn lists_show_what_runs_where() {
    let shop = Shop::start().await;
    assert_eq!(run(&shop, "rules list").await.ok(), "This app has no rules.\n");
    let mut agents = fleet(&shop).await;
    shop.add(blocking("place")).await;
    shop.add(named("结账", blocking("pay"))).await;
    run(&shop, "rules disable 结账 --machine web-2").await.ok();
    run(&shop, "rules canary orders --threshold 5 --machine web-1").await.ok();
    agents.pop();
    shop.offline("web-3").await;

    let apps =
        "APP   SWITCH  MACHINES ONLINE  RULES ENABLED\nshop  on      2 of 3           2 of 2\n";
    assert_eq!(run(&shop, "apps").await.ok(), apps);
    let begins = |table: String, lines: &[&str]| {
        assert_eq!(table.lines().count(), lines.len(), "{table}");
        assert!(table.lines().zip(lines).all(|(line, start)| line.starts_with(start)), "{table}");
    };
    begins(
        run(&shop, "rules list").await.ok(),
        &[
            "RULE    STATE                    CANARY ON  WHAT IT SAYS",
            "orders  enabled                  web-1      Refuse",
            "结账    enabled except on web-2             Refuse",
        ],
    );
    let machines = run(&shop, "machines").await.ok();
    assert!(machines.contains("canary of orders") && machines.contains("last seen 20"));
    begins(
        machines,
        &[
            "MACHINE  STATE    RULES RUNNING  LABELS",
            "web-1    in sync  2              zone=east",
            "web-2    in sync  1              zone=east",
            "web-3    offline  unknown        zone=west",
        ],
    );
    let listed = run(&shop, "rules list --json").await.json();
    assert_eq!(listed["rules"], shop.get("/apps/shop/rules").await.ok()["rules"]);
    assert_eq!(listed["canaries"][0]["rule_id"], listed["rules"][0]["id"]);
    assert_eq!(run(&shop, "machines --json").await.json()["machines"][2]["online"], false);
}

#[tokio::test]
async fn a_machine_that_rejects_or_is_silent_makes_the_exit_1_and_one_that_is_away_does_not() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    run(&shop, "rules disable orders").await.tells(1, "web-1    pending");
    agent.apply().await;

    let rejection =
        Rejection { id: text(&stored["id"]), error: "too\x1b[2J new".into(), kept: None };
    agent.state.rejected.push(rejection);
    let (rejected, _) = tokio::join!(run(&shop, "rules enable orders"), agent.apply());
    rejected.tells(1, r"web-1    rejected  too\u{1b}[2J new");

    drop(agent);
    shop.offline("web-1").await;
    run(&shop, "rules disable orders").await.tells(0, "offline  gets the change when it returns");
    run(&shop, "rules canary orders --threshold 1 --machine web-1")
        .await
        .tells(1, "gets no canary");
}

#[tokio::test]
async fn users_text_cannot_steer_the_terminal() {
    let shop = Shop::start().await;
    let mut rule = named("é\u{202e}b", blocking("place"));
    rule["description"] = json!("\x1b]0;title\x07\u{9b}2J");
    rule["action"] = json!({"kind": "exception", "message": "\x1b[31m\r"});
    let id = text(&shop.add(rule).await["id"]);
    for line in [
        "rules list",
        "rules list --json",
        "rules show ID",
        "rules enable ID",
        "rules show é\u{202e}c",
    ] {
        let Ran { out, err, .. } = run(&shop, &line.replace("ID", &id)).await;
        let said = out + &err;
        assert!(said.contains("202e"), "{line}: {said:?}");
        assert!(!said.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{line}: {said:?}");
    }
}

impl Ran {
    #[track_caller]
    fn tells(self, code: i32, words: &str) {
        assert!(self.code == code && self.out.contains(words), "{self:?}");
    }
}

#[tokio::test]
async fn showing_a_rule_that_reads_ip_warns_of_an_untrusted_proxy() {
    let shop = Shop::start().await;
    shop.add(json!({"name": "each", "type": "web", "targets": [{"path": "/**"}],
                    "limits": [{"kind": "rate", "threshold": 5, "per": {"key": "ip"}}]}))
        .await;
    let mut agent = Scripted::join(&shop, hello("web", "1")).await;
    let forwarders = [("10.0.0.7".to_owned(), 90)].into();
    let stats = Stats { addressed: 100, forwarded: 90, forwarders, ..Stats::default() };
    agent.send(ToConsole::Stats(stats.into())).await;
    agent.ping().await;
    let shown = run(&shop, "rules show each").await;
    assert!(shown.err.contains("--trusted-proxy 10.0.0.7"), "{}", shown.err);
}

#[tokio::test]
async fn an_app_is_added_with_a_token_that_works() {
    let shop = Shop::start().await;
    let said = run(&shop, "apps add bank").await.ok();
    let builder = tidegate_agent::Guard::builder().console(&shop.url).app("bank").machine("atm");
    let _agent = builder.token(said.lines().last().unwrap()).start().unwrap();
    shop.wait_for_machine("bank", "atm", |it| it["in_sync"] == true).await;
    run(&shop, "apps add bank").await.fails_with("is taken");
    assert!(run(&shop, "apps add mail --json").await.json()["agent_token"].is_string());
}

#[tokio::test]
async fn a_rule_is_deleted_once_it_is_disabled_and_its_dependents_are_named() {
    let shop = Shop::start().await;
    let mut job = named("job", blocking("run"));
    job["limits"] = json!([{"kind": "dependencies", "resources": ["orders"]}]);
    shop.add(job).await;
    shop.add(blocking("place")).await;
    run(&shop, "rules delete orders").await.fails_with("still enabled");
    run(&shop, "rules disable orders").await.ok();
    let ran = run(&shop, "rules delete orders").await;
    assert!(ran.code == 0 && ran.out.starts_with("Deleted orders."), "{ran:?}");
    assert!(ran.err.contains("job depends on it"), "{ran:?}");
    run(&shop, "rules show orders").await.fails_with("has no rule");
}

#[tokio::test]
async fn show_has_the_headers_of_a_rules_action_or_behavior() {
    let shop = Shop::start().await;
    let action = json!({"kind": "empty", "headers": {"X-Plan": "free"}});
    shop.put("/apps/shop/behaviors/busy", json!({"action": action})).await.ok();
    for (name, action) in [("own", action), ("shared", json!({"kind": "behavior", "name": "busy"}))]
    {
        let (targets, limits) = (json!([{"path": "/"}]), json!([{"kind": "hint"}]));
        let rule = json!({"type": "web", "targets": targets, "limits": limits, "action": action});
        shop.add(named(name, rule)).await;
        let said = run(&shop, &format!("rules show {name}")).await.ok();
        assert!(said.contains("the header X-Plan: free"), "{said}");
    }
}
