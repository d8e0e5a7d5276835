//! Budgets of a long period, of which every permit matters.

use tidegate_shared::protocol::Cause;

use super::*;

/// The machine for each of a customer's calls. They come in runs, mostly to the first.
fn uneven(random: &mut fastrand::Rng) -> impl Iterator<Item = usize> + use<> {
    let mut random = random.fork();
    let run =
        move || std::iter::repeat_n(random.choice([0, 0, 1, 2]).unwrap(), random.usize(1..150));
    std::iter::repeat_with(run).flatten()
}

#[test]
fn a_quota_is_refused_only_in_its_last_hundredth_and_then_only_for_seconds() {
    for ((algorithm, strict), gap) in kinds().flat_map(|it| [0, 2, 30].map(|gap| (it, gap))) {
        let mut world = World::new(gap, 3, &quota(1_000, algorithm, strict));
        let (mut machines, mut admitted) = (uneven(&mut world.random), 0);
        while admitted < 1_000 {
            world.pass(Nanos::millis(gap));
            match world.ask(machines.next().unwrap(), 0) {
                Ok(()) => admitted += 1,
                Err(wait) => {
                    let case = format!("{algorithm}, {strict}, {gap}: {wait:?} after {admitted}");
                    assert!(admitted >= 990 && wait <= Some(Nanos::seconds(2)), "{case}");
                    assert_eq!(world.log.cause, Cause::HeldElsewhere, "{case}");
                    world.pass(wait.unwrap_or(SECOND));
                }
            }
        }
        world.pass(Nanos::seconds(5));
        assert!(world.ask(0, 0).unwrap_err() > Some(Nanos::seconds(20)), "{algorithm}");
        assert_eq!(world.log.cause, Cause::Count, "{algorithm}");
    }
}

#[test]
fn a_busy_key_of_a_large_quota_is_still_decided_locally() {
    let mut world = World::new(1, 3, &quota(1_000_000, "sliding_window", false));
    world.remaining(0, 0);
    world.load(2_000.0, Spread::Hot, Nanos::seconds(5));
    assert!(percent(world.log.asked, world.log.admitted.len()) < 1.0, "{}", world.log.asked);
}

#[test]
fn a_refusal_for_a_share_that_is_held_back_or_spent_says_seconds() {
    let mut world = World::new(1, 4, &quota(100, "sliding_window", false));
    world.machines[3].is_cut_off = true;
    world.pass(Nanos::seconds(5));
    for (at, share) in [(0, 75), (3, 25)] {
        assert_eq!(world.drain(&[at], 0, 200), share);
        assert!(world.ask(at, 0).unwrap_err().is_some_and(|wait| wait <= Nanos::seconds(2)));
    }
}

#[test]
fn callers_are_told_what_is_left_within_a_twentieth() {
    for (algorithm, gap) in ALGORITHMS.into_iter().flat_map(|it| [0, 2, 30].map(|gap| (it, gap))) {
        for threshold in [1_000, 5_000] {
            let mut world = World::new(gap, 3, &quota(threshold, algorithm, false));
            for (at, spent) in uneven(&mut world.random).zip(1..threshold as u64 * 9 / 10) {
                world.pass(Nanos::millis(gap) + Nanos(500_000));
                world.ask(at, 0).unwrap();
                let (told, left) = (world.remaining(at, 0), threshold as u64 - spent);
                assert!(told.abs_diff(left) <= threshold as u64 / 20, "{told} for {left}");
            }
        }
    }
}

#[test]
fn a_flood_of_keys_frees_none_and_shuts_out_none() {
    for strict in [false, true] {
        let mut limit = quota(2, "sliding_window", strict);
        limit["per"]["max_keys"] = 10.into();
        let mut world = World::new(1, 2, &limit);
        (0..10).for_each(|user| world.ask(0, user).unwrap());
        let (mut heavy, flood) = (0, if strict { 2_000 } else { 20_000 });
        for user in 100..100 + flood {
            world.call(0, user);
            if user % 100 == 0 {
                heavy += world.admits(&[0, 1], 10, 2);
                world.pass(Nanos::millis(30));
            }
        }
        world.pass(SECOND);
        assert_eq!((heavy, world.take_admitted()), (2, 10 + 2 + flood as usize));
        assert!((0..10).all(|user| world.admits(&[1, 0], user, 4) == 1));
    }
}

#[test]
fn a_machine_whose_table_is_full_makes_room_by_what_the_keeper_remembers() {
    let mut limit = quota(10, "sliding_window", false);
    limit["per"]["max_keys"] = 10.into();
    let mut world = World::new(1, 1, &limit);
    assert!((0..20).all(|user| world.admits(&[0], user, if user < 3 { 10 } else { 1 }) > 0));
    world.pass(Nanos::seconds(3));
    world.maintain(0);
    assert_eq!(world.tracked_keys(0), 3);
    assert!((3..20).all(|user| world.admits(&[0], user, 12) == 9));
}

/// Every kind of operation, at random, while customers spend their quotas.
#[test]
fn operations_neither_pass_nor_waste_a_quota() {
    const QUOTA: usize = 400;
    for (seed, (algorithm, strict)) in kinds().chain(kinds()).enumerate() {
        let limit = quota(QUOTA, algorithm, strict);
        let mut world = World::new(seed as u64, 4, &limit);
        let (mut admitted, mut kills) = ([0; 8], 0);
        for round in 0..20 {
            for (user, admitted) in admitted.iter_mut().enumerate() {
                let (at, calls) = (world.random.usize(..4), world.random.usize(..30));
                *admitted += world.admits(&[at], user as u32, calls);
            }
            let at = world.random.usize(..4);
            match world.random.u8(..5) {
                0 => {
                    kills += 1;
                    world.replace(at, round % 2 == 0);
                }
                1 => {
                    world.pass(Nanos::millis(30));
                    world.stop(at);
                    world.replace(at, round % 2 == 0);
                }
                2 => world.push(at, &limit, Some(&round.to_string())),
                3 => world.push(at, &quota(QUOTA / 2, algorithm, strict), Some(&round.to_string())),
                _ => (0..4).for_each(|at| world.push(at, &limit, None)),
            }
            let pause = Nanos::millis(world.random.u64(..1_500));
            world.pass(pause);
        }
        (0..4).for_each(|at| world.push(at, &limit, None));
        for (user, admitted) in admitted.into_iter().enumerate() {
            let all = admitted + world.drain(&[0, 1, 2, 3], user as u32, QUOTA);
            // A machine leases a hundredth of the quota, over the number of machines.
            assert!((QUOTA - kills..=QUOTA).contains(&all), "{algorithm}, {strict}: {all}");
        }
    }
}

#[test]
fn a_console_s_restart_costs_a_month_s_quota_none_of_its_leases() {
    let more = json!({"calendar": "month", "per": {"key": "args.0"}});
    // Machines still hold leases, or have given them back one after the other.
    for (seed, idle_seconds) in (0..4).flat_map(|seed| [(seed, 0), (seed, 6)]) {
        let mut world = World::new(seed, 3, &rate(3_000, "fixed_window", more.clone()));
        world.load(300.0, Spread::Even, SECOND);
        world.pass(Nanos::seconds(idle_seconds) + Nanos::millis(50));
        world.keeper = crate::world::Keeper::Dead;
        world.pass(SECOND);
        world.restart_keeper(true);
        world.pass(Nanos::seconds(15));
        let spent =
            world.pools.values().find_map(|pool| pool.spent(false, world.now.0 / 1_000_000));
        assert_eq!(spent, Some(world.take_admitted() as u64), "{seed}, {idle_seconds}");
    }
}

#[test]
fn a_stall_of_the_keeper_or_a_lost_message_costs_a_quota_nothing() {
    for (seed, algorithm) in (0..16).zip(ALGORITHMS[..2].iter().cycle()) {
        let mut world = World::new(seed, 3, &quota(2_000, algorithm, false));
        let mut admitted = world.admits(&[0, 1, 2], 0, 90);
        match seed % 4 < 2 {
            true => world.keeper = world::Keeper::StalledUntil(world.now + Nanos::seconds(3)),
            false => world.loss = 0.3,
        }
        for calls in [60, 0, 30, 0] {
            admitted += world.admits(&[0, 1, 2], 0, calls);
            world.pass(Nanos::seconds(2));
        }
        world.loss = 0.0;
        world.pass(Nanos::seconds(8));
        assert_eq!(admitted + world.drain(&[0], 0, 2_000), 2_000, "{seed}, {algorithm}");
    }
}
