//! What blocks hold. Each is a sequence of CBOR items: an [`Origin`], then either
//! one checkpoint or any number of [`Entry`] items.

use std::borrow::Cow;

use minicbor::{Decode, Encode};

use super::{changes::Changes, warnings::StoredEvent};
use crate::sample::{Sample, units::Uptime};

/// Where a block stands in the life of the node.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Origin {
    /// The kernel's id of this boot.
    #[n(0)]
    pub boot: Option<String>,
    /// When the agent started.
    #[n(1)]
    pub run: Uptime,
    /// How many samples that agent had taken before the block.
    #[n(2)]
    pub sequence: u64,
}

#[derive(Default, Encode, Decode)]
#[cbor(map)]
pub struct Entry<'a> {
    /// An entry without one marks the agent's clean stop.
    #[n(0)]
    pub sample: Option<Cow<'a, Sample>>,
    /// Its cgroups, against those of the block's entry before.
    #[n(1)]
    pub cgroups: Changes,
    /// How the live agent's warnings changed.
    #[cbor(n(2), decode_with = "crate::sample::cbor::few")]
    pub events: Vec<StoredEvent>,
}

pub fn append(bytes: &mut Vec<u8>, item: impl Encode<()>) {
    minicbor::encode(item, bytes).expect("writing to memory does not fail");
}
