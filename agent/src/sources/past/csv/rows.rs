//! Reads the records beneath the header, and says on which line one is wrong.

use anyhow::{Context, Result, ensure};
use csv::ByteRecord;

use super::{
    file::TextFile,
    header::{self, EXPECTED, Header, Layout, text},
    sizes::{self, LARGEST},
    times::{DateOrder, Times},
};
use crate::{sample::units::Bytes, sources::past::entry::Millis};

/// How exports and spreadsheets write that there is no figure.
const NO_FIGURE: [&str; 9] = ["", "-", "null", "nan", "n/a", "na", "#n/a", "none", "undefined"];
const NO_LIMIT: [&str; 4] = ["max", "unlimited", "inf", "-1"];

pub struct FileRow<'a> {
    pub time: Millis,
    pub node: Option<&'a str>,
    pub workload: &'a str,
    pub held: Bytes,
    pub limit: Option<Bytes>,
    /// Where its record ends in the file.
    pub offset: u64,
}

/// The error of [`read`]: its line comes first in the message.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line(pub u64);

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}", self.0)
    }
}

pub fn read(
    file: &TextFile,
    header: &Header,
    order: Option<DateOrder>,
    take: &mut dyn FnMut(FileRow) -> Result<()>,
) -> Result<()> {
    let mut records = header::reader(file.from(header.end)?, header.delimiter);
    let (mut record, mut times) = (ByteRecord::new(), Times::new(order));
    while records.read_byte_record(&mut record)? {
        let offset = header.end + records.position().byte();
        if let Err(error) = parse(header, &record, offset, &mut times, take)
            && !is_no_data(header, &record)
        {
            return Err(error.context(Line(file.line_before(offset)?)));
        }
    }
    Ok(())
}

/// An empty row, a comment, or the header again where files were joined.
fn is_no_data(header: &Header, record: &ByteRecord) -> bool {
    record.iter().all(|cell| cell.trim_ascii().is_empty())
        || record.get(0).is_some_and(|cell| cell.starts_with(b"# "))
        || record.iter().map(header::normal).eq(header.cells.iter().map(header::normal))
}

fn parse(
    header: &Header,
    record: &ByteRecord,
    offset: u64,
    times: &mut Times,
    take: &mut dyn FnMut(FileRow) -> Result<()>,
) -> Result<()> {
    let columns = header.cells.len();
    ensure!(
        record.iter().skip(columns).all(|cell| cell.trim_ascii().is_empty()),
        "it has {} cells and the header has {columns}; quote a cell that holds a {:?}",
        record.len(),
        char::from(header.delimiter)
    );
    let cell = |place: usize| text(record.get(place).unwrap_or_default());
    let needed = |place: usize, name: &str| {
        let text = cell(place)?;
        ensure!(!text.is_empty(), "it has no {name}");
        Ok(text)
    };
    let size = |place: usize, absent: &[&str]| {
        let text = cell(place)?;
        let is_absent = NO_FIGURE.iter().chain(absent).any(|it| it.eq_ignore_ascii_case(text));
        (!is_absent).then(|| sizes::size(text, header.delimiter == b';')).transpose()
    };
    let held = |place: usize| {
        let held = size(place, &[])?;
        ensure!(held < Some(LARGEST), "{:?} is too large for a size of memory", cell(place)?);
        Ok(held)
    };
    let time = times.parse(needed(header.time, "time")?)?;
    match header.layout {
        Layout::Long { workload, memory, node, limit } => {
            ensure!(record.len() > memory, "it ends before its memory_bytes");
            let Some(held) = held(memory)? else { return Ok(()) };
            let limit = limit.map_or(Ok(None), |place| size(place, &NO_LIMIT))?;
            let limit = limit.filter(|limit| (1..LARGEST.0).contains(&limit.0));
            let node = node.map(|place| needed(place, "node")).transpose()?;
            take(FileRow {
                time,
                node,
                workload: needed(workload, "workload")?,
                held,
                limit,
                offset,
            })
        }
        Layout::Wide(ref series) => series.iter().try_for_each(|(place, workload)| {
            let held = held(*place).with_context(|| {
                format!(
                    "{EXPECTED}, or a column of sizes for each workload, but under {workload:?}"
                )
            })?;
            let row = |held| FileRow { time, node: None, workload, held, limit: None, offset };
            held.map(row).map_or(Ok(()), &mut *take)
        }),
    }
}
