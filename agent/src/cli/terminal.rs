//! Standard output and standard error, as a terminal or as a pipe.

use std::io::{self, IsTerminal, Write};

use clap::builder::BoolishValueParser;

use crate::wording::{printable, printable_json};

/// Prose is hard to read on longer lines.
const WIDEST: usize = 110;

#[derive(clap::Args)]
pub struct Json {
    /// Print one JSON document
    #[arg(long, env = "FORESHOCK_JSON", value_parser = BoolishValueParser::new())]
    pub json: bool,
}

pub fn width() -> usize {
    let size = io::stdout().is_terminal().then(ratatui::crossterm::terminal::size);
    size.and_then(Result::ok)
        .filter(|(columns, _)| *columns > 0)
        .map_or(80, |(columns, _)| usize::from(columns).min(WIDEST))
}

/// False under `NO_COLOR`, and for a pipe.
pub fn has_colour() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// Strips the colours where they are unwanted. A reader that has seen enough is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = anstream::stdout();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn print_json(json: &str) -> io::Result<()> {
    print(&(printable_json(json.trim_end()) + "\n"))
}

/// One line on standard error, which may be a closed pipe.
pub fn say(words: &str) {
    let _ = writeln!(io::stderr(), "foreshock: {}", printable(words));
}
