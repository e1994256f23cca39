//! The detectors on a recording of each lab scenario. To renew one, copy it from `target/lab`
//! after `cargo xtask lab SCENARIO`, and set its line in `tests/traces/deadlines.txt`.

use std::collections::BTreeSet;

use foreshock_lab::{
    catalogue,
    scenario::{Expect, Pace},
};
use serde_json::Value;

use crate::recording::{replay, trace};

/// The changes of the warnings above `info`.
fn alarms(name: &str) -> Vec<Value> {
    let replay = replay(trace(&format!("{name}.foreshock")));
    assert!(replay["samples"].as_u64() > Some(50), "{name}");
    assert_eq!(replay["skipped"], Value::Array(Vec::new()), "{name}");
    let all = replay["warnings"].as_array().unwrap().iter();
    all.filter(|warning| warning["severity"] != "info").cloned().collect()
}

/// The last samples at which a trace may reach `warning` and `critical`.
fn deadlines(name: &str) -> Vec<u64> {
    let table = std::fs::read_to_string(trace("deadlines.txt")).unwrap();
    let line = table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    let line = line.unwrap_or_else(|| panic!("{name} has no deadlines"));
    line.split_whitespace().map(|sample| sample.parse().unwrap()).collect()
}

#[test]
fn each_scenario_gives_its_one_warning_in_time_or_none() {
    for (name, ..) in catalogue::ALL {
        let alarms = alarms(name);
        let Expect::Loud { pace, kind, culprit, .. } = catalogue::find(name, 0).unwrap().expect
        else {
            assert!(alarms.is_empty(), "{name}: {alarms:#?}");
            continue;
        };

        let alerts =
            alarms.iter().map(|it| (it["kind"].as_str(), it["culprit"]["cgroup"].as_str()));
        let culprit = culprit.map(|culprit| culprit.label());
        assert_eq!(
            alerts.collect::<BTreeSet<_>>(),
            [(Some(kind), culprit.as_deref())].into(),
            "{name}"
        );

        // An easing to `warning` would reach people as a new alert too.
        let news = alarms.iter().filter(|warning| warning["change"] != "cleared");
        let severities: Vec<_> = news.map(|it| it["severity"].as_str().unwrap()).collect();
        let is_right = match pace {
            Pace::Gradual => severities == ["warning", "critical"],
            Pace::Sudden(_) => matches!(severities[..], ["critical"] | ["warning", "critical"]),
            Pace::Hung => severities == ["warning"],
        };
        assert!(is_right, "{name}: {severities:?}");

        let critical = alarms.iter().find(|warning| warning["severity"] == "critical");
        let reached: Vec<_> = alarms
            .first()
            .into_iter()
            .chain(critical)
            .map(|it| it["sample"].as_u64().unwrap())
            .collect();
        let deadlines = deadlines(name);
        let is_in_time = reached.iter().zip(&deadlines).all(|(reached, due)| reached <= due);
        assert!(
            is_in_time && reached.len() == deadlines.len(),
            "{name}: {reached:?}, due {deadlines:?}"
        );
    }
}
