use tidegate_shared::digest::KeyDigest;

use super::*;
use crate::database::history::Batch;
use crate::model::{Grounds, Points, Refusal, Sample};

const START: i64 = 500_000 * HOUR_MS;

fn new(app: i64, rule: &str, id: u64, at: i64, weight: i64) -> NewRefusal {
    let (machine, rule_id) = ("web-1".to_owned(), rule.to_owned());
    let grounds = Grounds { rule: Some("x".repeat(150)), ..Grounds::default() };
    let spread = id.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let number = Refusal::number_of(spread >> 16, app, &machine);
    NewRefusal {
        group: RefusalGroup {
            app,
            rule_id: rule_id.clone(),
            hour: at - at % HOUR_MS,
            key_check: 0,
        },
        record: Refusal { number, machine, rule_id, first_at: at, last_at: at, count: 1, grounds },
        weight,
        ignores_case: false,
        values: vec![KeyDigest(spread)],
        addresses: vec![KeyDigest(!spread)],
    }
}

async fn save(file: &mut HistoryFile, records: impl IntoIterator<Item = NewRefusal>) {
    let refusals = RefusalBatch { records: Vec::from_iter(records), ..RefusalBatch::default() };
    file.add(&[(String::new(), Batch { refusals, ..Batch::default() })]).await.unwrap();
}

fn all_of(app: i64) -> RefusalFilter {
    RefusalFilter { app, to: i64::MAX, ..RefusalFilter::default() }
}

async fn kept(file: &mut HistoryFile, app: i64) -> Vec<Refusal> {
    file.refusals(&all_of(app), 100_000).await.unwrap()
}

#[tokio::test]
async fn a_record_leaves_after_seven_days_or_with_its_app() {
    let dir = tempfile::tempdir().unwrap();
    let mut file = HistoryFile::open(&dir.path().join("history")).await.unwrap();
    let times = [(1, START), (1, START + HOUR_MS), (2, START + HOUR_MS)];
    save(&mut file, (0..).zip(times).map(|(id, (app, at))| new(app, "a", id, at, 0))).await;
    for (apps, age, expected) in
        [(&[1, 2][..], 0, [2, 1]), (&[1, 2], HOUR_MS, [1, 1]), (&[1], HOUR_MS, [1, 0])]
    {
        file.keep_refusals_of(apps).await.unwrap();
        file.expire_refusals(START + REFUSALS_KEPT_MS + age).await.unwrap();
        assert_eq!([kept(&mut file, 1).await.len(), kept(&mut file, 2).await.len()], expected);
    }
    let sql = "SELECT COUNT(*), (SELECT COUNT(*) FROM refusal_groups) FROM refusal_digests";
    assert_eq!(query_as::<_, (i64, i64)>(sql).fetch_one(&mut file.db).await.unwrap(), (2, 1));
}

#[tokio::test]
async fn under_one_cap_a_flood_starves_neither_the_charts_nor_a_quiet_customer() {
    const CAP: u64 = 1 << 20;
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("history");
    let mut file = HistoryFile::open(&path).await.unwrap();
    // Another app's, another rule's, another hour's, and a light one in the flood itself.
    let quiet = [
        new(2, "flooded", 1, START, 50),
        new(1, "other", 2, START, 50),
        new(1, "flooded", 3, START - 1, 50),
        new(1, "flooded", 4, START, 0),
    ];
    save(&mut file, quiet.clone()).await;
    for round in 1..=30 {
        let at = START / 1_000 + round * 3_600;
        let steps = (0..300).map(|id| (id.to_string(), Points::from([(at, Sample::default())])));
        let (steps, heard, progress) = (steps.collect(), [(at, 1)].into(), Some(String::new()));
        let charts = Batch { steps, heard, progress, ..Batch::default() };
        file.add(&[("shop".to_owned(), charts)]).await.unwrap();
        let ids = (0..200).map(|id| round as u64 * 1_000 + id);
        save(&mut file, ids.map(|id| new(1, "flooded", id, START + round, 10))).await;
        file.shrink_to(CAP).await.unwrap();
    }
    let kept = [kept(&mut file, 1).await, kept(&mut file, 2).await].concat();
    assert!(quiet.iter().all(|new| kept.iter().any(|it| it.number == new.record.number)));
    let dropped = 6_004 - kept.len() as i64;
    let lack = Lack { dropped, merged: 0, from: START + 1, until: START + 30 };
    assert_eq!(file.lacks(&all_of(1), 9).await.unwrap(), [("flooded".to_owned(), lack)]);

    let sql = "SELECT SUM(pgsize) FROM dbstat WHERE name LIKE $1";
    for part in ["%refusal%", "steps"] {
        let bytes: u64 = query_scalar(sql).bind(part).fetch_one(&mut file.db).await.unwrap();
        assert!(bytes > CAP / 4, "{part} take {bytes} bytes");
    }
    file.close().await;
    assert!(path.metadata().unwrap().len() <= CAP);
}

#[tokio::test]
async fn notes_of_dropped_records_never_take_all_the_room_from_new_ones() {
    let dir = tempfile::tempdir().unwrap();
    let mut file = HistoryFile::open(&dir.path().join("history")).await.unwrap();
    for hour in 0..30 {
        let at = START + hour * HOUR_MS;
        let of_rule = |rule: i64| new(1, &format!("{rule:0200}"), (hour * 50 + rule) as u64, at, 0);
        save(&mut file, (0..50).map(of_rule)).await;
        file.shrink_to(256 << 10).await.unwrap();
    }
    assert!(kept(&mut file, 1).await.len() >= 20);
}
