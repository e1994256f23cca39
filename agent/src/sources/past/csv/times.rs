//! Times as monitoring systems and spreadsheets write them. One without an offset is in UTC.

use anyhow::{Context, Result, ensure};
use jiff::{fmt::strtime, tz::Offset};

use super::sizes::decimal;
use crate::sources::past::entry::Millis;

/// How to read `03/04/2026`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DateOrder {
    /// The day comes first
    Dmy,
    /// The month comes first
    Mdy,
}

/// A date in which only the user, or another date of the file, can tell the day from the month.
#[derive(Debug)]
pub struct NeedsOrder(pub String);

impl std::error::Error for NeedsOrder {}

impl std::fmt::Display for NeedsOrder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "in {:?}, either the day or the month may come first", self.0)
    }
}

/// A year of two digits is tried before one of four, which would take `26` for the year 26.
const DATES: [&str; 11] = [
    "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%y", "%d.%m.%Y", "%Y.%m.%d", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y",
    "%b %d %Y", "%d %B %Y", "%B %d %Y",
];
const DAY_FIRST: [&str; 4] = ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 4] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"];
const CLOCKS: [&str; 7] =
    ["T%H:%M:%S%.f", "T%H:%M", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", ""];
const OFFSETS: [&str; 4] = ["", " %:z", " %z", " %:::z"];

/// A Unix time from this size on is in a unit a thousand times as fine. In seconds it would be
/// the year 5138, and in milliseconds it is 1973.
const FINER_FROM: f64 = 1e11;

/// From 1970 to 2100, as a spreadsheet counts days.
const DAY_NUMBERS: std::ops::Range<f64> = 25_569.0..73_051.0;

/// For a time on the command line.
pub fn parse_time(text: &str) -> Result<Millis> {
    Times::new(None).parse(text.trim())
}

pub struct Times {
    order: Option<DateOrder>,
    /// Rows of one time usually follow each other, and all dates of a file have one format.
    last: Option<(String, Millis)>,
    format: String,
}

impl Times {
    pub fn new(order: Option<DateOrder>) -> Self {
        Self { order, last: None, format: String::new() }
    }

    pub fn parse(&mut self, text: &str) -> Result<Millis> {
        if let Some((_, time)) = self.last.as_ref().filter(|(last, _)| last == text) {
            return Ok(*time);
        }
        let time = match decimal(text, |_| Ok(true))? {
            Some(number) => unix(number, text)?,
            None => self.date(text)?,
        };
        self.last = Some((text.to_owned(), time));
        Ok(time)
    }

    fn date(&mut self, written: &str) -> Result<Millis> {
        let text = written.to_uppercase().replace(", ", " ").replace(',', ".");
        let text = text.replace(['\u{a0}', '\u{202f}'], " ");
        let text =
            ["UTC", "GMT", "Z"].iter().fold(&*text, |text, zone| text.trim_end_matches(zone));
        // A weekday adds nothing.
        let weekday = strtime::BrokenDownTime::parse_prefix("%a ", text);
        let text = text[weekday.map_or(0, |(_, length)| length)..].trim();
        if let Some(time) = with_format(&self.format, text) {
            return Ok(time);
        }
        let numeric = match self.order {
            Some(DateOrder::Dmy) => &DAY_FIRST[..],
            Some(DateOrder::Mdy) => &MONTH_FIRST,
            None => &[],
        };
        if let Some((format, time)) = search(&DATES, text).or_else(|| search(numeric, text)) {
            self.format = format;
            return Ok(time);
        }
        let needs_order = search(&DAY_FIRST, text).or_else(|| search(&MONTH_FIRST, text)).is_some();
        ensure!(!needs_order || self.order.is_some(), NeedsOrder(written.to_owned()));
        ensure!(!needs_order, "{written:?} has its day and month the other way round");
        None.with_context(|| {
            format!("{written:?} is not a time, such as 1772334000 or 2026-03-01 03:00:00")
        })
    }
}

fn search(dates: &[&str], text: &str) -> Option<(String, Millis)> {
    let dates =
        dates.iter().filter(|date| strtime::BrokenDownTime::parse_prefix(date, text).is_ok());
    let formats = dates.flat_map(|date| {
        CLOCKS.iter().flat_map(move |clock| OFFSETS.map(|offset| format!("{date}{clock}{offset}")))
    });
    formats.into_iter().find_map(|format| with_format(&format, text).map(|time| (format, time)))
}

fn with_format(format: &str, text: &str) -> Option<Millis> {
    let mut parts = strtime::parse(format, text).ok()?;
    parts.set_offset(parts.offset().or(Some(Offset::UTC)));
    parts.to_timestamp().ok()?.as_millisecond().try_into().ok().map(Millis)
}

fn unix(number: f64, text: &str) -> Result<Millis> {
    ensure!(
        !DAY_NUMBERS.contains(&number)
            || (number * 1000.0 - (number * 1000.0).round()).abs() < 1e-4,
        "{text:?} looks like a spreadsheet's day number; format the column as a date and time"
    );
    let mut seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|per_second| number / per_second);
    let seconds = seconds.find(|seconds| (0.0..FINER_FROM).contains(seconds));
    Ok(Millis(
        (seconds.with_context(|| format!("{text:?} is not a Unix time"))? * 1e3).round() as u64
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_time_reads_back_in_every_usual_form(minutes in 16_000_000..50_000_000i64) {
            let time = jiff::Timestamp::from_second(minutes * 60).unwrap();
            let india = time.display_with_offset(Offset::from_seconds(19_800).unwrap()).to_string();
            let forms = [
                "%s", "%s000", "%s000000000", "%s,0", "%FT%TZ", "%F %T.000", "%F %R UTC", "%F %T+00",
                "%Y/%m/%d %T", "%d.%m.%Y %R", "%d.%m.%y %T", "%b %-d, %Y, %-I:%M:%S %p", "%d-%b-%Y %T",
                "%a, %d %b %Y %T GMT", "%F %T +0000 UTC", "%-m/%-d/%y %-I:%M %p", "%m/%d/%Y %T",
            ];
            for text in forms.map(|form| time.strftime(form).to_string()).into_iter().chain([india]) {
                let read = Times::new(Some(DateOrder::Mdy)).parse(&text).map_err(|it| it.to_string());
                prop_assert_eq!(read, Ok(Millis(minutes as u64 * 60_000)), "{}", text);
            }
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in
            ["03/04/2026", "45244.92593", "2026-02-30", "-5", "22:13", "2026-03-01 03:00 CET"]
        {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
