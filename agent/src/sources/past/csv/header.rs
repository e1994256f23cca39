//! Finds the header, the delimiter and the meaning of each column.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder};

use super::file::TextFile;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// A title, a comment or Excel's `sep=` line may come before the header.
const RECORDS_SEARCHED: usize = 30;
const BYTES_SEARCHED: u64 = 16 << 20;

/// Each column's names in lower case and without punctuation, the documented one first.
const TIME: &[&str] = &["time", "timestamp", "datetime", "date", "timeutc"];
const WORKLOAD: &[&str] = &["workload", "cgroup"];
const MEMORY: &[&str] = &["memorybytes", "memory"];
const NODE: &[&str] = &["node"];
const LIMIT: &[&str] = &["limitbytes", "limit"];

pub const EXPECTED: &str = "expected the columns time, workload and memory_bytes";

pub struct Header {
    pub delimiter: u8,
    /// Where the rows start.
    pub end: u64,
    pub cells: ByteRecord,
    pub time: usize,
    pub layout: Layout,
}

pub enum Layout {
    /// A row for each workload and time.
    Long { workload: usize, memory: usize, node: Option<usize>, limit: Option<usize> },
    /// Grafana's: a column for each workload, under its name.
    Wide(Vec<(usize, String)>),
}

pub fn reader<R: Read>(input: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input)
}

impl Header {
    pub fn find(file: &TextFile) -> Result<Self> {
        ensure!(file.size()? > 0, "it is empty");
        let mut candidates = Vec::new();
        for delimiter in DELIMITERS {
            let mut records = reader(file.from(0)?.take(BYTES_SEARCHED), delimiter);
            for _ in 0..RECORDS_SEARCHED {
                let mut cells = ByteRecord::new();
                records.read_byte_record(&mut cells)?;
                let names: Vec<_> = cells.iter().map(normal).collect();
                let has = |column: &[&str]| names.iter().any(|name| column.contains(&&**name));
                if has(TIME) && names.iter().filter(|name| !name.is_empty()).count() > 1 {
                    let is_long = has(WORKLOAD) && has(MEMORY);
                    candidates.push((!is_long, records.position().byte(), delimiter, cells));
                }
            }
        }
        let best = candidates.into_iter().min_by_key(|(is_wide, end, ..)| (*is_wide, *end));
        let (_, end, delimiter, cells) = best.with_context(|| {
            format!("no header with a time column is in its first lines; {EXPECTED}")
        })?;
        let line = file.line_before(end)?;
        Self::of(delimiter, end, cells).with_context(|| format!("line {line}"))
    }

    fn of(delimiter: u8, end: u64, cells: ByteRecord) -> Result<Self> {
        let names: Vec<_> = cells.iter().map(normal).collect();
        let find = |column: &[&str]| {
            let Some(name) = column.iter().find(|name| names.iter().any(|it| it == *name)) else {
                return Ok(None);
            };
            let mut places = (0..names.len()).filter(|&place| names[place] == *name);
            let first = places.next();
            ensure!(places.next().is_none(), "two columns are called {name}");
            Ok(first)
        };
        let time = find(TIME)?.context(EXPECTED)?;
        let layout = match (find(WORKLOAD)?, find(MEMORY)?) {
            (Some(workload), Some(memory)) => {
                Layout::Long { workload, memory, node: find(NODE)?, limit: find(LIMIT)? }
            }
            (Some(_), None) => bail!("the column memory_bytes is missing; {EXPECTED}"),
            (None, Some(_)) => bail!("the column workload is missing; {EXPECTED}"),
            (None, None) => Layout::Wide(series(&cells, time)?),
        };
        Ok(Self { delimiter, end, cells, time, layout })
    }
}

fn series(cells: &ByteRecord, time: usize) -> Result<Vec<(usize, String)>> {
    let mut series = Vec::<(usize, String)>::new();
    for (place, cell) in cells.iter().enumerate().filter(|(place, _)| *place != time) {
        let name = text(cell)?;
        ensure!(
            series.iter().all(|(_, other)| other != name),
            "two columns are called {name:?}; give each series a legend of its own"
        );
        series.extend((!name.is_empty()).then(|| (place, name.to_owned())));
    }
    Ok(series)
}

pub fn text(cell: &[u8]) -> Result<&str> {
    let text = str::from_utf8(cell).ok().context("it is not UTF-8; save the file as CSV UTF-8")?;
    let text = text.trim();
    // The parser takes a quote after a space for part of the cell.
    let unquoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
    Ok(unquoted.filter(|_| cell.starts_with(b" ")).unwrap_or(text))
}

/// `Memory (bytes)` and `memory_bytes` are the same column.
pub fn normal(cell: &[u8]) -> String {
    let letters = String::from_utf8_lossy(cell).to_lowercase();
    letters.chars().filter(|letter| letter.is_alphanumeric()).collect()
}
