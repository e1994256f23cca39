//! Swap, balloons, NUMA nodes, stacked disks and nested workloads, as the sources read them.

use foreshock::sample::{Counter, Role, Sample, SwapDevice, Unit, units::Bytes};

use crate::{
    host::{Host, id, uid},
    reader::{Reader, cgroup, pages},
};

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
