//! Every limit counts for what it does, and headroom is what the grower can reach.

use std::time::Duration;

use foreshock::{
    detectors::Severity,
    sample::{
        Memory, MemoryBreakdown, NumaNode, SetAside, SwapDevice, TaskCount,
        units::{Bytes, Threads},
    },
    snapshot::Warning,
};
use foreshock_sim::script::Script;

/// `/leak` takes 20 MiB a second, up to 7.4 GiB. `keep` is how much of that stays in RAM.
fn leak(node: &mut Script, keep: Bytes, mut act: impl FnMut(&mut Script)) -> Vec<Warning> {
    let said = node.play(380, |second, node| {
        let (own, held) = (node.own("leak"), Bytes::mib(20 * second));
        (own.anon, own.swapped) = (held.min(keep), held - keep);
        act(node);
    });
    said.into_iter().flatten().collect()
}

/// With 16 GiB of swap that can take it, the leak is 14 minutes from the stall when the RAM is gone.
fn pages_for_the_leak(node: &mut Script) -> bool {
    leak(node, Bytes(u64::MAX), |_| {}).iter().any(|it| it.severity == Severity::Critical)
}

#[test]
fn a_limit_over_several_workloads_is_a_pool_and_one_over_a_single_workload_is_its_own() {
    let alarm = |paths: &[&str]| {
        let mut node = Script::new(paths);
        node.cgroup("slice").limit = Some(Bytes::mib(1024));
        node.first_alarm(200, |second, node| node.own("leak").anon = Bytes::mib(5 * second))
    };
    assert_eq!(alarm(&["/slice", "/slice/leak"]), None);
    let alarm = alarm(&["/slice", "/slice/kubelet", "/slice/leak"]).unwrap();
    assert_eq!(alarm.culprit_label(), Some("/slice/leak"));
    assert!(
        alarm.summary.raw().contains("shared limit on /slice") && alarm.seconds_to_stall > Some(80)
    );
}

#[test]
fn a_daemon_that_thrashes_at_a_limit_is_critical_whoever_shares_it() {
    for (siblings, are_busy) in
        [(&[][..], false), (&["/slice/containerd"], false), (&["/slice/containerd"], true)]
    {
        let mut node = Script::new(&[&["/slice", "/slice/kubelet"], siblings].concat());
        node.cgroup("slice").limit = Some(Bytes::mib(200));
        node.own("kubelet").anon = Bytes::mib(200);
        let said = node.play(20, |_, node| {
            node.thrash("kubelet");
            if are_busy {
                node.thrash("containerd");
            }
        });
        assert_eq!(said[19][0].severity, Severity::Critical, "{siblings:?}");
    }
}

#[test]
fn memory_high_stops_only_a_workload_with_few_threads() {
    let said = |threads, mib| {
        let mut node = Script::new(&["/leak"]);
        node.cgroup("leak").high = Some(Bytes::mib(4096));
        node.cgroup("leak").tasks = Some(TaskCount { own: Threads(threads), room: None });
        let said = node
            .play(380, |second, node| node.own("leak").anon = Bytes::mib((20 * second).min(mib)));
        said.into_iter().flatten().collect::<Vec<_>>()
    };
    assert!(said(200, 7600).iter().any(|it| it.is_alarm() && it.seconds_to_stall > Some(160)));
    let throttled = said(1, 4300);
    assert!(throttled.iter().all(|it| !it.is_alarm() && !it.advice.raw().contains("safe")));
    assert!(throttled.iter().any(|it| it.summary.raw().contains("memory.high will slow it")));
}

#[test]
fn a_limit_does_not_stop_a_leak_into_zram() {
    let is_alarm = |stays_in_ram: f32, swap_limit| {
        let mut node = Script::new(&["/leak"]);
        let leaker = node.cgroup("leak");
        (leaker.limit, leaker.swap_limit) = (Some(Bytes::mib(512)), swap_limit);
        node.memory().total = Bytes::mib(4096);
        let said = leak(&mut node, Bytes::mib(512), |node| {
            let swapped = node.own("leak").swapped;
            let free = Bytes::mib(16_384) - swapped;
            node.sample.swaps = vec![SwapDevice { disks: Vec::new(), free, stays_in_ram }];
            node.memory().swap_free = free * (1.0 - stays_in_ram).into();
            node.own("").compressed = swapped * stays_in_ram.into();
        });
        said.iter().any(Warning::is_alarm)
    };
    assert!(is_alarm(0.9, None));
    assert!(!is_alarm(0.0, None) && !is_alarm(0.9, Some(Bytes::mib(100))));
}

#[test]
fn swap_is_no_headroom_with_a_swappiness_of_zero() {
    let pages = |of_node, of_cgroup| {
        let mut node = Script::new(&["/leak"]);
        (node.memory().swap_free, node.memory().swappiness) = (Bytes::mib(16_384), Some(of_node));
        node.cgroup("leak").swappiness = of_cgroup;
        pages_for_the_leak(&mut node)
    };
    assert!(pages(0, None) && pages(60, Some(0)));
    assert!(!pages(60, None) && !pages(0, Some(60)));
}

#[test]
fn swap_is_headroom_only_if_its_disk_can_keep_up() {
    let pages = |disk: &str| {
        let mut node = Script::new(&["/leak"]);
        let free = Bytes::mib(16_384);
        node.memory().swap_free = free;
        node.sample.swaps = vec![SwapDevice { disks: vec![disk.into()], free, stays_in_ram: 0.0 }];
        // Both were saturated a while ago, one at 300 requests a second and one at 50,000.
        node.play(10, |_, node| {
            for (disk, requests) in node.sample.disks.iter_mut().zip([300, 50_000]) {
                disk.busy += Duration::from_secs(1);
                let reads = disk.reads.get_or_insert_default();
                reads.requests += requests;
                reads.time += Duration::from_millis(30 * requests);
            }
        });
        pages_for_the_leak(&mut node)
    };
    assert!(pages("sda") && !pages("sdb"));
}

fn node_with_swap(mib: u64, stays_in_ram: f32) -> Script {
    let (mut node, free) = (Script::new(&["/idle", "/leak"]), Bytes::mib(mib));
    node.memory().swap_free = free * (1.0 - stays_in_ram).into();
    node.sample.swaps = vec![SwapDevice { disks: Vec::new(), free, stays_in_ram }];
    node
}

#[test]
fn a_leak_is_forecast_before_untested_swap_and_the_summary_gives_both_ends() {
    for (stays_in_ram, expected, other) in
        [(0.0, 200..250, "if swap can take"), (0.5, 400..450, "is in use")]
    {
        let said = leak(&mut node_with_swap(8192, stays_in_ram), Bytes(u64::MAX), |_| {});
        let first = said.iter().find(|it| it.is_alarm()).unwrap();
        assert!(expected.contains(&first.seconds_to_stall.unwrap()), "{first:?}");
        assert!(first.summary.raw().contains(other), "{first:?}");
        assert_eq!(said.last().unwrap().severity, Severity::Critical);
    }
}

#[test]
fn a_step_that_swap_takes_and_a_start_up_that_needs_swap_are_quiet() {
    let mut node = node_with_swap(8192, 0.0);
    let step = node.first_alarm(200, |second, node| {
        let taken = Bytes::mib(20 * second.min(75));
        node.own("leak").anon = taken;
        (node.own("idle").anon, node.own("idle").swapped) = (Bytes::mib(8100) - taken, taken);
        node.memory().swap_free = Bytes::mib(8192) - taken;
    });
    assert_eq!(step, None);

    let mut node = node_with_swap(8192, 0.0);
    node.play(5, |_, _| {});
    node.add("/loader");
    let start_up = node.first_alarm(200, |second, node| {
        node.own("loader").anon = Bytes::mib(100 * second.min(80));
    });
    assert_eq!(start_up, None);
}

#[test]
fn under_mglru_some_of_the_inactive_cache_is_taken_to_be_in_use() {
    let headroom = |is_mglru| {
        let mut node = Script::new(&["/large", "/small"]);
        node.memory().is_mglru = is_mglru;
        (node.own("large").cache, node.own("small").cache) = (Bytes::mib(4000), Bytes::mib(30));
        node.play(1, |_, _| {});
        node.engine.levels.memory.map(|level| (level.headroom, level.best_case)).unwrap()
    };
    assert_eq!(headroom(false), (Bytes::mib(8192), Bytes::mib(8192)));
    assert_eq!(headroom(true), (Bytes::mib(8192 - 64 - 30), Bytes::mib(8192)));
}

#[test]
fn a_node_that_thrashes_with_memory_to_spare_is_not_said_to_be_full() {
    let mut node = Script::new(&["/a", "/b", "/c", "/protected"]);
    node.own("protected").cache = Bytes::mib(8000);
    let alarm = node.first_alarm(30, |second, node| {
        node.sample.paging.reclaimed = Some(Bytes::mib(30 * second));
        ["a", "b", "c"].into_iter().for_each(|name| node.thrash(name));
    });
    let (summary, advice) = alarm.as_ref().map(|it| (it.summary.raw(), it.advice.raw())).unwrap();
    assert!(summary.contains("although") && !summary.contains("out of memory"), "{summary}");
    assert!(advice.contains("memory.low") && !advice.contains("Move workloads"), "{advice}");
}

#[test]
fn where_no_cgroup_can_be_read_the_kernel_is_not_blamed() {
    let alarm = Script::new(&[])
        .first_alarm(300, |second, node| node.own("").anon = Bytes::mib(20 * second));
    let (summary, advice) = alarm.as_ref().map(|it| (it.summary.raw(), it.advice.raw())).unwrap();
    assert!(!summary.contains("kernel") && advice.starts_with("Find the process"), "{alarm:?}");
}

#[test]
fn another_numa_node_is_no_headroom_for_a_bound_workload() {
    let said = |numa_nodes| {
        let mut node = Script::new(&["/leak", "/neighbour"]);
        node.memory().total = Bytes::mib(32_768);
        (node.cgroup("leak").numa_nodes, node.cgroup("neighbour").numa_nodes) =
            (numa_nodes, Some(0b10));
        let said = leak(&mut node, Bytes(u64::MAX), |node| {
            let numa =
                [Bytes::ZERO, node.own("leak").anon].into_iter().zip(0..).map(|(anon, id)| {
                    let (total, breakdown) =
                        (Bytes::mib(8192), MemoryBreakdown { anon, ..Default::default() });
                    NumaNode {
                        id,
                        memory: Memory {
                            total,
                            free: total - anon,
                            breakdown,
                            ..Memory::default()
                        },
                    }
                });
            node.sample.numa = numa.collect();
        });
        said.into_iter().find(Warning::is_alarm)
    };
    assert_eq!(said(None), None);
    let alarm = said(Some(0b10)).unwrap();
    assert!(
        alarm.summary.raw().contains("NUMA node 1 has") && alarm.culprit_label() == Some("/leak")
    );
}

#[test]
fn what_is_set_aside_is_named_and_pages_only_when_harm_is_near() {
    type Take = fn(&mut Memory, Bytes);
    let takers: [(&str, Take); 4] = [
        ("huge pages", |it, huge_pages| it.set_aside = SetAside { huge_pages, ..it.set_aside }),
        ("balloon", |it, balloon| it.set_aside = SetAside { balloon, ..it.set_aside }),
        ("balloon", |it, taken| it.total = Bytes::mib(8192) - taken),
        ("driver", |it, driver| it.set_aside = SetAside { driver, ..it.set_aside }),
    ];
    for ((name, take), (mib, worst)) in takers
        .into_iter()
        .flat_map(|it| [(it, (7700, Severity::Warning)), (it, (8150, Severity::Critical))])
    {
        let said = Script::new(&["/a"]).play(200, |second, node| {
            take(node.memory(), Bytes::mib((50 * second).min(mib)));
        });
        let live: Vec<_> = said.iter().flatten().filter(|it| !it.has_stopped).collect();
        assert_eq!(live.iter().map(|it| it.severity).max(), Some(worst), "{name}");
        assert!(
            live.iter().all(|it| it.summary.raw().contains(name) && it.culprit.is_none()),
            "{name}"
        );
    }
}

fn advice(path: &str, mut grow: impl FnMut(&mut MemoryBreakdown, Bytes)) -> String {
    let name = path.rsplit('/').next().unwrap();
    let mut node = Script::new(&["/kubepods", path]);
    let alarm = node.first_alarm(300, |second, node| grow(node.own(name), Bytes::mib(20 * second)));
    alarm.unwrap().advice.raw().to_owned()
}

#[test]
fn only_shared_memory_that_nobody_maps_is_taken_for_files() {
    let files = advice("/kubepods/db", |own, amount| own.shmem = amount);
    assert!(files.starts_with("Delete the files"), "{files}");
    let mapped =
        advice("/kubepods/db", |own, amount| (own.shmem, own.shmem_mapped) = (amount, amount));
    assert!(
        mapped.starts_with("Delete or restart shop/db/app") && !mapped.contains("tmpfs"),
        "{mapped}"
    );
}

#[test]
fn a_leaking_daemon_is_never_capped_or_simply_deleted() {
    for (path, care) in [("/containerd", "Drain the node"), ("/kubepods/etcd", "quorum")] {
        let advice = advice(path, |own, amount| own.anon = amount);
        assert!(advice.contains(care) && advice.contains("Do not cap it"), "{advice}");
        assert!(!advice.contains("MemoryMax") && !advice.contains("Delete"), "{advice}");
    }
}

#[test]
fn once_the_kubelet_is_stalled_it_heads_the_victims_and_nobody_is_told_to_delete_a_pod() {
    let pods: Vec<_> = (0..12).map(|number| format!("web-{number}")).collect();
    let mut node = Script::new(&["/kubelet", "/kubepods", "/kubepods/leak"]);
    pods.iter().for_each(|pod| node.add(&format!("/kubepods/{pod}")));
    let said = node.play(100, |second, node| {
        node.own("leak").anon = Bytes::mib((100 * second).min(8190));
        if second > 82 {
            node.sample.paging.reclaimed = Some(Bytes::mib(100 * second));
            pods.iter().chain(&pods).for_each(|pod| node.thrash(pod));
            let kubelet = &mut node.cgroup("kubelet").counters;
            kubelet.add(foreshock::sample::Counter::WaitMemory, 400_000);
        }
    });
    assert!(said[80][0].advice.raw().starts_with("Delete or restart"), "{:?}", said[80]);
    let [page] = &said[99][..] else { panic!("{:?}", said[99]) };
    assert_eq!(page.victims[0].workload.cgroup, "/kubelet");
    assert!(
        page.advice.raw().starts_with("kubelet is stalled")
            && !page.advice.raw().contains("Delete")
    );
}

#[test]
fn a_full_slice_sets_the_node_condition_only_if_the_node_depends_on_it() {
    let sets_it = |neighbour: &str| {
        let mut node = Script::new(&["/slice", "/slice/leak", neighbour]);
        node.cgroup("slice").limit = Some(Bytes::mib(1024));
        let said = node.play(200, |second, node| node.own("leak").anon = Bytes::mib(5 * second));
        assert_eq!(said[199][0].severity, Severity::Critical);
        node.sets_node_condition()
    };
    assert!(sets_it("/slice/kubelet") && !sets_it("/slice/shell"));
}

#[test]
fn growth_that_a_neighbour_makes_room_for_is_not_said_to_have_a_limit() {
    let said = Script::new(&["/a", "/b"]).play(100, |second, node| {
        (node.own("a").anon, node.own("b").anon) =
            (Bytes::mib(20 * second), Bytes::mib(6000 - 17 * second));
    });
    let said = said.concat();
    assert!(
        !said.is_empty() && said.iter().all(|it| !it.summary.raw().contains("limit")),
        "{said:?}"
    );
}

#[test]
fn a_daemon_among_the_contributors_is_left_out_of_the_advice() {
    let alarm = Script::new(&["/a", "/b", "/etcd"]).first_alarm(300, |second, node| {
        ["a", "b", "etcd"].into_iter().for_each(|it| node.own(it).anon = Bytes::mib(8 * second));
    });
    assert!(alarm.unwrap().advice.raw().contains("Leave out etcd"));
}
