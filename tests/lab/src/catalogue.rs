//! The scenarios. Each draws its sizes and rates from a seed.

use fastrand::Rng;

use crate::plan::{Actor, Home, Plan, Work};

pub struct Scenario {
    pub plan: Plan,
    pub expect: Expect,
}

pub enum Expect {
    /// The node is driven into a stall, with this kind of warning before it.
    Gradual { kind: &'static str, culprit: Option<Home> },
    /// The node stays healthy for so many seconds, and nothing rises above `info`.
    Quiet { seconds: u64 },
}

type Draw = fn(&mut Rng) -> Scenario;

pub const ALL: &[(&str, Draw)] =
    &[("steady-leak", steady_leak), ("warm-up", warm_up), ("contained-leak", contained_leak)];

pub fn find(name: &str, seed: u64) -> anyhow::Result<Scenario> {
    let Some((_, build)) = ALL.iter().find(|(known, _)| *known == name) else {
        let names: Vec<_> = ALL.iter().map(|(name, _)| *name).collect();
        anyhow::bail!("no scenario {name:?}; there are {}", names.join(", "));
    };
    Ok(build(&mut Rng::with_seed(seed)))
}

/// What the base node has left, roughly, to size scenarios by.
const HEADROOM_MIB: usize = 380;

/// A kubelet and five pods, each with 30 MiB of hot mapped file, and `actors`.
pub fn node(actors: impl IntoIterator<Item = Actor>) -> Plan {
    let kubelet = Actor::service("kubelet", Work::Beat).hot(30);
    let pods = (1..=5).map(|number| Actor::pod(format!("web-{number}"), Work::Serve).hot(30));
    Plan { actors: [kubelet].into_iter().chain(pods).chain(actors).collect(), ..Plan::default() }
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + rng.f64() * (high - low)
}

fn leak(mib_per_second: f64) -> Work {
    Work::Grow { mib_per_second, by_mib: None }
}

fn steady_leak(rng: &mut Rng) -> Scenario {
    let leaker = Actor::pod("leaker", leak(between(rng, 4.0, 6.0))).hot(30).heap(rng.usize(5..30));
    let expect = Expect::Gradual { kind: "memory_exhaustion", culprit: Some(leaker.home.clone()) };
    Scenario { plan: node([leaker]), expect }
}

fn warm_up(rng: &mut Rng) -> Scenario {
    let work =
        Work::Grow { mib_per_second: between(rng, 8.0, 20.0), by_mib: Some(HEADROOM_MIB * 3 / 4) };
    Scenario {
        plan: node([Actor::pod("model", work).arrives(0.0)]),
        expect: Expect::Quiet { seconds: 70 },
    }
}

fn contained_leak(rng: &mut Rng) -> Scenario {
    let leaker = Actor::pod("leaker", leak(between(rng, 7.0, 12.0))).limit(rng.usize(200..280));
    Scenario { plan: node([leaker]), expect: Expect::Quiet { seconds: 80 } }
}
