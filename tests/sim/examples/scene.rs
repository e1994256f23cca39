//! Records an hour of a modelled node, for the views' benchmark and for looking at them:
//!
//! ```text
//! cargo run -p foreshock-sim --example scene -- healthy|leak|hung PODS FOLDER
//! ```

use std::{sync::Arc, time::Duration};

use foreshock::{
    recording::Recorder,
    replay::recover,
    sample::{
        Cgroup, CgroupId, CgroupInfo, Counter, Detail, Role, Sample, Stuck, Workload,
        units::{Bytes, Threads},
    },
};
use foreshock_sim::{GIB, Node, Pod};

const SECONDS: u64 = 3600;
const TROUBLE_BEGINS: u64 = 2400;

/// 2026-03-01, 02:15 UTC.
const BOOTED: u64 = 1_772_331_300;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [scene, pods, folder] = &arguments[..] else {
        return Err("expected healthy|leak|hung PODS FOLDER".into());
    };
    let mut node = node(pods.parse()?, scene == "leak");
    let (mut engine, recorder, mut encoder) =
        Recorder::start(folder.into(), Bytes::mib(256), None, recover)?;
    for second in 1..=SECONDS {
        let mut sample = node.advance(second);
        sample.wall.0 += BOOTED;
        if scene == "hung" && second > TROUBLE_BEGINS {
            hang(&mut sample, Duration::from_secs(second - TROUBLE_BEGINS));
        }
        sample.cgroups = sample.cgroups.into_iter().flat_map(with_pod_and_sandbox).collect();
        encoder.before(&sample, &engine.history, &engine.tracker.incidents);
        let events = engine.step(&sample);
        encoder.after(&sample, &engine.tracker.incidents, &events);
        // The recorder drops what comes faster than it can write.
        std::thread::sleep(Duration::from_millis(2));
    }
    recorder.finish();
    match encoder.state().dropped_samples {
        0 => Ok(()),
        lost => Err(format!("the recorder dropped {lost} samples").into()),
    }
}

/// Every pod is busy: its heap changes each second. A leak fills the node in 18 minutes.
fn node(pods: u64, leaks: bool) -> Node {
    let memory = (8.0 + pods as f64 / 4.0) * GIB;
    let busy = |number| {
        let mut rng = fastrand::Rng::with_seed(number);
        let level = (0.03 + 0.25 * rng.f64() * rng.f64()) * GIB;
        let pod = Pod::new(format!("web-{number}"), move |_| level + rng.f64() * 2e6);
        (level + 0.02 * GIB, Pod { hot: 0.02 * GIB, limit: Some(0.5 * GIB), ..pod })
    };
    let (levels, mut all): (Vec<f64>, Vec<_>) = (1..pods).map(busy).unzip();
    let rate = if leaks { (0.975 * memory - levels.iter().sum::<f64>()) / 1080.0 } else { 0.0 };
    let heap = move |age: f64| 0.1 * GIB + rate * (age - TROUBLE_BEGINS as f64).clamp(0.0, 1080.0);
    all.push(Pod { hot: 0.02 * GIB, ..Pod::new("checkout-7d9f", heap) });
    Node::new(memory, all)
}

/// Every third pod has three threads on a dead mount.
fn hang(sample: &mut Sample, lasted: Duration) {
    for (index, cgroup) in sample.cgroups.iter_mut().enumerate().skip(2) {
        let threads = if index % 3 == 0 { 3 } else { 0 };
        cgroup.counters.add(Counter::WaitOther, threads * lasted.as_micros() as u64);
        cgroup.stuck = (threads > 0).then(|| {
            let site = Some("rpc_wait_bit_killable".to_owned());
            let mut stuck = Box::<Stuck>::default();
            (stuck.threads, stuck.oldest, stuck.site) = (Threads(threads), lasted, site);
            stuck
        });
    }
}

/// The model has one cgroup for a pod, where a real node has three, and counts whole pages.
fn with_pod_and_sandbox(mut container: Cgroup) -> Vec<Cgroup> {
    container.usage = container.usage.map(|usage| Bytes(usage.0.next_multiple_of(4096)));
    if container.info.role != Role::Plain {
        return vec![container];
    }
    let CgroupInfo { id: CgroupId(id), depth, workload, .. } = &*container.info;
    let cgroup = format!("/kubepods/pod{id:032x}");
    let pod = Arc::new(Workload { cgroup, container: None, ..(**workload).clone() });
    let info = |id, depth| {
        Arc::new(CgroupInfo {
            id: CgroupId(id),
            depth,
            workload: pod.clone(),
            role: Role::Pod,
            ..*container.info
        })
    };
    let empty = Cgroup { detail: Some(Detail::default()), ..Cgroup::default() };
    vec![
        Cgroup { info: info(id | 1 << 32, *depth), usage: container.usage, ..empty.clone() },
        Cgroup { info: info(id | 2 << 32, depth + 1), usage: Some(Bytes::ZERO), ..empty },
        Cgroup {
            info: Arc::new(CgroupInfo { depth: depth + 1, ..(*container.info).clone() }),
            ..container.clone()
        },
    ]
}
