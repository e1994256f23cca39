//! Pairs of scenes that look alike, of which only one deserves its warning.

use std::{sync::Arc, time::Duration};

use foreshock::{
    detectors::Severity,
    engine::Engine,
    kinds::Kind,
    sample::{
        Cgroup, CgroupId, CgroupInfo, Counter, Detail, Disk, Memory, MemoryBreakdown, Sample,
        Stuck, Workload,
        units::{Bytes, Threads, Uptime},
    },
    snapshot::Warning,
};

const NAMES: [&str; 5] = ["/", "/kubelet", "/containerd", "/a", "/b"];
const KUBELET: usize = 1;
const RUNTIME: usize = 2;
const A: usize = 3;
const B: usize = 4;

/// The first warning above `info` on an old node of 8 GiB, where `act` does each second's deeds.
fn first_warning(seconds: u64, mut act: impl FnMut(u64, &mut Sample)) -> Option<Warning> {
    let cgroup = |(index, name): (u64, &str)| Cgroup {
        info: Arc::new(CgroupInfo {
            id: CgroupId(index),
            depth: u16::from(index > 0),
            workload: Arc::new(Workload::at_path(name)),
            ..CgroupInfo::default()
        }),
        daemon: [KUBELET, RUNTIME].contains(&(index as usize)).then(|| name[1..].to_owned()),
        detail: Some(Detail::default()),
        ..Cgroup::default()
    };
    let disk = |name: &str| Disk { name: name.to_owned(), ..Disk::default() };
    let mut sample = Sample {
        memory: Some(Memory { total: Bytes::mib(8192), ..Memory::default() }),
        cgroups: (0..).zip(NAMES).map(cgroup).collect(),
        disks: vec![disk("sda"), disk("sdb")],
        ..Sample::default()
    };
    let mut engine = Engine::default();
    (0..seconds).find_map(|second| {
        sample.at = Uptime::from_secs(1000 + second);
        act(second, &mut sample);
        let mut all = MemoryBreakdown::default();
        for cgroup in &mut sample.cgroups[1..] {
            let own = *breakdown(cgroup);
            (cgroup.usage, all) = (Some(own.anon + own.cache), all.plus(own));
        }
        let memory = sample.memory.as_mut().unwrap();
        (memory.breakdown, memory.free) = (all, memory.total - all.anon - all.cache);
        let mut warnings =
            engine.step(&sample).into_iter().map(|event| Warning::of(&event.incident));
        warnings.find(|warning| warning.severity > Severity::Info)
    })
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

fn culprit(warning: &Warning) -> Option<&str> {
    warning.culprit.as_ref().map(|culprit| culprit.cgroup.as_str())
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
        (warning.kind.known().unwrap(), culprit(&warning)),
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
    assert_eq!(warning(None), None);
    for allowed in [Bytes::ZERO, Bytes::mib(100)] {
        assert_eq!(culprit(&warning(Some(allowed)).unwrap()), Some("/a"));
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
            (warning.kind.known().unwrap(), culprit(&warning)),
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
    assert_eq!((warning.severity, culprit(&warning)), (Severity::Critical, None));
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
