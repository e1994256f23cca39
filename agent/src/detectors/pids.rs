//! `pid_exhaustion`: threads are nearing `pid_max` or `threads-max`, and then nothing
//! on the node can fork.

use std::time::Duration;

use super::{Finding, Kind, Severity, blame::Blame, trend::Trend};
use crate::{
    history::{CgroupHistory, History, Rise, Window},
    sample::{
        Role,
        units::{Roughly, Threads},
    },
};

/// Once PIDs have wrapped, the kernel hands out none below 300.
const RESERVED: Threads = Threads(300);

/// With this share of the limit left, forks fail whenever there is a rush.
const EXHAUSTED: f64 = 0.01;

pub fn detect(history: &History, _: &[Finding]) -> Option<Finding> {
    let (tasks, series) = history.tasks.zip(history.threads.as_ref())?;
    let limit = tasks.limit?;
    // Kernel threads hold some of the low PIDs, and are in the count already.
    let headroom = limit - Threads(RESERVED.0 * 3 / 4) - tasks.threads;
    let left = headroom.0 as f64 / limit.0.max(1) as f64;
    let used_by = |threads: f64| threads / (threads + headroom.0 as f64).max(1.0);

    let judge = |window| {
        let rise = series.rise(window);
        let grown = rise.grown.0 as f64;
        let is_exhausted =
            left <= EXHAUSTED && used_by(grown) > 0.5 && grown > limit.0 as f64 * 0.1;
        if !is_exhausted && (!rise.is_going || grown < limit.0 as f64 * 0.01) {
            return None;
        }
        let sum = |counts: &dyn Fn(usize, &CgroupHistory) -> bool| {
            let growers = growers(history, window).filter(|&(index, part, _)| counts(index, part));
            growers.map(|(.., rise)| rise.grown.0 as f64).sum::<f64>().min(grown)
        };
        let is_contained = |index| room(history, index).is_some_and(|room| room < headroom);
        let time_to_stall = Duration::try_from_secs_f64(headroom.0 as f64 / rise.per_second).ok();
        let trend = Trend {
            window,
            used_by_all: used_by(grown),
            used_by_threats: used_by(grown - sum(&|index, _| is_contained(index))),
            used_credibly: used_by(sum(&|index, part| part.established && !is_contained(index))),
            left,
            time_to_stall,
        };
        let severity = if is_exhausted { Severity::Critical } else { trend.severity()? };
        Some((
            severity,
            window,
            rise,
            if is_exhausted { Some(Duration::ZERO) } else { time_to_stall },
        ))
    };
    // Too short a window misses part of the growth, and too long a one dilutes the rate.
    let fit = |rise: &Rise<Threads>| rise.grown.0 as f64 * rise.per_second;
    let (severity, window, rise, time_to_stall) = Window::all()
        .filter_map(judge)
        .max_by(|a, b| a.0.cmp(&b.0).then(fit(&a.2).total_cmp(&fit(&b.2))))?;

    let causes = || growers(history, window).map(|(_, part, rise)| (part, rise.grown.0 as f64));
    let blame = Blame::of(
        causes(),
        (rise.grown.0 as f64 - causes().map(|(_, grown)| grown).sum::<f64>()).max(0.0),
    );
    let who = blame.subject("something outside the known cgroups");
    let outlook = match time_to_stall.filter(|time| !time.is_zero()) {
        Some(time) => format!("runs out in about {}", Roughly(time)),
        None => "can hardly fork".to_owned(),
    };
    let summary = format!(
        "{who} keeps starting threads: the node has {} of {} allowed, {} of them new, and {outlook}.",
        tasks.threads.0, limit.0, rise.grown.0
    );
    let advice = format!(
        "Restart {who}, then limit its threads (the kubelet's podPidsLimit, or TasksMax= under systemd)."
    );
    Some(Finding {
        time_to_stall,
        ..blame.into_finding(Kind::PidExhaustion, severity, &[], summary, advice)
    })
}

fn growers(
    history: &History,
    window: Window,
) -> impl Iterator<Item = (usize, &CgroupHistory, Rise<Threads>)> {
    history
        .cgroups
        .iter()
        .enumerate()
        .filter_map(move |(index, part)| Some((index, part, part.threads.as_ref()?.rise(window))))
}

/// Under its own limits. One that all pods share protects none of them.
fn room(history: &History, index: usize) -> Option<Threads> {
    let own = history.lineage(index).filter(|(_, part)| part.cgroup.info.role != Role::PodGroup);
    own.filter_map(|(_, part)| part.cgroup.tasks?.room).min()
}
