//! What is and is not a threat, and whether the words stay true while things change.

use foreshock::{
    detectors::Severity,
    kinds::Kind,
    sample::{
        Counter, Detail, TaskCount, Tasks,
        units::{Bytes, Threads},
    },
    snapshot::Warning,
};
use foreshock_sim::script::Script;

fn alarms(seconds: Vec<Vec<Warning>>) -> Vec<Warning> {
    seconds.into_iter().flatten().filter(Warning::is_alarm).collect()
}

#[test]
fn limited_pods_that_have_finished_loading_are_no_threat() {
    for (replicas, seconds) in [(1, 40), (1, 200), (6, 60)] {
        let mut node = Script::new(&["/kubepods"]);
        node.play(30, |_, _| {});
        let mut said = Vec::new();
        for replica in 0..replicas {
            node.add(&format!("/kubepods/model-{replica}"));
            node.cgroup(&format!("model-{replica}")).limit = Some(Bytes::mib(7600 / replicas));
            said.extend(node.play(1, |_, _| {}));
        }
        said.extend(node.play(seconds + 400, |second, node| {
            for replica in 0..replicas {
                let loaded = Bytes::mib(7400 * second.min(seconds) / seconds / replicas);
                node.own(&format!("model-{replica}")).anon = loaded;
            }
        }));
        assert_eq!(alarms(said), [], "{replicas} replicas in {seconds} s");
    }
}

#[test]
fn a_stream_of_new_pods_that_fills_the_node_pages_with_no_culprit() {
    let mut node = Script::new(&["/kubepods"]);
    let alarm = node.first_alarm(230, |second, node| {
        if second >= 30 && second % 5 == 0 {
            node.add(&format!("/kubepods/job-{second}"));
            node.own(&format!("job-{second}")).anon = Bytes::mib(195);
        }
    });
    let alarm = alarm.unwrap();
    assert_eq!((alarm.severity, alarm.culprit_label()), (Severity::Critical, None));
    assert!(alarm.summary.raw().starts_with("new workloads keep arriving"), "{alarm:?}");
    assert!(alarm.seconds_to_stall >= Some(20) && !alarm.contributors.is_empty(), "{alarm:?}");
}

#[test]
fn memory_that_is_read_for_the_first_time_is_not_growth() {
    let pods: Vec<_> = (0..40).map(|number| format!("/kubepods/web-{number}")).collect();
    let paths: Vec<_> = ["/kubepods"].into_iter().chain(pods.iter().map(String::as_str)).collect();
    let mut node = Script::new(&paths);
    node.cgroup("kubepods").limit = Some(Bytes::mib(7600));
    (0..40).for_each(|number| node.own(&format!("web-{number}")).anon = Bytes::mib(175));
    node.play(1, |_, _| {});

    // The same node from the start, where the agent reads five pods a second.
    let (whole, mut engine) = (node.sample, foreshock::engine::Engine::default());
    for second in 0..60 {
        let mut sample = whole.clone();
        sample.at.0 += 1000 * second as u64;
        sample.cgroups.iter_mut().skip(2 + 5 * second).for_each(|it| it.detail = None::<Detail>);
        assert_eq!(engine.step(&sample), []);
    }
}

#[test]
fn a_held_page_says_that_the_growth_has_stopped_and_clears_without_a_warning() {
    for seconds in [30, 600] {
        let mut node = Script::new(&["/batch"]);
        let said = node.play(seconds + 400, |second, node| {
            node.own("batch").anon = Bytes::mib(7900 * second.min(seconds) / seconds);
        });
        let page = said.iter().position(|it| it.iter().any(|it| it.severity == Severity::Critical));
        assert!(said[page.unwrap()..].iter().flatten().all(|it| it.severity == Severity::Critical));
        assert_eq!(said.last(), Some(&Vec::new()));

        let held = &said[seconds as usize + 30][0];
        assert_eq!((held.has_stopped, held.seconds_to_stall), (true, None));
        let summary = held.summary.raw();
        assert!(summary.contains("holds 7.7 GiB") && summary.contains("292 MiB"), "{summary}");
    }
}

#[test]
fn the_culprit_is_known_by_its_cgroup_id_for_memory_and_for_pids() {
    for kind in [Kind::MemoryExhaustion, Kind::PidExhaustion] {
        let mut node = Script::new(&["/a", "/b"]);
        let alarm = node.first_alarm(100, |second, node| {
            let threads = Threads(if kind == Kind::PidExhaustion { 200 * second } else { 0 });
            node.sample.tasks = Some(Tasks { threads, limit: Some(Threads(32_768)) });
            node.cgroup("b").tasks = Some(TaskCount { own: threads, room: None });
            node.own("b").anon =
                Bytes::mib(if kind == Kind::PidExhaustion { 9 } else { 50 * second });
        });
        assert_eq!(alarm.unwrap().kind.known(), Some(kind));
        let id = node.cgroup("b").info.id;
        assert_eq!(node.engine.tracker.incidents[0].culprit.as_ref().map(|it| it.id), Some(id));
    }
}

#[test]
fn the_starved_daemon_is_named_with_its_own_share() {
    let mut node = Script::new(&["/containerd", "/kubelet", "/hog"]);
    for (waits, expected) in
        [([60, 90], "kubelet waits for a CPU 90%"), ([80, 55], "containerd waits for a CPU 80%")]
    {
        let said = node.play(25, |_, node| {
            node.cgroup("hog").counters.add(Counter::CpuTime, 4_000_000);
            for (daemon, percent) in ["containerd", "kubelet"].into_iter().zip(waits) {
                node.cgroup(daemon).counters.add(Counter::RunDelay, percent * 10_000);
                node.cgroup(daemon).counters.add(Counter::CpuTime, 1000);
            }
        });
        assert!(said[24][0].summary.raw().starts_with(expected), "{:?}", said[24]);
    }
}

#[test]
fn a_harmless_step_that_has_ended_is_not_said_to_have_used_up_the_memory() {
    let said = Script::new(&["/web"])
        .play(120, |second, node| node.own("web").anon = Bytes::mib(50 * second.min(40)));
    let [note] = &said[119][..] else { panic!("{:?}", said[119]) };
    assert!(note.has_stopped && note.summary.raw().starts_with("/web was growing"), "{note:?}");
}

#[test]
fn a_limit_on_the_threads_of_several_workloads_is_a_pool() {
    let mut node = Script::new(&["/slice", "/slice/kubelet", "/slice/spawner"]);
    let alarm = node.first_alarm(100, |second, node| {
        let count = |own, room| Some(TaskCount { own: Threads(own), room });
        node.sample.tasks =
            Some(Tasks { threads: Threads(300 + 10 * second), limit: Some(Threads(4_000_000)) });
        node.cgroup("slice").tasks = count(0, Some(Threads(990 - 10 * second)));
        node.cgroup("kubelet").tasks = count(10, None);
        node.cgroup("spawner").tasks = count(10 * second, None);
    });
    let alarm = alarm.unwrap();
    assert_eq!(
        (alarm.kind.name(), alarm.culprit_label()),
        ("pid_exhaustion", Some("/slice/spawner"))
    );
    assert!(
        alarm.summary.raw().contains("shared limit on /slice") && alarm.seconds_to_stall > Some(40)
    );
}
