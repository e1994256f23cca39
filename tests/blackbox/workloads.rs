//! Names, identity, the series budget, and who gets the blame.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use crate::{
    agent::{Agent, eventually},
    host::{Host, MIB, id, uid},
};

const HELD: &str = "cgroup_memory_held_bytes";

#[test]
fn containers_are_named_in_every_layout_and_no_id_is_a_label() {
    let layouts = [
        "kubepods/podUID/ID",
        "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_D.slice/cri-containerd-ID.scope",
        "kubepods.slice/kubepods-podU_D.slice/crio-ID.scope/container",
        "system.slice/containerd.service/kubepods-burstable-podU_D.slice:cri-containerd:ID",
        "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podU_D.slice/docker-ID.scope",
    ];
    let host = Host::v2();
    for (number, layout) in (1..).zip(layouts) {
        let path = |id: &str| {
            layout
                .replace("UID", &uid(number))
                .replace("U_D", &uid(number).replace('-', "_"))
                .replace("ID", id)
        };
        host.set_heap(path(&id(number + 100)), 0);
        host.set_heap(path(&id(number)), number.into());
        host.link(&format!("pod-{number}"), &uid(number), &id(number));
    }
    host.set_heap(
        format!(
            "kubepods.slice/kubepods-pod{}.slice/crio-conmon-{}.scope",
            uid(3).replace('-', "_"),
            id(3)
        ),
        0,
    );
    let static_hash = "0123456789abcdef0123456789abcdef";
    host.set_heap(format!("kubepods/burstable/pod{static_hash}/{}", id(6)), 6);
    host.link("pod-6", static_hash, &id(6));

    let agent = host.agent();
    for number in 1..=6 {
        let (cgroup, pod) = (format!("shop/pod-{number}/app"), format!("pod-{number}"));
        let labels =
            [("cgroup", &*cgroup), ("namespace", "shop"), ("pod", &pod), ("container", "app")];
        let metrics = agent.await_metric(HELD, &labels, f64::from(number) * MIB);
        assert!(
            !metrics.0.contains(&id(number))
                && !metrics.0.contains(&id(number + 100))
                && !metrics.0.contains("conmon")
        );
    }
}

#[test]
fn a_late_link_names_the_container_and_a_restart_keeps_its_counters() {
    let host = Host::v2();
    let pod = format!("kubepods/pod{}", uid(1));
    let stalled = |id: &str, seconds| {
        host.write(
            host.cgroup(&pod).join(id).join("io.pressure"),
            format!("some avg10=0.00 avg60=0.00 avg300=0.00 total={seconds}000000\n"),
        );
    };
    stalled(&id(1), 0);
    host.set_heap(format!("{pod}/{}", id(1)), 50);
    let agent = host.agent();
    assert_eq!(agent.metrics().sum(HELD, &[("pod", "web")]), None);
    host.link("web", &uid(1), &id(1));
    agent.await_metric(HELD, &[("cgroup", "shop/web/app")], 50.0 * MIB);
    stalled(&id(1), 3);
    host.set_heap(format!("{pod}/{}", id(1)), 60);
    let pressure = |seconds| {
        agent.await_metric("cgroup_pressure_seconds_total", &[("cgroup", "shop/web/app")], seconds)
    };
    pressure(3.0);

    host.link("web", &uid(1), &id(2));
    stalled(&id(2), 2);
    host.set_heap(format!("{pod}/{}", id(2)), 20);
    std::fs::remove_dir_all(host.cgroup(&pod).join(id(1))).unwrap();
    pressure(5.0);
    agent.await_metric(HELD, &[("cgroup", "shop/web/app")], 20.0 * MIB);
}

pub const HOSTILE: &[u8] = b"a\"b\\c\nd\x1b[31m\xff";

#[test]
fn a_hostile_name_stays_text() {
    let host = Host::v2();
    host.set_heap(OsStr::from_bytes(HOSTILE), 64);
    let agent = host.agent();
    agent.await_metric(HELD, &[("cgroup", "/a\\\"b\\\\c\\nd\x1b[31m\u{fffd}")], 64.0 * MIB);
    let status = agent.status();
    let names: Vec<_> = status["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|workload| &workload["cgroup"])
        .collect();
    assert!(names.iter().any(|name| *name == "/a\"b\\c\nd\x1b[31m\u{fffd}"), "{names:?}");
}

/// Lets a cgroup take all memory in seven seconds, and returns the critical warning.
pub fn burst(host: &Host, agent: &Agent, cgroup: &std::path::Path) -> serde_json::Value {
    let started = std::time::Instant::now();
    let warning = eventually(|| {
        let grown = (started.elapsed().as_millis() as u64).min(6900);
        host.set_heap(cgroup, 1 + grown);
        host.set_used(1000 + grown);
        Some(agent.status()["warnings"][0].clone())
            .filter(|warning| warning["severity"] == "critical")
    });
    warning.expect("a burst that takes all memory is critical")
}

#[test]
fn a_pod_without_series_is_still_seen_and_blamed() {
    let host = Host::v1();
    let small = host.add_pod("small", 0, 1);
    for number in 1..250 {
        host.add_pod(&format!("web-{number}"), number, 3);
    }
    let agent = host.agent();
    let metrics = agent.await_metric(HELD, &[("cgroup", "other")], (1.0 + 225.0 * 3.0) * MIB);
    assert!(metrics.series().count() <= 800);
    assert_eq!(metrics.sum(HELD, &[("pod", "small")]), None);

    let warning = burst(&host, &agent, small.as_ref());
    assert_eq!(
        (&warning["kind"], &warning["culprit"]["pod"]),
        (&"memory_exhaustion".into(), &"small".into())
    );
    assert!(warning["summary"].as_str().unwrap().contains("shop/small/app"));
    assert!(warning["advice"].as_str().unwrap().contains("resources.limits.memory"));
    let metrics = agent.await_metric(
        "warning",
        &[("severity", "critical"), ("culprit", "shop/small/app")],
        1.0,
    );
    assert!(metrics.sum(HELD, &[("pod", "small")]).is_some());
}
