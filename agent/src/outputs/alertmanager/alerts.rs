//! Warnings as alerts of Alertmanager's API v2.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    sample::units::WallTime,
    snapshot::{Identity, PreviousBoot, Victim, Warning},
    wording::{kubernetes, percent},
};

/// The alert rule has the same, so that Alertmanager takes the two for one alert.
pub const OWN_LABELS: [&str; 5] = ["alertname", "node", "kind", "severity", "culprit"];

/// An alert outlives a node that dies under it by this long.
const LIFETIME_SECONDS: u64 = 30 * 60;

/// Prometheus sees a clearing up to a scrape and an evaluation later, and until then its
/// rule would raise a resolved alert again.
const RESOLUTION_DELAY_SECONDS: u64 = 45;

/// Until Prometheus has seen a warning come back, it repeats the last one's resolution.
const YOUNG_SECONDS: u64 = 90;

pub type Pairs = BTreeMap<String, String>;

/// It rises whenever an alert begins or is resolved.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Revision(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    Idle,
    Firing,
    JustRaised,
}

pub struct Batch {
    pub json: Vec<u8>,
    pub revision: Revision,
    pub urgency: Urgency,
}

#[derive(Clone)]
struct Known {
    warning: Warning,
    cleared_at: Option<WallTime>,
    resolved_in: Option<Revision>,
}

/// Those that are raised, and those that have cleared but that a replica which missed
/// the news would still hold.
#[derive(Clone, Default)]
pub struct Alerts {
    known: BTreeMap<Identity, Known>,
    pub revision: Revision,
    sampled_at: WallTime,
    knows_previous_boot: bool,
    node: String,
    given_labels: Pairs,
    given_annotations: Pairs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Alert<'a> {
    labels: BTreeMap<&'a str, &'a str>,
    annotations: BTreeMap<&'a str, String>,
    starts_at: WallTime,
    ends_at: WallTime,
}

impl Alerts {
    pub fn new(node: &str, given_labels: Pairs, given_annotations: Pairs) -> Self {
        Self { node: node.to_owned(), given_labels, given_annotations, ..Self::default() }
    }

    pub fn update(
        &mut self,
        warnings: &[Warning],
        previous_boot: Option<&PreviousBoot>,
        now: WallTime,
    ) {
        let age = |at: WallTime| now.0.abs_diff(at.0);
        let open = |warning: &Warning| Known {
            warning: warning.clone(),
            cleared_at: None,
            resolved_in: None,
        };
        // The node is back. Left to expire, that alert would swallow the page for a second freeze.
        if let Some(PreviousBoot { warning, ended_at }) = previous_boot
            && !std::mem::replace(&mut self.knows_previous_boot, true)
            && age(*ended_at) < LIFETIME_SECONDS
        {
            self.known
                .entry(warning.identity())
                .or_insert(Known { cleared_at: Some(now), ..open(warning) });
        }

        let raised = warnings.iter().filter(|warning| warning.is_alarm());
        let mut raised: BTreeMap<_, _> =
            raised.map(|warning| (warning.identity(), open(warning))).collect();
        let is_firing =
            |identity| self.known.get(identity).is_some_and(|known| known.cleared_at.is_none());
        if !raised.keys().all(is_firing) {
            self.revision.0 += 1;
        }
        self.known.retain(|identity, known| {
            let cleared_for = age(*known.cleared_at.get_or_insert(now));
            if cleared_for >= RESOLUTION_DELAY_SECONDS && known.resolved_in.is_none() {
                self.revision.0 += 1;
                known.resolved_in = Some(self.revision);
            }
            cleared_for < LIFETIME_SECONDS && !raised.contains_key(identity)
        });
        self.known.append(&mut raised);
        self.sampled_at = now;
    }

    /// For a replica that has taken the revision `taken`. It gets no resolution twice, since
    /// that would restart its group's timer and so delay the next page.
    pub fn batch(&self, taken: Revision) -> Batch {
        let known = self.known.values();
        let due =
            known.filter(|known| known.cleared_at.is_none() || known.resolved_in > Some(taken));
        let alerts: Vec<_> = due.map(|known| self.alert(known)).collect();
        let is_young = |alert: &Alert| {
            alert.ends_at > self.sampled_at
                && self.sampled_at.0.abs_diff(alert.starts_at.0) < YOUNG_SECONDS
        };
        let urgency = match &alerts[..] {
            [] => Urgency::Idle,
            alerts if alerts.iter().any(is_young) => Urgency::JustRaised,
            _ => Urgency::Firing,
        };
        let json = serde_json::to_vec(&alerts).expect("all keys are strings");
        Batch { json, revision: self.revision, urgency }
    }

    fn alert<'a>(&'a self, known: &'a Known) -> Alert<'a> {
        let warning = &known.warning;
        let culprit = warning.culprit_label().unwrap_or_default();
        let own =
            ["ForeshockWarning", &self.node, warning.kind.name(), warning.severity.name(), culprit];
        let external = self.given_labels.iter().map(|(key, value)| (&**key, &**value));
        let labels = external.chain(OWN_LABELS.into_iter().zip(own));

        let contributors = warning
            .contributors
            .iter()
            .map(|other| format!("{} ({})", other.workload, percent(other.share)));
        let annotations = [
            ("summary", warning.summary.raw().to_owned()),
            ("description", warning.advice.raw().to_owned()),
            (
                "owner",
                warning
                    .culprit_spec
                    .iter()
                    .map(|it| kubernetes::spec(it).raw().to_owned())
                    .collect(),
            ),
            ("contributors", contributors.collect::<Vec<_>>().join(", ")),
            ("victims", warning.victims.iter().map(victim).collect::<Vec<_>>().join(", ")),
        ];
        let given = self.given_annotations.iter().map(|(key, text)| (&**key, text.clone()));
        let ends_at = known.cleared_at.unwrap_or(WallTime(self.sampled_at.0 + LIFETIME_SECONDS));
        Alert {
            labels: labels.filter(|(_, value)| !value.is_empty()).collect(),
            annotations: given.chain(annotations).filter(|(_, text)| !text.is_empty()).collect(),
            // The clock can step back, and Alertmanager refuses an end before the start.
            starts_at: known.warning.since.min(ends_at),
            ends_at,
        }
    }
}

fn victim(Victim { workload, stalled, wait_site, oldest_wait_seconds, .. }: &Victim) -> String {
    match (oldest_wait_seconds, wait_site) {
        (Some(_), Some(site)) => format!("{workload} ({stalled:.0} stuck in {site})"),
        (Some(_), None) => format!("{workload} ({stalled:.0} stuck)"),
        (None, _) => format!("{workload} ({} stalled)", percent(*stalled)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::{detectors::Severity, kinds::Kind, sample::Workload, snapshot::Contributor};

    fn alerts() -> Alerts {
        Alerts::new("n1", [("cluster".into(), "prod".into())].into(), Pairs::new())
    }

    fn sent(alerts: &Alerts, taken: Revision) -> Vec<Value> {
        serde_json::from_slice(&alerts.batch(taken).json).unwrap()
    }

    /// The minute in which each alert ends.
    fn ends(alerts: &Alerts, taken: Revision) -> Vec<u64> {
        let end = |alert: &Value| alert["endsAt"].as_str().unwrap()[14..16].parse().unwrap();
        sent(alerts, taken).iter().map(end).collect()
    }

    #[test]
    fn an_alert_tells_the_whole_story() {
        let mut warning = Warning::example(Kind::MemoryThrash, Severity::Critical, "/a");
        let workload = Arc::new(Workload::at_path("/b"));
        warning.culprit = None;
        warning.contributors.push(Contributor { workload: workload.clone(), share: 0.4 });
        warning.victims.push(Victim { workload, stalled: 0.9, ..Victim::default() });
        let mut alerts = alerts();
        alerts.update(&[warning], None, WallTime(60));
        let expected = json!({
            "labels": {"alertname": "ForeshockWarning", "cluster": "prod", "kind": "memory_thrash", "node": "n1", "severity": "critical"},
            "annotations": {"summary": "/a did it", "contributors": "/b (40%)", "victims": "/b (90% stalled)"},
            "startsAt": "1970-01-01T00:00:00Z",
            "endsAt": "1970-01-01T00:31:00Z",
        });
        assert_eq!(sent(&alerts, Revision(0)), [expected]);
    }

    #[test]
    fn an_alert_is_resolved_once_a_little_after_its_severity_ends() {
        let mut alerts = alerts();
        let mut step = |minute: u64, severity: Option<Severity>| {
            let warning =
                severity.map(|severity| Warning::example(Kind::MemoryThrash, severity, "/a"));
            let taken = alerts.revision;
            alerts.update(warning.as_slice(), None, WallTime(minute * 60));
            (alerts.revision > taken, alerts.batch(taken).urgency, ends(&alerts, taken))
        };
        use Urgency::*;
        assert_eq!(step(0, Some(Severity::Info)), (false, Idle, vec![]));
        assert_eq!(step(1, Some(Severity::Warning)), (true, JustRaised, vec![31]));
        assert_eq!(step(2, Some(Severity::Warning)), (false, Firing, vec![32]));
        assert_eq!(step(3, Some(Severity::Critical)), (true, Firing, vec![33]));
        assert_eq!(step(4, Some(Severity::Critical)), (true, Firing, vec![3, 34]));
        assert_eq!(step(5, None), (false, Idle, vec![]));
        assert_eq!(step(6, None), (true, Firing, vec![5]));
        assert_eq!(step(33, None), (false, Idle, vec![]));
        assert_eq!(ends(&alerts, Revision(0)), [5], "for a replica that was away, unless expired");
    }

    #[test]
    fn the_alert_under_which_the_node_died_is_resolved_when_it_is_back() {
        let warning = Warning::example(Kind::MemoryThrash, Severity::Critical, "/a");
        let (boot, mut alerts) = (PreviousBoot { warning, ended_at: WallTime(60) }, alerts());
        for (minute, expected) in [(5, vec![]), (6, vec![5]), (7, vec![])] {
            let taken = alerts.revision;
            alerts.update(&[], Some(&boot), WallTime(minute * 60));
            assert_eq!(ends(&alerts, taken), expected);
        }
    }
}
