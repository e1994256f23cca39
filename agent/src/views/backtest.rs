//! A backtest in words, which the terminal and the page share.

use std::time::Duration;

use anstyle::Style;

use super::{
    names::shown,
    text::{colour, hanging},
    verdict::State,
};
use crate::{
    backtest::{Incident, Outcome, Report, Score, Sign, Stall},
    detectors::Severity,
    sample::units::{Roughly, WallTime},
    wording::{counted, percent, printable},
};

const BOLD: Style = Style::new().bold();

pub const SCORE_COLUMNS: [&str; 5] =
    ["alerts", "per node-week", "with no stall", "stalls told ahead", "median lead"];

pub const SCORE_LEGEND: &str = "A page is a warning that becomes critical. node-mixin's rule is \
    NodeMemoryHighUtilization: over 90% of the memory in use for 15 minutes.";

/// A warning, or a stall.
pub struct Item {
    pub at: String,
    pub state: State,
    pub title: String,
    pub lines: Vec<String>,
}

/// `3 nodes, 29.5 node-days, from … to …`
pub fn extent(report: &Report) -> String {
    let [first, last] = [report.first_sample_at, report.last_sample_at]
        .map(|it| it.map(minute).unwrap_or_default());
    let nodes = counted(report.nodes.len(), "node");
    format!("{nodes}, {} node-days, from {first} to {last} UTC", report.node_days)
}

pub fn headline(Report { scores, stalls, .. }: &Report) -> String {
    let (warnings, pages) = (&scores.warnings, &scores.pages);
    let sent =
        format!("{} and {}", counted(warnings.alerts, "warning"), counted(pages.alerts, "page"));
    match stalls.len() {
        0 => format!("{sent}. The history shows no stall."),
        count => format!(
            "{sent}. Of {}, {} had a warning ahead, and {} a page.",
            counted(count, "stall"),
            warnings.stalls_ahead,
            pages.stalls_ahead
        ),
    }
}

/// Each rule's name, and its cells under [`SCORE_COLUMNS`].
pub fn scores(Report { scores, stalls, .. }: &Report) -> [(&'static str, [String; 5]); 3] {
    let cells = |score: &Score| {
        [
            score.alerts.to_string(),
            score.per_node_week.map_or("n/a".into(), |rate| format!("{rate:.2}")),
            score.without_stall.to_string(),
            format!("{} of {}", score.stalls_ahead, stalls.len()),
            score.median_lead_seconds.map_or("n/a".into(), roughly),
        ]
    };
    [("pages", &scores.pages), ("warnings", &scores.warnings), ("node-mixin", &scores.node_mixin)]
        .map(|(name, score)| (name, cells(score)))
}

pub fn incident(incident: &Incident) -> Item {
    let Incident { node, kind, culprit, severity, summary, at, .. } = incident;
    let culprit = culprit.as_deref().map_or("no single culprit".to_owned(), shown);
    let after = |later: WallTime| roughly(later.0.saturating_sub(at.0));
    let paged = incident.paged_at.map(|paged| {
        let when =
            if paged == *at { "at once".to_owned() } else { format!("after {}", after(paged)) };
        let again = incident.pages.len() - 1;
        let again = (again > 0).then(|| format!(", and {}", counted(again, "more time")));
        format!("It paged {when}{}. ", again.unwrap_or_default())
    });
    let ended = incident.ended_at.map(after).unwrap_or_default();
    let followed = match (incident.outcome, incident.stall_at) {
        (_, Some(stall)) if stall > *at => {
            format!("The node stalled {} after the warning.", after(stall))
        }
        (Outcome::Stall, _) => "It came late: the stall had begun.".to_owned(),
        (Outcome::CulpritExited, _) => {
            format!("The culprit exited or restarted, and it cleared after {ended}.")
        }
        (Outcome::Cleared, _) => format!("It cleared after {ended}, with no stall."),
        (Outcome::Reboot, _) => format!("The node rebooted after {ended}."),
        (Outcome::Open, _) => "It was still open at the last sample.".to_owned(),
    };
    Item {
        at: minute(*at),
        state: if *severity == Severity::Critical { State::Critical } else { State::Warning },
        title: format!("{}: {severity} {kind}, {culprit}", printable(node)),
        lines: vec![summary.to_string(), paged.unwrap_or_default() + &followed],
    }
}

pub fn stall(stall: &Stall) -> Item {
    let signs = stall.signs.iter().map(|sign| match sign {
        Sign::MemoryRanOut => "ran out of memory",
        Sign::OomKill => "had an OOM kill",
        Sign::MemoryPressure => "waited for memory",
        Sign::NotReady => "went NotReady",
        Sign::Silent => "went silent",
    });
    let used = stall.memory_used.filter(|_| stall.signs[0] != Sign::MemoryRanOut);
    let used = used.map(|used| format!(", with {} of its memory in use", percent(used)));
    let ahead = |what: &str, lead: Option<u64>, otherwise: &str| {
        lead.map_or(otherwise.to_owned(), |lead| format!("{what} {} ahead.", roughly(lead)))
    };
    let told = [
        ahead("Warned", stall.warning_lead_seconds, "No warning came ahead."),
        ahead("Paged", stall.page_lead_seconds, "No page came ahead."),
        ahead("node-mixin fired", stall.node_mixin_lead_seconds, "node-mixin did not fire ahead."),
    ];
    let signs = signs.collect::<Vec<_>>().join(", then ");
    Item {
        at: minute(stall.at),
        state: State::Unknown,
        title: format!("{} {signs}{}", printable(&stall.node), used.unwrap_or_default()),
        lines: vec![told.join(" ")],
    }
}

/// Each list that has any item, under its heading.
pub fn lists(report: &Report) -> Vec<(&'static str, Vec<Item>)> {
    let stalls = |was_warned: bool| {
        let stalls =
            report.stalls.iter().filter(|it| it.warning_lead_seconds.is_some() == was_warned);
        stalls.map(stall).collect()
    };
    let mut lists: Vec<(_, Vec<_>)> = vec![
        ("Warnings, and what followed", report.incidents.iter().map(incident).collect()),
        ("Stalls with a warning ahead", stalls(true)),
        ("Stalls with no warning ahead", stalls(false)),
    ];
    lists.retain(|(_, items)| !items.is_empty());
    lists
}

/// The result comes last, where a terminal leaves it in view.
pub fn render(report: &Report, width: usize) -> String {
    let mut text = String::new();
    for (heading, items) in lists(report) {
        text += &format!("{BOLD}{heading}{BOLD:#}\n");
        for Item { at, state, title, lines } in items {
            let colour = colour(state);
            text += &format!("{at}  {colour}{title}{colour:#}\n");
            text.extend(lines.iter().map(|line| hanging("", 4, line, width)));
        }
        text += "\n";
    }
    text += &format!("{BOLD}What this history cannot show{BOLD:#}\n");
    text.extend(report.limits.iter().map(|limit| hanging("-", 2, &printable(limit), width)));
    text += &format!("\n{BOLD}{}{BOLD:#}\n{}.\n\n", headline(report), extent(report));
    let head = ("", SCORE_COLUMNS.map(str::to_owned));
    for (name, cells) in [head].into_iter().chain(scores(report)) {
        let cells =
            cells.iter().zip(SCORE_COLUMNS).map(|(it, title)| format!("  {it:>0$}", title.len()));
        text += &format!("{name:10}{}\n", cells.collect::<String>());
    }
    text + "\n" + &hanging("", 0, SCORE_LEGEND, width)
}

fn minute(time: WallTime) -> String {
    format!("{} {}", time.date(), &time.clock()[..5])
}

fn roughly(seconds: u64) -> String {
    Roughly(Duration::from_secs(seconds)).to_string()
}
