//! The page of `/` and of `foreshock report`. It is one file, and has no script.

pub(crate) mod backtest;
mod charts;
mod incident;
mod svg;

use std::time::Duration;

use askama::Template;
use charts::Figure;
use incident::{IncidentView, TimelineRow};

use super::{
    facts::{self, Fact},
    names::shown,
    table::{self, Column},
    verdict::Verdict,
};
use crate::{
    sample::Workload,
    snapshot::{
        Snapshot, Status, Timeline, Warning,
        status::{Listing, Usage},
    },
    wording::{kubernetes::amount, percent, printable},
};

const WORKLOADS_LISTED: usize = 15;

pub enum Mode<'a> {
    /// The snapshot is the last one, and is this old.
    Live { age: Duration },
    /// The snapshot is the worst moment of a recording.
    Report { whole: &'a Timeline, skipped: &'a [String] },
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    is_live: bool,
    status: &'a Status,
    verdict: Verdict,
    /// The times that the page covers.
    period: String,
    /// For a report: how much warning there was, and how it ended.
    outcome: Vec<Fact>,
    facts: Vec<Fact>,
    rows: Vec<TimelineRow>,
    rows_left_out: usize,
    figures: Vec<Figure>,
    workloads: Vec<&'a Usage>,
    /// The sources that are down, and the parts of a recording that were skipped.
    missing: Vec<String>,
}

pub fn render(snapshot: &Snapshot, mode: &Mode) -> anyhow::Result<String> {
    let (age, timeline, skipped) = match *mode {
        Mode::Live { age } => (age, &snapshot.timeline, &[][..]),
        Mode::Report { whole, skipped } => (Duration::ZERO, whole, skipped),
    };
    let is_live = matches!(mode, Mode::Live { .. });
    let status = &Status::of(snapshot, age, Listing::Notable);
    let view = IncidentView::new(snapshot, timeline, is_live);
    let facts = facts::caveats(status).chain(facts::other_warnings(status, usize::MAX));
    let down = status
        .sources
        .iter()
        .filter_map(|source| Some(format!("Source {}: {}", source.name, source.problem.as_ref()?)));
    let page = Page {
        is_live,
        status,
        verdict: Verdict::of(status),
        period: view.period(),
        outcome: view.outcome(),
        facts: facts.chain([facts::headroom(status)]).collect(),
        rows: view.rows(),
        rows_left_out: timeline.marks.left_out,
        figures: charts::figures(&view),
        workloads: table::by_trouble(status).into_iter().take(WORKLOADS_LISTED).collect(),
        missing: down.chain(skipped.iter().cloned()).collect(),
    };
    Ok(page.render()?)
}

impl Page<'_> {
    /// Looking back, the outcome says more than the time that was left.
    fn answers(&self, warning: &Warning) -> impl Iterator<Item = Fact> {
        let answers = facts::answers(self.status, warning).into_iter();
        answers.filter(|fact| self.is_live || fact.label != facts::TIME_LEFT)
    }

    fn ledger(&self) -> impl Iterator<Item = String> {
        self.status.kubernetes.iter().flat_map(facts::ledger)
    }

    /// For each resource: its name, then what is allocatable, requested, allowed and used.
    fn resources(&self) -> impl Iterator<Item = (String, [String; 4])> {
        self.status.kubernetes.iter().flat_map(|it| &it.resources).map(|line| {
            let or = |value: Option<f64>, absent: &str| {
                value.map_or(absent.to_owned(), |it| amount(line, it))
            };
            let (limits, used) = (or(line.limits, "none"), or(line.used, table::UNKNOWN));
            (
                printable(&line.resource),
                [amount(line, line.allocatable), amount(line, line.requests), limits, used],
            )
        })
    }

    fn columns(&self) -> [Column; 6] {
        Column::ALL
    }

    fn legend(&self) -> &'static str {
        table::LEGEND
    }

    fn name(&self, workload: &Workload) -> String {
        shown(workload)
    }

    fn share(&self, share: &f64) -> String {
        percent(*share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        engine::Engine,
        sample::{Allocations, Cordon, Kubernetes, ResourceTotals, Sample},
        snapshot::Snapshots,
    };

    #[test]
    fn what_kubernetes_says_stays_text_and_what_is_unmeasured_is_not_drawn() {
        let markup = || "<i>\n".to_owned();
        let line = ResourceTotals {
            resource: markup(),
            allocatable: 4.0,
            requests: 1.5,
            limits: None,
            used: None,
        };
        let cordon = Some(Cordon { manager: Some(markup()), since: None });
        let allocations = Some(Allocations { lines: vec![line], cordon, ..Allocations::default() });
        let kubernetes = Some(Kubernetes { allocations, ..Kubernetes::default() });
        let sample = Sample { node: Some(markup()), kubernetes, ..Sample::default() };
        let snapshot = Snapshots::new(0).take(sample, &Engine::default(), &[], None);

        let page = render(&snapshot, &Mode::Live { age: Duration::ZERO }).unwrap();
        assert!(page.contains("<title>UNKNOWN &#60;i&#62;\\n") && !page.contains("<i>"), "{page}");
        assert!(page.contains("cordoned by &#60;i&#62;\\n"), "{page}");
        assert!(page.contains("<td>4</td><td>1.5</td><td>none</td><td>n/a</td>"), "{page}");
        assert_eq!((page.matches("Not measured.").count(), page.contains("<svg")), (3, false));
    }
}
