//! A cgroup with a file that cannot be read is estimated from the others.

use std::fs;

use foreshock::sample::{Sample, units::Bytes};

use crate::{
    host::Host,
    reader::{Reader, cgroup, is_up},
};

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
