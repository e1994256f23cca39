//! Leaks of hours and days among workloads that have peaks, sampled as a stored history is.

use foreshock::{detectors::Severity, sample::units::Bytes, snapshot::Warning};
use foreshock_sim::script::Script;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

struct Outcome {
    /// Each alert that is new or more severe, with its second.
    news: Vec<(u64, Warning)>,
    condition_from: Option<u64>,
    /// The first second at which the node's 8 GiB were not enough.
    full_at: Option<u64>,
    last: Vec<Warning>,
}

/// `mib` gives what `/leak`, `/other` and `/rest` hold at each second. One that holds nothing does not run.
fn play(interval: u64, seconds: u64, mib: impl Fn(u64) -> [u64; 3]) -> Outcome {
    play_limited(None, interval, seconds, mib)
}

fn play_limited(
    limit: Option<u64>,
    interval: u64,
    seconds: u64,
    mib: impl Fn(u64) -> [u64; 3],
) -> Outcome {
    let mut node = Script::new(&["/leak", "/other", "/rest"]);
    node.cgroup("leak").limit = limit.map(Bytes::mib);
    node.interval = interval;
    let mut outcome =
        Outcome { news: Vec::new(), condition_from: None, full_at: None, last: Vec::new() };
    if mib(0)[1] == 0 {
        node.remove("other");
    }
    for second in (0..seconds).step_by(interval as usize) {
        let (before, now) = (mib(second.saturating_sub(interval)), mib(second));
        for ((name, before), now) in ["leak", "other", "rest"].into_iter().zip(before).zip(now) {
            match (before, now) {
                (0, 0) => {}
                (_, 0) => node.remove(name),
                (0, _) => {
                    node.add(&format!("/{name}"));
                    node.own(name).anon = Bytes::mib(now);
                }
                _ => node.own(name).anon = Bytes::mib(now),
            }
        }
        let mut said = node.play(1, |_, _| {}).concat();
        said.retain(Warning::is_alarm);
        let is_known = |it: &Warning| {
            outcome.last.iter().any(|old| old.is_same_incident(it) && old.severity >= it.severity)
        };
        outcome.news.extend(said.iter().filter(|it| !is_known(it)).map(|it| (second, it.clone())));
        outcome.last = said;
        outcome.condition_from =
            outcome.condition_from.or(node.sets_node_condition().then_some(second));
        outcome.full_at = outcome.full_at.or((now.iter().sum::<u64>() >= 8192).then_some(second));
    }
    outcome
}

/// From day 3 on, 4 GiB in so many hours.
fn leak(second: u64, hours: u64) -> u64 {
    100 + second.saturating_sub(3 * DAY) * 4096 / (hours * HOUR)
}

fn first(outcome: &Outcome, severity: Severity) -> u64 {
    outcome.news.iter().find(|(_, it)| it.severity == severity).expect("such an alert").0
}

#[test]
fn a_leak_is_warned_of_and_paged_before_a_neighbours_peak_ends_it() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..12 {
        let (hours, interval) = (rng.u64(8..72), [30, 60, 300][rng.usize(0..3)]);
        let (period, height) = (rng.u64(2..9) * HOUR + 1700, rng.u64(500..1500));
        let other = move |second: u64| 1000 + if second % period < 900 { height } else { 0 };
        let mib = |second| [leak(second, hours), other(second), 2996];
        let stall = play(interval, 3 * DAY + hours * HOUR + 600, mib).full_at.unwrap();
        let outcome = play(interval, stall, mib);

        let said: Vec<_> =
            outcome.news.iter().map(|(_, it)| (it.severity, it.culprit_label())).collect();
        assert_eq!(said, [Severity::Warning, Severity::Critical].map(|it| (it, Some("/leak"))));
        assert!(
            (stall - first(&outcome, Severity::Warning)) * 10 >= (stall - 3 * DAY) * 4,
            "{hours} h"
        );
        assert!(stall - first(&outcome, Severity::Critical) >= 300, "{hours} h");
        assert!(outcome.news[1].1.summary.raw().contains("An ordinary peak of"));
    }
}

#[test]
fn the_node_condition_waits_until_the_stall_is_ten_minutes_away() {
    let is_peak = |second| second < 3 * DAY && second % (5 * HOUR) < 900;
    let outcome = play(60, 4 * DAY + 600, |second| {
        [leak(second, 24), 1000 + 1000 * u64::from(is_peak(second)), 2996]
    });
    let stall = outcome.full_at.unwrap();
    assert!(stall - first(&outcome, Severity::Critical) > 3 * HOUR);
    assert!((300..=660).contains(&(stall - outcome.condition_from.unwrap())));
}

#[test]
fn what_has_left_what_is_old_and_what_is_not_due_bring_no_page_forward() {
    type Other = fn(u64) -> u64;
    let others: [(&str, Other); 4] = [
        ("a workload that has left", |second| if second < 70 * HOUR { 1500 } else { 0 }),
        (
            "peaks of days ago",
            |second| if second < DAY && second % (5 * HOUR) < 900 { 1500 } else { 1 },
        ),
        ("an earlier leak", |second| {
            if (60 * HOUR..61 * HOUR).contains(&second) { 1 + second % HOUR } else { 1 }
        }),
        (
            "a nightly job",
            |second| if (HOUR..2 * HOUR).contains(&(second % DAY)) { 1500 } else { 1 },
        ),
    ];
    for (name, other) in others {
        let outcome =
            play(60, 3 * DAY + 17 * HOUR, |second| [leak(second, 16), other(second), 3996]);
        let page = outcome.news.iter().find(|(_, it)| {
            it.severity == Severity::Critical && it.culprit_label() == Some("/leak")
        });
        assert!((300..1800).contains(&(outcome.full_at.unwrap() - page.unwrap().0)), "{name}");
    }
}

#[test]
fn spikes_and_daily_waves_that_leave_a_tenth_of_the_node_are_quiet() {
    for seed in 0..6 {
        let mib = |second: u64| {
            let mut rng = fastrand::Rng::with_seed(seed * DAY * 10 + second / 300);
            let spike = if rng.f64() < 0.03 { rng.u64(200..1100) } else { 0 };
            let wave = (second % DAY).abs_diff(DAY / 2) * 500 / (DAY / 2);
            [700 + spike, 2000 + wave, 3000 + rng.u64(0..60)]
        };
        assert_eq!(play(300, 10 * DAY, mib).news, [], "seed {seed}");
    }
}

#[test]
fn a_node_that_is_too_small_has_one_warning_no_culprit_and_a_page_for_each_outage() {
    // Each day it overflows by a little, until a workload is moved away on the eighth.
    let wave = |second: u64| 1200 - (second % DAY).abs_diff(DAY / 2) * 1200 / (DAY / 2);
    let outcome = play(300, 9 * DAY, |second| {
        [if second < 7 * DAY + HOUR { 2000 } else { 0 }, 3000 + wave(second), 2030]
    });
    let (learning, known): (Vec<_>, Vec<_>) =
        outcome.news.iter().partition(|(at, _)| *at < 2 * DAY);
    assert!(learning.len() <= 4, "{learning:#?}");
    assert_eq!(known.len(), 5, "{known:#?}");
    for (at, page) in known {
        assert!(page.severity == Severity::Critical && page.culprit.is_none(), "{page:?}");
        assert!((DAY / 2 - 3 * HOUR..DAY / 2 - HOUR / 3).contains(&(at % DAY)), "{at}");
        assert!(page.summary.raw().contains("too small"), "{page:?}");
    }
    assert_eq!(outcome.last, []);
}

/// From 02:00 to 03:00, of which it loads for ten minutes.
fn nightly_job(second: u64, mib: u64) -> u64 {
    let time = second % DAY;
    if (2 * HOUR..3 * HOUR).contains(&time) {
        mib * (time - 2 * HOUR + 60).min(600) / 600
    } else {
        0
    }
}

fn daily_wave(second: u64, mib: u64) -> u64 {
    1 + mib - (second % DAY).abs_diff(DAY / 2) * mib / (DAY / 2)
}

#[test]
fn a_peak_of_most_of_the_headroom_is_news_only_on_its_first_day() {
    for peak in [nightly_job, daily_wave] {
        let outcome = play(60, 10 * DAY, |second| [100, peak(second, 3500), 3996]);
        assert!(outcome.news.iter().all(|(at, _)| *at < DAY), "{:#?}", outcome.news);
    }
}

#[test]
fn the_leak_is_paged_for_although_a_large_wave_or_job_ends_it() {
    for peak in [nightly_job, daily_wave] {
        let mib = |second| [leak(second, 70), peak(second, 1700), 3996];
        let stall = play(60, 7 * DAY, mib).full_at.unwrap();
        let outcome = play(60, stall, mib);
        let said: Vec<_> =
            outcome.news.iter().map(|(_, it)| (it.severity, it.culprit_label())).collect();
        assert_eq!(said, [Severity::Warning, Severity::Critical].map(|it| (it, Some("/leak"))));
        assert!(stall - first(&outcome, Severity::Critical) >= 300);
    }
}

#[test]
fn a_limit_makes_a_leak_safe_only_if_it_leaves_room_for_the_others_peaks() {
    let play = |limit| {
        play_limited(Some(limit), 60, 6 * DAY, move |second| {
            [leak(second, 60).min(limit), nightly_job(second, 1600), 3996]
        })
    };
    assert_eq!(play(2200).news, []);
    let outcome = play(3000);
    assert!(outcome.news.iter().all(|(_, it)| it.culprit_label() != Some("/other")));
    let (at, warning) = &outcome.news[0];
    assert!(warning.summary.raw().contains("its limit is too high"), "{warning:?}");
    assert!(outcome.full_at.unwrap() - at > 12 * HOUR);
}

#[test]
fn a_leak_that_is_restarted_in_its_cgroup_is_warned_of_as_early_the_second_time() {
    let mib = |second: u64| [100 + second.saturating_sub(DAY) % (20 * HOUR) * 4096 / DAY, 1, 3995];
    let outcome = play(60, DAY + 39 * HOUR, mib);
    let [(first, _), (second, again)] = &outcome.news[..] else { panic!("{:#?}", outcome.news) };
    assert!((second - first).abs_diff(20 * HOUR) < HOUR, "{first} {second}");
    assert!(!again.summary.raw().contains("ordinary peak"), "{again:?}");
}
