//! When each of a URL's addresses is due a request.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use crate::remote::Backoff;

/// Alertmanager forgets its alerts when it restarts.
const REFRESH: Duration = Duration::from_secs(30);

/// An empty list shows a wrong address or token before a warning depends on them.
const REHEARSAL: Duration = Duration::from_secs(300);

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Replicas(BTreeMap<SocketAddr, Replica>);

#[derive(Default)]
struct Replica {
    /// `None` if it has not had the latest news.
    due: Option<Instant>,
    is_busy: bool,
    backoff: Backoff,
    last: Option<Result<(), String>>,
}

impl Replicas {
    pub fn update(&mut self, addresses: &[SocketAddr], is_news: bool) {
        self.0.retain(|address, _| addresses.contains(address));
        for &address in addresses {
            let replica = self.0.entry(address).or_default();
            if is_news {
                (replica.due, replica.backoff) = Default::default();
            }
        }
    }

    /// Those that answer go first, and then the one that has waited longest.
    pub fn take_due(&mut self, now: Instant) -> Option<SocketAddr> {
        let due =
            self.0.iter_mut().filter(|(_, replica)| !replica.is_busy && replica.due <= Some(now));
        let (&address, replica) =
            due.min_by_key(|(_, replica)| (matches!(replica.last, Some(Err(_))), replica.due))?;
        (replica.is_busy, replica.due) = (true, Some(now));
        Some(address)
    }

    /// The URL works if any replica does: `localhost` also names an address on which nothing
    /// may listen. `None` while that is open.
    pub fn settle(
        &mut self,
        address: SocketAddr,
        outcome: Result<()>,
        is_idle: bool,
        now: Instant,
    ) -> Option<Result<()>> {
        let replica = self.0.get_mut(&address)?;
        let pause = if outcome.is_ok() {
            replica.backoff = Backoff::default();
            if is_idle { REHEARSAL } else { REFRESH }
        } else {
            replica.backoff.fail(if is_idle { REFRESH } else { LONGEST_PAUSE })
        };
        (replica.is_busy, replica.due) = (false, replica.due.and(Some(now + pause)));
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
        let addresses @ [hung, healthy] = [1, 2].map(|port| ([127, 0, 0, 1], port).into());
        let (mut replicas, now) = (Replicas::default(), Instant::now());
        replicas.update(&addresses, false);
        assert_eq!([(); 3].map(|()| replicas.take_due(now)), [Some(hung), Some(healthy), None]);
        assert!(replicas.settle(healthy, Ok(()), true, now).unwrap().is_ok());
        assert_eq!(replicas.take_due(now + REFRESH), None);

        replicas.update(&addresses, true);
        assert_eq!([(); 2].map(|()| replicas.take_due(now)), [Some(healthy), None]);
        replicas.settle(hung, Ok(()), true, now);
        assert_eq!(replicas.take_due(now), Some(hung));

        assert!(replicas.settle(hung, Err(anyhow!("down")), false, now).unwrap().is_ok());
        assert!(replicas.settle(healthy, Err(anyhow!("down")), false, now).unwrap().is_err());
        assert_eq!(replicas.take_due(now), None);
        assert!(replicas.take_due(now + LONGEST_PAUSE).is_some());
    }
}
