use std::collections::BTreeMap;

use tidegate_shared::protocol::Busy;

use super::remedy::Remedy;
use super::*;
use crate::traffic::Ranking;

const MACHINES: usize = 3;
const SEARCH: &str = "GET /search";

/// One second's calls: a client, a route, and how many.
type Second = Vec<(String, &'static str, u64)>;

/// Thirty shoppers, of whom a few search each second and more look at products.
fn usual(random: &mut fastrand::Rng) -> Second {
    let (searches, views) = (random.u64(6..15), random.u64(25..35));
    let routes = (0..searches).map(|_| SEARCH).chain((0..views).map(|_| "GET /products/{id}"));
    routes.map(|route| (format!("198.51.100.{}", random.u8(1..=30)), route, 1)).collect()
}

fn from(clients: u32, route: &'static str, each: u64) -> Second {
    (0..clients).map(|n| (format!("203.0.{}.{}", 113 + n / 256, n % 256), route, each)).collect()
}

/// As an agent reports it: only the 20 busiest of each list.
fn lists(second: &Second) -> Lists {
    let rank = |name: &dyn Fn(&str, &str) -> String| {
        let mut sums = BTreeMap::<_, u64>::new();
        second.iter().for_each(|(who, to, calls)| *sums.entry(name(who, to)).or_default() += calls);
        let mut all =
            Vec::from_iter(sums.into_iter().map(|(name, calls)| Busy { name, calls, refused: 0 }));
        all.sort_by_key(|busy| std::cmp::Reverse(busy.calls));
        all.truncate(20);
        Ranking::of(all)
    };
    let calls = second.iter().map(|(.., calls)| calls).sum();
    Lists {
        calls,
        addressed: calls,
        endpoints: [rank(&|_, to| to.into()), Ranking::default()],
        sources: [Ranking::default(), rank(&|who, _| who.into())],
        flows: [Ranking::default(), rank(&|who, to| format!("{who} {to}"))],
    }
}

/// Plays stretches of so many seconds, each with what it adds to the usual traffic.
fn play(seed: u64, stretches: &[(usize, Second)], seen_as: Option<&str>) -> Option<Jump> {
    let mut random = fastrand::Rng::with_seed(seed);
    let seconds = stretches.iter().flat_map(|(seconds, extra)| vec![extra; *seconds]);
    let all = Vec::from_iter(seconds.map(|extra| {
        let mut second = [usual(&mut random), extra.clone()].concat();
        second.iter_mut().for_each(|call| call.0 = seen_as.unwrap_or(&call.0).to_owned());
        lists(&second)
    }));
    let steps = (0..).zip(&all).map(|(at, lists)| Step { at, seconds: 1.0, lists });
    let (mut jump, _) = Jump::find(&Vec::from_iter(steps))?;
    jump.settle(BTreeSet::new(), |_| vec![(String::new(), 1); MACHINES]);
    Some(jump)
}

fn flooded(seed: u64, flood: Second) -> Jump {
    play(seed, &[(60, vec![]), (8, flood)], None).expect("a jump")
}

fn admitted(remedy: &Remedy) -> f64 {
    (remedy.threshold * MACHINES as u64 * 1_000) as f64 / remedy.period_ms as f64
}

#[test]
fn steady_traffic_a_blip_and_a_flood_that_has_ended_are_no_jump() {
    for seed in 0..20 {
        let flood = || from(1, SEARCH, 200);
        for stretches in [
            vec![(120, vec![])],
            vec![(60, vec![]), (2, flood())],
            vec![(60, vec![]), (20, flood()), (2, vec![])],
            vec![(100, flood()), (4, vec![]), (20, flood())],
        ] {
            assert!(play(seed, &stretches, None).is_none(), "seed {seed}");
        }
    }
}

#[test]
fn a_burst_that_comes_again_and_again_is_no_jump_until_it_outlasts_the_others() {
    let cycle = || [(11, vec![]), (4, from(1, SEARCH, 60))];
    for cycles in 3..8 {
        let mut stretches = Vec::from_iter((0..cycles).flat_map(|_| cycle()));
        assert!(play(1, &stretches, None).is_none(), "burst {cycles}");
        stretches.push((5, from(1, SEARCH, 60)));
        assert_eq!(play(1, &stretches, None).unwrap().since, cycles * 15 - 4);
    }
}

#[test]
fn two_clients_that_flood_a_route_each_get_a_limit_for_each_client() {
    let second = vec![("203.0.113.9".to_owned(), "GET /cart", 100)];
    let jump = flooded(1, [from(1, SEARCH, 100), second].concat());
    assert_eq!((&jump.calls.endpoint, jump.remedy().reach), (&None, Reach::EachSource));
}

#[test]
fn one_client_s_flood_gets_a_rule_for_that_client_alone() {
    for seed in 0..20 {
        let jump = flooded(seed, from(1, SEARCH, 200));
        assert_eq!((jump.calls.endpoint.as_deref(), jump.since), (Some(SEARCH), 60));
        assert!((9.0..11.0).contains(&jump.before) && (205.0..215.0).contains(&jump.now));
        let (remedy, name) = (jump.remedy(), "203.0.113.0".to_owned());
        assert_eq!(remedy.reach, Reach::OneSource(Source { kind: SourceKind::Client, name }));
        assert!(admitted(&remedy) <= 10.0, "{remedy:?}");
    }
}

#[test]
fn a_flood_from_some_busy_clients_gets_a_limit_for_each() {
    for (seed, clients) in (0..20).zip([2, 5, 15, 40].into_iter().cycle()) {
        let remedy = flooded(seed, from(clients, SEARCH, 40)).remedy();
        assert_eq!(remedy.reach, Reach::EachSource, "{clients} clients");
        assert!(admitted(&remedy) <= 4.0 && remedy.threshold >= 5, "{remedy:?}");
    }
}

#[test]
fn a_flood_from_very_many_gets_a_limit_on_the_route_near_its_earlier_level() {
    for seed in 0..20 {
        let jump = flooded(seed, from(300, SEARCH, 1));
        let remedy = jump.remedy();
        assert_eq!((&remedy.reach, jump.flooders.len()), (&Reach::Everyone, 0));
        assert!((jump.before..jump.before + 15.0).contains(&admitted(&remedy)), "{remedy:?}");
    }
}

#[test]
fn a_few_of_very_many_that_are_a_little_busier_are_not_named_as_the_flood() {
    let jump = flooded(1, [from(300, SEARCH, 1), from(2, SEARCH, 3)].concat());
    assert!(jump.flooders.is_empty(), "{:?}", jump.flooders);
}

#[test]
fn an_address_that_carried_the_earlier_traffic_is_never_the_one_to_limit() {
    let jump = play(1, &[(60, vec![]), (8, from(1, SEARCH, 200))], Some("192.0.2.1")).unwrap();
    assert_eq!((jump.comes_through(), jump.remedy().reach), (Some("192.0.2.1"), Reach::Everyone));
}

#[test]
fn five_flooders_beside_a_few_steady_clients_get_a_limit_for_each_that_spares_those() {
    let steady = Vec::from_iter((0..8).map(|n| (format!("192.0.2.{n}"), "GET /cart", 2)));
    let flood = [steady.clone(), from(5, "GET /cart", 30)].concat();
    let jump = play(1, &[(60, steady), (8, flood)], None).unwrap();
    let remedy = jump.remedy();
    assert_eq!(jump.rule(&remedy)["limits"][0]["algorithm"], "token_bucket");
    assert_eq!(remedy.reach, Reach::EachSource);
    assert!((2.4..7.5).contains(&admitted(&remedy)), "{remedy:?}");
}

#[test]
fn a_limit_for_each_client_has_room_for_the_bursts_that_they_made_before() {
    let page = vec![("198.51.100.99".to_owned(), SEARCH, 12)];
    let stretches = [(30, vec![]), (1, page), (30, vec![]), (8, from(5, SEARCH, 400))];
    let remedy = play(1, &stretches, None).unwrap().remedy();
    assert_eq!((remedy.reach, remedy.threshold), (Reach::EachSource, 12));
}

#[test]
fn a_flood_that_passes_by_the_main_client_is_not_said_to_come_through_it() {
    let partner = || vec![("192.0.2.1".to_owned(), SEARCH, 60)];
    let flood = [partner(), from(300, SEARCH, 1)].concat();
    let jump = play(1, &[(60, partner()), (8, flood)], None).unwrap();
    assert!(jump.is_balancer("192.0.2.1") && jump.comes_through().is_none());
}

#[test]
fn one_client_that_floods_several_routes_is_limited_on_all_of_them() {
    let flood = ["GET /a", "GET /b", SEARCH].map(|route| from(1, route, 100)).concat();
    let jump = flooded(1, flood);
    let rule = jump.rule(&jump.remedy());
    assert_eq!(rule["targets"][0]["path"], "/**");
    assert_eq!(rule["targets"][0]["conditions"][0]["value"], "203.0.113.0");
}

#[test]
fn the_earlier_level_outlasts_a_long_flood_that_grew_and_paused() {
    let flood = |each| from(1, SEARCH, each);
    let stretches = [(60, vec![]), (400, flood(150)), (3, vec![]), (400, flood(200))];
    let jump = play(1, &stretches, None).unwrap();
    assert!(jump.since == 60 && jump.before < 11.0, "{} from {}", jump.since, jump.before);
}
