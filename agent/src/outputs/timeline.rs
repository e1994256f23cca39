//! What a replay found, for people and for programs.

use std::fmt;

use serde::Serialize;

use crate::{
    detectors::Severity,
    incidents::{Change, Event, Warning},
    recording::{Happening, PreviousBoot},
    sample::units::WallTime,
    views::printable,
};

/// Some ten thousand warnings. Compression lets a small file claim far more.
const HEAVIEST: usize = 32 << 20;

#[derive(Default, Serialize)]
pub struct Timeline {
    pub samples: u64,
    pub first_sample_at: Option<WallTime>,
    pub last_sample_at: Option<WallTime>,
    /// What this build makes of the samples.
    warnings: Vec<Moment>,
    /// What the live agent made of them.
    recorded_warnings: Vec<Moment>,
    breaks: Vec<Break>,
    pub skipped: Vec<Skipped>,
    /// Roughly how many bytes the lists take.
    #[serde(skip)]
    weight: usize,
}

#[derive(Clone, PartialEq, Serialize)]
struct Moment {
    /// How many samples came before. It orders moments whatever the wall clock did.
    sample: u64,
    at: WallTime,
    /// `None` for a warning that was open before the samples start.
    #[serde(serialize_with = "change_or_open")]
    change: Option<Change>,
    #[serde(flatten)]
    warning: Warning,
}

impl Moment {
    /// What reached a person, apart from its wording.
    fn pages(moments: &[Self]) -> impl Iterator<Item = impl PartialEq> {
        let loud = moments.iter().filter(|it| it.warning.finding.severity > Severity::Info);
        loud.map(|Self { sample, change, warning: Warning { finding, .. }, .. }| {
            (sample, change, finding.kind, finding.severity, &finding.culprit)
        })
    }
}

#[derive(Serialize)]
struct Break {
    sample: u64,
    /// The last sample before it.
    after: Option<WallTime>,
    cause: &'static str,
    previous_boot: Option<PreviousBoot>,
}

#[derive(Serialize)]
pub struct Skipped {
    pub file: String,
    /// `None` if the whole file was refused.
    pub bytes: Option<std::ops::Range<u64>>,
    pub reason: String,
}

fn change_name(change: Option<Change>) -> &'static str {
    match change {
        None => "open",
        Some(Change::Raised) => "raised",
        Some(Change::Escalated) => "escalated",
        Some(Change::Eased) => "eased",
        Some(Change::Cleared) => "cleared",
    }
}

fn change_or_open<S: serde::Serializer>(
    change: &Option<Change>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(change_name(*change))
}

impl Timeline {
    /// Whether it has had to leave things out.
    pub fn is_overfull(&self) -> bool {
        self.weight > HEAVIEST
    }

    pub fn note(&mut self, happening: Happening, file: &str) {
        self.weight += weight(&happening);
        if self.is_overfull() {
            return;
        }
        let (sample, after) = (self.samples, self.last_sample_at);
        let mut pause =
            |cause, previous_boot| self.breaks.push(Break { sample, after, cause, previous_boot });
        match happening {
            Happening::Sample { sample: taken, replayed, recorded, .. } => {
                let moment = |event: &Event| Moment {
                    sample,
                    at: taken.wall,
                    change: Some(event.change),
                    warning: event.warning.clone(),
                };
                self.warnings.extend(replayed.iter().map(moment));
                self.recorded_warnings.extend(recorded.iter().map(moment));
                self.samples += 1;
                self.first_sample_at.get_or_insert(taken.wall);
                self.last_sample_at = Some(taken.wall);
            }
            Happening::AlreadyOpen { at, warning } => {
                let moment = Moment { sample, at, change: None, warning: warning.clone() };
                self.recorded_warnings.push(moment.clone());
                self.warnings.push(moment);
            }
            Happening::Gap => pause("samples_missing", None),
            Happening::AgentStopped => pause("agent_stopped", None),
            Happening::AgentRestarted => pause("agent_restarted", None),
            Happening::NewBoot { unclean } => pause("node_rebooted", unclean),
            Happening::Skipped(bytes) => match self.skipped.last_mut() {
                Some(Skipped { file: same, bytes: Some(last), .. })
                    if same == file && last.end == bytes.start =>
                {
                    last.end = bytes.end
                }
                _ => self.skipped.push(Skipped {
                    file: file.to_owned(),
                    bytes: Some(bytes),
                    reason: "damaged or cut short".to_owned(),
                }),
            },
        }
    }
}

fn weight(happening: &Happening) -> usize {
    const ITEM: usize = 512;
    let of = |warning: &Warning| ITEM + minicbor::to_vec(warning).map_or(0, |bytes| bytes.len());
    match happening {
        Happening::Sample { replayed, recorded, .. } => {
            replayed.iter().chain(*recorded).map(|event| of(&event.warning)).sum()
        }
        Happening::AlreadyOpen { warning, .. } => 2 * of(warning),
        Happening::NewBoot { unclean: Some(boot) } => of(&boot.warning),
        _ => ITEM,
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let breaks = self.breaks.iter().map(|pause| (pause.sample, pause.to_string()));
        let mut lines: Vec<_> = breaks
            .chain(self.warnings.iter().map(|moment| (moment.sample, moment.to_string())))
            .collect();
        lines.sort_by_key(|(sample, _)| *sample);
        lines.iter().try_for_each(|(_, line)| writeln!(f, "{line}"))?;
        self.skipped.iter().try_for_each(|skipped| writeln!(f, "{skipped}"))?;
        match self.first_sample_at.zip(self.last_sample_at) {
            Some((first, last)) => write!(f, "{} samples from {first} to {last}", self.samples)?,
            None => write!(f, "No samples")?,
        }
        writeln!(f, "{}.", if self.warnings.is_empty() { ", and no warning" } else { "" })?;
        if !Moment::pages(&self.warnings).eq(Moment::pages(&self.recorded_warnings)) {
            writeln!(
                f,
                "The live agent's warnings differ: it was another build, or saw samples that are missing. --json lists both."
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let finding = &self.warning.finding;
        let culprit = finding
            .culprit
            .as_ref()
            .map_or("no single culprit".to_owned(), |culprit| printable(&culprit.to_string()));
        write!(
            f,
            "{}  {:9}  {:8}  {}  {culprit}",
            self.at,
            change_name(self.change),
            finding.severity,
            finding.kind
        )?;
        if !matches!(self.change, Some(Change::Eased | Change::Cleared)) {
            write!(f, "\n    {}\n    {}", printable(&finding.summary), printable(&finding.advice))?;
        }
        Ok(())
    }
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let after = self.after.map(|after| after.to_string()).unwrap_or_default();
        write!(f, "{after:20}  -- {}", self.cause.replace('_', " "))?;
        match &self.previous_boot {
            Some(boot) => {
                write!(f, "; the boot ended uncleanly under {}", boot.warning.finding.kind)
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = self.bytes.as_ref().map(|it| format!("bytes {} to {} of ", it.start, it.end));
        let (file, reason) = (printable(&self.file), printable(&self.reason));
        write!(f, "Skipped {}{file}: {reason}.", part.unwrap_or_default())
    }
}
