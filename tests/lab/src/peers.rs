//! The peers' default rules. earlyoom and node_exporter run for real. The others are
//! worked out from readings that the guest's init takes, which never go missing.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::watch::Observed;

pub const NAMES: [&str; 6] = ["kubelet", "earlyoom", "oomd", "nohang", "Talos", "trend"];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// Capacity less the working set, as the kubelet has it.
    pub kubelet_available_mib: f64,
    /// Memory PSI `full avg10`, of the node and of the system's cgroups.
    pub psi: Option<f64>,
    pub system_psi: Option<f64>,
}

/// When each peer first fired, in seconds.
pub fn fired(observed: &Observed) -> BTreeMap<String, f64> {
    let readings = &observed.readings;
    let first = |fires: &dyn Fn(usize, &Reading) -> bool| {
        readings
            .iter()
            .enumerate()
            .find(|(index, (_, reading))| fires(*index, reading))
            .map(|(_, (at, _))| *at)
    };
    let high_for_30_s = |index: usize, _: &Reading| {
        let calm = readings[..=index].iter().rfind(|(_, reading)| reading.psi <= Some(60.0));
        readings[index].0 - calm.map_or(Duration::ZERO, |(at, _)| *at) > Duration::from_secs(30)
    };
    let times = [
        first(&|index, reading| index % 10 == 0 && reading.kubelet_available_mib < 100.0),
        observed.early_oom,
        first(&high_for_30_s),
        first(&|_, reading| reading.psi > Some(10.0)),
        first(&|index, reading| {
            reading.system_psi > Some(5.0)
                && index > 0
                && reading.system_psi > readings[index - 1].1.system_psi
        }),
        trend(&observed.exporter),
    ];
    NAMES
        .into_iter()
        .zip(times)
        .filter_map(|(name, at)| Some((name.to_owned(), at?.as_secs_f64())))
        .collect()
}

/// `predict_linear(node_memory_MemAvailable_bytes[30s], 60) < 0`, a rule scaled to the
/// lab's runways of about a minute.
fn trend(scrapes: &[(Duration, Option<f64>)]) -> Option<Duration> {
    scrapes.iter().map(|(now, _)| *now).find(|&now| {
        let recent =
            scrapes.iter().filter(|(at, _)| *at <= now && now - *at < Duration::from_secs(30));
        let points: Vec<_> = recent
            .filter_map(|(at, available)| Some((-(now - *at).as_secs_f64(), (*available)?)))
            .collect();
        let mean =
            |of: fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
        let (x, y) = (mean(|point| point.0), mean(|point| point.1));
        let slope =
            (mean(|point| point.0 * point.1) - x * y) / (mean(|point| point.0 * point.0) - x * x);
        points.len() >= 2 && y + slope * (60.0 - x) < 0.0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trend_rule_fires_a_minute_before_zero() {
        let scrapes: Vec<_> = (0..20u32)
            .map(|n| (Duration::from_secs(5) * n, Some(102.0 - 5.0 * f64::from(n))))
            .collect();
        assert_eq!(trend(&scrapes), Some(Duration::from_secs(45)));
    }
}
