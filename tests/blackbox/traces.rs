//! The detectors on a recording of each lab scenario. To renew one, copy it from
//! `target/lab` after `cargo xtask lab SCENARIO`.

use std::collections::BTreeSet;

use foreshock_lab::catalogue::{self, Expect, Pace};

use crate::recording::{replay, trace};

#[test]
fn each_scenario_gives_its_one_warning_or_none() {
    for (name, _) in catalogue::ALL {
        let replay = replay(trace(&format!("{name}.foreshock")));
        assert!(replay["samples"].as_u64() > Some(50), "{name}");
        let all = replay["warnings"].as_array().unwrap().iter();
        let loud: Vec<_> = all.filter(|warning| warning["severity"] != "info").collect();
        let Expect::Loud { pace, kind, culprit } = catalogue::find(name, 0).unwrap().expect else {
            assert!(loud.is_empty(), "{name}: {loud:#?}");
            continue;
        };

        let alerts = loud
            .iter()
            .map(|warning| (warning["kind"].as_str(), warning["culprit"]["cgroup"].as_str()));
        let culprit = culprit.map(|home| home.label());
        assert_eq!(
            alerts.collect::<BTreeSet<_>>(),
            [(Some(kind), culprit.as_deref())].into(),
            "{name}"
        );
        let rises = loud
            .iter()
            .filter(|warning| warning["change"] == "raised" || warning["change"] == "escalated");
        let severities: Vec<_> =
            rises.map(|warning| warning["severity"].as_str().unwrap()).collect();
        let is_right = match pace {
            Pace::Gradual => severities == ["warning", "critical"],
            Pace::Sudden(_) => matches!(severities[..], ["critical"] | ["warning", "critical"]),
            Pace::Hung => severities == ["warning"],
        };
        assert!(is_right, "{name}: {severities:?}");
    }
}
