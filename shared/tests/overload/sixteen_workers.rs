//! The main cases, on 16 workers and calls of 20 ms.

use serde_json::json;

use crate::Target::{AtLeast, Under};
use crate::clients::{Fates, Flow};
use crate::service::{Service, Spread};
use crate::world::World;
use crate::{goodput, hold, p99};

const SHOP: Service = Service::new(16, 0.02);

/// Narrow work leaves little room in the p99, and wide work makes readings noisy.
fn shops() -> [(Spread, Service); 3] {
    [Spread::LogNormal(0.25), Spread::LogNormal(0.5), Spread::Exponential]
        .map(|spread| (spread, Service { spread, ..SHOP }))
}

/// After `begin`, the limit has 15 s.
fn survives(case: &str, begin: fn(Service, u64) -> World) {
    for (spread, service) in shops() {
        let targets = [("goodput %", AtLeast(95.0)), ("p99", Under(1.5))];
        hold(&format!("{case}, {spread:?}"), targets, |seed| {
            let mut world = begin(service, seed);
            world.run(15.0);
            let fates = world.run(30.0);
            [goodput(&fates, &world.service), p99(&fates, &service)]
        });
    }
}

fn calm(service: Service, seed: u64) -> World {
    let mut world = World::new(service, seed);
    world.load(0.7).run(10.0);
    world
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn slow_calls_among_quick_ones_are_no_overload() {
    for (spread, service) in shops() {
        hold(
            &format!("A tenth 40 times slower, {spread:?}"),
            [("refused %", Under(0.1))],
            |seed| {
                let mut world = World::new(Service { slow_share: 0.1, ..service }, seed);
                [world.load(0.7).run(600.0).refused_percent()]
            },
        );
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_slower_dependency_is_no_overload_while_workers_are_spare() {
    for (spread, service) in shops() {
        for load in [0.2, 3.0] {
            let case =
                format!("A dependency 4 times slower after {load} times the capacity, {spread:?}");
            hold(&case, [("refused %", Under(0.1))], |seed| {
                let mut world = World::new(service, seed);
                world.load(load).run(20.0);
                world.service = Service { workers: 80, seconds: 0.08, ..service };
                world.load(0.7).run(10.0);
                [world.run(30.0).refused_percent()]
            });
        }
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn three_times_the_capacity_costs_little_goodput_or_latency() {
    survives("3 times the capacity", |service, seed| {
        let mut world = calm(service, seed);
        world.load(3.0);
        world
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn the_limit_follows_a_capacity_that_halves() {
    survives("Capacity then halves", |service, seed| {
        let mut world = calm(service, seed);
        world.load(3.0).run(20.0);
        world.service.workers /= 2;
        world
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn the_limit_follows_a_capacity_that_doubles() {
    survives("Capacity then doubles", |service, seed| {
        let mut world = calm(service, seed);
        world.load(3.0).run(20.0);
        world.service.workers *= 2;
        world
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn an_agent_that_starts_in_overload_finds_the_limit() {
    survives("The agent starts in overload", |service, seed| {
        let mut world = World::new(service, seed);
        world.load(3.0);
        world
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_rule_that_meets_a_backlog_finds_the_limit() {
    survives("The rule meets a backlog of 2 s", |service, seed| {
        let mut world = World::unlimited(service, seed);
        world.load(3.0).run(1.0);
        world.enforce(json!({"kind": "adaptive"}));
        world
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn critical_calls_succeed_from_the_first_moment_of_a_flood() {
    for (spread, service) in shops() {
        let targets =
            [("critical succeed %", AtLeast(99.5)), ("and at half the capacity", AtLeast(99.5))];
        hold(&format!("Critical calls, {spread:?}"), targets, |seed| {
            let mut world = calm(service, seed);
            world.enforce(
                json!({"kind": "adaptive", "priorities": {"critical": [{"path": "/checkout"}]}}),
            );
            let checkout = |per_second| Flow { path: "/checkout", ..Flow::new(per_second) };
            world.flows = vec![checkout(390.0), Flow::new(2_010.0)];
            let flood = world.run_flows(30.0);
            (world.service.workers, world.flows[0]) = (8, checkout(195.0));
            [flood[0].succeeded_percent(), world.run_flows(30.0)[0].succeeded_percent()]
        });
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_priority_gets_nothing_while_a_better_one_is_refused() {
    hold("Low calls", [("low succeed %", Under(0.5)), ("goodput %", AtLeast(95.0))], |seed| {
        let mut world = calm(SHOP, seed);
        world.enforce(json!({"kind": "adaptive", "priorities": {"low": [{"path": "/search"}]}}));
        world.flows = vec![Flow { path: "/search", ..Flow::new(1_000.0) }, Flow::new(1_100.0)];
        world.run(5.0);
        let fates = world.run_flows(20.0);
        [fates[0].succeeded_percent(), goodput(&fates[1], &SHOP)]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn one_heavy_client_costs_the_others_nothing() {
    for (spread, service) in shops() {
        hold(
            &format!("One client sends 90%, {spread:?}"),
            [("others succeed %", AtLeast(99.0))],
            |seed| {
                let mut world = calm(service, seed);
                world.enforce(json!({"kind": "adaptive", "fair_by": "ip"}));
                world.flows = vec![Flow::new(240.0), Flow { users: 1, ..Flow::new(2_160.0) }];
                [world.run_flows(30.0)[0].succeeded_percent()]
            },
        );
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn refusals_end_with_the_overload() {
    for (spread, service) in shops() {
        let targets =
            [("refused 2 s after a flood", Under(1.0)), ("15 s after workers return", Under(1.0))];
        hold(&format!("Overload ends, {spread:?}"), targets, |seed| {
            let mut world = calm(service, seed);
            world.load(3.0).run(20.0);
            world.load(0.7).run(2.0);
            let after_flood = world.run(20.0).refused;
            world.service.workers = 8;
            assert!(world.run(20.0).refused > 0);
            world.service.workers = 16;
            world.run(15.0);
            [after_flood as f64, world.run(20.0).refused as f64]
        });
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn the_limit_that_is_shown_is_near_the_workers_and_only_there_in_an_overload() {
    let mut world = calm(SHOP, 0);
    assert_eq!(world.adaptation().limit, None);
    world.load(3.0).run(15.0);
    let limit = world.adaptation().limit.unwrap();
    assert!((12..=24).contains(&limit), "{limit}");
    world.load(0.7).run(3.0);
    assert_eq!(world.adaptation().limit, None);
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn an_edit_in_an_overload_keeps_the_limit() {
    hold(
        "An edit",
        [("goodput % in the next second", AtLeast(85.0)), ("p99", Under(1.7))],
        |seed| {
            let mut world = calm(SHOP, seed);
            world.load(3.0).run(15.0);
            world.enforce(
                json!({"kind": "adaptive", "min": 4, "priorities": {"low": [{"path": "/search"}]}}),
            );
            let fates = world.run(1.0);
            [goodput(&fates, &SHOP), p99(&fates, &SHOP)]
        },
    );
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn min_and_max_bound_the_limit_that_is_found() {
    for (bounds, range) in [(json!({"min": 40}), 40..=90), (json!({"max": 10}), 2..=10)] {
        let mut world = World::unlimited(SHOP, 0);
        let mut limit = bounds;
        limit["kind"] = "adaptive".into();
        world.enforce(limit);
        world.load(3.0).run(5.0);
        for _ in 0..40 {
            world.run(0.25);
            let limit = world.adaptation().limit.unwrap();
            assert!(range.contains(&limit), "{limit}");
        }
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn calls_that_may_not_wait_still_have_a_limit_and_priorities() {
    let targets = [
        ("refused % at 70%", Under(0.1)),
        ("goodput %", AtLeast(90.0)),
        ("p99", Under(1.5)),
        ("critical succeed %", AtLeast(99.5)),
    ];
    hold("max_wait_ms 0", targets, |seed| {
        let mut world = World::unlimited(SHOP, seed);
        let priorities = json!({"critical": [{"path": "/checkout"}]});
        world.enforce(json!({"kind": "adaptive", "max_wait_ms": 0, "priorities": priorities}));
        let calm = world.load(0.7).run(30.0);
        world.flows = vec![Flow { path: "/checkout", ..Flow::new(300.0) }, Flow::new(2_100.0)];
        world.run(15.0);
        let flood = world.run_flows(20.0);
        let all = Fates::of_all(&flood);
        [
            calm.refused_percent(),
            goodput(&all, &SHOP),
            p99(&all, &SHOP),
            flood[0].succeeded_percent(),
        ]
    });
}
