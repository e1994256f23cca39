//! What this kernel and these privileges can show, and what makes the node prone to freeze.

mod check;
mod detectors;
mod observations;
mod risks;
mod sources;

use anstyle::Style;
use check::{Check, Grade, Risk};
pub use observations::Observations;
use serde::Serialize;

use crate::{
    views::{
        State,
        text::{colour, hanging},
    },
    wording::{counted, printable},
};

const GRADE_WIDTH: usize = 11;
const NAME_WIDTH: usize = 19;

#[derive(Serialize)]
pub struct Diagnosis {
    sources: Vec<Check>,
    detectors: Vec<Check>,
    /// `None` if the workloads cannot be seen.
    risks: Option<Vec<Risk>>,
}

impl Diagnosis {
    pub fn of(observations: &Observations) -> Self {
        let sources = sources::check(observations);
        Self {
            detectors: detectors::check(observations, &sources),
            sources,
            risks: risks::find(observations),
        }
    }

    pub fn text(&self, width: usize) -> String {
        let bold = Style::new().bold();
        let count = |grade| self.detectors.iter().filter(|check| check.state == grade).count();
        let headline = match [Grade::Working, Grade::Reduced, Grade::Missing].map(count) {
            [all, 0, 0] => format!("All {all} detectors work in full."),
            [working, reduced, missing] => {
                format!("Detectors: {working} working, {reduced} reduced, {missing} missing.")
            }
        };
        let mut text = format!("{bold}{headline}{bold:#}\n");
        for (title, checks) in [("Sources", &self.sources), ("Detectors", &self.detectors)] {
            text += &format!("\n{bold}{title}{bold:#}\n");
            for Check { name, state, cause, fix } in checks {
                let (tone, word) = match state {
                    Grade::Working => (colour(State::Healthy), "working"),
                    Grade::Reduced => (colour(State::Warning), "reduced"),
                    Grade::Missing => (colour(State::Critical), "missing"),
                };
                let label = format!("  {tone}{word}{tone:#}  {name}");
                text += &entry(&label, GRADE_WIDTH + NAME_WIDTH, cause, fix.as_deref(), width);
            }
        }
        let title = match self.risks.as_deref() {
            None => {
                "What makes this node prone to freeze is unknown without its cgroups.".to_owned()
            }
            Some([]) => "Nothing was found that makes this node prone to freeze.".to_owned(),
            Some(risks) => {
                format!("This node is prone to freeze, for {}", counted(risks.len(), "reason"))
            }
        };
        text += &format!("\n{bold}{title}{bold:#}\n");
        for Risk { cause, fix, .. } in self.risks.iter().flatten() {
            text += &entry("  -", 4, cause, Some(fix), width);
        }
        text
    }
}

fn entry(label: &str, indent: usize, cause: &str, fix: Option<&str>, width: usize) -> String {
    let fix = fix.map(|fix| hanging("", indent, &format!("Fix: {}", printable(fix)), width));
    hanging(label, indent, &printable(cause), width) + &fix.unwrap_or_default()
}
