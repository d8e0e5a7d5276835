//! `tidegate keys`.

use serde_json::json;

use super::{Ran, command, run};
use crate::api::lookups::{admitted, daily, limited};
use crate::support::agent::Agent;
use crate::support::shop::Shop;

#[tokio::test]
async fn a_lookup_takes_its_value_from_a_pipe_too_and_warns_of_missing_machines() {
    let shop = Shop::start().await;
    let agents = [Agent::join(&shop, "web-1").await];
    shop.add(limited(&[daily(5, json!({})), daily(9, json!({"scope": "cluster"}))])).await;
    assert_eq!(admitted(&agents, "ann", 2).await, 2);
    let table = run(&shop, "keys lookup orders ann").await.ok();
    let starts = [
        "LIMIT  MACHINE       USED    REMAINING  RESETS AT",
        "1      web-1         2 of 5  3          20",
        "2      all together  2 of 9  7          20",
    ];
    assert!(table.lines().zip(starts).filter(|(a, b)| a.starts_with(b)).count() == 3, "{table}");

    let file = shop.dir().join("value");
    std::fs::write(&file, "ann\n").unwrap();
    let mut piped = command(&shop.url);
    piped.args(["keys", "lookup", "orders", "-", "--json"]);
    let found = Ran::of(piped.stdin(std::fs::File::open(file).unwrap())).await.json();
    assert_eq!(found["limits"][1]["used"], 2);
    run(&shop, "keys lookup orders -").await.fails_with("value");

    drop(agents);
    shop.offline("web-1").await;
    let ran = run(&shop, "keys lookup orders ann").await;
    assert_eq!((ran.code, &*ran.err), (0, ""));
    let (_agent, cable) = Agent::join_by_cable(&shop, "web-2").await;
    cable.unplug(&shop, "web-2").await;
    let ran = run(&shop, "keys lookup orders ann").await;
    assert_eq!((ran.code, &*ran.err), (1, "warning: web-2 is offline\n"));
}

#[tokio::test]
async fn a_reset_takes_its_value_from_a_pipe_too_and_says_which_machines_have_it() {
    let shop = Shop::start().await;
    let agents = [Agent::join(&shop, "web-1").await];
    shop.add(limited(&[daily(2, json!({}))])).await;
    assert_eq!(admitted(&agents, "ann", 3).await, 2);
    let said = run(&shop, "keys reset orders ann").await.ok();
    assert!(said.contains("web-1    applied") && !said.contains("ann"), "{said}");
    assert_eq!(admitted(&agents, "ann", 3).await, 2);

    let file = shop.dir().join("value");
    std::fs::write(&file, "ann\n").unwrap();
    let mut piped = command(&shop.url);
    piped.args(["keys", "reset", "orders", "-"]).stdin(std::fs::File::open(file).unwrap());
    Ran::of(&mut piped).await.ok();
    assert_eq!(admitted(&agents, "ann", 3).await, 2);
}
