//! When each of a URL's addresses is due a request.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use super::alerts::{Batch, Revision, Urgency};
use crate::runtime::remote::Backoff;

/// Alertmanager forgets its alerts when it restarts.
const REFRESH: Duration = Duration::from_secs(30);
const QUICK_REFRESH: Duration = Duration::from_secs(5);

/// An empty list shows a wrong address or token before a warning depends on them.
const REHEARSAL: Duration = Duration::from_secs(300);

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Replicas(BTreeMap<SocketAddr, Replica>);

#[derive(Default)]
struct Replica {
    due: Option<Instant>,
    offered: Revision,
    taken: Revision,
    is_busy: bool,
    backoff: Backoff,
    last: Option<Result<(), String>>,
}

impl Replicas {
    /// Those that answer go first, and then the one that has waited longest. Also returns
    /// the revision that it has.
    pub fn take_due(
        &mut self,
        addresses: &[SocketAddr],
        latest: Revision,
        now: Instant,
    ) -> Option<(SocketAddr, Revision)> {
        self.0.retain(|address, _| addresses.contains(address));
        for &address in addresses {
            self.0.entry(address).or_default();
        }
        let due = self.0.iter_mut().filter(|(_, replica)| {
            !replica.is_busy && (replica.offered < latest || replica.due <= Some(now))
        });
        let (&address, replica) =
            due.min_by_key(|(_, replica)| (matches!(replica.last, Some(Err(_))), replica.due))?;
        if replica.offered < latest {
            replica.backoff = Backoff::default();
        }
        (replica.is_busy, replica.offered) = (true, latest);
        Some((address, replica.taken))
    }

    /// The URL works if any replica does: `localhost` also names an address on which nothing
    /// may listen. `None` while that is open.
    pub fn settle(
        &mut self,
        address: SocketAddr,
        batch: &Batch,
        outcome: Result<()>,
        now: Instant,
    ) -> Option<Result<()>> {
        let replica = self.0.get_mut(&address)?;
        if outcome.is_ok() {
            (replica.backoff, replica.taken) = (Backoff::default(), batch.revision);
        }
        let pause = match (&outcome, batch.urgency) {
            (Ok(()), Urgency::Idle) => REHEARSAL,
            (Ok(()), Urgency::Firing) => REFRESH,
            (Ok(()), Urgency::JustRaised) => QUICK_REFRESH,
            (Err(_), Urgency::Idle) => replica.backoff.fail(REFRESH),
            (Err(_), _) => replica.backoff.fail(LONGEST_PAUSE),
        };
        (replica.is_busy, replica.due) = (false, Some(now + pause));
        replica.last = Some(outcome.map_err(|error| format!("{error:#}")));

        if self.0.values().any(|replica| replica.last == Some(Ok(()))) {
            return Some(Ok(()));
        }
        let problems = self.0.values().map(|replica| replica.last.clone()?.err());
        Some(Err(anyhow!(problems.collect::<Option<Vec<_>>>()?.join(", "))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_reaches_one_replica_while_another_hangs_and_that_one_afterwards() {
        let all @ [hung, healthy] = [1, 2].map(|port| ([127, 0, 0, 1], port).into());
        let (mut replicas, now) = (Replicas::default(), Instant::now());
        let (old, new) = (Revision(1), Revision(2));
        let batch = |revision, urgency| Batch { json: Vec::new(), revision, urgency };
        let taken = [(); 3].map(|()| Some(replicas.take_due(&all, old, now)?.0));
        assert_eq!(taken, [Some(hung), Some(healthy), None]);
        assert!(replicas.settle(healthy, &batch(old, Urgency::Idle), Ok(()), now).unwrap().is_ok());
        assert_eq!(replicas.take_due(&all, old, now + REFRESH), None);

        assert_eq!(
            [(); 2].map(|()| replicas.take_due(&all, new, now)),
            [Some((healthy, old)), None]
        );
        replicas.settle(hung, &batch(old, Urgency::Idle), Ok(()), now);
        assert_eq!(replicas.take_due(&all, new, now), Some((hung, old)));

        let mut fail = |address| {
            replicas.settle(address, &batch(new, Urgency::Firing), Err(anyhow!("down")), now)
        };
        assert!(fail(hung).unwrap().is_ok() && fail(healthy).unwrap().is_err());
        assert_eq!(replicas.take_due(&all, new, now), None);
        assert_eq!(replicas.take_due(&all, new, now + LONGEST_PAUSE).unwrap().1, old);
    }
}
