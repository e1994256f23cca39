//! Growth that the plain forecast is late for: from a workload's birth, or ever faster.

use std::sync::Arc;

use foreshock::sample::units::{Bytes, Uptime};
use foreshock_sim::script::Script;

/// The share of the runway that is left at the first alarm, while `name` takes the free memory in
/// `runway` seconds. `shape` gives the share of it that is taken after a share of that time.
fn lead(node: &mut Script, name: &str, runway: u64, shape: impl Fn(f64) -> f64) -> f64 {
    let (free, start) = (node.memory().free, node.own(name).anon);
    let said = node.play(runway, |second, node| {
        node.own(name).anon = start + free * shape(second as f64 / runway as f64)
    });
    let is_named = |it: &foreshock::snapshot::Warning| {
        it.is_alarm() && it.culprit_label().is_some_and(|it| it.contains(name))
    };
    let first = said.iter().position(|warnings| warnings.iter().any(is_named));
    first.map_or(0.0, |second| 1.0 - second as f64 / runway as f64)
}

fn node_with_a_replica() -> Script {
    let mut node = Script::new(&["/kubepods", "/kubepods/web-1"]);
    node.play(60, |_, node| node.own("web-1").anon = Bytes::mib(500));
    node
}

#[test]
fn a_leak_from_birth_is_early_news_if_anything_tells_its_usual_size() {
    type Prepare = fn(&mut Script);
    let knowledge: [(&str, Prepare); 4] = [
        ("web-2", |node| node.add("/kubepods/web-2")),
        ("web-1", |node| {
            node.remove("web-1");
            node.play(5, |_, _| {});
            node.add("/kubepods/web-1");
        }),
        ("asked", |node| {
            node.add("/kubepods/asked");
            node.cgroup("asked").request = Some(Bytes::mib(500));
        }),
        ("renamed", |node| {
            node.add("/kubepods/renamed");
            let owner = Arc::new("shop/Deployment/web".to_owned());
            ["web-1", "renamed"]
                .into_iter()
                .for_each(|pod| node.cgroup(pod).owner = Some(owner.clone()));
        }),
    ];
    for (name, prepare) in knowledge {
        let mut node = node_with_a_replica();
        prepare(&mut node);
        assert!(lead(&mut node, name, 120, |gone| gone) >= 0.5, "{name}");
    }
    let mut node = node_with_a_replica();
    node.add("/kubepods/stranger");
    assert!((0.1..0.2).contains(&lead(&mut node, "stranger", 120, |gone| gone)));
}

#[test]
fn a_model_that_loads_what_it_asked_for_is_quiet() {
    let mut node = node_with_a_replica();
    node.add("/kubepods/web-2");
    node.cgroup("web-2").request = Some(Bytes::mib(5000));
    assert_eq!(lead(&mut node, "web-2", 120, |gone| gone.min(0.75)), 0.0);
}

#[test]
fn a_job_as_large_as_earlier_ones_is_no_leak() {
    let mut node = node_with_a_replica();
    node.interval = 10;
    let leads = ["align", "sort", "merge"].map(|job| {
        node.add(&format!("/kubepods/{job}"));
        let lead = lead(&mut node, job, 1200, |gone| gone * 0.7);
        node.remove(job);
        node.play(600, |_, _| {});
        lead
    });
    assert!(leads[0] > 0.0 && leads[2] == 0.0, "{leads:?}");
}

#[test]
fn growth_that_speeds_up_is_warned_of_with_two_fifths_of_its_runway_left() {
    for (runway, each_second) in [(100, 0.03), (80, 0.03), (1000, 0.003), (30_000, 0.0001)] {
        let power = runway as f64 * f64::ln_1p(each_second);
        let shape = |gone: f64| (power * gone).exp_m1() / power.exp_m1();
        let lead = lead(&mut node_with_a_replica(), "web-1", runway, shape);
        assert!(lead >= 0.4, "{lead} of {runway} s");
    }
}

#[test]
fn an_agent_that_starts_in_mid_leak_warns_before_it_pages() {
    // The pod is 100 s old, and has leaked for the last 30.
    let mut node = Script::new(&["/kubepods", "/kubepods/web-1"]);
    Arc::make_mut(&mut node.cgroup("web-1").info).born = Uptime::from_secs(900);
    node.play(1, |_, node| node.own("web-1").anon = Bytes::mib(2700));
    assert!(lead(&mut node, "web-1", 60, |gone| gone) >= 0.45);
}

#[test]
fn a_large_workload_is_no_precedent_for_its_own_leak() {
    let mut node = Script::new(&["/kubepods", "/kubepods/db"]);
    node.play(60, |_, node| node.own("db").anon = Bytes::mib(7000));
    assert!(lead(&mut node, "db", 120, |gone| gone) >= 0.5);
}
