//! A canary on one of three machines.

use super::world::Keeper;
use super::*;

const ALL: [usize; 3] = [0, 1, 2];

fn with_canary(stored: &Value, canary: &Value) -> World {
    let mut world = World::new(1, 3, stored);
    world.push(0, canary, Some("token"));
    world
}

/// A stored limit and its canary, of each kind, with keys and without.
fn pairs(stored: usize, canary: usize) -> impl Iterator<Item = [Value; 2]> {
    let keyed =
        kinds().map(move |(it, strict)| [stored, canary].map(|size| quota(size, it, strict)));
    keyed.flat_map(|keyed| {
        let mut unkeyed = keyed.clone();
        unkeyed.iter_mut().for_each(|limit| limit["per"] = Value::Null);
        [keyed, unkeyed]
    })
}

#[test]
fn the_same_or_a_lower_threshold_never_raises_the_total() {
    for threshold in [10, 4] {
        for [stored, canary] in pairs(10, threshold) {
            let mut world = with_canary(&stored, &canary);
            let admitted = [world.drain(&[0], 0, 30), world.drain(&[1, 2], 0, 30)];
            assert_eq!(admitted, [threshold, 10 - threshold], "{canary}");
            world.push(0, &stored, None);
            assert_eq!(world.drain(&ALL, 0, 30), 0, "{canary}");

            let mut world = World::new(1, 3, &stored);
            assert_eq!(world.admits(&[1], 0, 30), 10);
            world.push(0, &canary, Some("token"));
            assert_eq!(world.drain(&ALL, 0, 30), 0, "{canary}");
        }
    }
}

#[test]
fn a_lower_threshold_holds_against_what_is_spent_already() {
    for [stored, canary] in pairs(20, 10) {
        let mut world = World::new(1, 3, &stored);
        assert_eq!(world.admits(&[0], 0, 8), 8);
        world.push(0, &canary, Some("token"));
        assert_eq!([world.drain(&[0], 0, 30), world.drain(&[1], 0, 30)], [2, 10], "{canary}");
    }
}

#[test]
fn a_higher_threshold_adds_the_difference_and_leaves_the_others_their_share() {
    for (threshold, expected) in [(90, [70, 20]), (40, [35, 5])] {
        for [stored, canary] in pairs(30, threshold) {
            let mut world = with_canary(&stored, &canary);
            let admitted = [world.drain(&[0], 0, 200), world.drain(&[1, 2], 0, 200)];
            assert_eq!(admitted, expected, "{canary}");
            world.push(0, &stored, None);
            world.push(1, &canary, Some("another"));
            assert_eq!(world.drain(&ALL, 0, 200), 0, "{canary}");
        }
    }
}

#[test]
fn a_promoted_canary_does_not_grant_the_difference_again() {
    for [stored, canary] in pairs(10, 30) {
        let mut world = with_canary(&stored, &canary);
        assert_eq!([world.admits(&[0], 0, 15), world.admits(&[1], 0, 4)], [15, 4]);
        ALL.into_iter().for_each(|at| world.push(at, &canary, None));
        world.pass(Nanos::millis(100));
        assert_eq!(world.drain(&ALL, 0, 60), 11, "{canary}");
    }
}

#[test]
fn each_key_is_compared_by_its_own_override() {
    let [mut stored, mut canary] = [10, 10].map(|size| quota(size, "sliding_window", false));
    stored["per"]["overrides"] = json!({"1": 20, "2": 0});
    canary["per"]["overrides"] = json!({"2": 5, "3": 12});
    let mut world = with_canary(&stored, &canary);
    assert_eq!([0, 1, 2, 3].map(|user| world.admits(&[0], user, 40)), [10, 10, 5, 11]);
    assert_eq!([0, 1, 2, 3].map(|user| world.admits(&[1], user, 40)), [0, 10, 0, 1]);
}

#[test]
fn with_another_period_the_stored_limit_goes_on_holding() {
    let hourly = rate(50, "sliding_window", json!({"period_ms": 3_600_000}));
    let mut world = with_canary(&quota(10, "sliding_window", false), &hourly);
    assert_eq!(world.drain(&ALL, 0, 90), 10);
}

#[test]
fn a_canary_raises_no_share_without_the_keeper() {
    for [stored, canary] in pairs(30, 30).filter(|[stored, _]| stored["strict"] == false) {
        let mut world = with_canary(&stored, &canary);
        world.pass(SECOND);
        world.keeper = Keeper::Dead;
        world.pass(Nanos::seconds(2));
        assert_eq!(world.drain(&ALL, 0, 200), 30, "{canary}");
    }
}

#[test]
fn under_overload_the_total_is_the_higher_of_the_two_thresholds() {
    for algorithm in ALGORITHMS {
        for (threshold, on_canary) in [(60, 60), (600, 200), (1_200, 800)] {
            let [stored, canary] = [600, threshold].map(|it| rate(it, algorithm, json!({})));
            let mut world = with_canary(&stored, &canary);
            world.load(3_600.0, Spread::Even, Nanos::seconds(2));
            world.take_admitted();
            world.load(3_600.0, Spread::Even, Nanos::seconds(5));
            let total = percent(world.log.admitted.len(), 5 * threshold.max(600));
            let tried = percent(world.log.admitted_on(0), 5 * on_canary);
            let case = format!("{algorithm}, {threshold}: {total:.1}%, {tried:.1}% on the canary");
            assert!((95.0..=102.0).contains(&total) && (60.0..=140.0).contains(&tried), "{case}");
        }
    }
}

#[test]
fn an_edit_saves_nothing_of_a_withdrawn_canary_s_threshold() {
    let saved_bytes = |threshold| {
        let [stored, canary, edited] =
            [10, threshold, 20].map(|size| quota(size, "sliding_window", false));
        let mut world = with_canary(&stored, &canary);
        assert_eq!(world.admits(&[0], 0, 1), 1);
        world.push(0, &stored, None);
        world.push(0, &edited, None);
        let bytes = world.saved_counts(0).len();
        world.pass(SECOND);
        assert_eq!(world.admits(&[0], 0, 30), 19);
        bytes
    };
    assert_eq!(saved_bytes(20), saved_bytes(1 << 40));
}
