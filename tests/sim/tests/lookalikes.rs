//! Pairs of scenes that look alike, of which only one deserves its warning.

use std::{sync::Arc, time::Duration};

use foreshock::{
    detectors::Severity,
    kinds::Kind,
    sample::{
        Cgroup, Counter, Disk, DiskShares, MemoryBreakdown, Sample, Stuck,
        units::{Bytes, Threads},
    },
    snapshot::Warning,
};
use foreshock_sim::script::Script;

const NAMES: [&str; 4] = ["/kubelet", "/containerd", "/a", "/b"];
const KUBELET: usize = 1;
const RUNTIME: usize = 2;
const A: usize = 3;
const B: usize = 4;

/// The first warning above `info` on an old node of 8 GiB, where `act` does each second's deeds.
fn first_warning(seconds: u64, mut act: impl FnMut(u64, &mut Sample)) -> Option<Warning> {
    Script::new(&NAMES).first_alarm(seconds, |second, node| act(second, &mut node.sample))
}

fn breakdown(cgroup: &mut Cgroup) -> &mut MemoryBreakdown {
    &mut cgroup.detail.as_mut().unwrap().own
}

/// A second in which the disk does a hundred writes of a MiB.
fn write_to(disk: &mut Disk, latency_millis: u64) {
    disk.busy += Duration::from_secs(1);
    let writes = disk.writes.get_or_insert_default();
    writes.requests += 100;
    writes.time += Duration::from_millis(100 * latency_millis);
    writes.bytes += Bytes::mib(100);
}

#[test]
fn a_long_wait_is_no_hang_while_the_disk_works_it_off() {
    let kind = |disk_works| {
        let warning = first_warning(90, |second, sample| {
            let oldest = Duration::from_secs(second);
            let stuck = Stuck { threads: Threads(1), oldest, ..Stuck::default() };
            sample.cgroups[A].stuck = Some(Box::new(stuck));
            if disk_works {
                write_to(&mut sample.disks[0], 10);
            }
        });
        warning.map(|warning| warning.kind.known().unwrap())
    };
    assert_eq!((kind(true), kind(false)), (None, Some(Kind::TasksStuck)));
}

#[test]
fn a_runtime_that_waits_for_its_own_image_pull_is_no_victim() {
    let warning = |waiting: &[usize]| {
        first_warning(60, |second, sample| {
            // Its backlog swings, and on v1 the root owns the writeback.
            let dirty = Bytes::mib(if second % 4 == 0 { 10 } else { 300 });
            let own = breakdown(&mut sample.cgroups[RUNTIME]);
            (own.dirty, own.cache) = (dirty, dirty);
            write_to(&mut sample.disks[0], 400);
            for &index in waiting {
                sample.cgroups[index].counters.add(Counter::WaitUnknown, 1_000_000);
            }
        })
    };
    assert_eq!(warning(&[RUNTIME]), None);
    let warning = warning(&[RUNTIME, KUBELET]).unwrap();
    assert_eq!(
        (warning.kind.known().unwrap(), warning.culprit_label()),
        (Kind::WritebackBacklog, Some("/containerd"))
    );
}

#[test]
fn swap_is_no_headroom_for_a_pod_that_may_not_use_it() {
    let warning = |swap_limit| {
        first_warning(600, |second, sample| {
            sample.memory.as_mut().unwrap().swap_free = Bytes::mib(16_384);
            sample.cgroups[A].swap_limit = swap_limit;
            breakdown(&mut sample.cgroups[A]).anon = Bytes::mib(10 * second);
        })
    };
    assert!(warning(None).unwrap().summary.raw().ends_with("35 min if swap can take the growth."));
    for allowed in [Bytes::ZERO, Bytes::mib(100)] {
        let warning = warning(Some(allowed)).unwrap();
        assert_eq!(warning.culprit_label(), Some("/a"));
        assert!(warning.summary.raw().ends_with("stalls in about 8 min."), "{warning:?}");
    }
}

/// A second in which so many threads each wait for a request.
fn queue_for(disk: &str, cgroup: &mut Cgroup, threads: u64) {
    cgroup.disk = Some(Arc::new(disk.to_owned()));
    cgroup.counters.add(Counter::WaitIo, threads * 1_000_000);
    cgroup.counters.add(Counter::BlockTime, threads * 1_000_000);
    cgroup.counters.add(Counter::BlockRequests, threads * 2);
}

#[test]
fn the_user_of_another_disk_is_not_the_culprit() {
    for (latency_millis, threads, dirty) in [(900, 90, Bytes::ZERO), (1, 0, Bytes::mib(1024))] {
        let warning = first_warning(30, |_, sample| {
            write_to(&mut sample.disks[0], 400);
            write_to(&mut sample.disks[1], latency_millis);
            queue_for("sda", &mut sample.cgroups[KUBELET], 1);
            queue_for("sda", &mut sample.cgroups[A], 39);
            queue_for("sdb", &mut sample.cgroups[B], threads);
            let own = breakdown(&mut sample.cgroups[B]);
            (own.dirty, own.cache) = (dirty, dirty);
        });
        let warning = warning.unwrap();
        assert_eq!(
            (warning.kind.known().unwrap(), warning.culprit_label()),
            (Kind::IoSaturation, Some("/a"))
        );
    }
}

#[test]
fn a_daemon_that_is_alone_on_a_failing_disk_is_its_victim() {
    let warning = first_warning(30, |_, sample| {
        let disk = &mut sample.disks[0];
        disk.busy += Duration::from_secs(1);
        let writes = disk.writes.get_or_insert_default();
        (writes.requests, writes.time) = (writes.requests + 2, disk.busy);
        queue_for("sda", &mut sample.cgroups[KUBELET], 1);
    });
    let warning = warning.unwrap();
    assert_eq!((warning.severity, warning.culprit_label()), (Severity::Critical, None));
    assert!(warning.summary.raw().starts_with("Although little is asked"), "{}", warning.summary);
}

#[test]
fn refaults_on_zram_are_thrash_once_a_daemon_gets_no_cpu() {
    let kind = |run_delay_micros| {
        let warning = first_warning(3, |second, sample| {
            let own = breakdown(&mut sample.cgroups[A]);
            (own.anon, own.swapped) = (Bytes::mib(8100), Bytes::mib(500));
            sample.paging.reclaimed = Some(Bytes::mib(20 * second));
            for cgroup in &mut sample.cgroups[A..=B] {
                cgroup.detail.as_mut().unwrap().read_at = sample.at;
                cgroup.counters.add(Counter::MajorFaults, 2000);
            }
            sample.cgroups[KUBELET].counters.add(Counter::RunDelay, run_delay_micros);
        });
        warning.map(|warning| (warning.kind.known().unwrap(), warning.severity))
    };
    assert_eq!(
        (kind(10_000), kind(900_000)),
        (None, Some((Kind::MemoryThrash, Severity::Critical)))
    );
}

#[test]
fn a_hog_on_an_array_is_blamed_although_each_disk_sees_only_its_share() {
    let mut node = Script::new(&NAMES);
    let names = ["sda", "sdb", "sdc", "sdd"];
    node.sample.disks = names.map(|name| Disk { name: name.into(), ..Disk::default() }).into();
    let shares = Arc::new(DiskShares(names.map(|name| (name.into(), 0.25)).into()));
    let warning = node.first_alarm(30, |_, node| {
        node.sample.disks.iter_mut().for_each(|disk| write_to(disk, 400));
        node.cgroup("kubelet").counters.add(Counter::WaitUnknown, 1_000_000);
        node.cgroup("a").disk_shares = Some(shares.clone());
        node.cgroup("a").counters.add(Counter::DiskOperations, 390);
    });
    assert_eq!(warning.unwrap().culprit_label(), Some("/a"));
}

/// A second in which the disk does a hundred slow reads.
fn read_from(disk: &mut Disk) {
    disk.busy += Duration::from_secs(1);
    let reads = disk.reads.get_or_insert_default();
    reads.requests += 100;
    reads.time += Duration::from_secs(40);
}

#[test]
fn two_workloads_that_thrash_at_their_limits_are_both_named() {
    let mut node = Script::new(&NAMES);
    let warning = node.first_alarm(30, |_, node| {
        read_from(&mut node.sample.disks[0]);
        queue_for("sda", node.cgroup("kubelet"), 1);
        for (name, threads) in [("a", 24), ("b", 15)] {
            (node.cgroup(name).limit, node.own(name).anon) = (Some(Bytes::mib(60)), Bytes::mib(60));
            queue_for("sda", node.cgroup(name), threads);
            node.thrash(name);
        }
    });
    let warning = warning.unwrap();
    assert_eq!((warning.kind.known(), warning.contributors.len()), (Some(Kind::LimitThrash), 2));
    assert!(warning.summary.raw().starts_with("/a and /b are thrashing"), "{warning:?}");
}

#[test]
fn services_that_page_in_their_code_at_boot_are_no_trouble_unless_others_wait() {
    let warning = |old: &[&str], new: &[&str]| {
        let mut node = Script::new(old);
        node.play(1, |_, _| {});
        new.iter().for_each(|path| node.add(path));
        node.first_alarm(40, |_, node| {
            read_from(&mut node.sample.disks[0]);
            queue_for("sda", node.cgroup("kubelet"), 1);
            for name in ["a", "b"] {
                queue_for("sda", node.cgroup(name), 19);
                node.cgroup(name).counters.add(Counter::MajorFaults, 40);
            }
        })
    };
    assert_eq!(warning(&[], &["/kubelet", "/a", "/b"]), None);
    assert!(warning(&["/kubelet"], &["/a", "/b"]).is_some());
}
