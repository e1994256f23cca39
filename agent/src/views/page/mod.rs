//! The page of `/` and of `foreshock report`. It is one file, and has no script.

mod charts;
mod story;
mod svg;

use std::time::Duration;

use askama::Template;

use super::{
    Status, Verdict,
    facts::{self, Fact},
    status::{Usage, Warning},
    table::{self, Column},
    verdict::percent,
};
use crate::{
    outputs::status::Listing,
    snapshot::{Chronicle, Snapshot},
};
use charts::Figure;
use story::{Moment, Story};

const WORKLOADS_LISTED: usize = 15;

pub enum Occasion<'a> {
    /// The snapshot is the last one, and is this old.
    Live { age: Duration },
    /// The snapshot is the worst moment of a recording.
    Report { whole: &'a Chronicle, skipped: &'a [String] },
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
    moments: Vec<Moment>,
    moments_left_out: usize,
    figures: Vec<Figure>,
    workloads: Vec<&'a Usage>,
    /// The sources that are down, and the parts of a recording that were skipped.
    missing: Vec<String>,
}

pub fn render(snapshot: &Snapshot, occasion: &Occasion) -> String {
    let (age, chronicle, skipped) = match *occasion {
        Occasion::Live { age } => (age, &snapshot.chronicle, &[][..]),
        Occasion::Report { whole, skipped } => (Duration::ZERO, whole, skipped),
    };
    let is_live = matches!(occasion, Occasion::Live { .. });
    let status = &Status::of(snapshot, age, Listing::Notable);
    let story = Story::new(snapshot, chronicle, is_live);
    let facts = facts::caveats(status).chain(facts::other_warnings(status, usize::MAX));
    let down = status
        .sources
        .iter()
        .filter_map(|source| Some(format!("Source {}: {}", source.name, source.problem.as_ref()?)));
    let page = Page {
        is_live,
        status,
        verdict: Verdict::of(status),
        period: story.period(),
        outcome: story.outcome(),
        facts: facts.chain([facts::headroom(status)]).collect(),
        moments: story.moments(),
        moments_left_out: chronicle.marks.left_out,
        figures: charts::figures(&story),
        workloads: table::by_trouble(status).into_iter().take(WORKLOADS_LISTED).collect(),
        missing: down.chain(skipped.iter().cloned()).collect(),
    };
    page.render().expect("writing to a string does not fail")
}

impl Page<'_> {
    /// Looking back, the story's outcome says more than the time that was left.
    fn answers(&self, warning: &Warning) -> impl Iterator<Item = Fact> {
        let answers = facts::answers(self.status, warning).into_iter();
        answers.filter(|fact| self.is_live || fact.label != facts::TIME_LEFT)
    }

    fn columns(&self) -> [Column; 6] {
        Column::ALL
    }

    fn legend(&self) -> &'static str {
        table::LEGEND
    }

    fn share(&self, share: &f64) -> String {
        percent(*share)
    }
}
