//! Who stalled, from the probes or, without them, from procfs. The difference
//! between the two ends here.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use foreshock_ebpf::{Account, Measure};
use rustc_hash::FxHashMap;

use super::{
    cgroups::{Cgroups, Hierarchy, Owner},
    daemons::Daemon,
    disks::Disks,
    ebpf::{Probes, Reading},
    file::Directory,
    long_wait::{LONG_WAIT, LongWait},
    stuck::StuckThreads,
    threads::{Blocked, Job, Sweep, hides_threads, shows_host_pids},
    worker::Worker,
};
use crate::sample::{Cgroup, CgroupId, Counter, Counters, Problem, Stuck, units::Uptime};

/// What reading threads' states from procfs may take of a tick, on a calm node and on one that
/// shows stalls. The first is a fifth of the agent's budget of 0.5% of a core; the second is a
/// guess.
const CALM_SWEEP: Duration = Duration::from_millis(1);
const ALERT_SWEEP: Duration = Duration::from_millis(20);

/// A thread seen in D state is charged the time since the last sweep, up to this. A guess.
const LONGEST_INTERVAL: Duration = Duration::from_secs(3);

pub struct Stalls {
    proc: Arc<Directory>,
    probes: Option<Probes>,
    probes_problem: Option<Problem>,
    sweep: Worker<Job, Vec<Blocked>>,
    hides_threads: bool,
    stuck: StuckThreads,
    /// With probes, one whole sweep finds the threads that were blocked before them.
    wants_sweep: bool,
    last_sweep: Option<Uptime>,
    saw_blocked: bool,
}

/// What was measured in one tick, before it is charged to anyone.
pub struct Measured {
    probes: Option<Reading>,
    blocked: Vec<Blocked>,
    /// The time that each of `blocked` stands for.
    interval: Duration,
}

/// What had not ended at the time of measuring, by cgroup.
pub struct StillWaiting {
    /// `None` where requests are not measured.
    oldest_requests: Option<FxHashMap<CgroupId, Duration>>,
    stuck: FxHashMap<CgroupId, Stuck>,
}

impl StillWaiting {
    pub fn fill_in(&mut self, cgroup: &mut Cgroup) {
        let id = cgroup.info.id;
        cgroup.oldest_request = self
            .oldest_requests
            .as_ref()
            .map(|oldest| oldest.get(&id).copied().unwrap_or_default());
        cgroup.stuck = self.stuck.remove(&id).map(Box::new);
    }
}

impl Stalls {
    pub fn new(
        proc: Arc<Directory>,
        hierarchy: Option<Arc<Hierarchy>>,
        mut probes: Result<Probes, Problem>,
    ) -> Result<Self> {
        let symbols = probes.as_mut().ok().and_then(|probes| probes.symbols.take());
        let mut sweep = Sweep::new(proc.clone(), hierarchy);
        let probes_problem = probes.as_ref().err().map(|problem| Problem {
            cause: format!("D state is sampled from procfs, and reclaim time and block requests are not measured: {}", problem.cause),
            ..problem.clone()
        });
        Ok(Self {
            hides_threads: hides_threads(&proc),
            stuck: StuckThreads::new(proc.clone(), probes.is_ok(), symbols)?,
            wants_sweep: probes.is_err() || shows_host_pids(&proc),
            proc,
            probes: probes.ok(),
            probes_problem,
            sweep: Worker::spawn("threads", move |job| sweep.run(job))?,

            last_sweep: None,
            saw_blocked: false,
        })
    }

    pub fn has_probes(&self) -> bool {
        self.probes.is_some()
    }

    /// The counters that this source measures, at zero.
    pub fn zero(&self) -> Counters {
        use Counter::*;
        let measured: &[_] = match self.probes {
            Some(_) => &[
                ReclaimNode,
                ReclaimLimit,
                WaitMemory,
                WaitIo,
                WaitOther,
                BlockTime,
                BlockRequests,
            ],
            None if self.hides_threads => &[],
            None => &[WaitUnknown],
        };
        let mut zero = Counters::default();
        measured.iter().for_each(|&counter| zero.add(counter, 0));
        zero
    }

    /// `suspicious` says that the node as a whole shows signs of stalls.
    pub fn measure(&mut self, suspicious: bool, daemons: &[Daemon], now: Uptime) -> Measured {
        let budget = match self.probes {
            Some(_) => Duration::MAX,
            None if suspicious || self.saw_blocked => ALERT_SWEEP,
            None => CALM_SWEEP,
        };
        let daemons =
            daemons.iter().filter(|_| budget == ALERT_SWEEP).map(|daemon| daemon.pid).collect();
        let (mut blocked, mut interval) = (Vec::new(), Duration::ZERO);
        if let Some(answer) =
            self.sweep.call(|| self.wants_sweep.then_some(Job { budget, daemons }))
        {
            self.wants_sweep = self.probes.is_none();
            blocked = answer;
            interval = now.since(self.last_sweep.replace(now).unwrap_or(now)).min(LONGEST_INTERVAL);
            self.saw_blocked = !blocked.is_empty();
        }
        let probes = self.probes.as_mut().map(Probes::read).and_then(|reading| {
            let reading = reading.map_err(Problem::from);
            self.probes_problem = reading.as_ref().err().cloned();
            reading.ok()
        });
        Measured { probes, blocked, interval }
    }

    /// Charges what was measured to cgroups and disks.
    pub fn charge(
        &mut self,
        measured: Measured,
        cgroups: &mut Cgroups,
        disks: &mut Disks,
        now: Uptime,
    ) -> StillWaiting {
        let mut long_waits = Vec::new();
        for Blocked { thread, cgroup, is_kernel, waited } in measured.blocked {
            let cgroup = cgroups.resolve(&Owner::Path(cgroup), now);
            if let Some(probes) = &mut self.probes {
                probes
                    .open_wait(thread.tid, cgroup, is_kernel, || thread.is_in_d_state(&self.proc));
                continue;
            }
            cgroups.charge(cgroup, Counter::WaitUnknown, measured.interval.as_micros() as u64);
            if waited >= LONG_WAIT && !is_kernel {
                long_waits.push(LongWait { tid: thread.tid, cgroup, age: waited });
            }
        }
        let oldest_requests =
            measured.probes.as_ref().map(|reading| charge_probes(reading, cgroups, disks, now));
        for wait in measured.probes.into_iter().flat_map(|reading| reading.long_waits) {
            long_waits
                .push(LongWait { cgroup: cgroups.resolve(&Owner::Id(wait.cgroup), now), ..wait });
        }
        let stuck = self.stuck.by_cgroup(long_waits, |tid| self.probes.as_ref()?.stack(tid));
        StillWaiting { oldest_requests, stuck }
    }

    pub fn check_probes(&self) -> Result<(), Problem> {
        self.probes_problem.clone().map_or(Ok(()), Err)
    }

    pub fn check_sweep(&self) -> Result<(), Problem> {
        if self.hides_threads {
            let proc = self.proc.path().display();
            return Err(Problem::new(format!("{proc} does not show all of the node's threads"))
                .with_fix("run as root with the host's proc under --host-root"));
        }
        self.sweep.check()
    }
}

impl Measured {
    pub fn dropped_updates(&self) -> Option<u64> {
        self.probes.as_ref().map(|reading| reading.dropped_updates)
    }

    /// Everyone who has something to be charged.
    pub fn owners(&self, cgroups: &Cgroups) -> Vec<Owner> {
        let accounts = self.probes.iter().flat_map(|reading| {
            reading.gains.iter().map(|(account, _)| account).chain(reading.oldest_requests.keys())
        });
        let probed = accounts.filter_map(|account| owner(account, cgroups));
        probed
            .chain(self.blocked.iter().map(|blocked| Owner::Path(blocked.cgroup.clone())))
            .collect()
    }
}

fn owner(account: &Account, cgroups: &Cgroups) -> Option<Owner> {
    match account.measure {
        Measure::LATENCY => None,
        Measure::REQUEST => Some(cgroups.io_owner(account.owner)),
        _ => Some(Owner::Id(CgroupId(account.owner))),
    }
}

fn charge_probes(
    reading: &Reading,
    cgroups: &mut Cgroups,
    disks: &mut Disks,
    now: Uptime,
) -> FxHashMap<CgroupId, Duration> {
    let mut disk_times = FxHashMap::<_, Vec<_>>::default();
    for (account, gain) in &reading.gains {
        let Some(owner) = owner(account, cgroups) else {
            if let Some(latency) = disks.get(account.detail).and_then(|disk| disk.latency.as_mut())
            {
                latency.buckets[account.owner as usize] += gain.count;
                latency.sum += Duration::from_nanos(gain.nanos);
            }
            continue;
        };
        let id = cgroups.resolve(&owner, now);
        let counter = match account.measure {
            Measure::WAIT_MEMORY => Counter::WaitMemory,
            Measure::WAIT_IO => Counter::WaitIo,
            Measure::WAIT_OTHER => Counter::WaitOther,
            Measure::RECLAIM
                if account.detail == 0 || cgroups.is_shared_by_pods(CgroupId(account.detail)) =>
            {
                Counter::ReclaimNode
            }
            Measure::RECLAIM => Counter::ReclaimLimit,
            // dm-multipath has requests of its own, and makes each again on one of its paths.
            _ if disks.topology.is_stacked(account.detail) => continue,
            _ => {
                cgroups.charge(id, Counter::BlockRequests, gain.count);
                disk_times.entry(id).or_default().push((account.detail, gain.nanos));
                Counter::BlockTime
            }
        };
        cgroups.charge(id, counter, gain.nanos / 1000);
    }

    for (id, times) in disk_times {
        let mut by_name = BTreeMap::new();
        for (number, nanos) in times {
            if let Some(name) = disks.topology.name_of(number) {
                *by_name.entry(name).or_default() += nanos as f64;
            }
        }
        cgroups.set_disks(id, &by_name);
    }

    let mut oldest = FxHashMap::<_, Duration>::default();
    for (account, &age) in &reading.oldest_requests {
        let of_owner =
            oldest.entry(cgroups.resolve(&cgroups.io_owner(account.owner), now)).or_default();
        *of_owner = age.max(*of_owner);
        if let Some(disk) = disks.get(account.detail) {
            disk.oldest_request = disk.oldest_request.max(Some(age));
        }
    }
    oldest
}
