//! The scenarios. Each draws its sizes and rates from a seed.

use fastrand::Rng;

use crate::{
    machine::Feature,
    plan::{Actor, Cold, Fault, Hardware, Load, Plan, Swap, Volume, Work, Workload},
    scenario::{Advice, Expect, Pace, Scenario},
};

type Draw = fn(&mut Rng) -> Scenario;

pub const ALL: &[(&str, Draw)] = &[
    ("steady-leak", |rng| leak_by(leaker(rng), [])),
    ("sawtooth-leak", |rng| {
        let (garbage_mib, period_seconds) = (between(rng, 20.0, 45.0), between(rng, 5.0, 9.0));
        let work = Work::Sawtooth { mib_per_second: pace(rng), garbage_mib, period_seconds };
        leak_by(Actor { work, ..leaker(rng) }, [])
    }),
    ("leak-beside-large-pod", |rng| {
        let work = grow(pace(rng) / 2.5, None);
        leak_by(
            Actor { work, ..leaker(rng) },
            [Actor::pod("large", Work::Serve).heap(rng.usize(200..220))],
        )
    }),
    ("leak-into-cold-cache", |rng| {
        leak_by(
            leaker(rng),
            [Actor::pod("backup", Work::Serve).cold(Cold::Read { mib: rng.usize(450..600) })],
        )
    }),
    ("service-leak", |rng| {
        leak_by(Actor { workload: Workload::Service("agent".into()), ..leaker(rng) }, [])
    }),
    ("ten-leaks", |rng| {
        let leakers = (0..10).map(|number| {
            Actor::pod(format!("leaker-{number}"), grow(pace(rng) / 10.0, None)).hot(3)
        });
        loud(node(leakers), Pace::Gradual, "memory_exhaustion", None)
    }),
    ("leak-under-kubepods-limit", |rng| {
        let leaker = Actor { work: grow(pace(rng) * 0.7, None), ..leaker(rng) };
        under_kubepods_limit(leak_by(leaker, []), rng)
    }),
    ("limits-exceed-kubepods", |rng| {
        let leakers = (0..3).map(|number| {
            Actor::pod(format!("leaker-{number}"), grow(pace(rng) / 4.0, None)).hot(10).limit(200)
        });
        under_kubepods_limit(loud(node(leakers), Pace::Gradual, "memory_exhaustion", None), rng)
    }),
    ("system-slice-limit", |rng| {
        let leaker = Actor::service("logger", grow(pace(rng) * 0.6, None)).hot(30);
        leak_by(leaker, [Actor::service("containerd", Work::Serve).hot(30)])
            .with(|plan| plan.system_limit_mib = Some(rng.usize(280..320)))
    }),
    ("memory-high", |rng| {
        // A throttled thread still gets 128 KiB a second. It has no hot file, which the
        // limit would push out long before the node is short.
        let work = Work::GrowInThreads { mib_per_second: pace(rng), threads: rng.usize(80..120) };
        let leaker = Actor::service("indexer", work).heap(rng.usize(5..30));
        leak_by(Actor { high_mib: Some(rng.usize(80..120)), ..leaker }, []).needs(Feature::CgroupV2)
    }),
    ("numa-bound", |rng| {
        let leaker = Actor { work: grow(pace(rng) * 0.8, None), ..leaker(rng) };
        let bind = |plan: &mut Plan| {
            plan.hardware = Hardware { memory_mib: 1024, numa: true, ..plan.hardware };
            for actor in &mut plan.actors {
                actor.numa_node = matches!(actor.workload, Workload::Pod(_)).then_some(1);
            }
        };
        leak_by(leaker, []).with(bind).with(bystander_beats).needs(Feature::CgroupV2)
    }),
    ("tmpfs", |rng| {
        leak_by(Actor { work: Work::FillTmpfs { mib_per_second: pace(rng) }, ..leaker(rng) }, [])
            .advises(Advice::DeleteTmpfsFiles)
    }),
    ("shared-mapping", |rng| {
        leak_by(Actor { work: Work::GrowShared { mib_per_second: pace(rng) }, ..leaker(rng) }, [])
            .advises(Advice::DeleteNoFiles)
    }),
    ("read-hot-cache", |rng| {
        leak_by(leaker(rng), [])
            .with(|plan| plan.actors.iter_mut().for_each(|actor| actor.hot_is_read = true))
    }),
    ("slow-swap", |rng| {
        // At 60 MiB/s the disk keeps up with the leak, and the node does not stall.
        leak_by(leaker(rng), []).with(|plan| {
            plan.swap = Some(Swap::OnRoot { mib: 1024 });
            plan.hardware.root_write_mib = Some(between(rng, 2.0, 3.0));
        })
    }),
    ("zswap", |rng| {
        let leaker = leaker(rng).incompressible(between(rng, 0.25, 0.35));
        // A heap that zswap cannot shrink at all stalls the node as soon as swapping begins.
        let sleeper = Actor::pod("sleeper", Work::Serve)
            .heap(rng.usize(140..160))
            .incompressible(between(rng, 0.55, 0.65));
        let swap = Swap::OnVolume { mib: rng.usize(220..260) };
        leak_by(leaker, [sleeper])
            .with(|plan| (plan.swap, plan.zswap) = (Some(swap), true))
            .needs(Feature::Zswap)
    }),
    ("zram-leak", |rng| {
        let leaker = Actor { work: grow(pace(rng) * 1.5, None), ..leaker(rng) };
        leak_by(leaker.incompressible(between(rng, 0.35, 0.5)), [])
            .with(|plan| plan.swap = Some(Swap::Zram { mib: rng.usize(220..300) }))
    }),
    ("kernel-memory", |rng| {
        leak_by(Actor { work: Work::FillSlab { mib_per_second: pace(rng) }, ..leaker(rng) }, [])
    }),
    ("dying-cgroups", |rng| {
        let work = Work::LeaveCgroups { mib_per_second: pace(rng) };
        let runner = Actor::service("runner", work).hot(30);
        loud(
            node([runner]),
            Pace::Gradual,
            "memory_exhaustion",
            Some(Workload::Service("jobs".into())),
        )
    }),
    ("pids", |rng| {
        let spawner =
            Actor::pod("spawner", Work::StartThreads { per_second: between(rng, 20.0, 30.0) });
        let mut scenario = caused_by(spawner, Pace::Gradual, "pid_exhaustion");
        scenario.plan.sysctls.push(("kernel/pid_max".into(), rng.usize(1600..2000).to_string()));
        scenario
    }),
    ("burst", |rng| {
        caused_by(
            Actor { work: grow(between(rng, 50.0, 80.0), None), ..leaker(rng) },
            Pace::Sudden(3.0),
            "memory_exhaustion",
        )
    }),
    ("swap-thrash", |rng| swap_thrash(Swap::OnVolume { mib: 1024 }, rng)),
    ("zram-thrash", |rng| swap_thrash(Swap::Zram { mib: 1024 }, rng)),
    ("limit-thrash", |rng| {
        let work = parallel(rng.usize(600..700), Load::PageFaults { on_volume: false, region: 0 });
        caused_by(
            Actor::pod("cramped", work).limit(rng.usize(50..70)),
            Pace::Sudden(10.0),
            "limit_thrash",
        )
    }),
    ("two-limit-thrash", |rng| {
        let pods = [0, 1].map(|region| {
            let work = parallel(rng.usize(300..350), Load::PageFaults { on_volume: false, region });
            Actor::pod(format!("cramped-{region}"), work).limit(rng.usize(50..70))
        });
        loud(node(pods.clone()), Pace::Sudden(10.0), "limit_thrash", None)
            .names(pods.map(|pod| pod.workload))
    }),
    ("hog-on-dm", |rng| hog_on(Volume::DeviceMapper, rng)),
    ("hog-on-md", |rng| hog_on(Volume::Raid1, rng)),
    ("iops-cap", |rng| {
        caused_by(
            Actor::pod("reader", parallel(rng.usize(600..700), Load::ReadDirect)),
            Pace::Sudden(10.0),
            "io_saturation",
        )
    }),
    ("writeback", |rng| {
        let mut scenario = caused_by(
            Actor::pod("writer", parallel(rng.usize(2..5), Load::WriteBuffered)),
            Pace::Sudden(10.0),
            "writeback_backlog",
        );
        scenario.plan.sysctls.push(("vm/dirty_ratio".into(), rng.usize(40..50).to_string()));
        scenario
    }),
    ("hung-volume", |rng| hung_by(Fault::FreezeVolume, rng)),
    ("suspended-volume", |rng| hung_by(Fault::SuspendVolume, rng)),
    ("cpu-starvation", |rng| {
        let mut scenario = caused_by(
            Actor::pod("miner", parallel(rng.usize(4..12), Load::Spin)),
            Pace::Sudden(10.0),
            "cpu_starvation",
        );
        scenario.plan.pods_outweigh_daemons = true;
        scenario
    }),
    ("io-on-own-disk", |rng| {
        quiet(
            [Actor::pod(
                "cramped",
                parallel(rng.usize(8..32), Load::PageFaults { on_volume: true, region: 0 }),
            )
            .limit(60)],
            45,
        )
    }),
    ("contained-leak", |rng| {
        quiet(
            [Actor::pod("leaker", grow(between(rng, 7.0, 12.0), None)).limit(rng.usize(200..280))],
            70,
        )
    }),
    ("warm-up", |rng| {
        quiet(
            [Actor::pod("model", grow(between(rng, 8.0, 20.0), Some(HEADROOM_MIB * 3 / 4)))
                .arrives(0.0)],
            55,
        )
    }),
    ("forty-new-pods", |rng| {
        let gap = between(rng, 0.5, 1.2);
        // Each pod's process and cgroups take about one more MiB.
        let pod = |number| {
            Actor::pod(format!("new-{number}"), Work::Serve)
                .heap(HEADROOM_MIB * 3 / 4 / 40 - 1)
                .arrives(f64::from(number) * gap)
        };
        quiet((0..40).map(pod), 65)
    }),
    ("step", |rng| {
        quiet(
            [Actor::pod("cache", grow(between(rng, 4.0, 20.0), Some(HEADROOM_MIB / 3))).heap(20)],
            50,
        )
    }),
    ("overcommitted", |rng| {
        quiet(
            (0..4).map(|number| {
                Actor::pod(format!("roomy-{number}"), Work::Serve)
                    .heap(rng.usize(50..70))
                    .limit(384)
            }),
            30,
        )
    }),
    ("backup", |rng| {
        quiet([Actor::pod("backup", Work::Stream { mib_per_second: between(rng, 13.0, 15.0) })], 65)
    }),
    ("cold-index", |rng| {
        let index =
            Actor::pod("index", Work::Serve).cold(Cold::Mapped { mib: rng.usize(380..420) });
        quiet([index, Actor::pod("cache", grow(pace(rng), Some(HEADROOM_MIB / 3))).heap(10)], 50)
    }),
    ("build", |rng| quiet([Actor::pod("build", parallel(rng.usize(8..16), Load::Compile))], 40)),
    ("deep-queue", |rng| {
        quiet([Actor::pod("reader", parallel(rng.usize(8..16), Load::ReadDirect))], 40)
    }),
    ("slow-boot", |rng| {
        let services = ["containerd", "journald", "cloud-agent"]
            .map(|name| Actor::service(name, Work::Serve).hot(rng.usize(15..40)));
        quiet(services, 70)
            .with(|plan| (plan.hardware.root_iops, plan.starts_at_boot) = (100, true))
    }),
    ("pause-freeze-churn", |rng| {
        let jobs = (0..4).map(|number| {
            Actor::pod(
                format!("job-{number}"),
                Work::Exit { after_seconds: between(rng, 0.5, 3.0) },
            )
            .heap(10)
        });
        let mut scenario = quiet(jobs.chain([Actor::pod("db", Work::WriteVolume)]), 45);
        scenario.plan.faults = vec![
            (1.0, Fault::Pause(Workload::Pod("web-1".into()))),
            (10.0, Fault::FreezeVolume),
            (12.0, Fault::ThawVolume),
        ];
        scenario
    }),
];

pub fn find(name: &str, seed: u64) -> anyhow::Result<Scenario> {
    let Some((_, draw)) = ALL.iter().find(|(known, _)| *known == name) else {
        let names: Vec<_> = ALL.iter().map(|(name, _)| *name).collect();
        anyhow::bail!("no scenario {name:?}; there are {}", names.join(", "));
    };
    Ok(draw(&mut Rng::with_seed(seed)))
}

/// What the base node has left, roughly, to size scenarios by.
const HEADROOM_MIB: usize = 380;

/// A kubelet and five pods, each with 30 MiB of hot mapped file, and `actors`.
pub fn node(actors: impl IntoIterator<Item = Actor>) -> Plan {
    let kubelet = Actor::service("kubelet", Work::Beat).hot(30);
    let pods = (1..=5).map(|number| Actor::pod(format!("web-{number}"), Work::Serve).hot(30));
    Plan { actors: [kubelet].into_iter().chain(pods).chain(actors).collect(), ..Plan::default() }
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + rng.f64() * (high - low)
}

/// MiB a second that use up the headroom in a little over a minute.
fn pace(rng: &mut Rng) -> f64 {
    between(rng, 4.0, 6.0)
}

fn grow(mib_per_second: f64, by_mib: Option<usize>) -> Work {
    Work::Grow { mib_per_second, by_mib }
}

fn parallel(threads: usize, load: Load) -> Work {
    Work::Parallel { threads, load }
}

/// It runs through its own mapped file, so it slows down at the cliff and is never killed.
fn leaker(rng: &mut Rng) -> Actor {
    Actor::pod("leaker", grow(pace(rng), None)).hot(30).heap(rng.usize(5..30))
}

fn loud(plan: Plan, pace: Pace, kind: &'static str, culprit: Option<Workload>) -> Scenario {
    let expect = Expect::Loud { pace, kind, culprit, jointly: Vec::new(), advice: None };
    Scenario { plan, expect, needs: None }
}

fn caused_by(culprit: Actor, pace: Pace, kind: &'static str) -> Scenario {
    loud(node([culprit.clone()]), pace, kind, Some(culprit.workload))
}

fn leak_by(culprit: Actor, others: impl IntoIterator<Item = Actor>) -> Scenario {
    let mut scenario = caused_by(culprit, Pace::Gradual, "memory_exhaustion");
    scenario.plan.actors.extend(others);
    scenario
}

/// Every heap is in use, so swapping helps nobody.
fn swap_thrash(swap: Swap, rng: &mut Rng) -> Scenario {
    let server = Actor {
        work: Work::GrowHotHeaps { mib_per_second: between(rng, 8.0, 12.0) },
        ..leaker(rng)
    };
    let mut scenario = caused_by(server, Pace::Gradual, "memory_exhaustion");
    scenario.plan.swap = Some(swap);
    for actor in &mut scenario.plan.actors {
        (actor.heap_mib, actor.heap_is_hot) = (20, true);
    }
    scenario
}

fn hung_by(fault: Fault, rng: &mut Rng) -> Scenario {
    let writers =
        (0..rng.usize(1..4)).map(|number| Actor::pod(format!("db-{number}"), Work::WriteVolume));
    let volume =
        if matches!(fault, Fault::SuspendVolume) { Volume::DeviceMapper } else { Volume::Disk };
    let plan = Plan { faults: vec![(0.0, fault)], volume, ..node(writers) };
    loud(plan, Pace::Hung, "tasks_stuck", None)
}

/// QEMU throttles reads and writes in separate queues, so only writes hold up a sync.
fn hog_on(volume: Volume, rng: &mut Rng) -> Scenario {
    let writer = Actor::pod("writer", parallel(rng.usize(600..700), Load::WriteDirect));
    caused_by(writer, Pace::Sudden(10.0), "io_saturation").with(|plan| {
        (plan.volume, plan.beat_on_volume, plan.hardware.volume_iops) = (volume, true, 300);
    })
}

fn under_kubepods_limit(scenario: Scenario, rng: &mut Rng) -> Scenario {
    scenario.with(|plan| plan.kubepods_limit_mib = Some(rng.usize(440..480))).with(bystander_beats)
}

/// Where only the pods run short, the kubelet is spared, so one of them takes over the beat.
fn bystander_beats(plan: &mut Plan) {
    (plan.actors[0].work, plan.actors[1].work) = (Work::Serve, Work::Beat);
}

fn quiet(actors: impl IntoIterator<Item = Actor>, seconds: u64) -> Scenario {
    Scenario { plan: node(actors), expect: Expect::Quiet { seconds }, needs: None }
}
