//! Sentences about what Kubernetes has promised and done on the node.

use super::printable::Text;
use crate::sample::{Cordon, Rejection, ResourceTotals, Spec, units::Bytes};

/// Whether the node could take more pods, and why. Amounts are in their resource's own unit.
pub enum Room<'a> {
    /// The pods' real use cannot be measured.
    Unknown,
    /// The memory would fall this short if every pod used its request.
    Overpromised(Bytes),
    NoPodSlots(&'a ResourceTotals),
    /// Requests take all of this resource.
    Requested(&'a ResourceTotals),
    /// The scheduler sees more free memory than there is.
    ReallyFull {
        free: Bytes,
        promised: Bytes,
    },
    Free {
        memory: Bytes,
        cores: f64,
    },
}

/// `short_at_limits` is how short the memory would fall if every pod used its limit.
pub fn ledger(room: &Room, short_at_limits: Option<Bytes>, unlimited_pods: usize) -> Text {
    let full = |cause: String| format!("The node is full: {cause}.");
    let verdict = match room {
        Room::Unknown => "Without the pods' real use, there is no verdict.".to_owned(),
        Room::Overpromised(short) => format!(
            "The node would not survive its pods using their memory requests: {short} short."
        ),
        Room::NoPodSlots(pods) => {
            full(format!("it has all the {} pods that it allows", pods.allocatable))
        }
        Room::Requested(totals) => {
            let (taken, all) =
                (amount(totals, totals.requests), amount(totals, totals.allocatable));
            let used = totals.used.map(|used| format!(", and {} is in use", amount(totals, used)));
            let (resource, used) = (&totals.resource, used.unwrap_or_default());
            full(format!("{resource} requests take {taken} of {all}{used}"))
        }
        Room::ReallyFull { free, promised } => full(format!(
            "only {free} of memory is really free, though the scheduler sees {promised}"
        )),
        Room::Free { memory, cores } => format!(
            "The node could take more: requests for {memory} of memory and {} CPU.",
            thousandths(*cores)
        ),
    };
    let limits = short_at_limits.map(|short| {
        format!("It would not survive its pods using their memory limits: {short} short.")
    });
    let unlimited =
        (unlimited_pods > 0).then(|| format!("Pods without a memory limit: {unlimited_pods}."));
    [Some(verdict), limits, unlimited].into_iter().flatten().collect::<Vec<_>>().join(" ").into()
}

/// A value of the resource that `totals` is about.
pub fn amount(totals: &ResourceTotals, value: f64) -> String {
    let name = &*totals.resource;
    match matches!(name, ResourceTotals::MEMORY | "ephemeral-storage")
        || name.starts_with("hugepages-")
    {
        true => Bytes(value as u64).to_string(),
        false => thousandths(value).to_string(),
    }
}

fn thousandths(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

pub fn cordon(Cordon { manager, since }: &Cordon) -> Text {
    let by = manager.as_ref().map(|manager| format!(" by {manager}")).unwrap_or_default();
    let at = since.map(|since| format!(" at {}", since.readable())).unwrap_or_default();
    format!("The node was cordoned{by}{at}.").into()
}

pub fn rejection(Rejection { reason, owner, recent, remaining }: &Rejection) -> Text {
    let of = owner.as_ref().map(|owner| format!(" of {owner}")).unwrap_or_default();
    format!(
        "The kubelet rejected pods{of} ({reason}): {recent} in the last ten minutes, {remaining} not yet deleted."
    )
    .into()
}

pub fn spec(spec: &Spec) -> Text {
    fn shown(value: Option<impl ToString>) -> String {
        value.map_or_else(|| "none".to_owned(), |value| value.to_string())
    }
    format!(
        "Owner: {}. Memory: request {}, limit {}. CPU: request {}, limit {}.",
        shown(spec.owner.as_ref()),
        shown(spec.memory_request_bytes),
        shown(spec.memory_limit_bytes),
        shown(spec.cpu_request_cores),
        shown(spec.cpu_limit_cores),
    )
    .into()
}
