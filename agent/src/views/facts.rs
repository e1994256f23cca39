//! What stands beneath the verdict, as labelled lines.

use super::{
    names::{shorten, shown},
    verdict::roughly,
};
use crate::{
    detectors::WIDE_RANGE,
    history::NOTABLE_STALL,
    sample::{
        Source,
        units::{Amount, ByteRate, Bytes},
    },
    snapshot::{Headroom, Status, Warning, ledger::Ledger, status::Usage},
    wording::{self, kubernetes},
};

/// So that it all fits one screen.
const GROWERS_LISTED: usize = 3;
const VICTIMS_LISTED: usize = 4;
const NAME_WIDTH: usize = 36;

/// The trend is shown_in_full over the first of these spans of seconds in which it shows.
const TREND_SPANS: [u64; 3] = [30, 600, 3 * 3600];

pub const TIME_LEFT: &str = "Time left";

pub struct Fact {
    pub label: &'static str,
    pub lines: Vec<String>,
}

fn fact(label: &'static str, lines: impl IntoIterator<Item = String>) -> Option<Fact> {
    Some(Fact { label, lines: lines.into_iter().collect() }).filter(|fact| !fact.lines.is_empty())
}

pub fn answers(status: &Status, warning: &Warning) -> [Fact; 4] {
    let spec = warning.culprit_spec.as_ref().map(|spec| kubernetes::spec(spec).to_string());
    [
        ("What", vec![warning.summary.to_string()]),
        ("Who", [warning.who(status)].into_iter().chain(spec).collect()),
        (TIME_LEFT, vec![wording::time_left(warning.time_to_stall(), warning.has_stopped)]),
        ("What to do", vec![warning.advice.to_string()]),
    ]
    .map(|(label, lines)| Fact { label, lines })
}

/// The cordon, the rejected pods and the ledger, each in a sentence.
pub fn ledger(ledger: &Ledger) -> impl Iterator<Item = String> {
    let cordon = ledger.cordon.iter().map(kubernetes::cordon);
    let news = cordon.chain(ledger.rejections.iter().map(kubernetes::rejection));
    news.chain([ledger.summary.clone()]).map(|sentence| sentence.to_string())
}

/// Beside an alarm, a screen has room only for the first of them.
pub fn kubernetes(status: &Status) -> Option<Fact> {
    let most = if status.alarms().next().is_some() { 1 } else { 4 };
    fact("Kubernetes", ledger(status.kubernetes.as_ref()?).take(most))
}

pub fn headroom(status: &Status) -> Fact {
    let words = status.memory.map_or("unknown".to_owned(), |memory| {
        let Headroom { expected: left, capacity, best_case } = memory;
        let trend =
            trend(status, left, capacity).map(|trend| format!(", {trend}")).unwrap_or_default();
        let range = match best_case {
            best if best > left * WIDE_RANGE && left > Bytes::ZERO => format!(" (at best {best})"),
            _ => String::new(),
        };
        let left = if left < Bytes::mib(1) { "No".to_owned() } else { format!("{left} of") };
        format!("{left} memory left{range} out of {capacity}{trend}")
    });
    Fact { label: "Headroom", lines: vec![words] }
}

fn trend(status: &Status, now: Bytes, capacity: Bytes) -> Option<String> {
    let earlier = TREND_SPANS.into_iter().filter_map(|span| {
        status.headroom_history.iter().flatten().find(|(ago, _)| (5..=span).contains(ago)).copied()
    });
    let earlier: Vec<_> = earlier.collect();
    // In thrash the last few MiB come and go, which must not read as a recovery. So a rise is
    // measured against the capacity, and a fall against the earlier headroom.
    let scale = |then: Bytes| if now > then { capacity } else { then };
    let shows = |then: Bytes| now.abs_diff(then) >= Bytes::NOISE.max(scale(then) * 0.03);
    Some(match earlier.iter().find(|(_, then)| shows(*then)) {
        Some(&(ago, then)) => {
            let way = if now < then { "down" } else { "up" };
            format!("{way} {} in {}", now.abs_diff(then), roughly(ago))
        }
        None => format!("level for {}", roughly(earlier.last()?.0)),
    })
}

pub fn growers(status: &Status) -> Option<Fact> {
    let rate = |usage: &Usage| usage.growth_bytes_per_second.filter(|rate| *rate > 0);
    let mut growers: Vec<_> =
        status.workloads.iter().filter_map(|usage| Some((rate(usage)?, usage))).collect();
    growers.sort_by_key(|&(rate, _)| std::cmp::Reverse(rate));
    let rows = growers.iter().map(|&(rate, usage)| {
        let held = usage.held_bytes.map(|held| format!(", at {held}")).unwrap_or_default();
        let limit = usage.limit_bytes.map_or(", no limit".to_owned(), |it| format!(" of {it}"));
        (shown(&usage.workload), format!("+{}{held}{limit}", ByteRate::new(rate as f64)))
    });
    let is_known = status.measures_workloads()
        && status.workloads.iter().any(|usage| usage.growth_bytes_per_second.is_some());
    match growers.is_empty() {
        true => fact("Growing", [if is_known { "nobody" } else { "unknown" }.to_owned()]),
        false => fact("Growing", columns(rows.collect(), GROWERS_LISTED, false)),
    }
}

/// The alarms' victims, or without any, whoever stalls for reasons of its own.
pub fn victims(status: &Status) -> Option<Fact> {
    let mut victims: Vec<_> = status.alarms().flat_map(|warning| &warning.victims).collect();
    if !victims.is_empty() {
        // A stalled daemon changes what can be done, so none is left among the "more".
        victims.sort_by_key(|victim| victim.daemon.is_none());
        let most = victims.iter().filter(|it| it.daemon.is_some()).count().max(VICTIMS_LISTED);
        let rows = victims.iter().map(|it| (shown(&it.workload), it.harm())).collect();
        return fact(
            "Victims",
            columns(rows, most, status.alarms().any(Warning::may_have_more_victims)),
        );
    }
    let stalling = status.workloads.iter().filter_map(|usage| {
        let share = usage.stalled.filter(|share| *share >= NOTABLE_STALL)?;
        Some((shown(&usage.workload), wording::stalled(share)))
    });
    let is_known = status.measures_stalls();
    fact("Stalling", columns(stalling.collect(), VICTIMS_LISTED, false))
        .or_else(|| fact("Stalling", [if is_known { "nobody" } else { "unknown" }.to_owned()]))
}

/// The warnings after the first `shown_in_full` alarms, each in a sentence.
pub fn other_warnings(status: &Status, shown_in_full: usize) -> impl Iterator<Item = Fact> {
    let alarms =
        status.alarms().skip(shown_in_full).map(|it| format!("{}: {}", it.severity, it.summary));
    let notes = status.warnings.iter().skip(status.alarms().count());
    let notes = notes.map(|note| format!("{} {}", note.summary, note.advice));
    fact("Also", alarms).into_iter().chain(fact("Note", notes))
}

/// What a reader must know before trusting the rest.
pub fn caveats(status: &Status) -> impl Iterator<Item = Fact> {
    let stale = status.is_stale().then(|| {
        format!("All this is {} old: no sample since.", roughly(status.sample_age_seconds as u64))
    });
    let boot = status.previous_boot.as_ref().map(|boot| {
        format!(
            "It broke off at {} under a warning: {}",
            boot.ended_at.readable(),
            boot.warning.summary
        )
    });
    [fact("Stale", stale), fact("Last boot", boot)].into_iter().flatten()
}

/// What the kernel withholds, and what the agent fails to reach.
pub fn sources_down(status: &Status) -> impl Iterator<Item = Fact> {
    let down = status.sources.iter().filter_map(|it| Some((&it.name, it.problem.as_ref()?, it.up)));
    // `doctor` explains a kernel source that is down, but neither a server nor a single cgroup.
    let is_beyond_doctor = |name: &wording::Text| {
        use Source::*;
        matches!(name.raw().parse(), Ok(Recorder | Alertmanager | Kubernetes | KubernetesWrites))
    };
    let (others, kernel): (Vec<_>, Vec<_>) =
        down.partition(|(name, _, up)| *up || is_beyond_doctor(name));
    let names: Vec<_> = kernel.iter().map(|(name, ..)| name.to_string()).collect();
    let line = || format!("{} (`foreshock doctor` on the node says why)", names.join(", "));
    let failing = others.iter().map(|(name, problem, _)| format!("{name}: {problem}"));
    [fact("Not seen", (!names.is_empty()).then(line)), fact("Failing", failing)]
        .into_iter()
        .flatten()
}

/// `node-3, 2027-01-02 13:58:49 UTC`
pub fn place_and_time(status: &Status) -> String {
    let node = status.node.as_ref().map(|node| format!("{node}, ")).unwrap_or_default();
    format!("{node}{}", status.sampled_at.readable())
}

/// The first few, aligned, and how many more there are.
fn columns(rows: Vec<(String, String)>, most: usize, is_partial: bool) -> Vec<String> {
    let listed = if rows.len() > most + 1 { &rows[..most] } else { &rows };
    let longest = listed.iter().map(|(name, _)| name.chars().count()).max();
    let width = longest.unwrap_or(0).min(NAME_WIDTH);
    let more = rows.len() - listed.len();
    let lines =
        listed.iter().map(|(name, words)| format!("{:width$}  {words}", shorten(name, width)));
    lines
        .chain(
            (more > 0)
                .then(|| format!("and {}{more} more", if is_partial { "at least " } else { "" })),
        )
        .collect()
}
