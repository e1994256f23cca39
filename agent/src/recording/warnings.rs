//! Warnings as recordings hold them: in the words that the live agent used.
//!
//! These types are part of the lasting format. A tag is never reused, and a new field is optional.

use std::{sync::Arc, time::Duration};

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::{
    detectors::Severity,
    incidents::Change,
    kinds::Kind,
    sample::{Spec, Workload, units::WallTime},
    snapshot::{Contributor, Event, PreviousBoot, Victim, Warning},
    wording::Text,
};

/// The position of each is its tag.
const SEVERITIES: [Severity; 3] = [Severity::Info, Severity::Warning, Severity::Critical];
const CHANGES: [Change; 4] = [Change::Raised, Change::Escalated, Change::Eased, Change::Cleared];

/// An enum that is stored as a number. A number from a later release is an unknown variant, for
/// which a list leaves out the whole item.
#[derive(Clone, Copy)]
struct Tagged<T>(T);

trait Tag: Copy {
    fn tag(self) -> u32;
    fn from_tag(tag: u32) -> Option<Self>;
}

impl Tag for Kind {
    fn tag(self) -> u32 {
        self.row().tag
    }

    fn from_tag(tag: u32) -> Option<Self> {
        Self::from_tag(tag)
    }
}

macro_rules! tag_by_position {
    ($($type:ty: $all:ident),*) => {$(
        impl Tag for $type {
            fn tag(self) -> u32 {
                $all.iter().position(|it| *it == self).expect("every variant is listed") as u32
            }

            fn from_tag(tag: u32) -> Option<Self> {
                $all.get(tag as usize).copied()
            }
        }
    )*};
}
tag_by_position!(Severity: SEVERITIES, Change: CHANGES);

impl<C, T: Tag> Encode<C> for Tagged<T> {
    fn encode<W: encode::Write>(
        &self,
        out: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        out.u32(self.0.tag())?.ok()
    }
}

impl<C, T: Tag> Decode<'_, C> for Tagged<T> {
    fn decode(input: &mut Decoder, _: &mut C) -> Result<Self, decode::Error> {
        let tag = input.u32()?;
        T::from_tag(tag).map(Self).ok_or_else(|| decode::Error::unknown_variant(tag.into()))
    }
}

#[derive(Encode, Decode)]
#[cbor(map)]
pub struct StoredWarning {
    #[n(0)]
    said: Said,
    #[n(1)]
    since: WallTime,
    #[n(2)]
    culprit_spec: Option<Box<Spec>>,
    #[n(3)]
    has_stopped: Option<bool>,
}

#[derive(Encode, Decode)]
#[cbor(map)]
struct Said {
    #[n(0)]
    kind: Tagged<Kind>,
    #[n(1)]
    severity: Tagged<Severity>,
    #[n(2)]
    time_to_stall: Option<Duration>,
    #[cbor(n(3), with = "crate::sample::cbor::optional_arc")]
    culprit: Option<Arc<Workload>>,
    #[cbor(n(4), decode_with = "crate::sample::cbor::few")]
    contributors: Vec<StoredContributor>,
    #[cbor(n(5), decode_with = "crate::sample::cbor::few")]
    victims: Vec<StoredVictim>,
    #[n(6)]
    summary: String,
    #[n(7)]
    advice: String,
}

#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredContributor {
    #[cbor(n(0), with = "crate::sample::cbor::arc")]
    workload: Arc<Workload>,
    #[n(1)]
    share: f64,
}

#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredVictim {
    #[cbor(n(0), with = "crate::sample::cbor::arc")]
    workload: Arc<Workload>,
    #[n(1)]
    stalled: f64,
    #[n(2)]
    wait_site: Option<String>,
    #[n(3)]
    oldest_wait: Option<Duration>,
    #[n(4)]
    daemon: Option<String>,
}

#[derive(Encode, Decode)]
#[cbor(map)]
pub struct StoredEvent {
    #[n(0)]
    change: Tagged<Change>,
    #[n(1)]
    warning: StoredWarning,
}

#[derive(Encode, Decode)]
#[cbor(map)]
pub struct StoredBoot {
    #[n(0)]
    ended_at: WallTime,
    #[n(1)]
    warning: StoredWarning,
}

impl StoredWarning {
    pub fn kind(&self) -> Kind {
        self.said.kind.0
    }
}

impl From<Warning> for StoredWarning {
    fn from(warning: Warning) -> Self {
        let raw = |text: Text| text.raw().to_owned();
        let victim = |it: Victim| StoredVictim {
            workload: it.workload,
            stalled: it.stalled,
            wait_site: it.wait_site.map(raw),
            oldest_wait: it.oldest_wait_seconds.map(Duration::from_secs),
            daemon: it.daemon.map(raw),
        };
        let contributor = |Contributor { workload, share }| StoredContributor { workload, share };
        let said = Said {
            kind: Tagged(warning.kind.known().expect("only this build's warnings are recorded")),
            severity: Tagged(warning.severity),
            time_to_stall: warning.time_to_stall(),
            culprit: warning.culprit,
            contributors: warning.contributors.into_iter().map(contributor).collect(),
            victims: warning.victims.into_iter().map(victim).collect(),
            summary: raw(warning.summary),
            advice: raw(warning.advice),
        };
        let has_stopped = warning.has_stopped.then_some(true);
        Self { said, since: warning.since, culprit_spec: warning.culprit_spec, has_stopped }
    }
}

impl From<StoredWarning> for Warning {
    fn from(StoredWarning { said, since, culprit_spec, has_stopped }: StoredWarning) -> Self {
        let victim = |it: StoredVictim| Victim {
            workload: it.workload,
            stalled: it.stalled,
            wait_site: it.wait_site.map(Text::from),
            oldest_wait_seconds: it.oldest_wait.map(|wait| wait.as_secs()),
            daemon: it.daemon.map(Text::from),
        };
        let contributor = |StoredContributor { workload, share }| Contributor { workload, share };
        Self {
            kind: said.kind.0.into(),
            severity: said.severity.0,
            seconds_to_stall: said.time_to_stall.map(|time| time.as_secs()),
            culprit: said.culprit,
            contributors: said.contributors.into_iter().map(contributor).collect(),
            victims: said.victims.into_iter().map(victim).collect(),
            summary: said.summary.into(),
            advice: said.advice.into(),
            since,
            has_stopped: has_stopped.unwrap_or(false),
            culprit_spec,
        }
    }
}

impl From<Event> for StoredEvent {
    fn from(Event { change, warning }: Event) -> Self {
        Self { change: Tagged(change), warning: warning.into() }
    }
}

impl From<StoredEvent> for Event {
    fn from(StoredEvent { change, warning }: StoredEvent) -> Self {
        Self { change: change.0, warning: warning.into() }
    }
}

impl From<PreviousBoot> for StoredBoot {
    fn from(PreviousBoot { ended_at, warning }: PreviousBoot) -> Self {
        Self { ended_at, warning: warning.into() }
    }
}

impl From<StoredBoot> for PreviousBoot {
    fn from(StoredBoot { ended_at, warning }: StoredBoot) -> Self {
        Self { ended_at, warning: warning.into() }
    }
}
