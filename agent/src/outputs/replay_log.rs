//! What a replay found, for people and for programs.

use std::fmt;

use serde::Serialize;

use crate::{
    incidents::Change,
    recording::Break,
    replay::Step,
    sample::units::WallTime,
    snapshot::{Event, PreviousBoot, Warning},
    wording::printable,
};

/// Some ten thousand warnings. Compression lets a small file claim far more.
const MOST_BYTES: usize = 32 << 20;

#[derive(Default, Serialize)]
pub struct ReplayLog {
    pub samples: u64,
    pub first_sample_at: Option<WallTime>,
    pub last_sample_at: Option<WallTime>,
    /// What this build makes of the samples.
    warnings: Vec<WarningEntry>,
    /// What the live agent made of them.
    recorded_warnings: Vec<WarningEntry>,
    breaks: Vec<BreakEntry>,
    pub skipped: Vec<Skipped>,
    /// Roughly how many bytes the lists take.
    #[serde(skip)]
    size_bytes: usize,
}

#[derive(Clone, PartialEq, Serialize)]
struct WarningEntry {
    /// How many samples came before. It orders entries whatever the wall clock did.
    sample: u64,
    at: WallTime,
    /// `None` for a warning that was open before the samples start.
    #[serde(serialize_with = "change_or_open")]
    change: Option<Change>,
    #[serde(flatten)]
    warning: Warning,
}

impl WarningEntry {
    /// What reached a person, apart from its wording.
    fn alarms(entries: &[Self]) -> impl Iterator<Item = impl PartialEq> {
        let alarms = entries.iter().filter(|it| it.warning.is_alarm());
        alarms.map(|it| (it.sample, it.change, it.warning.identity()))
    }
}

#[derive(Serialize)]
struct BreakEntry {
    sample: u64,
    /// The last sample before it.
    after: Option<WallTime>,
    cause: &'static str,
    previous_boot: Option<Box<PreviousBoot>>,
}

#[derive(Serialize)]
pub struct Skipped {
    pub file: String,
    /// `None` if the whole file was refused.
    pub bytes: Option<std::ops::Range<u64>>,
    pub reason: String,
}

fn change_name(change: Option<Change>) -> String {
    change.map_or("open".to_owned(), |change| change.to_string())
}

fn change_or_open<S: serde::Serializer>(
    change: &Option<Change>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&change_name(*change))
}

impl ReplayLog {
    /// Whether it has had to leave things out.
    pub fn is_too_large(&self) -> bool {
        self.size_bytes > MOST_BYTES
    }

    pub fn note(&mut self, step: Step, file: &str) {
        self.size_bytes += size(&step);
        if self.is_too_large() {
            return;
        }
        let (sample, after) = (self.samples, self.last_sample_at);
        let mut pause = |cause, previous_boot| {
            self.breaks.push(BreakEntry { sample, after, cause, previous_boot })
        };
        match step {
            Step::Sample { sample: taken, replayed, recorded, .. } => {
                let entry = |event: &Event| WarningEntry {
                    sample,
                    at: taken.wall,
                    change: Some(event.change),
                    warning: event.warning.clone(),
                };
                self.warnings.extend(replayed.iter().map(|event| entry(&Event::of(event))));
                self.recorded_warnings.extend(recorded.iter().map(entry));
                self.samples += 1;
                self.first_sample_at.get_or_insert(taken.wall);
                self.last_sample_at = Some(taken.wall);
            }
            Step::AlreadyOpen { at, warning } => {
                let entry = WarningEntry { sample, at, change: None, warning: warning.clone() };
                self.recorded_warnings.push(entry.clone());
                self.warnings.push(entry);
            }
            Step::Break(Break::Gap) => pause("samples_missing", None),
            Step::Break(Break::AgentStopped) => pause("agent_stopped", None),
            Step::Break(Break::AgentRestarted) => pause("agent_restarted", None),
            Step::Break(Break::NewBoot { unclean }) => pause("node_rebooted", unclean),
            Step::Break(Break::Skipped(bytes)) => match self.skipped.last_mut() {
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

/// Roughly how many bytes of memory its entries take.
fn size(step: &Step) -> usize {
    const ITEM: usize = 512;
    let of = |warning: &Warning| ITEM + serde_json::to_vec(warning).map_or(0, |json| json.len());
    match step {
        Step::Sample { replayed, recorded, .. } => {
            let replayed = replayed.iter().map(|event| of(&Warning::of(&event.incident)));
            replayed.chain(recorded.iter().map(|event| of(&event.warning))).sum()
        }
        Step::AlreadyOpen { warning, .. } => 2 * of(warning),
        Step::Break(Break::NewBoot { unclean: Some(boot) }) => of(&boot.warning),
        Step::Break(_) => ITEM,
    }
}

impl fmt::Display for ReplayLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let breaks = self.breaks.iter().map(|pause| (pause.sample, pause.to_string()));
        let mut lines: Vec<_> = breaks
            .chain(self.warnings.iter().map(|entry| (entry.sample, entry.to_string())))
            .collect();
        lines.sort_by_key(|(sample, _)| *sample);
        lines.iter().try_for_each(|(_, line)| writeln!(f, "{line}"))?;
        self.skipped.iter().try_for_each(|skipped| writeln!(f, "{skipped}"))?;
        match self.first_sample_at.zip(self.last_sample_at) {
            Some((first, last)) => write!(f, "{} samples from {first} to {last}", self.samples)?,
            None => write!(f, "No samples")?,
        }
        writeln!(f, "{}.", if self.warnings.is_empty() { ", and no warning" } else { "" })?;
        if !WarningEntry::alarms(&self.warnings).eq(WarningEntry::alarms(&self.recorded_warnings)) {
            writeln!(
                f,
                "The live agent's warnings differ: it was another build, or saw samples that are missing. --json lists both."
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for WarningEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let warning = &self.warning;
        let culprit = warning
            .culprit
            .as_ref()
            .map_or("no single culprit".to_owned(), |culprit| printable(&culprit.to_string()));
        write!(
            f,
            "{}  {:9}  {:8}  {}  {culprit}",
            self.at,
            change_name(self.change),
            warning.severity,
            warning.kind
        )?;
        if !matches!(self.change, Some(Change::Eased | Change::Cleared)) {
            write!(f, "\n    {}\n    {}", warning.summary, warning.advice)?;
        }
        Ok(())
    }
}

impl fmt::Display for BreakEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let after = self.after.map(|after| after.to_string()).unwrap_or_default();
        write!(f, "{after:20}  -- {}", self.cause.replace('_', " "))?;
        match &self.previous_boot {
            Some(boot) => {
                write!(f, "; the boot ended uncleanly under {}", boot.warning.kind)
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
