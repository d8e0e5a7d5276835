//! A small service whose routes differ widely in cost, so that its readings are few and noisy.

use serde_json::{Value, json};

use crate::Target::{AtLeast, Under};
use crate::clients::Flow;
use crate::service::{Service, Spread};
use crate::world::World;
use crate::{goodput, hold, p99};

const SERVICE: Service = Service { spread: Spread::LogNormal(0.25), ..Service::new(10, 0.1) };

/// The usual calls need 4 workers, and a flood of searches 14 more.
fn shop(seed: u64) -> World {
    let mut world = World::unlimited(SERVICE, seed);
    let route = |path, per_second, cost| Flow { path, cost, users: 60, ..Flow::new(per_second) };
    world.timeout = 3.0;
    world.flows = vec![
        route("/checkout", 6.0, 1.0),
        route("/product", 15.0, 0.8),
        route("/search", 5.0, 2.5),
        route("/report", 0.3, 15.0),
        Flow { lingers: 0.001, ..route("/static", 10.0, 0.0) },
        Flow { users: 3, ..route("/search", 0.0, 2.5) },
    ];
    world
}

/// The share of checkouts that succeed, and of the workers' time that is well spent.
fn fares(world: &mut World, seconds: f64) -> [f64; 2] {
    let fates = world.run_flows(seconds);
    let work = fates.iter().zip(&world.flows).map(|(fates, flow)| fates.goodput() * flow.cost);
    [fates[0].succeeded_percent(), 100.0 * work.sum::<f64>() / world.service.capacity()]
}

fn survives(case: &str, begin: fn(&mut World, Value)) {
    for low in [json!([]), json!([{"path": "/search"}])] {
        let priorities = json!({"critical": [{"path": "/checkout"}], "low": low});
        let limit = json!({"kind": "adaptive", "fair_by": "ip", "priorities": priorities});
        let targets = [("checkouts %", AtLeast(99.0)), ("goodput %", AtLeast(80.0))];
        hold(&format!("Mixed routes, {case}, low {low}"), targets, |seed| {
            let mut world = shop(seed);
            begin(&mut world, limit.clone());
            fares(&mut world, 90.0)
        });
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_flood() {
    survives("a flood", |world, limit| {
        world.enforce(limit);
        world.run(30.0);
        world.flows[5].per_second = 55.0;
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_rule_that_comes_late() {
    survives("a late rule", |world, limit| {
        world.flows[5].per_second = 55.0;
        world.run(15.0);
        world.enforce(limit);
        world.run(30.0);
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_loss_of_workers_in_a_flood() {
    survives("4 workers are left", |world, limit| {
        world.enforce(limit);
        world.run(30.0);
        world.flows[5].per_second = 55.0;
        world.run(40.0);
        world.service.workers = 4;
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_limit_that_is_found_does_not_leap() {
    hold(
        "8 workers and calls of 100 ms, for 5 minutes",
        [("worst p99 of 10 s", Under(2.5))],
        |seed| {
            let mut world = World::new(Service::new(16, 0.1), seed);
            world.threads = 200;
            world.load(3.0).run(30.0);
            world.service.workers = 8;
            world.run(15.0);
            [(0..30).map(|_| p99(&world.run(10.0), &world.service)).fold(0.0, f64::max)]
        },
    );
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_load_near_the_capacity_keeps_its_goodput() {
    for load in [0.95, 1.0, 1.1] {
        hold(
            &format!("{load} times the capacity"),
            [("goodput %", AtLeast(90.0)), ("p99", Under(3.0))],
            |seed| {
                let mut world = World::new(Service::new(16, 0.1), seed);
                let fates = world.load(load).run(120.0);
                [goodput(&fates, &world.service), p99(&fates, &world.service)]
            },
        );
    }
}
