//! Services and clients of other shapes. Each refuses next to nothing at 70% load, and keeps its
//! goodput at three times its capacity.

use serde_json::json;

use crate::Target::{AtLeast, Under};
use crate::clients::Flow;
use crate::service::{Service, Spread};
use crate::world::World;
use crate::{goodput, hold, p99};

const SHOP: Service = Service::new(16, 0.02);

/// `flows` makes the clients for so many calls a second. Goodput is that of the first flow.
fn copes_with(case: &str, service: Service, threads: usize, flows: fn(f64) -> Vec<Flow>) {
    // Long enough for 20,000 calls, and for two pauses.
    let seconds =
        (20_000.0 / service.capacity()).max(if service.pauses.is_some() { 40.0 } else { 4.0 });
    let targets = [("refused % at 70%", Under(0.1)), ("goodput % at 3 times", AtLeast(90.0))];
    hold(case, targets, |seed| {
        let mut world = World::new(service, seed);
        (world.threads, world.flows) = (threads, flows(service.capacity() * 0.7));
        let calm = world.run(seconds);
        world.flows = flows(service.capacity() * 3.0);
        world.run((seconds / 2.0).clamp(4.0, 60.0));
        let flood = world.run_flows(seconds);
        [calm.refused_percent(), goodput(&flood[0], &service)]
    });
}

fn copes(case: &str, service: Service) {
    for spread in [Spread::LogNormal(0.5), Spread::Exponential] {
        let case = format!("{case}, {spread:?}");
        copes_with(&case, Service { spread, ..service }, usize::MAX, |rate| vec![Flow::new(rate)]);
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn two_workers() {
    copes("2 workers", Service::new(2, 0.02));
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn four_workers() {
    copes("4 workers", Service::new(4, 0.02));
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn five_hundred_workers() {
    copes("500 workers", Service::new(500, 0.5));
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn ten_calls_a_second() {
    copes("10 calls a second on 2 workers", Service::new(2, 0.2));
    copes("10 calls a second on 16 workers", Service::new(16, 1.6));
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn twenty_thousand_calls_a_second() {
    copes("20,000 calls a second on 16 workers", Service::new(16, 0.0008));
    copes("20,000 calls a second on 500 workers", Service::new(500, 0.025));
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_tenth_of_the_calls_forty_times_slower() {
    copes("A tenth 40 times slower", Service { slow_share: 0.1, ..SHOP });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_service_that_slows_as_it_is_crowded() {
    copes("Crowding", Service { crowding: 0.3, ..SHOP });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_service_that_fails_fast() {
    copes("Fails fast when full", Service { longest_queue: 16, ..SHOP });
    copes("Fails 30% fast", Service { failing_share: 0.3, ..SHOP });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_service_that_pauses_for_garbage_collection() {
    copes("Pauses 100 ms in 2 s", Service { pauses: Some((0.1, 2.0)), ..SHOP });
    copes("Pauses 500 ms in 10 s", Service { pauses: Some((0.5, 10.0)), ..SHOP });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn clients_that_time_out_and_retry() {
    copes_with("Retries", SHOP, usize::MAX, |rate| {
        vec![Flow { retries: 3, abandons: true, ..Flow::new(rate) }]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn long_streams_among_short_calls() {
    copes_with("Streams", SHOP, usize::MAX, |rate| {
        vec![Flow::new(rate * 0.98), Flow { lingers: 30.0, ..Flow::new(rate * 0.02) }]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn clients_that_stall() {
    copes_with("Stalls", SHOP, usize::MAX, |rate| {
        vec![Flow::new(rate), Flow { lingers: 30.0, cost: 0.0, ..Flow::new(10.0) }]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_server_whose_threads_hide_the_backlog() {
    copes_with("200 threads", SHOP, 200, |rate| vec![Flow::new(rate)]);
    for service in [SHOP, Service::new(16, 0.1)] {
        let case =
            format!("200 threads, all busy from the start with calls of {} s", service.seconds);
        hold(&case, [("goodput %", AtLeast(90.0)), ("p99", Under(2.0))], |seed| {
            let mut world = World::unlimited(service, seed);
            world.threads = 200;
            world.load(3.0).run(5.0);
            world.enforce(json!({"kind": "adaptive", "fair_by": "ip"}));
            world.run(15.0);
            let fates = world.run(15.0);
            [goodput(&fates, &service), p99(&fates, &service)]
        });
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn cheap_critical_calls_do_not_hide_what_dear_ones_lose() {
    hold("Cheap critical calls", [("goodput %", AtLeast(90.0))], |seed| {
        let mut world = World::new(SHOP, seed);
        world.enforce(json!({"kind": "adaptive", "priorities": {"critical": [{"path": "/ping"}]}}));
        let pings = Flow { path: "/ping", cost: 0.01, ..Flow::new(2_000.0) };
        world.flows = vec![Flow::new(2_400.0), pings];
        world.run(15.0);
        [goodput(&world.run_flows(15.0)[0], &SHOP)]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn dear_low_calls_do_not_keep_normal_ones_shed() {
    hold("A flood of low calls, 50 times as dear", [("normal succeed %", AtLeast(85.0))], |seed| {
        let mut world = World::unlimited(SHOP, seed);
        world.enforce(json!({"kind": "adaptive", "priorities": {"low": [{"path": "/report"}]}}));
        world.timeout = 10.0;
        world.load(0.5).run(10.0);
        world.flows.push(Flow { path: "/report", cost: 50.0, ..Flow::new(40.0) });
        world.run(15.0);
        [world.run_flows(60.0)[0].succeeded_percent()]
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_slow_service_that_keeps_up_is_hardly_delayed_as_it_starts() {
    for spread in [Spread::LogNormal(0.05), Spread::LogNormal(0.5), Spread::Exponential] {
        for (workers, seconds) in [(100, 0.05), (100, 5.0), (3_000, 10.0)] {
            let service = Service { spread, ..Service::new(workers, seconds) };
            let case =
                format!("{workers} workers and calls of {seconds} s start at 50%, {spread:?}");
            hold(&case, [("refused", Under(1.0)), ("p99", Under(2.5))], |seed| {
                let fates = World::new(service, seed).load(0.5).run(seconds * 60.0);
                [fates.refused as f64, p99(&fates, &service)]
            });
        }
    }
}

/// A small shop whose queue holds more than its customers wait for, and its usual calls.
fn small_shop(seed: u64, abandons: bool) -> World {
    let service =
        Service { longest_wait: 1.5, spread: Spread::LogNormal(0.2), ..Service::new(4, 0.08) };
    let mut world = World::unlimited(service, seed);
    let customers =
        |per_second, cost| Flow { cost, timeout: Some(1.0), abandons, ..Flow::new(per_second) };
    world.flows = vec![
        Flow { path: "/checkout", ..customers(8.0, 0.6) },
        customers(14.0, 0.5),
        Flow { lingers: 0.03, ..customers(9.0, 0.0) },
        Flow { users: 1, timeout: Some(10.0), ..Flow::new(20.0) },
    ];
    world
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_service_whose_timeouts_cap_its_latency() {
    let limit = || json!({"kind": "adaptive", "fair_by": "ip", "priorities": {"critical": [{"path": "/checkout"}]}});
    for abandons in [false, true] {
        let case = format!(
            "Timeouts, and clients that leave {} their places",
            if abandons { "free" } else { "keep" }
        );
        let targets = ["met in a flood", "flooded", "halved"].map(|it| (it, AtLeast(95.0)));
        hold(&case, targets, |seed| {
            let mut late = small_shop(seed, abandons);
            late.flows[3].per_second += 65.0;
            late.run(10.0);
            late.enforce(limit());
            late.run(10.0);
            let [flooded, halved] = [(65.0, 4), (0.0, 2)].map(|(flood, workers)| {
                let mut world = small_shop(seed, abandons);
                world.enforce(limit());
                world.run(20.0);
                world.flows[3].per_second += flood;
                world.service.workers = workers;
                world.run_flows(60.0)[0].succeeded_percent()
            });
            [late.run_flows(60.0)[0].succeeded_percent(), flooded, halved]
        });
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn a_dependency_that_hangs_costs_the_other_calls_nothing() {
    hold(
        "A third of the calls hang",
        [("others succeed % in the first 10 s", AtLeast(99.0)), ("and then", AtLeast(99.9))],
        |seed| {
            let mut world = World::new(Service::new(100, 0.02), seed);
            world.flows = vec![Flow::new(400.0)];
            world.run(10.0);
            world.flows.push(Flow {
                cost: 0.0,
                lingers: 60.0,
                timeout: Some(1.0),
                abandons: true,
                ..Flow::new(200.0)
            });
            [10.0, 30.0].map(|seconds| world.run_flows(seconds)[0].succeeded_percent())
        },
    );
}

#[test]
#[cfg_attr(debug_assertions, ignore = "slow without --release")]
fn refusals_end_soon_at_fifty_calls_a_second_too() {
    hold("A flood of 50 calls a second ends", [("refused after 2 s", Under(1.0))], |seed| {
        let mut world = small_shop(seed, false);
        world.enforce(json!({"kind": "adaptive", "fair_by": "ip"}));
        world.run(20.0);
        world.flows[3].per_second += 65.0;
        world.run(30.0);
        world.flows[3].per_second -= 65.0;
        world.run(2.0);
        [world.run(20.0).refused as f64]
    });
}
