//! Gives each finding to its incident. One cause is one incident, and a new culprit is a new one.

use std::cmp::Reverse;

use super::{
    incident::{Change, Event, Incident},
    present::CulpritState,
};
use crate::{
    detectors::{Finding, Severity},
    history::CgroupHistory,
    kinds::Kind,
    pools::Pools,
    sample::{
        Sample,
        units::{Uptime, WallTime},
    },
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracker {
    /// Those above `info` first. Among them a live cause comes before a held one, and then the
    /// more severe.
    pub incidents: Vec<Incident>,
}

impl Tracker {
    /// Returns how the incidents changed.
    pub fn update(&mut self, findings: Vec<Finding>, pools: &Pools, sample: &Sample) -> Vec<Event> {
        let headroom = |kind: Kind| pools.least_headroom(kind.row().forecast?.0);
        let base_units = |kind| headroom(kind).map(|(_, amount)| amount.base_units());
        let mut events = self.merge(findings, sample.at, sample.wall, base_units);
        for incident in
            self.incidents.iter_mut().chain(events.iter_mut().map(|it| &mut it.incident))
        {
            let (present, culprit) = (&mut incident.present, incident.culprit.as_ref());
            let found = incident.last_found[Severity::Info as usize];
            present.last_found = sample.at.since(found.unwrap_or(sample.at));
            present.culprit = culprit.and_then(|culprit| CulpritState::of(pools.history, culprit));
            present.is_blind_to_workloads =
                pools.history.cgroups.iter().skip(1).all(|it| it.held.is_none());
            present.headroom = headroom(incident.kind);
            let is_suspect = |it: &&CgroupHistory| incident.blame.share_of(it.workload()) > 0.0;
            let daemons = pools.history.cgroups.iter().filter(|it| it.daemon().is_some());
            present.suspected_daemon =
                daemons.filter(is_suspect).find_map(|it| it.daemon().map(str::to_owned));
            let pods = sample.kubernetes.as_ref().zip(culprit);
            if let Some(spec) = pods.and_then(|(pods, culprit)| pods.spec_of(&culprit.workload)) {
                present.culprit_spec = Some(Box::new(spec.clone()));
            }
        }
        events
    }

    fn merge(
        &mut self,
        mut findings: Vec<Finding>,
        now: Uptime,
        wall: WallTime,
        headroom: impl Fn(Kind) -> Option<u64>,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        // The more severe outranks. Of equals, a cause goes before its effect, and then the
        // nearer stall.
        findings.sort_by_key(|finding| {
            let time = finding.time_to_stall().unwrap_or(std::time::Duration::MAX);
            (Reverse(finding.severity), finding.kind, time)
        });
        for finding in findings {
            let incidents = &mut self.incidents;
            let same = incidents.iter().position(|it| it.matches(&finding));
            match same.or_else(|| incidents.iter().position(|it| it.resembles(&finding, now))) {
                Some(index) => {
                    let has_risen = incidents[index].absorb(finding, now, wall);
                    let incident = || incidents[index].clone();
                    events.extend(
                        has_risen
                            .then(|| Event { change: Change::Escalated, incident: incident() }),
                    );
                }
                None => {
                    let incident = incidents.push_mut(Incident::new(finding, now, wall)).clone();
                    events.push(Event { change: Change::Raised, incident });
                }
            }
        }
        self.incidents.retain_mut(|incident| {
            let change = incident.age(now, wall, headroom(incident.kind));
            events.extend(change.map(|change| Event { change, incident: incident.clone() }));
            change != Some(Change::Cleared)
        });
        self.incidents
            .sort_by_key(|it| Reverse((it.severity > Severity::Info, it.is_live(), it.severity)));
        events
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        detectors::{Blame, Facts, Severity::*, Share, Suspect},
        kinds::Kind::{MemoryExhaustion, MemoryThrash},
        sample::{CgroupId, Workload},
    };

    /// The tracker does not look at the facts.
    fn finding(kind: Kind, severity: Severity, shares: &[(&str, f64)]) -> Finding {
        let share = |&(name, share): &(&str, f64)| Share {
            suspect: Suspect {
                id: CgroupId(name.len() as u64),
                workload: Workload::at_path(name).into(),
            },
            share,
        };
        let blame = Blame { shares: shares.iter().map(share).collect(), is_joint: false };
        Finding::new(kind, severity, blame, Vec::new(), Facts::Steal { share: 0.0 })
    }

    fn feed(tracker: &mut Tracker, second: u64, findings: &[&Finding]) -> Vec<Change> {
        let findings = findings.iter().copied().cloned().collect();
        let events = tracker.merge(findings, Uptime::from_secs(second), WallTime(second), |_| None);
        events.into_iter().map(|event| event.change).collect()
    }

    fn labels(tracker: &Tracker) -> Vec<String> {
        let label = |it: &Incident| {
            let culprit = it.culprit.as_ref().map_or("nobody", |it| &it.workload.cgroup);
            format!("{} {} {culprit}", it.severity, it.kind)
        };
        tracker.incidents.iter().map(label).collect()
    }

    #[test]
    fn the_thrash_after_a_leak_escalates_the_leaks_warning_and_keeps_its_own_facts() {
        for shares in [&[("/leak", 1.0)][..], &[]] {
            let mut tracker = Tracker::default();
            feed(&mut tracker, 1, &[&finding(MemoryExhaustion, Warning, &[("/leak", 1.0)])]);
            let thrash = finding(MemoryThrash, Critical, shares);
            assert_eq!(feed(&mut tracker, 2, &[&thrash]), [Change::Escalated]);
            assert_eq!(labels(&tracker), ["critical memory_exhaustion /leak"]);
            assert_eq!(tracker.incidents[0].finding, Some(thrash));
        }
    }

    #[test]
    fn one_suspects_severity_never_goes_under_anothers_name() {
        for (kind, first_share) in
            [(MemoryThrash, 0.0), (MemoryExhaustion, 0.1), (MemoryExhaustion, 0.45)]
        {
            let mut tracker = Tracker::default();
            feed(&mut tracker, 1, &[&finding(MemoryExhaustion, Warning, &[("/first", 1.0)])]);
            let shares = [("/larger", 1.0 - first_share), ("/first", first_share)];
            assert_eq!(
                feed(&mut tracker, 2, &[&finding(kind, Critical, &shares)]),
                [Change::Raised]
            );
            let expected =
                [format!("critical {kind} /larger"), "warning memory_exhaustion /first".into()];
            assert_eq!(labels(&tracker), expected);
        }
    }

    #[test]
    fn harm_that_others_keep_up_is_not_left_under_the_first_culprits_name() {
        let mut tracker = Tracker::default();
        feed(&mut tracker, 0, &[&finding(Kind::IoSaturation, Critical, &[("/a", 1.0)])]);
        let others =
            finding(Kind::IoSaturation, Critical, &[("/b", 0.34), ("/c", 0.33), ("/d", 0.33)]);
        (1..200).for_each(|second| drop(feed(&mut tracker, second, &[&others])));
        assert_eq!(labels(&tracker), ["critical io_saturation nobody"]);
    }

    #[test]
    fn only_a_critical_that_a_drain_can_cure_sets_the_node_condition() {
        let causes =
            [(Kind::TasksStuck, Critical), (MemoryThrash, Warning), (Kind::IoSaturation, Critical)];
        let sets_it = causes.map(|(kind, severity)| {
            let mut tracker = Tracker::default();
            feed(&mut tracker, 0, &[&finding(kind, severity, &[("/a", 1.0)])]);
            tracker.incidents[0].sets_node_condition(Uptime::from_secs(60))
        });
        assert_eq!(sets_it, [false, false, true]);
    }

    #[test]
    fn two_equal_leaks_are_one_incident() {
        let mut tracker = Tracker::default();
        let ties = [
            [("/a", 0.51), ("/b", 0.49)],
            [("/b", 0.52), ("/a", 0.48)],
            [("/a", 0.5), ("/b", 0.5)],
        ];
        let findings = ties.map(|shares| finding(MemoryExhaustion, Warning, &shares));
        let changes = (0..30).flat_map(|it| feed(&mut tracker, it, &[&findings[it as usize % 3]]));
        assert_eq!(changes.collect::<Vec<_>>(), [Change::Raised]);
    }

    #[test]
    fn a_live_cause_comes_before_a_held_one_which_has_no_finding() {
        let mut tracker = Tracker::default();
        feed(&mut tracker, 1, &[&finding(MemoryExhaustion, Critical, &[("/first", 1.0)])]);
        let second = finding(MemoryExhaustion, Warning, &[("/second", 1.0)]);
        assert_eq!(feed(&mut tracker, 60, &[&second]), [Change::Raised]);
        let expected = ["warning memory_exhaustion /second", "critical memory_exhaustion /first"];
        assert_eq!(labels(&tracker), expected);
        assert_eq!(tracker.incidents[1].finding, None);
        assert_eq!(feed(&mut tracker, 120, &[&second]), [Change::Cleared]);
    }

    #[test]
    fn a_critical_eases_to_a_warning_only_if_that_is_still_found() {
        for (warned_until, expected) in
            [(4, &[Change::Cleared][..]), (60, &[Change::Cleared]), (300, &[Change::Eased])]
        {
            let mut tracker = Tracker::default();
            feed(&mut tracker, 0, &[&finding(MemoryThrash, Critical, &[("/a", 1.0)])]);
            let lower = [&finding(MemoryThrash, Warning, &[("/a", 1.0)])];
            let found = |second| if second <= warned_until { &lower[..] } else { &[] };
            let changes: Vec<_> =
                (1..=300).flat_map(|it| feed(&mut tracker, it, found(it))).collect();
            assert_eq!(changes, expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn flickering_findings_give_one_warning_that_outlasts_a_scrape(gaps in prop::collection::vec(1..=60u64, 1..20)) {
            let (mut tracker, thrash) = (Tracker::default(), finding(MemoryThrash, Critical, &[("/a", 1.0)]));
            let (mut second, mut changes) = (0, Vec::new());
            for gap in gaps.into_iter().chain([61]) {
                changes.extend(feed(&mut tracker, second, &[&thrash]));
                (1..gap).for_each(|idle| changes.extend(feed(&mut tracker, second + idle, &[])));
                second += gap;
            }
            prop_assert_eq!(changes, [Change::Raised]);
            prop_assert_eq!(feed(&mut tracker, second + 60, &[]), [Change::Cleared]);
        }
    }
}
