//! The sources of a sample, and whether each works.

use std::fmt;

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
use strum::{Display, EnumString, IntoStaticStr};

/// Its name in snake case is the `source` of metrics, of `/status` and of `doctor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Memory,
    Paging,
    Psi,
    Tasks,
    Disks,
    Cgroups,
    CgroupStats,
    Names,
    Ebpf,
    Threads,
    Daemons,
    Alertmanager,
    Kubernetes,
    KubernetesWrites,
    Recorder,
    /// Only `doctor` reports this and the next. Both depend on privileges alone.
    WaitSites,
    LockedMemory,
}

impl Source {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceState {
    pub name: Source,
    /// `None` while the source works in full.
    pub problem: Option<Problem>,
}

impl SourceState {
    /// Whether the source works, if perhaps not for every cgroup.
    pub fn is_up(&self) -> bool {
        self.problem.as_ref().is_none_or(|problem| problem.is_partial)
    }
}

/// What is wrong with a source. It is shown as `cause; fix: error`.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// What is lost, and why. Read from a recording, this is the whole sentence.
    pub cause: String,
    pub fix: Option<String>,
    /// What the operating system said.
    pub error: Option<String>,
    /// It concerns only some cgroups, and the source still counts as up.
    pub is_partial: bool,
}

impl Problem {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: None, error: None, is_partial: false }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn with_error(self, error: impl fmt::Display) -> Self {
        Self { error: Some(format!("{error:#}")), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.fix.iter().try_for_each(|fix| write!(f, "; {fix}"))?;
        self.error.iter().try_for_each(|error| write!(f, ": {error}"))
    }
}

impl std::error::Error for Problem {}

/// An error that was made from a `Problem` keeps its parts. Any other becomes the cause.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::new(format!("{error:#}")))
    }
}

/// A `SourceState` in a recording.
#[derive(Encode, Decode)]
#[cbor(map)]
struct Stored {
    #[n(0)]
    name: String,
    #[n(1)]
    problem: Option<String>,
    #[n(2)]
    is_partial: Option<bool>,
}

impl<C> Encode<C> for SourceState {
    fn encode<W: encode::Write>(
        &self,
        out: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        let problem = self.problem.as_ref();
        let stored = Stored {
            name: self.name.to_string(),
            problem: problem.map(Problem::to_string),
            is_partial: problem.and_then(|problem| problem.is_partial.then_some(true)),
        };
        stored.encode(out, context)
    }
}

impl<C> Decode<'_, C> for SourceState {
    fn decode(input: &mut Decoder, context: &mut C) -> Result<Self, decode::Error> {
        let Stored { name, problem, is_partial } = Stored::decode(input, context)?;
        let is_partial = is_partial.unwrap_or_default();
        Ok(Self {
            // Lists skip an item with this error, so a later release may add sources.
            name: name.parse().map_err(|_| decode::Error::unknown_variant(0))?,
            problem: problem.map(|cause| Problem { is_partial, ..Problem::new(cause) }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::cbor;

    #[test]
    fn a_recording_keeps_the_sentence_and_skips_a_source_of_a_later_release() {
        let problem = Problem::new("no PSI").with_fix("boot with psi=1").with_error("not found");
        let later = Stored { name: "later".into(), problem: None, is_partial: None };
        let known = SourceState { name: Source::Psi, problem: Some(problem) };
        let bytes = minicbor::to_vec((later, known)).unwrap();
        let read: Vec<SourceState> = cbor::few(&mut Decoder::new(&bytes), &mut ()).unwrap();
        let problem = Some(Problem::new("no PSI; boot with psi=1: not found"));
        assert_eq!(read, [SourceState { name: Source::Psi, problem }]);
    }
}
