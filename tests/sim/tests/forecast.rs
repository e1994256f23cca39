//! The forecast on seeded nodes of 4 GiB to 1 TiB, for leaks of a minute to days.

use fastrand::Rng;
use foreshock::{detectors::Severity, kinds::Kind};
use foreshock_sim::{GIB, Node, Pod, Run};

const SEEDS: std::ops::Range<u64> = 0..24;

/// When the trouble starts, after the pods have been level for a while.
const START: u64 = 120;

struct Case {
    rng: Rng,
    memory: f64,
    /// What is free or cold before the trouble starts.
    headroom: f64,
    /// How long a leak takes to use that up.
    runway: f64,
    pods: Vec<Pod>,
}

impl Case {
    fn draw(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let memory = 4.0 * GIB * 256f64.powf(rng.f64());
        let (heap, hot) =
            (memory * (0.1 + 0.4 * rng.f64()) / 5.0, memory * (0.05 + 0.15 * rng.f64()) / 5.0);
        let mut noisy = |name| {
            let mut noise = rng.fork();
            Pod { hot, ..Pod::new(name, move |_| heap * (1.0 + 0.002 * noise.f64())) }
        };
        let pods = ["a", "b", "c", "d", "e"].map(&mut noisy).into();
        let headroom = Node::new(memory, Vec::new()).room() - 5.0 * (heap + hot);
        let runway = 60.0 * 3000f64.powf(rng.f64());
        Self { rng, memory, headroom, runway, pods }
    }

    /// A pod whose heap is `shape` of the share of the runway gone, in headrooms.
    fn pod(&self, name: &str, shape: impl Fn(f64) -> f64 + Send + 'static) -> Pod {
        let (headroom, runway) = (self.headroom, self.runway);
        Pod::new(name, move |age| headroom * shape((age - START as f64).max(0.0) / runway))
    }

    fn run(self, adjust: impl FnOnce(&mut Node)) -> Run {
        let mut node = Node::new(self.memory, self.pods);
        adjust(&mut node);
        Run::of(node, if self.runway < 3000.0 { 1 } else { 10 }, START + (2.5 * self.runway) as u64)
    }
}

#[track_caller]
fn assert_warned_in_time(run: &Run, culprit: Option<&str>, seed: u64) {
    let onset = run.onset.expect("the node stalls") as f64;
    let runway = onset - START as f64;
    let (warned, warning) = run.first(Severity::Warning).expect("a warning");
    let (paged, _) = run.first(Severity::Critical).expect("a page");
    assert!(onset - warned as f64 >= 0.4 * runway, "seed {seed}: warned at {warned} of {onset}");
    assert!(
        onset - paged as f64 >= (0.1 * runway).min(300.0),
        "seed {seed}: paged at {paged} of {onset}"
    );
    assert_eq!(warning.kind, Kind::MemoryExhaustion.into(), "seed {seed}");
    assert_eq!(
        warning.culprit.as_ref().and_then(|culprit| culprit.pod.as_deref()),
        culprit,
        "seed {seed}"
    );
    assert_eq!(run.notifications(), 2, "seed {seed}: \n{}", run.timeline());
}

#[track_caller]
fn assert_quiet(run: &Run, seed: u64) {
    assert_eq!((run.onset, run.first(Severity::Warning)), (None, None), "seed {seed}");
}

#[test]
fn a_steady_leak_is_forecast_at_any_size_and_pace() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        case.pods.push(case.pod("leaker", |gone| gone));
        let run = case.run(|_| {});
        assert_warned_in_time(&run, Some("leaker"), seed);

        let (onset, half_way) = (run.onset.unwrap(), (START + run.onset.unwrap()) / 2);
        let (at, forecast) = *run.forecasts.iter().find(|(at, _)| *at >= half_way).unwrap();
        assert!(forecast.abs_diff(onset) * 4 <= onset - at, "seed {seed}: {forecast} for {onset}");
    }
}

#[test]
fn a_sawtooth_does_not_hide_a_leak() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        let (teeth, height) = (8.0 + 20.0 * case.rng.f64(), 0.05 + 0.1 * case.rng.f64());
        case.pods.push(case.pod("leaker", move |gone| gone + height * (gone * teeth).fract()));
        assert_warned_in_time(&case.run(|_| {}), Some("leaker"), seed);
    }
}

#[test]
fn a_leak_in_ten_pods_has_contributors_and_no_culprit() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        for number in 0..10 {
            case.pods.push(case.pod(&format!("leaker-{number}"), |gone| gone / 10.0));
        }
        let run = case.run(|_| {});
        assert_warned_in_time(&run, None, seed);
        assert_eq!(run.first(Severity::Warning).unwrap().1.contributors.len(), 10);
    }
}

#[test]
fn a_limit_on_kubepods_is_a_cliff() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        case.pods.push(case.pod("leaker", |gone| gone / 2.0));
        let held_back = case.headroom / 2.0;
        let run = case.run(|node| node.kubepods_limit = Some(node.room() - held_back));
        assert_warned_in_time(&run, Some("leaker"), seed);
    }
}

#[test]
fn cold_cache_is_headroom() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        let looks_warm = case.rng.f64();
        case.pods.push(Pod {
            reads: case.headroom / 60.0,
            looks_warm,
            ..Pod::new("reader", |_| 0.0)
        });
        case.pods.push(case.pod("leaker", |gone| gone));
        assert_warned_in_time(&case.run(|_| {}), Some("leaker"), seed);
    }
}

#[test]
fn a_leak_that_its_limit_stops_is_quiet() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        let limit = Some(case.headroom * (0.3 + 0.65 * case.rng.f64()));
        case.pods.push(Pod { limit, ..case.pod("leaker", |gone| gone) });
        assert_quiet(&case.run(|_| {}), seed);
    }
}

#[test]
fn a_step_by_a_third_is_quiet() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        case.pods.push(case.pod("stepper", |gone| gone.min(1.0 / 3.0)));
        assert_quiet(&case.run(|_| {}), seed);
    }
}

#[test]
fn a_start_up_into_three_quarters_is_quiet() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        let (size, seconds) = (case.headroom * 0.75, 5.0 + 240.0 * case.rng.f64());
        case.pods.push(Pod {
            lives: START..u64::MAX,
            ..Pod::new("model", move |age| size * (age / seconds).min(1.0))
        });
        case.runway = 400.0;
        assert_quiet(&case.run(|_| {}), seed);
    }
}

#[test]
fn memory_taken_between_two_samples_is_thrash_and_blames_the_taker() {
    for seed in SEEDS {
        let mut case = Case::draw(seed);
        case.pods.push(case.pod("burst", |gone| if gone > 0.0 { 1.02 } else { 0.0 }));
        case.runway = 100.0;
        let run = case.run(|_| {});
        let (at, warning) = run.first(Severity::Critical).unwrap();
        assert!(at <= run.onset.unwrap() + 3, "seed {seed}");
        assert_eq!((warning.kind.known(), warning.victims.len()), (Some(Kind::MemoryThrash), 5));
        assert_eq!(warning.culprit.as_ref().unwrap().cgroup, "sim/burst/app");
    }
}
