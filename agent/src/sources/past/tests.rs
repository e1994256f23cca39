//! The samples that a file's rows become.

use proptest::prelude::*;

use super::{
    Step,
    csv::{Choice, Table},
    entry::{Figure, Millis, Reading},
    machine::Machine,
    play,
};
use crate::sample::{
    Sample,
    units::{Bytes, Uptime},
};

/// Each row is seconds, a workload and what it holds.
fn samples(rows: impl IntoIterator<Item = (u64, &'static str, u64)>) -> Vec<Sample> {
    let rows = rows.into_iter().map(|(time, name, held)| format!("{time},{name},{held}\n"));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("time,workload,memory_bytes\n{}", rows.collect::<String>()))
        .unwrap();
    let choice = Choice { from: None, to: None, nodes: &[], date_order: None };
    let (table, mut samples) = (Table::read(file.path(), choice, &|_| {}).unwrap(), Vec::new());
    let mut take = |step: Step| {
        if let Step::Sample(sample, _) = step {
            samples.push(sample.clone());
        }
        Ok(())
    };
    play(&table, 0, Some(Bytes(100)), &mut take).unwrap();
    samples
}

fn every(
    step: usize,
    times: std::ops::Range<u64>,
    name: &'static str,
) -> Vec<(u64, &'static str, u64)> {
    times.step_by(step).map(|time| (time, name, 60)).collect()
}

/// The id that a workload has in each sample, or `-`.
fn ids(samples: &[Sample], name: &str) -> String {
    let id = |sample: &Sample| {
        let found = sample.cgroups.iter().find(|it| it.info.workload.cgroup == name);
        found.map_or("-".to_owned(), |it| it.info.id.0.to_string())
    };
    samples.iter().map(id).collect()
}

#[test]
fn one_missed_scrape_is_bridged_and_a_longer_absence_is_an_exit() {
    let job = [10, 20, 40, 80, 90].map(|time| (time, "job", 60));
    let samples = samples(every(10, 0..120, "web").into_iter().chain(job));
    assert_eq!(ids(&samples, "job"), "-2222---33--");

    let Sample { at, cgroups, memory, .. } = &samples[8];
    assert_eq!(*at, Uptime::from_secs(86_480));
    assert_eq!(
        cgroups.iter().map(|it| it.info.born).collect::<Vec<_>>(),
        [Uptime(0), Uptime(0), *at]
    );
    assert_eq!(memory.map(|it| (it.free, it.breakdown.anon)), Some((Bytes(0), Bytes(120))));
}

#[test]
fn steps_without_rows_are_an_empty_node_unless_a_workload_ran_through_them() {
    let with = |later| samples([every(10, 0..30, "a"), every(10, 60..80, later)].concat());
    assert_eq!(
        (ids(&with("b"), "a"), ids(&with("b"), "b")),
        ("111-----".into(), "------22".into())
    );
    assert_eq!(ids(&with("a"), "a"), "11111");
    let restarted = every(10, 0..30, "a").into_iter().chain([(60, "a", 5)]);
    assert_eq!(ids(&samples(restarted), "a"), "1112");
}

#[test]
fn a_workload_that_is_sampled_less_often_stays() {
    let samples = samples([every(30, 0..901, "fast"), every(300, 0..901, "slow")].concat());
    assert_eq!(ids(&samples, "slow"), "2".repeat(31));
}

#[test]
fn a_container_that_the_two_scrapes_see_at_different_times_is_not_the_nodes_own_use() {
    let mut machine = Machine::new(Some(Bytes(100)));
    let held = [(30, 20), (30, 20), (70, 20), (70, 60), (30, 60), (30, 20)].map(|(used, sum)| {
        machine.read(Reading { time: Millis(0), figure: Figure::Available(Bytes(100 - used)) });
        machine.memory(Bytes(sum)).unwrap().breakdown.anon.0
    });
    assert_eq!(held, [30, 30, 30, 70, 70, 30]);
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn workloads_that_are_scraped_at_their_own_jittered_times_never_come_or_go(
        scrapes in prop::array::uniform4((0..30u64, prop::array::uniform20(0..4u64))),
    ) {
        let rows = ["a", "b", "c", "d"].into_iter().zip(scrapes).flat_map(|(name, (phase, jitter))| {
            (0..).zip(jitter).map(move |(step, late)| (step * 30 + phase + late, name, 10))
        });
        let samples = samples(rows);
        prop_assert!((17..=24).contains(&samples.len()), "{}", samples.len());
        // The last samples lack those whose rows have ended.
        for sample in samples.iter().filter(|sample| sample.wall.0 < 19 * 30) {
            prop_assert_eq!(sample.cgroups.len(), 5, "{}", sample.wall.0);
            prop_assert!(sample.cgroups.iter().all(|it| it.info.born == Uptime(0)));
        }
    }
}
