//! A whole file, read and sorted, as the history of its nodes.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::{
    file::TextFile,
    header::{Header, Layout},
    rows::{self, FileRow, Line},
    sorter::{Sorter, StoredRow},
    times::{DateOrder, NeedsOrder},
};
use crate::{
    sample::{Workload, units::Bytes},
    sources::past::entry::{Entry, Millis, Past, Row, Subject},
};

/// For a file without a node column, unless the user names the node.
const UNNAMED_NODE: &str = "node";

/// Which rows count.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub from: Option<Millis>,
    pub to: Option<Millis>,
    /// Empty for all.
    pub nodes: &'a [String],
    pub date_order: Option<DateOrder>,
}

pub struct Table {
    name: String,
    file: std::sync::Mutex<TextFile>,
    nodes: Vec<String>,
    contents: Contents,
}

#[derive(Default)]
struct Contents {
    nodes: FxHashMap<Box<str>, u32>,
    workloads: FxHashMap<Box<str>, u32>,
    subjects: Vec<Arc<Subject>>,
    rows: Sorter,
    /// The first and the last time of the file, whether or not their rows count.
    span: Option<(Millis, Millis)>,
    period: (Millis, Millis),
}

impl Table {
    /// `progress` is told which share of the file has been read.
    pub fn read(path: &Path, choice: Choice, progress: &dyn Fn(f64)) -> Result<Self> {
        let name = match path == Path::new("-") {
            true => "standard input".to_owned(),
            false => path.display().to_string(),
        };
        let attempt = || {
            let file = TextFile::open(path)?;
            let contents = Contents::in_any_order(&file, &Header::find(&file)?, choice, progress)?;
            anyhow::Ok((file, contents))
        };
        let (file, contents) = attempt().with_context(|| format!("cannot read {name}"))?;
        let (first, last) =
            contents.span.with_context(|| format!("{name} has a header, but no figure"))?;
        let is_absent = |node: &&String| !contents.nodes.contains_key(node.as_str());
        let runs = format!("it runs from {} to {}", first.wall(), last.wall());
        if let Some(node) = choice.nodes.iter().find(is_absent) {
            bail!("{name} has no row of the node {node:?} in that period; {runs}");
        }
        ensure!(!contents.nodes.is_empty(), "{name} has no row between --from and --to; {runs}");
        let mut nodes: Vec<_> = contents.nodes.keys().map(ToString::to_string).collect();
        nodes.sort();
        Ok(Self { name, file: file.into(), nodes, contents })
    }

    fn conflict(&self, row: &StoredRow, other: &StoredRow) -> Result<Entry> {
        let file = self.file.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let (first, second) = (file.line_before(other.offset)?, file.line_before(row.offset)?);
        bail!(
            "cannot read {}: line {second}: {:?} already has another figure for {} on line {first}; \
             times need their seconds and must be in UTC, and several nodes need a node column",
            self.name,
            self.contents.subjects[row.workload as usize].workload.cgroup,
            row.time.wall()
        )
    }
}

impl Contents {
    /// Dates such as `03/04/2026` are read in the one order that fits the whole file.
    fn in_any_order(
        file: &TextFile,
        header: &Header,
        choice: Choice,
        progress: &dyn Fn(f64),
    ) -> Result<Self> {
        let read = |date_order| Self::read(file, header, Choice { date_order, ..choice }, progress);
        let ambiguity = match read(choice.date_order) {
            Err(error) if error.is::<NeedsOrder>() => error,
            outcome => return outcome,
        };
        match (read(Some(DateOrder::Dmy)), read(Some(DateOrder::Mdy))) {
            (Ok(_), Ok(_)) => bail!("{ambiguity:#}; give --date-order dmy or --date-order mdy"),
            (Ok(contents), Err(_)) | (Err(_), Ok(contents)) => Ok(contents),
            // The order that got further is the file's, so its error is the real one.
            (Err(one), Err(other)) => {
                let is_further = one.downcast_ref::<Line>() > other.downcast_ref::<Line>();
                Err(if is_further { one } else { other })
            }
        }
    }

    fn read(
        file: &TextFile,
        header: &Header,
        choice: Choice,
        progress: &dyn Fn(f64),
    ) -> Result<Self> {
        const TOLD_EVERY_BYTES: u64 = 1 << 20;
        let has_nodes = matches!(header.layout, Layout::Long { node: Some(_), .. });
        ensure!(has_nodes || choice.nodes.len() < 2, "it has no node column to choose nodes by");
        let unnamed = choice.nodes.first().map_or(UNNAMED_NODE, String::as_str);
        let times = choice.from.unwrap_or_default()..=choice.to.unwrap_or(Millis(u64::MAX));
        let (mut contents, size, mut told) = (Self::default(), file.size()?, 0);
        rows::read(file, header, choice.date_order, &mut |row| {
            if row.offset > told + TOLD_EVERY_BYTES {
                told = row.offset;
                progress(told as f64 / size as f64);
            }
            let (first, last) = contents.span.unwrap_or((row.time, row.time));
            contents.span = Some((first.min(row.time), last.max(row.time)));
            let node = row.node.unwrap_or(unnamed);
            let is_chosen = choice.nodes.is_empty() || choice.nodes.iter().any(|it| it == node);
            if is_chosen && times.contains(&row.time) { contents.add(node, &row) } else { Ok(()) }
        })?;
        contents.rows.finish();
        let (first, last) = contents.span.unwrap_or_default();
        contents.period = (first.max(*times.start()), last.min(*times.end()));
        Ok(contents)
    }

    fn add(&mut self, node: &str, row: &FileRow) -> Result<()> {
        let (node, workload) =
            (index(&mut self.nodes, node), index(&mut self.workloads, row.workload));
        if workload as usize == self.subjects.len() {
            let (key, workload) = (workload.into(), Workload::at_path(row.workload).into());
            self.subjects.push(Subject { key, workload, ..Subject::default() }.into());
        }
        let FileRow { time, offset, held, limit, .. } = *row;
        let limit = limit.unwrap_or_default();
        self.rows.push(StoredRow { node, time, workload, offset, held, limit })
    }
}

/// Names are numbered in the order of their first appearance.
fn index(names: &mut FxHashMap<Box<str>, u32>, name: &str) -> u32 {
    let next = names.len() as u32;
    names.get(name).copied().unwrap_or_else(|| *names.entry(name.into()).or_insert(next))
}

impl Past for Table {
    fn nodes(&self) -> &[String] {
        &self.nodes
    }

    fn period(&self) -> (Millis, Millis) {
        self.contents.period
    }

    fn entries(&self, node: usize) -> Result<Box<dyn Iterator<Item = Result<Entry>> + '_>> {
        let Contents { nodes, subjects, rows, .. } = &self.contents;
        let mut last = None::<StoredRow>;
        let entries = rows.rows_of(nodes[self.nodes[node].as_str()])?.filter_map(move |row| {
            let row = match row {
                Ok(row) => row,
                Err(error) => return Some(Err(error)),
            };
            // Exports that overlap repeat rows.
            match last.replace(row).filter(|it| (it.time, it.workload) == (row.time, row.workload))
            {
                Some(same) if same.held == row.held => None,
                Some(other) => Some(self.conflict(&row, &other)),
                None => Some(Ok(Entry::Row(Row {
                    time: row.time,
                    subject: subjects[row.workload as usize].clone(),
                    held: row.held,
                    limit: Some(row.limit).filter(|limit| *limit > Bytes::ZERO),
                }))),
            }
        });
        Ok(Box::new(entries))
    }
}
