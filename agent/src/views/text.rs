//! One screen of text: `foreshock status` and `/status.txt`.

use anstyle::{AnsiColor, Style};

use super::{
    facts::{self, Fact},
    verdict::{State, Verdict},
};
use crate::snapshot::Status;

pub(super) const LABEL_WIDTH: usize = 12;

const BOLD: Style = Style::new().bold();

pub const fn colour(state: State) -> Style {
    let colour = match state {
        State::Healthy => AnsiColor::Green,
        State::Warning => AnsiColor::Yellow,
        State::Critical => AnsiColor::Red,
        State::Unknown => AnsiColor::Magenta,
    };
    colour.on_default().bold()
}

/// With colours, which the stream that takes it strips where they are unwanted.
pub fn render(status: &Status, width: usize) -> String {
    let Verdict { state, headline } = Verdict::of(status);
    let (colour, word) = (colour(state), state.name().to_uppercase());
    let mut screen = format!("{colour}{word:LABEL_WIDTH$}{colour:#}{BOLD}{headline}{BOLD:#}\n");
    let first_alarm = status.alarms().next();
    let since = first_alarm.map(|it| format!("; {} since {}", it.severity, it.since.clock()));
    screen += &hanging(
        "",
        LABEL_WIDTH,
        &(facts::place_and_time(status) + &since.unwrap_or_default()),
        width,
    );

    let answers = first_alarm.into_iter().flat_map(|warning| facts::answers(status, warning));
    let first = facts::caveats(status).chain(answers).chain(facts::other_warnings(status, 1));
    let rest = [facts::growers(status), facts::victims(status), facts::kubernetes(status)];
    let second = [facts::headroom(status)]
        .into_iter()
        .chain(rest.into_iter().flatten())
        .chain(facts::sources_down(status));
    for group in [first.collect::<Vec<_>>(), second.collect()] {
        screen += if group.is_empty() { "" } else { "\n" };
        for Fact { label, lines } in group {
            for (index, line) in lines.iter().enumerate() {
                let label =
                    if index == 0 { format!("{BOLD}{label}{BOLD:#}") } else { String::new() };
                screen += &hanging(&label, LABEL_WIDTH, line, width);
            }
        }
    }
    screen
}

/// Wraps `text` to the right of `label`.
pub fn hanging(label: &str, indent: usize, text: &str, width: usize) -> String {
    let padding = " ".repeat(indent.saturating_sub(textwrap::core::display_width(label)));
    let lines = wrap(text, width.saturating_sub(indent));
    format!("{label}{padding}{}\n", lines.join(&format!("\n{:indent$}", "")))
}

/// A name is never split at a hyphen or a slash, so that it can be copied.
pub(super) fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width.max(20))
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    textwrap::wrap(text, options).into_iter().map(Into::into).collect()
}

pub fn plain(screen: &str) -> String {
    anstream::adapter::strip_str(screen).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::views::scenes;

    #[test]
    fn each_scene_fits_one_screen() {
        for (name, status) in scenes::all() {
            let screen = plain(&render(&status, 80));
            let widest = screen.lines().map(|line| line.chars().count()).max();
            assert!(screen.lines().count() <= 23 && widest <= Some(80), "{screen}");
            insta::assert_snapshot!(name, screen);
        }
    }
}
