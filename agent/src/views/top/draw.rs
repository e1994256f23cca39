//! Lays out the screen: the verdict, the headroom, the table and the keys.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style, Stylize},
    text::Line,
    widgets::{Block, Borders, Cell, Clear, Padding, Paragraph, Row, Sparkline, Table, Wrap},
};

use super::{
    details,
    lines::labelled,
    state::{Order, Top},
};
use crate::{
    snapshot::{Status, status::Usage},
    views::{
        facts,
        names::{shorten, shown},
        table::{Column, LEGEND},
        text::LABEL_WIDTH,
        verdict::{Role, State, Verdict, roughly},
    },
    wording::printable,
};

/// How far back the line of the headroom reaches.
const TREND_SECONDS: u64 = 300;

/// What the table keeps for itself, however much the verdict has to say.
const LEAST_ROWS: u16 = 5;

const HELP: &str = "\
↑ ↓ PgUp PgDn Home End   move
Enter                    open a row to its processes and waits
/                        filter by name; Esc clears it
s, r                     sort by the next column; reverse
0 to 7                   sort by trouble, by a column, by name
q                        quit

In a recording:
← →  [ ]  g G            one sample; thirty; the first, the last
p n                      the previous or next change of a warning
Space                    play or pause

Memory is what a workload holds, without its cache.";

pub struct Scene<'a> {
    pub status: &'a Status,
    /// In a recording: this sample's number, and how many there are.
    pub position: Option<(usize, usize)>,
    /// Why the status is not fresh.
    pub problem: Option<&'a str>,
    pub has_colour: bool,
}

impl Top {
    pub fn draw(&mut self, frame: &mut Frame, scene: &Scene) {
        let (area, rows) = (frame.area(), self.rows(scene.status));
        let cursor = self.cursor(&rows);
        let details = rows
            .get(cursor)
            .filter(|_| self.is_open)
            .map(|usage| details::lines(usage, area.width.into()));
        let details_height = details.as_ref().map_or(0, |lines| lines.len() as u16 + 1);
        let head = head(scene, area.width.into());
        let head_height = (head.len() as u16)
            .min(area.height.saturating_sub(details_height + LEAST_ROWS + 3))
            .max(1);
        let [head_area, headroom_area, table_area, details_area, keys_area] =
            area.layout(&Layout::vertical([
                Constraint::Length(head_height),
                Constraint::Length(if area.height > 24 { 3 } else { 2 }),
                Constraint::Fill(1),
                Constraint::Length(details_height),
                Constraint::Length(1),
            ]));

        frame.render_widget(Paragraph::new(head), head_area);
        headroom(frame, scene.status, headroom_area);
        self.table(frame, scene.status, &rows, table_area);
        if let Some((lines, usage)) = details.zip(rows.get(cursor)) {
            let title = Line::from(format!("── {} ", shown(&usage.workload))).bold();
            let block = Block::new().borders(Borders::TOP).title(title);
            frame.render_widget(Paragraph::new(lines).block(block), details_area);
        }
        frame.render_widget(self.keys(scene), keys_area);
        if self.shows_help {
            let area = area.centered(Constraint::Length(72), Constraint::Length(17));
            let block = Block::bordered().title(" Keys ").padding(Padding::horizontal(1));
            let help = Paragraph::new(format!("{HELP}\n{LEGEND}")).wrap(Wrap { trim: false });
            frame.render_widget(Clear, area);
            frame.render_widget(help.block(block), area);
        }
        if !scene.has_colour {
            frame.buffer_mut().set_style(area, Style::new().fg(Color::Reset));
        }
    }

    fn table(&mut self, frame: &mut Frame, status: &Status, rows: &[&Usage], area: Rect) {
        let width_of = |column| if column == Column::Growth { 12 } else { 8 };
        // On a narrow screen, the names need the room more than the limits do.
        let shows_limit = area.width >= 100 || self.order == Order::By(Column::Limit);
        let columns =
            Column::ALL.into_iter().filter(|column| shows_limit || *column != Column::Limit);
        let figures: u16 = columns.clone().map(|column| width_of(column) + 1).sum();
        let name_width = usize::from(area.width.saturating_sub(figures)).max(20);
        let row = |usage: &&Usage| {
            let role = status.role(usage);
            let tag = role.map(|role| format!(" {}", role.name())).unwrap_or_default();
            let name = shorten(&shown(&usage.workload), name_width - tag.len());
            let colour = match role {
                Some(Role::Culprit | Role::Contributor) => Color::Red,
                Some(Role::Victim) => Color::Yellow,
                None => Color::Reset,
            };
            let cells = columns.clone().map(|column| {
                let cell = Line::from(column.cell(usage)).right_aligned();
                if column.is_quiet(usage) { cell.dim() } else { cell }
            });
            Row::new([Line::from(vec![name.into(), tag.bold()])].into_iter().chain(cells))
                .fg(colour)
        };
        let arrow = |order| match (self.order == order, self.is_reversed) {
            (false, _) => "",
            (true, false) => "▼",
            (true, true) => "▲",
        };
        let count = match rows.len() == status.workloads.len() {
            true => rows.len().to_string(),
            false => format!("{} of {}", rows.len(), status.workloads.len()),
        };
        let first = match (self.order, self.is_reversed) {
            (Order::Trouble, false) => format!("Workloads ({count}), worst first"),
            (Order::Trouble, true) => format!("Workloads ({count}), worst last"),
            _ => format!("{}Workloads ({count})", arrow(Order::Name)),
        };
        let titles = columns.clone().map(|column| {
            Cell::from(
                Line::from(format!("{}{}", arrow(Order::By(column)), column.title()))
                    .right_aligned(),
            )
        });
        let widths = [name_width as u16].into_iter().chain(columns.clone().map(width_of));
        let table = Table::new(rows.iter().map(row), widths.map(Constraint::Length))
            .header(Row::new([Cell::from(first)].into_iter().chain(titles)).bold().underlined())
            .row_highlight_style(Style::new().reversed().not_dim());
        self.page = area.height.saturating_sub(1).into();
        self.scroll.select(Some(self.cursor(rows)));
        // After a filter, the few rows that are left start at the top.
        *self.scroll.offset_mut() = self.scroll.offset().min(rows.len().saturating_sub(self.page));
        frame.render_stateful_widget(table, area, &mut self.scroll);
    }

    fn keys(&self, scene: &Scene) -> Line<'static> {
        let filter = printable(&self.filter);
        if self.is_typing {
            return Line::from(vec![
                format!("Filter: {filter}▏").bold(),
                "  Enter keeps it, Esc clears it".into(),
            ]);
        }
        let time = [("←→", "step"), ("p n", "warning"), ("Space", "play")];
        let search = if filter.is_empty() {
            ("/", "filter")
        } else {
            ("Esc", &*format!("clear \"{filter}\""))
        };
        let always = [
            ("Enter", if self.is_open { "close" } else { "open" }),
            search,
            ("s", "sort"),
            ("?", "help"),
            ("q", "quit"),
        ];
        let keys = time.into_iter().filter(|_| scene.position.is_some()).chain(always);
        keys.flat_map(|(key, effect)| [key.bold(), format!(" {effect}  ").into()]).collect()
    }
}

fn head(scene: &Scene, width: usize) -> Vec<Line<'static>> {
    let status = scene.status;
    let Verdict { state, headline } = Verdict::of(status);
    let banner = |state, word: &str, words: String| {
        let colour = match state {
            State::Healthy => Color::Green,
            State::Warning => Color::Yellow,
            State::Critical => Color::Red,
            State::Unknown => Color::Magenta,
        };
        let padding = " ".repeat(LABEL_WIDTH.saturating_sub(word.len() + 2));
        Line::from(vec![format!(" {word} ").fg(colour).reversed(), padding.into(), words.into()])
            .bold()
    };
    let problem =
        scene.problem.map(|problem| banner(State::Unknown, "NO ANSWER", printable(problem)));
    let when = match (scene.position, scene.problem) {
        (Some((sample, all)), _) => format!("recording, {sample} of {all}"),
        (None, Some(_)) => "the last answer".to_owned(),
        (None, None) => "live".to_owned(),
    };
    let when = Line::from(format!("{:LABEL_WIDTH$}{} ({when})", "", facts::place_and_time(status)));

    // The headline has the time that is left.
    let answers = status.alarms().take(1).flat_map(|warning| facts::answers(status, warning));
    let answers = answers.filter(|fact| fact.label != facts::TIME_LEFT);
    let facts = facts::caveats(status)
        .chain(answers)
        .chain(facts::other_warnings(status, 1))
        .chain(facts::kubernetes(status));
    let verdict = banner(state, &state.name().to_uppercase(), headline);
    problem
        .into_iter()
        .chain([verdict, when])
        .chain(facts.flat_map(|fact| labelled(fact, width)))
        .collect()
}

fn headroom(frame: &mut Frame, status: &Status, area: Rect) {
    let [words_area, trend_area] = area.layout(&Layout::vertical([Constraint::Length(1); 2]));
    frame.render_widget(labelled(facts::headroom(status), usize::MAX).next(), words_area);
    let history = status.headroom_history.as_deref().unwrap_or_default();
    let Some(reach) =
        history.first().map(|(ago, _)| TREND_SECONDS.min(*ago)).filter(|ago| *ago > 0)
    else {
        return;
    };
    let [label_area, line_area, now_area] = trend_area.layout(&Layout::horizontal([
        Constraint::Length(LABEL_WIDTH as u16),
        Constraint::Max(60),
        Constraint::Min(4),
    ]));
    let last = u64::from(line_area.width).max(2) - 1;
    let levels = (0..=last).rev().map(|cell| {
        let nearest = history.iter().min_by_key(|(ago, _)| ago.abs_diff(cell * reach / last));
        nearest.map_or(0, |(_, headroom)| headroom.0 >> 10)
    });
    frame.render_widget(
        Line::from(format!("{} ago ", roughly(reach))).right_aligned().dim(),
        label_area,
    );
    // With the top of the scale above the highest level, a level line does not flicker.
    let levels: Vec<_> = levels.collect();
    let top = levels.iter().max().map_or(0, |highest| highest + highest / 16);
    frame.render_widget(Sparkline::default().data(levels).max(top).cyan(), line_area);
    frame.render_widget(Line::from(" now").dim(), now_area);
}
