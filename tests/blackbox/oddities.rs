//! The ways in which kernels differ in their files, and the values that come of them.

use std::{fs, time::Duration};

use foreshock::{
    sample::{
        Cgroup, Counter, Role, Sample, SwapDevice, Unit,
        units::{Bytes, Threads, Uptime},
    },
    sources::{self, Sources},
};

use crate::{
    agent::eventually,
    host::{Host, id, uid},
};

/// Samples a host tree on a clock of its own, without waiting for it.
pub struct Reader(Sources, Uptime);

impl Reader {
    pub fn of(host: &Host) -> Option<Self> {
        let sources = Sources::start(sources::Host::open(&host.path(""), false).ok()?).unwrap();
        Some(Self(sources, Uptime::from_secs(1000)))
    }

    /// All that is read seldom is due each time.
    pub fn sample(&mut self) -> Sample {
        self.1.0 += 700_000;
        self.0.sample(self.1, None)
    }

    /// Workers can answer a tick late.
    #[track_caller]
    fn until(&mut self, holds: impl Fn(&Sample) -> bool) -> Sample {
        eventually(|| Some(self.sample()).filter(&holds)).expect("the sample never came")
    }
}

fn cgroup<'a>(sample: &'a Sample, name: &str) -> Option<&'a Cgroup> {
    let mut cgroups = sample.cgroups.iter();
    cgroups.find(|cgroup| cgroup.info.workload.cgroup == name && cgroup.detail.is_some())
}

fn is_up(sample: &Sample, name: &str) -> bool {
    sample.sources.iter().find(|source| source.name.name() == name).unwrap().is_up()
}

fn pages(count: u64) -> Bytes {
    let size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).unwrap().unwrap();
    Bytes(count * size as u64)
}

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

#[test]
fn without_memory_stat_growth_counts_as_anon_and_the_cache_stays() {
    let host = Host::v2();
    let container = host.add_pod("leak", 1, 150);
    let stat = host.cgroup(&container).join("memory.stat");
    let (anon, file) = (100 << 20, 50 << 20);
    host.write(&stat, format!("anon {anon}\nfile {file}\nactive_file {file}\ninactive_file 0\n"));
    let mut reader = Reader::of(&host).unwrap();
    let detail = |sample: &Sample| cgroup(sample, "shop/leak/app")?.detail;
    reader.until(|sample| detail(sample).is_some());

    host.set_heap(&container, 7000);
    fs::remove_file(&stat).unwrap();
    let sample = reader.until(|sample| detail(sample).is_some_and(|it| it.is_estimate));
    let own = detail(&sample).unwrap().own;
    assert_eq!((own.anon, own.cache), (Bytes::mib(6950), Bytes::mib(50)));
    assert_eq!(all_held(&sample), own.anon);
    assert!(is_up(&sample, "cgroup_stats") && problems(&sample).contains("shop/leak/app"));

    host.set_heap(&container, 20);
    let sample = reader.until(|sample| detail(sample).is_some_and(|it| !it.is_estimate));
    assert!(!problems(&sample).contains("shop/leak/app"));
}

#[test]
fn without_any_memory_stat_all_usage_counts_as_anon() {
    let host = Host::v1();
    host.set_heap("a/b", 70);
    for path in ["a", "a/b"] {
        fs::remove_file(host.cgroup(path).join("memory.stat")).unwrap();
    }
    let sample = Reader::of(&host).unwrap().until(|sample| cgroup(sample, "/a").is_some());
    assert_eq!(cgroup(&sample, "/a/b").unwrap().detail.unwrap().own.anon, Bytes::mib(70));
    assert_eq!((all_held(&sample), is_up(&sample, "cgroup_stats")), (Bytes::mib(70), false));
}

#[test]
fn without_memory_current_usage_comes_from_memory_stat() {
    let host = Host::v2();
    let container = host.add_pod("leak", 1, 0);
    let mut reader = None;
    for mib in [100, 900] {
        host.set_heap(&container, mib);
        fs::remove_file(host.cgroup(&container).join("memory.current")).unwrap();
        let sample = reader.get_or_insert_with(|| Reader::of(&host).unwrap()).until(|sample| {
            cgroup(sample, "shop/leak/app").is_some_and(|it| it.usage == Some(Bytes::mib(mib)))
        });
        assert_eq!(all_held(&sample), Bytes::mib(mib));
        assert!(is_up(&sample, "cgroup_stats") && problems(&sample).contains("shop/leak/app"));
    }
}

fn all_held(sample: &Sample) -> Bytes {
    sample.cgroups.iter().filter_map(|cgroup| Some(cgroup.detail?.own.held())).sum()
}

fn problems(sample: &Sample) -> String {
    sample.sources.iter().filter_map(|source| Some(source.problem.as_ref()?.to_string())).collect()
}

#[test]
fn on_v1_the_swap_limit_is_what_memsw_leaves() {
    let host = Host::v1();
    host.set_heap("job", 0);
    for (file, value) in [("limit_in_bytes", 500), ("memsw.limit_in_bytes", 800), ("swappiness", 0)]
    {
        host.write(host.cgroup(format!("job/memory.{file}")), format!("{value}\n"));
    }
    let job = Reader::of(&host).unwrap().sample().cgroups.remove(1);
    assert_eq!(
        (job.limit, job.swap_limit, job.swappiness),
        (Some(Bytes(500)), Some(Bytes(300)), Some(0))
    );
}

/// An otherwise idle node with these lines in meminfo, in MiB.
fn set_meminfo(host: &Host, lines: &[(&str, u64)]) {
    let base = [("Active(file)", 0), ("Inactive(file)", 0), ("AnonPages", 0)];
    let lines = base.iter().chain(lines).map(|(key, mib)| format!("{key}: {} kB\n", mib * 1024));
    host.write("proc/meminfo", lines.collect::<String>());
}

#[test]
fn a_balloon_counts_once_whether_or_not_it_lowers_the_total() {
    for (lowers_total, has_line) in [(true, true), (false, true), (true, false), (false, false)] {
        let host = Host::v2();
        let mut reader = Reader::of(&host).unwrap();
        for mib in [0, 100, 3000, 0] {
            let total = ("MemTotal", if lowers_total { 8000 - mib } else { 8000 });
            let line = (if has_line { "Balloon" } else { "Other" }, mib);
            set_meminfo(&host, &[total, ("MemFree", 7500 - mib), line]);
            let inflated = 7 + Bytes::mib(mib).0 / pages(1).0;
            host.write("proc/vmstat", format!("balloon_inflate {inflated}\nballoon_deflate 7\n"));
            let it = reader.sample().memory.unwrap();
            assert_eq!(
                [it.total, it.set_aside.balloon, it.breakdown.kernel],
                [8000, mib, 500].map(Bytes::mib)
            );
        }
    }
}

/// `dm-0`, named `vg-root`, lies on the mirror `md0` of `sda2` and `sdb2`.
fn add_mirror(host: &Host) {
    let devices = ["8 0 sda", "8 2 sda2", "8 16 sdb", "8 18 sdb2", "9 0 md0", "253 0 dm-0"];
    host.write(
        "proc/diskstats",
        devices.map(|it| format!("{it} 5 0 8 1 0 0 0 0 0 7 1\n")).concat(),
    );
    for path in ["sdb/size", "md0/slaves/sda2", "md0/slaves/sdb2", "dm-0/slaves/md0"] {
        host.write(format!("sys/block/{path}"), "");
    }
    host.write("sys/block/dm-0/dm/name", "vg-root\n");
}

#[test]
fn each_swap_area_has_its_disks_and_zram_counts_for_what_it_saves() {
    let host = Host::v2();
    add_mirror(&host);
    set_meminfo(
        &host,
        &[("MemTotal", 8000), ("MemFree", 7920), ("SwapTotal", 1000), ("SwapFree", 800)],
    );
    host.write("proc/sys/vm/swappiness", "180\n");
    host.write("sys/block/zram0/mm_stat", format!(" {} 1 {} 0\n", 200 << 20, 50 << 20));
    let areas = ["/dev/sdb2 partition", "/swapfile file", "/data/swap file", "/database/swap file"];
    let areas = areas.map(|area| format!("{area}\t102400\t0\t-2\n")).concat();
    host.write(
        "proc/swaps",
        format!("Filename Type Size Used Priority\n/dev/zram0 partition 614400 204800 9\n{areas}"),
    );
    host.write(
        "proc/1/mountinfo",
        "20 1 8:2 / / rw - ext4 /dev/root rw\n21 20 0:33 / /data rw - btrfs /dev/mapper/vg-root rw\n",
    );
    let sample = Reader::of(&host).unwrap().until(|sample| !sample.swaps[2].disks.is_empty());
    let disks: Vec<_> = sample.swaps.iter().map(|swap| swap.disks.join("+")).collect();
    assert_eq!(disks, ["", "sdb", "sda", "sda+sdb", "sda"]);
    assert_eq!(
        sample.swaps[0],
        SwapDevice { disks: Vec::new(), free: Bytes::mib(400), stays_in_ram: 0.25 }
    );
    let it = sample.memory.unwrap();
    assert_eq!(
        [it.swap_free, it.breakdown.compressed, it.breakdown.kernel],
        [700, 50, 30].map(Bytes::mib)
    );
    assert_eq!(it.swappiness, Some(180));
}

#[test]
fn zswap_keeps_pages_in_ram_only_until_its_pool_is_full() {
    let host = Host::v2();
    let swap = [("SwapTotal", 1200), ("SwapFree", 1024), ("Zswap", 88), ("Zswapped", 176)];
    set_meminfo(&host, &[&[("MemTotal", 3440), ("MemFree", 1000)], &swap[..]].concat());
    host.write("proc/swaps", format!("/dev/sda1 partition {} {} -2\n", 1200 << 10, 176 << 10));
    let mut reader = Reader::of(&host).unwrap();
    for (enabled, percent, gives_back) in [("Y", 20, 512), ("Y", 10, 768), ("N", 20, 1024)] {
        host.write("sys/module/zswap/parameters/enabled", format!("{enabled}\n"));
        host.write("sys/module/zswap/parameters/max_pool_percent", format!("{percent}\n"));
        assert_eq!(reader.sample().memory.unwrap().swap_free, Bytes::mib(gives_back));
    }
}

#[test]
fn a_cgroup_is_bound_to_the_numa_nodes_of_the_nearest_cpuset() {
    let v2 = (Host::v2(), "{}/cpuset.mems.effective");
    for (host, file) in [v2, (Host::v1(), "cpuset/{}/cpuset.mems")] {
        host.set_heap("bound/child", 1);
        host.set_heap("free", 1);
        for (cgroup, nodes) in [("bound", "1-2\n"), ("free", "0-1\n")] {
            host.write(format!("sys/fs/cgroup/{}", file.replace("{}", cgroup)), nodes);
        }
        let add_node = |id, total| {
            let lines = [
                ("MemTotal", total),
                ("MemFree", 100),
                ("Active(file)", 30),
                ("Inactive(file)", 20),
                ("FilePages", 50),
                ("Mapped", 10),
                ("AnonPages", 600),
            ];
            let text = lines.map(|(key, kib)| format!("Node {id} {key}: {kib} kB\n")).concat();
            host.write(format!("sys/devices/system/node/node{id}/meminfo"), text);
        };
        add_node(0, 1000);
        add_node(2, 0);
        let sample = Reader::of(&host).unwrap().sample();
        assert!(sample.numa.is_empty() && sample.cgroups.iter().all(|it| it.numa_nodes.is_none()));

        add_node(1, 2000);
        host.write("proc/zoneinfo", "Node 0, zone Normal\n high 5\nNode 1, zone Normal\n high 7\n");
        let sample = Reader::of(&host)
            .unwrap()
            .until(|it| cgroup(it, "/free").is_some() && cgroup(it, "/bound/child").is_some());
        let nodes = ["/bound/child", "/free"].map(|name| cgroup(&sample, name).unwrap().numa_nodes);
        assert_eq!((nodes, sample.numa.len(), sample.numa[1].id), ([Some(0b10), None], 2, 1));
        let (memory, own) = (sample.numa[1].memory, sample.numa[1].memory.breakdown);
        assert_eq!(
            [memory.free, own.cache, own.mapped, own.anon, own.kernel],
            [100, 50, 10, 600, 1250].map(Bytes::kib)
        );
        assert_eq!(memory.reserve, Some(pages(7)));
    }
}

#[test]
fn a_write_under_lvm_on_a_mirror_counts_once_on_each_disk() {
    let v2 = (Host::v2(), "hog/io.stat", " rios=0 wios=");
    for (host, file, key) in [v2, (Host::v1(), "blkio/hog/blkio.throttle.io_serviced", " Write ")] {
        add_mirror(&host);
        host.set_heap("hog", 1);
        let set = |count| {
            let lines = ["253:0", "9:0", "8:0", "8:16"].map(|it| format!("{it}{key}{count}\n"));
            host.write(format!("sys/fs/cgroup/{file}"), lines.concat());
        };
        let operations =
            |sample: &Sample| cgroup(sample, "/hog")?.counters.get(Counter::DiskOperations);
        set(5000);
        let mut reader = Reader::of(&host).unwrap();
        reader.until(|sample| operations(sample) == Some(0));
        set(5100);
        let sample = reader.until(|sample| operations(sample) > Some(0));
        assert_eq!(operations(&sample), Some(200));
        let shares = cgroup(&sample, "/hog").unwrap().disk_shares.clone().unwrap();
        assert_eq!(shares.0, [("sda".into(), 0.5), ("sdb".into(), 0.5)]);
    }
}

#[test]
fn a_system_container_is_a_group_over_its_services_and_a_guest_is_one_workload() {
    let host = Host::v2();
    let guest = "/machine/qemu-5-web.libvirt-qemu";
    for path in [
        "lxc.payload.web/system.slice/a.service",
        "lxc.payload.web/init.scope",
        &format!("{}/vcpu0", &guest[1..]),
    ] {
        host.set_heap(path, 1);
    }
    let sample =
        Reader::of(&host).unwrap().until(|it| it.cgroups[1..].iter().all(|it| it.detail.is_some()));
    for (name, role, unit) in [
        ("/lxc.payload.web", Role::Group, Unit::Lxc("web")),
        ("/lxc.payload.web/system.slice/a.service", Role::Plain, Unit::Lxc("web")),
        (guest, Role::Plain, Unit::Libvirt("5")),
    ] {
        let info = &cgroup(&sample, name).unwrap().info;
        assert_eq!((info.role, info.workload.unit()), (role, unit));
    }
}

#[test]
fn katas_overhead_belongs_to_its_pod() {
    let host = Host::v2();
    host.link("guest", &uid(1), &id(1));
    host.set_heap(format!("kubepods/pod{}/kata_{}", uid(1), id(2)), 0);
    host.set_heap(format!("kata_overhead/{}", id(2)), 2000);
    Reader::of(&host).unwrap().until(|sample| {
        let of_pod =
            sample.cgroups.iter().filter(|it| it.info.workload.pod.as_deref() == Some("guest"));
        of_pod.filter_map(|it| Some(it.detail?.own.held())).sum::<Bytes>() == Bytes::mib(2000)
    });
}
