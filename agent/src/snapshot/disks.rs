//! Bounds the disks' series. A node can have a volume for every pod.

use crate::sample::Disk;

/// With a dozen series each, these and `other` fit the node's budget.
const NAMED: usize = 6;

#[derive(Default)]
pub struct DiskSeries {
    /// A disk keeps its name for as long as it is attached.
    named: Vec<String>,
    /// The rest, as of the last sample.
    rest: Vec<Disk>,
    other: Option<Disk>,
}

impl DiskSeries {
    pub fn fold(&mut self, disks: &[Disk]) -> Vec<Disk> {
        self.named.retain(|name| disks.iter().any(|disk| disk.name == *name));
        let before = std::mem::take(&mut self.rest);
        if let Some(other) = &mut self.other {
            other.oldest_request = None;
        }
        let mut folded = Vec::new();
        // Image mounts come first by device number, and matter least.
        let (loops, real): (Vec<_>, Vec<_>) =
            disks.iter().partition(|disk| disk.name.starts_with("loop"));
        for disk in real.into_iter().chain(loops) {
            let earlier = before.iter().find(|earlier| earlier.name == disk.name);
            if earlier.is_none() && self.named.len() < NAMED && !self.named.contains(&disk.name) {
                self.named.push(disk.name.clone());
            }
            if self.named.contains(&disk.name) {
                folded.push(disk.clone());
            } else {
                let other = self
                    .other
                    .get_or_insert_with(|| Disk { name: "other".into(), ..Disk::default() });
                add_gain(other, disk, earlier.unwrap_or(&Disk::default()));
                self.rest.push(disk.clone());
            }
        }
        folded.extend(self.other.clone());
        folded
    }
}

fn add_gain(sum: &mut Disk, now: &Disk, before: &Disk) {
    sum.busy += now.busy.saturating_sub(before.busy);
    sum.oldest_request = sum.oldest_request.max(now.oldest_request);
    if let Some(latency) = now.latency {
        let (sum, before) =
            (sum.latency.get_or_insert_default(), before.latency.unwrap_or_default());
        sum.sum += latency.sum.saturating_sub(before.sum);
        for (bucket, total) in sum.buckets.iter_mut().enumerate() {
            *total += latency.buckets[bucket].saturating_sub(before.buckets[bucket]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn other_does_not_fall_when_a_disk_is_detached() {
        let disk = |number| Disk {
            name: format!("vd{number}"),
            busy: Duration::from_secs(1),
            ..Disk::default()
        };
        let disks: Vec<_> = (0..9).map(disk).collect();
        let mut series = DiskSeries::default();
        for attached in [&disks[..], &disks[..7]] {
            let folded = series.fold(attached);
            assert_eq!(folded.len(), NAMED + 1);
            assert_eq!(folded[NAMED].busy, Duration::from_secs(3));
        }
    }
}
