//! A fact as wrapped lines of the terminal, with its label on the first.

use ratatui::{
    style::Stylize,
    text::{Line, Span},
};

use crate::views::{
    facts::Fact,
    text::{LABEL_WIDTH, wrap},
};

pub fn labelled(Fact { label, lines }: Fact, width: usize) -> impl Iterator<Item = Line<'static>> {
    let lines =
        lines.into_iter().flat_map(move |line| wrap(&line, width.saturating_sub(LABEL_WIDTH)));
    lines.enumerate().map(move |(index, line)| {
        let label = if index == 0 { label } else { "" };
        Line::from(vec![format!("{label:LABEL_WIDTH$}").bold(), Span::from(line)])
    })
}
