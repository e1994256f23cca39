//! Warnings as alerts of Alertmanager's API v2.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    detectors::{Severity, Victim},
    incidents::{Identity, Warning},
    units::WallTime,
};

/// The alert rule has the same, so that Alertmanager takes the two for one alert.
pub const OWN_LABELS: [&str; 5] = ["alertname", "node", "kind", "severity", "culprit"];

/// An alert outlives a node that dies under it by this long.
const LIFETIME_SECONDS: u64 = 30 * 60;

pub type Pairs = BTreeMap<String, String>;

#[derive(Clone)]
struct Known {
    warning: Warning,
    cleared_at: Option<WallTime>,
}

/// Those that are raised, and those that have cleared but that a replica which missed
/// the news would still hold.
#[derive(Clone)]
pub struct Alerts {
    known: BTreeMap<Identity, Known>,
    sampled_at: WallTime,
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
        let (known, sampled_at) = Default::default();
        Self { known, sampled_at, node: node.to_owned(), given_labels, given_annotations }
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Returns whether an alert has begun or ended.
    pub fn update(&mut self, warnings: &[Warning], now: WallTime) -> bool {
        let raised = warnings.iter().filter(|warning| warning.finding.severity > Severity::Info);
        let raised: BTreeMap<_, _> = raised.map(|warning| (warning.identity(), warning)).collect();
        let firing = self.known.iter().filter(|(_, known)| known.cleared_at.is_none());
        let is_news = !firing.map(|(identity, _)| identity).eq(raised.keys());
        self.known.retain(|_, known| {
            now.0.abs_diff(known.cleared_at.get_or_insert(now).0) < LIFETIME_SECONDS
        });
        for (identity, warning) in raised {
            self.known.insert(identity, Known { warning: warning.clone(), cleared_at: None });
        }
        self.sampled_at = now;
        is_news
    }

    pub fn to_json(&self) -> Vec<u8> {
        let alerts: Vec<_> = self.known.values().map(|known| self.alert(known)).collect();
        serde_json::to_vec(&alerts).expect("all keys are strings")
    }

    fn alert<'a>(&'a self, known: &'a Known) -> Alert<'a> {
        let finding = &known.warning.finding;
        let culprit = finding.culprit.as_ref().map_or("", |culprit| &culprit.cgroup);
        let own =
            ["ForeshockWarning", &self.node, finding.kind.name(), finding.severity.name(), culprit];
        let external = self.given_labels.iter().map(|(key, value)| (&**key, &**value));
        let labels = external.chain(OWN_LABELS.into_iter().zip(own));

        let contributors = finding
            .contributors
            .iter()
            .map(|other| format!("{} ({:.0}%)", other.workload, other.share * 100.0));
        let annotations = [
            ("summary", finding.summary.clone()),
            ("description", finding.advice.clone()),
            ("owner", known.warning.culprit_spec.iter().map(ToString::to_string).collect()),
            ("contributors", contributors.collect::<Vec<_>>().join(", ")),
            ("victims", finding.victims.iter().map(victim).collect::<Vec<_>>().join(", ")),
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

fn victim(Victim { workload, stalled, wait_site, oldest_wait }: &Victim) -> String {
    match (oldest_wait, wait_site) {
        (Some(_), Some(site)) => format!("{workload} ({stalled:.0} stuck in {site})"),
        (Some(_), None) => format!("{workload} ({stalled:.0} stuck)"),
        (None, _) => format!("{workload} ({:.0}% stalled)", stalled * 100.0),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        detectors::{Contributor, Kind},
        incidents::example,
        sample::Workload,
    };

    fn alerts() -> Alerts {
        Alerts::new("n1", [("cluster".into(), "prod".into())].into(), Pairs::new())
    }

    fn sent(alerts: &Alerts) -> Vec<Value> {
        serde_json::from_slice(&alerts.to_json()).unwrap()
    }

    #[test]
    fn an_alert_tells_the_whole_story() {
        let mut warning = example(Kind::MemoryThrash, Severity::Critical, "/a");
        let workload = Arc::new(Workload::at_path("/b"));
        warning.finding.culprit = None;
        warning.finding.contributors.push(Contributor { workload: workload.clone(), share: 0.4 });
        warning.finding.victims.push(Victim {
            workload,
            stalled: 0.9,
            wait_site: None,
            oldest_wait: None,
        });
        let mut alerts = alerts();
        alerts.update(&[warning], WallTime(60));
        let expected = json!({
            "labels": {"alertname": "ForeshockWarning", "cluster": "prod", "kind": "memory_thrash", "node": "n1", "severity": "critical"},
            "annotations": {"summary": "/a did it", "contributors": "/b (40%)", "victims": "/b (90% stalled)"},
            "startsAt": "1970-01-01T00:00:00Z",
            "endsAt": "1970-01-01T00:31:00Z",
        });
        assert_eq!(sent(&alerts), [expected]);
    }

    #[test]
    fn an_alert_ends_with_its_severity_and_is_forgotten_once_it_would_have_expired() {
        let mut alerts = alerts();
        let mut step = |minute: u64, severity: Option<Severity>| {
            let warning = severity.map(|severity| example(Kind::MemoryThrash, severity, "/a"));
            let is_news = alerts.update(warning.as_slice(), WallTime(minute * 60));
            let end = |alert: &Value| alert["endsAt"].as_str().unwrap()[14..16].parse().unwrap();
            (is_news, sent(&alerts).iter().map(end).collect::<Vec<u64>>())
        };
        assert_eq!(step(0, Some(Severity::Info)), (false, vec![]));
        assert_eq!(step(1, Some(Severity::Warning)), (true, vec![31]));
        assert_eq!(step(2, Some(Severity::Warning)), (false, vec![32]));
        assert_eq!(step(3, Some(Severity::Critical)), (true, vec![3, 33]));
        assert_eq!(step(4, None), (true, vec![3, 4]));
        assert_eq!(step(33, None), (false, vec![4]));
        assert_eq!(step(34, None), (false, vec![]));
    }
}
