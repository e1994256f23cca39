//! Sorts rows by node and time in a bounded amount of memory: sorted runs go to a temporary file,
//! and are merged for each node as it is read.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{BufWriter, Write},
    ops::Range,
    os::unix::fs::FileExt,
};

use anyhow::{Context, Result};

use super::file::temporary_file;
use crate::{sample::units::Bytes, sources::past::entry::Millis};

/// 10 MiB.
const ROWS_IN_A_RUN: usize = 1 << 18;

/// How many rows a merge reads from a run at a time.
const ROWS_READ: u64 = 100;

const ROW_BYTES: usize = 40;

/// The order of the fields is the order of sorting. Names are indexes into their lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredRow {
    pub node: u32,
    pub time: Millis,
    pub workload: u32,
    /// Where its record ends in the user's file.
    pub offset: u64,
    pub held: Bytes,
    /// Zero for none.
    pub limit: Bytes,
}

impl StoredRow {
    fn encode(&self) -> [[u8; 8]; 5] {
        let names = u64::from(self.node) << 32 | u64::from(self.workload);
        [names, self.time.0, self.offset, self.held.0, self.limit.0].map(u64::to_ne_bytes)
    }

    fn decode(words: [[u8; 8]; 5]) -> Self {
        let [names, time, offset, held, limit] = words.map(u64::from_ne_bytes);
        let (node, workload) = ((names >> 32) as u32, names as u32);
        Self { node, time: Millis(time), workload, offset, held: Bytes(held), limit: Bytes(limit) }
    }
}

#[derive(Default)]
pub struct Sorter {
    /// The rows that are in no run yet.
    rows: Vec<StoredRow>,
    file: Option<File>,
    /// Each is a range of rows in the file.
    runs: Vec<Range<u64>>,
}

impl Sorter {
    pub fn push(&mut self, row: StoredRow) -> Result<()> {
        if self.rows.len() == ROWS_IN_A_RUN {
            self.spill()?;
        }
        self.rows.push(row);
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        self.rows.sort_unstable();
        let file = self.file.take().map_or_else(temporary_file, Ok)?;
        let mut output = BufWriter::with_capacity(64 << 10, &*self.file.insert(file));
        let mut rows = self.rows.iter().map(StoredRow::encode);
        rows.try_for_each(|row| output.write_all(row.as_flattened()))
            .and_then(|()| output.flush())
            .context("cannot write to a temporary file; set TMPDIR")?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.rows.len() as u64);
        self.rows.clear();
        Ok(())
    }

    /// Call it after the last row.
    pub fn finish(&mut self) {
        self.rows.sort_unstable();
    }

    pub fn rows_of(&self, node: u32) -> Result<impl Iterator<Item = Result<StoredRow>>> {
        let in_memory = &self.rows[self.rows.partition_point(|row| row.node < node)..];
        let mut runs: Vec<Box<dyn Iterator<Item = Result<StoredRow>>>> =
            vec![Box::new(in_memory.iter().copied().map(Ok))];
        for (file, run) in
            self.file.iter().flat_map(|it| self.runs.iter().map(move |run| (it, run)))
        {
            runs.push(Box::new(read_run(file, first_of(file, run.clone(), node)?..run.end)));
        }
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next().transpose()?.map(|row| Reverse((row, index))));
        }
        Ok(std::iter::from_fn(move || {
            let Reverse((row, index)) = heads.pop().filter(|head| head.0.0.node == node)?;
            let next = runs[index].next().transpose();
            Some(next.map(|next| heads.extend(next.map(|it| Reverse((it, index))))).map(|()| row))
        }))
    }
}

fn read(file: &File, rows: Range<u64>) -> Result<Vec<StoredRow>> {
    let mut words = vec![[[0; 8]; 5]; (rows.end - rows.start) as usize];
    file.read_exact_at(words.as_flattened_mut().as_flattened_mut(), rows.start * ROW_BYTES as u64)
        .context("cannot read a temporary file")?;
    Ok(words.into_iter().map(StoredRow::decode).collect())
}

/// The first row of the run that is of this node or a later one.
fn first_of(file: &File, mut run: Range<u64>, node: u32) -> Result<u64> {
    while !run.is_empty() {
        let middle = run.start.midpoint(run.end);
        let is_before = read(file, middle..middle + 1)?[0].node < node;
        run = if is_before { middle + 1..run.end } else { run.start..middle };
    }
    Ok(run.start)
}

fn read_run(file: &File, mut run: Range<u64>) -> impl Iterator<Item = Result<StoredRow>> {
    let mut buffer = Vec::new().into_iter();
    std::iter::from_fn(move || {
        if buffer.len() == 0 && !run.is_empty() {
            let part = run.start..run.end.min(run.start + ROWS_READ);
            run.start = part.end;
            match read(file, part) {
                Ok(rows) => buffer = rows.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        buffer.next().map(Ok)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_node_gets_its_rows_in_order_wherever_the_runs_end(
            rows in prop::collection::vec((0..3u32, 0..50u64, 0..4u32, prop::bool::weighted(0.005)), 0..900),
        ) {
            let (mut sorter, mut all) = (Sorter::default(), Vec::new());
            for (offset, (node, time, workload, ends_run)) in (0..).zip(rows) {
                let row = StoredRow { node, time: Millis(time), workload, offset, held: Bytes(7), limit: Bytes(9) };
                sorter.push(*all.push_mut(row)).unwrap();
                if ends_run {
                    sorter.spill().unwrap();
                }
            }
            sorter.finish();
            all.sort();
            let merged = (0..4).flat_map(|node| sorter.rows_of(node).unwrap());
            prop_assert_eq!(merged.collect::<Result<Vec<_>>>().unwrap(), all);
        }
    }
}
