//! Nodes that never run out of memory, though much happens on them.
//!
//! Each has 4 GiB to 1 TiB, 26 services and 4 batch jobs. If all of them peaked at
//! once, with a rolling deploy under way, they would fill 50 to 95% of the node.

use std::f64::consts::TAU;

use fastrand::Rng;
use foreshock::{detectors::Severity, engine::Engine, wording};

use crate::{GIB, Node, Pod};

const DAY: u64 = 86_400;
const STEP: u64 = 10;
const SERVICES: usize = 26;
const JOBS: usize = 4;

/// The worst warning of each day, with its summary.
pub fn days(seed: u64, days: u64) -> Vec<Option<(Severity, String)>> {
    let mut rng = Rng::with_seed(seed);
    let (mut node, mut engine) = (draw(&mut rng, days * DAY), Engine::default());
    let mut worst = vec![None; days as usize];
    for second in (STEP..days * DAY).step_by(STEP as usize) {
        if rng.u64(..2 * DAY / STEP) == 0 {
            node.reset_counters();
        }
        engine.step(&node.advance(second));
        assert!(!node.is_stalled(), "seed {seed} is not healthy");
        let today: &mut Option<(Severity, String)> = &mut worst[(second / DAY) as usize];
        if let Some(incident) = engine.tracker.incidents.iter().max_by_key(|it| it.severity)
            && today.as_ref().is_none_or(|(severity, _)| incident.severity > *severity)
        {
            *today =
                Some((incident.severity, format!("at {second} s: {}", wording::summary(incident))));
        }
    }
    worst
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + rng.f64() * (high - low)
}

fn draw(rng: &mut Rng, end: u64) -> Node {
    let memory = 4.0 * GIB * 256f64.powf(rng.f64());
    // A few workloads are most of a node.
    let weights: Vec<_> = (0..SERVICES + JOBS).map(|_| 100f64.powf(rng.f64())).collect();
    let surge = weights[..SERVICES].iter().copied().fold(0.0, f64::max);
    let unit = Node::new(memory, Vec::new()).room() * between(rng, 0.5, 0.95)
        / (weights.iter().sum::<f64>() + surge);
    let noon = rng.u64(..DAY);
    let mut pods = Vec::new();
    for (number, weight) in weights.into_iter().enumerate() {
        match number < SERVICES {
            true => service(rng, number, weight * unit, noon, end, &mut pods),
            false => job(rng, number, weight * unit, end, &mut pods),
        }
    }
    Node::new(memory, pods)
}

fn service(rng: &mut Rng, number: usize, peak: f64, noon: u64, end: u64, pods: &mut Vec<Pod>) {
    let hot = peak * between(rng, 0.02, 0.3);
    let (daily, garbage, period) =
        (between(rng, 0.0, 0.5), between(rng, 0.0, 0.3), between(rng, 20.0, 900.0));
    let warm_up = between(rng, 10.0, 240.0);
    let limit = rng.bool().then(|| peak * between(rng, 1.1, 2.0));
    let (reads, looks_warm) =
        (if rng.u8(..3) == 0 { peak / between(rng, 300.0, 7200.0) } else { 0.0 }, rng.f64());
    let mut born = rng.u64(..120);
    while born < end {
        // Services are deployed in turn, and the old pod stays until the new one is warm.
        let next = (born / DAY + rng.u64(1..4)) * DAY + number as u64 * 3000;
        let mut noise = rng.fork();
        let heap = move |age: f64| {
            let night = 0.5 - 0.5 * (TAU * (born as f64 + age - noon as f64) / DAY as f64).cos();
            let level = (1.0 - daily * night)
                * (1.0 - garbage * (1.0 - (age / period).fract()))
                * (1.0 - 0.02 * noise.f64());
            (peak - hot) * level * (age / warm_up).min(1.0)
        };
        let pod = Pod::new(format!("service-{number}-{born}"), heap);
        pods.push(Pod { lives: born..next + warm_up as u64, limit, hot, reads, looks_warm, ..pod });
        born = next;
    }
}

fn job(rng: &mut Rng, number: usize, peak: f64, end: u64, pods: &mut Vec<Pod>) {
    let lasts = rng.u64(120..3600);
    // Some load all at once, and some grow until they end.
    let (ramp, limit) = (lasts as f64 * between(rng, 0.05, 1.0), rng.bool().then_some(peak * 1.2));
    let every = rng.u64(lasts + 600..DAY / 2);
    for born in (rng.u64(600..DAY / 2)..end).step_by(every as usize) {
        let pod = Pod::new(format!("job-{number}-{born}"), move |age| peak * (age / ramp).min(1.0));
        pods.push(Pod { lives: born..born + lasts, limit, reads: peak / 300.0, ..pod });
    }
}
