use super::*;
use crate::model::AdaptationSums;

const DAY: i64 = 86_400;
const START: i64 = 20_000 * DAY;

fn batch(rules: usize, times: &[i64], heap_mb: Option<f32>) -> [(String, Batch); 1] {
    let counts = Counts { admitted: 2, refused: u64::MAX, would_refuse: 0 };
    let adaptation = Some(Box::new(AdaptationSums { limit_sum: 2, ..AdaptationSums::default() }));
    let sample = Sample { counts, heap_mb, adaptation, ..Sample::default() };
    let points = Points::from_iter(times.iter().map(|at| (*at, sample.clone())));
    let steps = (0..rules).map(|id| (id.to_string(), points.clone())).collect();
    let heard = times.iter().map(|at| (*at, 7)).collect();
    [("shop".to_owned(), Batch { steps, heard, progress: Some(String::new()), ..Batch::default() })]
}

async fn with_three_steps(dir: &Path) -> HistoryFile {
    let mut file = HistoryFile::open(&dir.join("history")).await.unwrap();
    for (at, heap_mb) in [(START, None), (START + 10, Some(7.5)), (START + 130, Some(3.0))] {
        file.add(&batch(2, &[at], heap_mb)).await.unwrap();
    }
    file
}

/// What was admitted in each step of the first hour, for each length of step.
async fn first_hour(file: &mut HistoryFile) -> Vec<Vec<u64>> {
    let mut tiers = Vec::new();
    for (step, _) in TIERS {
        let read = file.read("shop", "1", START..START + 3_600, step).await.unwrap();
        for point in read.points.values() {
            assert_eq!(point.adaptation.as_ref().unwrap().limit_sum, point.counts.admitted);
        }
        tiers.push(read.points.values().map(|it| it.counts.admitted).collect());
    }
    tiers
}

#[tokio::test]
async fn steps_roll_up_and_each_length_leaves_at_its_own_age() {
    let dir = tempfile::tempdir().unwrap();
    let mut file = with_three_steps(dir.path()).await;
    let Recorded { points, heard } = file.read("shop", "1", START..START + 1, 3_600).await.unwrap();
    let hour = &points[&START];
    assert_eq!((hour.counts.refused, hour.heap_mb, heard[&START]), (MAX_COUNT, Some(7.5), 21));
    let mut from = START + 140;
    for (age, step, expected) in [
        (3_600, 10, [&[2, 2, 2][..], &[4, 2], &[6]]),
        (DAY, 120, [&[], &[4, 2], &[6]]),
        (30 * DAY, 3_600, [&[], &[], &[6]]),
        (31 * DAY, 3_600, [&[], &[], &[]]),
    ] {
        let idle = Vec::from_iter((from..START + age).step_by(step));
        file.add(&batch(0, &idle, None)).await.unwrap();
        from = START + age;
        file.trim(from).await.unwrap();
        assert_eq!(first_hour(&mut file).await, expected, "{age}");
    }
}

#[tokio::test]
async fn a_clock_that_jumps_forty_days_either_way_deletes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let mut file = with_three_steps(dir.path()).await;
    for now in [START + 40 * DAY, START - 40 * DAY] {
        file.add(&batch(2, &[now], None)).await.unwrap();
        file.trim(now).await.unwrap();
        file.shrink_to(1 << 20).await.unwrap();
    }
    assert_eq!(first_hour(&mut file).await, [&[2, 2, 2][..], &[4, 2], &[6]]);
}

#[tokio::test]
async fn the_cap_shortens_history_from_its_old_end() {
    const CAP: u64 = 256 << 10;
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("history");
    let mut file = HistoryFile::open(&path).await.unwrap();
    let hours = Vec::from_iter((0..100).map(|hour| START + hour * 3_600));
    for &at in &hours {
        file.add(&batch(100, &[at], None)).await.unwrap();
        file.shrink_to(CAP).await.unwrap();
    }
    let kept = file.read("shop", "7", START..START + 30 * DAY, 3_600).await.unwrap().points;
    assert!((5..50).contains(&kept.len()), "{}", kept.len());
    assert!(hours.ends_with(&Vec::from_iter(kept.into_keys())));
    file.close().await;
    assert!(path.metadata().unwrap().len() <= CAP);
}
