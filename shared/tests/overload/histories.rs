//! What the limit went through earlier must not decide how it behaves now.

use serde_json::json;

use crate::Target::{AtLeast, Under};
use crate::clients::Flow;
use crate::service::Service;
use crate::world::World;
use crate::{goodput, hold, p99};

const SHOP: Service = Service::new(16, 0.02);
/// Its queue holds more than its clients wait for.
const DEEP_SHOP: Service = Service { longest_wait: 3.0, ..SHOP };

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_quiet_night_does_not_make_the_day_look_slow() {
    hold("After a night", [("refused % with no waiting", Under(0.1))], |seed| {
        let mut world = World::unlimited(SHOP, seed);
        world.enforce(json!({"kind": "adaptive", "max_wait_ms": 0}));
        world.load(0.7).run(10.0);
        world.flows = vec![Flow::new(1.0)];
        world.run(3_000.0);
        [world.load(0.7).run(25.0).refused_percent()]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_search_that_has_ended_shows_no_limit() {
    hold("Pauses", [("highest limit shown", Under(1_000.0))], |seed| {
        let mut world = World::new(Service { pauses: Some((0.5, 10.0)), ..SHOP }, seed);
        let shown = (0..600).filter_map(|_| {
            world.load(0.7).run(0.1);
            world.adaptation().limit
        });
        [shown.max().unwrap_or(0) as f64]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_max_that_is_lowered_in_a_flood_sheds_at_once_too() {
    hold("max goes from 100 to 10", [("p99", Under(1.5))], |seed| {
        let service = Service::new(200, 0.02);
        let mut world = World::unlimited(service, seed);
        world.enforce(json!({"kind": "adaptive", "max": 100}));
        world.load(0.6).run(5.0);
        world.enforce(json!({"kind": "adaptive", "max": 10}));
        world.load(0.15).run(10.0);
        [p99(&world.run(10.0), &service)]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_monitor_that_begins_to_block_in_a_flood_finds_the_limit() {
    for abandons in [false, true] {
        let case = format!("A monitor blocks, and calls are abandoned: {abandons}");
        hold(&case, [("goodput %", AtLeast(90.0))], |seed| {
            let mut world = World::unlimited(DEEP_SHOP, seed);
            world.set_rule("monitor", json!({"kind": "adaptive"}));
            world.flows = vec![Flow { abandons, ..Flow::new(2_400.0) }];
            world.run(10.0);
            world.enforce(json!({"kind": "adaptive"}));
            world.run(15.0);
            [goodput(&world.run(10.0), &SHOP)]
        });
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_flood_is_shed_though_a_slow_dependency_set_the_baseline() {
    for (calm, latency, per_second, seconds) in [(5.0, 5.0, 2_400.0, 40.0), (0.0, 8.0, 50.0, 80.0)]
    {
        let case = format!("A flood after calls of {latency} s");
        hold(&case, [("goodput %", AtLeast(90.0))], |seed| {
            let mut world = World::new(DEEP_SHOP, seed);
            world.load(0.7).run(calm);
            world.flows = vec![Flow { cost: 0.0, lingers: latency, ..Flow::new(per_second) }];
            world.run(seconds);
            world.load(3.0).run(20.0);
            [goodput(&world.run(10.0), &SHOP)]
        });
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn health_checks_among_rare_calls_do_not_slow_the_next_search() {
    let targets = [("goodput %", AtLeast(95.0)), ("p99", Under(1.5))];
    hold("A flood after health checks", targets, |seed| {
        let mut world = World::new(SHOP, seed);
        let checks = Flow { cost: 0.001, ..Flow::new(200.0) };
        world.flows = vec![checks, Flow { cost: 5.0, ..Flow::new(1.0) }];
        world.run(60.0);
        world.load(3.0).run(15.0);
        let fates = world.run(15.0);
        [goodput(&fates, &SHOP), p99(&fates, &SHOP)]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_service_that_freezes_in_a_flood_is_limited_again() {
    for (threads, length) in [(64, 1.0), (200, 3.0)] {
        let case = format!("{threads} threads freeze for {length} s, 20 times");
        hold(&case, [("worst median latency", Under(0.04))], |seed| {
            let mut world = World::new(Service { pauses: Some((length, 13.0)), ..SHOP }, seed);
            world.threads = threads;
            world.load(3.0).run(13.0);
            let medians = (0..20).map(|_| {
                world.run(7.0);
                let median = world.run(6.0 - length).percentile(0.5);
                world.run(length);
                median
            });
            [medians.fold(0.0, f64::max)]
        });
    }
}
