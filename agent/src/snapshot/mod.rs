//! What is shown, as one set of types that the agent writes and its clients read.

mod disks;
mod exported;
mod growth;
mod headroom;
pub mod ledger;
mod marks;
mod snapshots;
pub mod status;
mod timeline;
mod warning;
mod workloads;

pub use exported::Row;
pub use headroom::Headroom;
pub use marks::{Gap, Mark, MarkKind};
pub use snapshots::{RecorderState, STALE, Snapshot, Snapshots};
pub use status::Status;
pub use timeline::{CAUSES, Point, Size, Timeline};
pub use warning::{Contributor, Event, Identity, KindName, PreviousBoot, Victim, Warning};
pub use workloads::Activity;
