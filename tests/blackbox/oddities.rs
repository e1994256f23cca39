//! The ways in which kernels differ in their files, and the values that come of them.

use std::{fs, time::Duration};

use foreshock::sample::{
    Cgroup, Counter, Sample,
    units::{Bytes, Threads},
};

use crate::{
    host::{Host, id, uid},
    reader::{Reader, cgroup, is_up, pages},
};

/// Linux 3.10 with Docker: cgroup v1, no PSI, and counters by zone.
pub fn centos_7() -> Host {
    let host = Host::v1();
    host.write(
        "proc/meminfo",
        "MemTotal:        8000000 kB\nMemFree:         1000000 kB\nMemAvailable:    2500000 kB\n\
         Active(file):    1200000 kB\nInactive(file):   300000 kB\nSwapTotal:             0 kB\n\
         SwapFree:              0 kB\nDirty:               100 kB\nWriteback:            20 kB\n\
         AnonPages:       5000000 kB\nMapped:           450000 kB\nShmem:             50000 kB\n\
         SReclaimable:     200000 kB\nHugePages_Total:       0\n",
    );
    host.write(
        "proc/zoneinfo",
        "Node 0, zone    DMA32\n  pages free     9000\n        high     600\n        managed  700000\n\
         \x20       protection: (0, 0, 4000, 4000)\n  pagesets\n    cpu: 0\n              count: 0\n\
         \x20             high:  186\nNode 0, zone   Normal\n  pages free     9000\n        high     900\n\
         \x20       managed  1200000\n        protection: (0, 0, 0, 0)\n  pagesets\n    cpu: 0\n\
         \x20             count: 0\n              high:  186\n",
    );
    host.write(
        "proc/vmstat",
        "workingset_refault 11\npswpin 0\npgsteal_kswapd_dma32 20\npgsteal_kswapd_normal 300\n\
         pgsteal_direct_normal 4000\npgscan_direct_normal 9\npgscan_direct_throttle 9\nallocstall 9\n",
    );
    host.write("proc/stat", "cpu  10 0 10 900 5 0 0 0 0 0\ncpu0 10 0 10 900 5 0 0 0 0 0\n");
    host.write("proc/sys/kernel/pid_max", "32768\n");
    host.write("proc/sys/kernel/threads-max", "62000\n");
    let pod = format!("kubepods.slice/kubepods-pod{}.slice", uid(1).replace('-', "_"));
    let container = format!("{pod}/docker-{}.scope", id(1));
    host.link("agent", &uid(1), &id(1));
    host.set_heap(&container, 1);
    host.write(
        host.cgroup(&container).join("memory.stat"),
        "cache 1\nrss 1\ntotal_cache 9000000\ntotal_rss 5000000\ntotal_mapped_file 3500000\n\
         total_swap 0\ntotal_pgmajfault 7\ntotal_inactive_file 2000000\ntotal_active_file 4000000\n",
    );
    host.write(host.cgroup(&container).join("memory.limit_in_bytes"), "9223372036854771712\n");
    host.write(format!("sys/fs/cgroup/blkio/{container}/blkio.throttle.io_serviced"), "Total 3\n");
    host.write(format!("sys/fs/cgroup/pids/{container}/pids.current"), "12\n");
    host.write(format!("sys/fs/cgroup/pids/{container}/pids.max"), "max\n");
    host.set_heap("system.slice/kubelet.service", 80);
    host.write("proc/900/comm", "kubelet\n");
    host.write("proc/900/statm", "5000 2000 9 9 0 9 0\n");
    host.write("proc/900/status", "Name:\tkubelet\n");
    host.write("proc/900/cgroup", "5:cpuacct,memory:/system.slice/kubelet.service\n");
    host.write("proc/900/task/900/schedstat", "10 20 30\n");
    host.write("proc/900/task/900/status", "Name:\tkubelet\nState:\tS (sleeping)\n");
    host
}

#[test]
fn centos_7_is_read_in_full() {
    let host = centos_7();
    let kubelet = |sample: &Sample| cgroup(sample, "/system.slice/kubelet.service").cloned();
    let sample = Reader::of(&host).unwrap().until(|sample| {
        cgroup(sample, "shop/agent/app").is_some()
            && kubelet(sample).is_some_and(|kubelet| kubelet.processes.is_some())
    });
    let memory = sample.memory.unwrap();
    assert_eq!(memory.reserve, Some(pages(600 + 4000 + 900)));
    assert_eq!(memory.breakdown.kernel, Bytes::kib(250_000));
    assert_eq!(memory.breakdown.mapped, Bytes::kib(400_000));
    assert_eq!(sample.paging.reclaimed, Some(pages(4320)));
    assert_eq!((sample.paging.refaulted, sample.paging.oom_kills), (Some(pages(11)), None));
    assert_eq!((sample.pressure.memory.some, is_up(&sample, "psi")), (None, false));
    assert_eq!(sample.tasks.unwrap().limit, Some(Threads(32_768)));

    let agent = cgroup(&sample, "shop/agent/app").unwrap();
    let own = agent.detail.unwrap().own;
    assert_eq!([own.anon, own.shmem, own.cache], [5_000_000, 3_000_000, 6_000_000].map(Bytes));
    assert_eq!((agent.limit, agent.counters.get(Counter::RefaultedBytes)), (None, None));
    assert_eq!(agent.tasks.map(|tasks| (tasks.own, tasks.room)), Some((Threads(12), None)));
    let kubelet = kubelet(&sample).unwrap();
    assert_eq!(kubelet.daemon.as_deref(), Some("kubelet"));
    assert_eq!(kubelet.processes.unwrap().largest[0].resident, pages(2000));
}

#[test]
fn psi_that_opens_but_cannot_be_read_is_unknown() {
    let host = Host::v2();
    host.write("proc/pressure/cpu", "some avg10=9.00 avg60=0.00 avg300=0.00 total=7000000\n");
    let mut reader = Reader::of(&host).unwrap();
    let cpu = reader.sample().pressure.cpu;
    assert_eq!((cpu.some, cpu.full), (Some(Duration::from_secs(7)), None));

    fs::remove_file(host.path("proc/pressure/memory")).unwrap();
    fs::create_dir(host.path("proc/pressure/memory")).unwrap();
    let sample = reader.sample();
    assert_eq!((sample.pressure.memory.some, is_up(&sample, "psi")), (None, false));
}

#[test]
fn diskstats_of_each_length_count_alike_across_a_wrap() {
    for extra in ["", " 0 0 0 0", " 0 0 0 0 0 0"] {
        let host = Host::v2();
        let set = |reads: u64, millis: u32| {
            let sectors = reads * 8;
            let line =
                format!("8 0 sda {reads} 0 {sectors} {millis} 0 0 0 0 0 {millis} 1{extra}\n");
            host.write("proc/diskstats", line);
        };
        set(5, u32::MAX - 9);
        let mut reader = Reader::of(&host).unwrap();
        reader.sample();
        set(15, 30);
        let disk = reader.sample().disks.remove(0);
        let (reads, time) = (disk.reads.unwrap(), Duration::from_millis(40));
        assert_eq!((reads.requests, reads.bytes, reads.time), (10, Bytes::kib(40), time));
        assert_eq!(disk.busy, time);
    }
}

#[test]
fn huge_pages_the_arc_and_per_cpu_lists_are_not_the_kernels() {
    let host = Host::v2();
    host.write(
        "proc/meminfo",
        "MemTotal: 8000000 kB\nMemFree: 1000000 kB\nActive(file): 0 kB\nInactive(file): 0 kB\n\
         AnonPages: 1000000 kB\nHugePages_Total: 1000\nHugePages_Free: 1000\nHugepagesize: 2048 kB\n",
    );
    host.write("proc/spl/kstat/zfs/arcstats", "c_min 4 1024000000\nsize 4 4096000000\n");
    host.write("proc/zoneinfo", "Node 0, zone Normal\n pagesets\n count: 300\n count: 200\n");
    let memory = Reader::of(&host).unwrap().sample().memory.unwrap();
    assert_eq!(memory.shrinkable, Bytes::kib(3_000_000));
    assert_eq!(memory.free, Bytes::kib(1_000_000) + pages(500));
    assert_eq!(memory.set_aside.huge_pages, Bytes::kib(2_048_000));
    assert_eq!(memory.breakdown.kernel, Bytes::kib(952_000) - pages(500));
}

#[test]
fn max_and_high_are_told_apart_and_max_means_none() {
    let host = Host::v2();
    for (name, max, high) in [("free", "max", "max"), ("held", "900", "500")] {
        host.set_heap(name, 0);
        host.write(host.cgroup(name).join("memory.max"), format!("{max}\n"));
        host.write(host.cgroup(name).join("memory.high"), format!("{high}\n"));
    }
    let sample = Reader::of(&host).unwrap().until(|sample| cgroup(sample, "/held").is_some());
    let limits =
        |name| cgroup(&sample, name).map(|it| [it.limit, it.high, it.tightest_limit()]).unwrap();
    assert_eq!(limits("/free"), [None; 3]);
    assert_eq!(limits("/held"), [900, 500, 500].map(|bytes| Some(Bytes(bytes))));
}

#[test]
fn v1_controllers_are_found_in_either_order_and_a_falling_total_gains_nothing() {
    for mount in ["cpu,cpuacct", "cpuacct,cpu"] {
        let host = Host::v1();
        // Its memory controller shares a mount with another cpuacct.
        fs::rename(host.cgroup(""), host.path("sys/fs/cgroup/memory")).unwrap();
        let stat = "total_cache 0\ntotal_rss 0\ntotal_inactive_file 0\ntotal_active_file 0\n";
        host.write("sys/fs/cgroup/memory/job/memory.stat", stat);
        let set = |nanos: u64| {
            host.write(format!("sys/fs/cgroup/{mount}/job/cpuacct.usage"), format!("{nanos}\n"))
        };
        set(9000);
        let mut reader = Reader::of(&host).unwrap();
        for (nanos, gained_micros) in [(9000, 0), (14_000, 5), (2000, 5), (3000, 6)] {
            set(nanos);
            let asked_after = reader.sample().at;
            let is_read = |cgroup: &Cgroup| cgroup.detail.unwrap().read_at > asked_after;
            let sample = reader.until(|sample| cgroup(sample, "/job").is_some_and(is_read));
            let counters = cgroup(&sample, "/job").unwrap().counters;
            assert_eq!(counters.get(Counter::CpuTime), Some(gained_micros), "{mount}");
        }
    }
}

#[test]
fn the_pods_shared_task_limit_stands_in_for_a_pid_max_that_is_the_agents_own() {
    let host = Host::v2();
    host.add_pod("web", 1, 1);
    host.write("proc/sys/kernel/pid_max", "4194304\n");
    host.write(host.cgroup("kubepods/pids.max"), "32768\n");
    assert_eq!(Reader::of(&host).unwrap().sample().tasks.unwrap().limit, Some(Threads(32_768)));
}

#[test]
fn without_the_memory_controller_a_cgroups_memory_is_unknown() {
    let host = Host::v2();
    host.write("sys/fs/cgroup/a.service/cgroup.procs", "");
    let sample = Reader::of(&host).unwrap().until(|sample| !is_up(sample, "cgroup_stats"));
    assert_eq!((sample.cgroups[1].usage, sample.cgroups[1].detail), (None, None));
    assert!(sample.memory.is_some());
}

#[test]
fn a_cgroup_that_is_half_gone_is_no_fault() {
    let host = Host::v2();
    host.set_heap("going", 5);
    host.set_heap("staying", 7);
    let mut reader = Reader::of(&host).unwrap();
    reader.until(|sample| cgroup(sample, "/going").is_some());
    fs::remove_file(host.cgroup("going/memory.stat")).unwrap();
    fs::remove_file(host.cgroup("going/memory.current")).unwrap();
    assert!(is_up(&reader.sample(), "cgroup_stats"));
    fs::remove_dir(host.cgroup("going")).unwrap();
    let sample = reader.until(|sample| sample.cgroups.len() == 2);
    assert_eq!(cgroup(&sample, "/staying").unwrap().usage, Some(Bytes::mib(7)));
}

#[test]
fn a_sandboxed_runtime_is_counted_at_its_pod() {
    let host = Host::v2();
    let pod = format!("kubepods/pod{}", uid(1));
    host.link("kata", &uid(1), &id(1));
    host.set_heap(&pod, 300);
    let find = |sample: &Sample| cgroup(sample, &format!("/{pod}")).cloned();
    let is_named = |pod: Cgroup| pod.info.workload.pod.as_deref() == Some("kata");
    let sample = Reader::of(&host).unwrap().until(|sample| find(sample).is_some_and(is_named));
    assert_eq!(find(&sample).unwrap().detail.unwrap().own.anon, Bytes::mib(300));
}

#[test]
fn an_odd_process_name_is_kept_and_a_kernel_thread_is_not_stuck() {
    let host = Host::v2();
    host.set_heap("job", 1);
    host.write("proc/70/comm", b"a) (\nb\xc3\n");
    host.write("proc/70/statm", "9 5 0 1 0 1 0\n");
    host.write("proc/70/cgroup", "0::/job\n");
    host.write("proc/70/task/70/cgroup", "0::/job\n");
    host.write("proc/70/task/70/status", "Name:\ta\nState:\tD (disk sleep)\nVmSize:\t36 kB\n");
    host.write("proc/80/task/80/cgroup", "0::/\n");
    host.write("proc/80/task/80/status", "Name:\tkworker\nState:\tD (disk sleep)\n");
    let is_stuck = |job: &Cgroup| job.stuck.is_some() && job.processes.is_some();
    let sample = Reader::of(&host).unwrap().until(|it| cgroup(it, "/job").is_some_and(is_stuck));
    let processes = cgroup(&sample, "/job").unwrap().processes.clone().unwrap();
    assert_eq!(processes.largest[0].name, "a) (\nb\u{fffd}");
    assert!(sample.cgroups[0].counters.get(Counter::WaitUnknown) > Some(0));
    assert_eq!(sample.cgroups[0].stuck, None);
}
