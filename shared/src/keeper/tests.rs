use std::ops::Range;

use super::*;
use crate::protocol::cluster::{Ask, PoolAlgorithm, PoolConfig};

const START: u64 = 1_800_000_000_000;
const DAY: u64 = 86_400_000;

/// Asks for `want` of the 5 a day of each of these customers, and returns how many it got.
fn take(pool: &mut Pool, max_keys: u64, customers: Range<u64>, want: u64, now: u64) -> u64 {
    let meter = PoolAlgorithm::FixedWindow;
    let terms = PoolConfig { meter, period_ms: DAY, max_keys, ..PoolConfig::default() };
    let mut request = Request { terms, ..Request::default() };
    request.epoch = pool.answer("a", &request, now).epoch;
    let ask = |key| Ask { key, threshold: 5, capacity: 5, want, ..Ask::default() };
    let digest = |customer: u64| KeyDigest(customer.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    request.asks = customers.map(digest).map(ask).collect();
    pool.answer("a", &request, now).grants.iter().map(|grant| grant.permits).sum()
}

#[test]
fn a_large_pool_is_swept_and_added_up_in_short_steps() {
    let mut pool = Pool::default();
    take(&mut pool, 10_000, 0..5_000, 1, START);
    take(&mut pool, 10_000, 5_000..10_000, 2, START + DAY / 2);
    let now = START + DAY + 1_000;
    assert_eq!(pool.spent(false, now), None);
    assert!(!pool.sweep_some(now) && pool.keys() > 9_000);
    while !pool.sweep_some(now) {}
    assert_eq!((pool.keys(), pool.spent(false, now)), (5_000, Some(10_000)));
}

#[test]
fn busy_budgets_keep_no_other_from_being_saved() {
    let (mut pool, mut restarted) = (Pool::default(), Pool::default());
    for _ in 0..4 {
        take(&mut pool, 100, 0..100, 1, START);
        let saved = pool.take_unsaved(25);
        assert_eq!((saved.len(), pool.unsaved()), (25, 75));
        saved.into_iter().for_each(|budget| restarted.restore(budget));
    }
    assert_eq!(restarted.keys(), 100);
}

#[test]
fn budgets_that_have_run_out_make_room_before_any_sweep() {
    let (mut pool, tomorrow) = (Pool::default(), START + DAY + 1_000);
    take(&mut pool, 1_000, 0..1_000, 1, START);
    pool.take_unsaved(usize::MAX);
    take(&mut pool, 1_000, 1_000..1_900, 1, tomorrow);
    assert_eq!(pool.unsaved(), 900);
}

#[test]
fn a_spent_budget_is_saved_once_it_has_left_the_overflow_area() {
    let mut pool = Pool::default();
    assert_eq!((take(&mut pool, 1, 0..2, 5, START), pool.unsaved()), (10, 1));
    assert_eq!((take(&mut pool, 2, 1..2, 5, START), pool.unsaved()), (0, 2));
}

#[test]
fn a_partly_spent_budget_outlasts_any_time_without_machines() {
    let (mut pool, later) = (Pool::default(), START + DAY - 1);
    take(&mut pool, 10, 0..1, 2, START);
    pool.forget("a");
    assert!(pool.sweep(later));
    assert_eq!(take(&mut pool, 10, 0..1, 5, later), 3);
}

#[test]
fn a_keeper_learns_that_it_has_lost_state_even_if_a_new_machine_greets_it_first() {
    let terms = PoolConfig { period_ms: DAY, ..PoolConfig::default() };
    let greeting = |heard_at| Request { terms, heard_at, ..Request::default() };
    for (heard_at, has_lost_state) in [(START, false), (START + 30_000, true)] {
        let mut pool = Pool::default();
        let epoch = pool.answer("old", &greeting(0), START).epoch;
        assert_eq!(pool.answer("new", &greeting(0), START + 60_000).epoch, epoch);
        let reply = pool.answer("old", &greeting(heard_at), START + 60_500);
        assert_eq!(reply.epoch != epoch, has_lost_state);
    }
}
