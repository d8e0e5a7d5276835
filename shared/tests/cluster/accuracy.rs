//! How close the total comes to the budget while the keeper is up.

use super::*;

const SPREADS: [Spread; 3] = [Spread::Even, Spread::Hot, Spread::Moving];

/// The smallest budget that the figures are promised for.
fn world(machines: usize, algorithm: &str) -> (World, usize) {
    let budget = 100 * machines;
    let mut world = World::new(machines as u64, machines, &rate(budget, algorithm, json!({})));
    world.loss = LOSS;
    (world, budget)
}

/// Prints every case before it judges any.
fn assert_all(cases: impl IntoIterator<Item = (String, bool)>) {
    let cases = Vec::from_iter(cases.into_iter().inspect(|(figures, _)| println!("{figures}")));
    let missed = Vec::from_iter(cases.iter().filter(|(_, is_met)| !is_met).map(|case| &case.0));
    assert!(missed.is_empty(), "{missed:#?}");
}

fn overload(machines: usize, algorithm: &str, spread: Spread) -> (String, bool) {
    let (mut world, budget) = world(machines, algorithm);
    world.load(2.0 * budget as f64, spread, Nanos::seconds(10));
    let log = &world.log;
    let total = percent(log.admitted.len(), budget * promised_in_all(algorithm, 10));
    let peak = percent(log.most_in(SECOND), budget * promised_in_one(algorithm));
    let local = 100.0 - percent(log.asked, log.admitted.len() + log.refused);
    let figures = format!(
        "overload, {machines} machines, {algorithm}, {spread:?}: {total:.1}% in all, {peak:.1}% in \
         one period, {local:.2}% local, {} messages a second for each machine",
        log.messages / 10 / machines
    );
    (figures, (95.0..=100.0).contains(&total) && peak <= 110.0 && (local >= 99.0 || budget < 1_000))
}

fn underload(machines: usize, algorithm: &str, spread: Spread) -> (String, bool) {
    let (mut world, budget) = world(machines, algorithm);
    world.load(0.7 * budget as f64, spread, Nanos::seconds(10));
    let calls = world.log.admitted.len() + world.log.refused;
    let (refused, local) =
        (percent(world.log.refused, calls), 100.0 - percent(world.log.asked, calls));
    let figures = format!(
        "70%, {machines} machines, {algorithm}, {spread:?}: {refused:.2}% refused, {local:.2}% \
         local, {} messages a second for each machine",
        world.log.messages / 10 / machines
    );
    (figures, refused < 0.5 && (local >= 99.0 || budget < 1_000))
}

fn cases(sizes: &[usize]) -> impl Iterator<Item = (usize, &'static str, Spread)> {
    let of_size = |size| ALGORITHMS.map(|it| SPREADS.map(|spread| (size, it, spread)));
    sizes.iter().copied().flat_map(of_size).flatten()
}

#[test]
fn overload_gets_the_budget_and_no_more() {
    assert_all(cases(&[3, 10]).map(|(size, algorithm, spread)| overload(size, algorithm, spread)));
}

#[test]
fn demand_below_the_budget_is_hardly_refused() {
    assert_all(cases(&[3, 10]).map(|(size, algorithm, spread)| underload(size, algorithm, spread)));
}

#[test]
#[ignore = "takes minutes, even with --release"]
fn large_fleets_reach_the_same_figures() {
    assert_all(cases(&[100, 1_000]).flat_map(|(size, algorithm, spread)| {
        [overload(size, algorithm, spread), underload(size, algorithm, spread)]
    }));
}

#[test]
fn five_an_hour_for_each_user_is_exactly_five() {
    for (algorithm, strict) in kinds() {
        for gap in [1, 20, 3_000].map(Nanos::millis) {
            let more = json!({"period_ms": 3_600_000, "per": {"key": "args.0"}, "strict": strict});
            let mut world = World::new(1, 3, &rate(5, algorithm, more));
            for user in 0..5 {
                for turn in 0..12 {
                    world.call(turn % 3, user);
                    world.pass(gap);
                }
                world.pass(SECOND);
                assert_eq!(world.take_admitted(), 5, "{algorithm}, {strict}, {gap:?}");
            }
        }
    }
}

#[test]
fn costs_count_against_the_budget() {
    let mut world = World::new(1, 3, &rate(7_000, "sliding_window", json!({"cost": 7})));
    world.load(3_000.0, Spread::Hot, Nanos::seconds(10));
    assert!((9_500..=10_000).contains(&world.log.admitted.len()), "{}", world.log.admitted.len());
}

#[test]
fn a_quiet_machine_is_not_starved_by_a_busy_one() {
    let (mut world, budget) = world(10, "sliding_window");
    world.load(3.0 * budget as f64, Spread::Hot, Nanos::seconds(10));
    // The other nine have 4.5% of the calls.
    let others = 100.0 - percent(world.log.admitted_on(0), world.log.admitted.len());
    assert!(others > 3.0, "{others}");
}
