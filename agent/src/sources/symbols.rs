//! Names the function that a kernel stack waits in, as `wchan` does.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    ops::Range,
};

use foreshock_ebpf::Stack;

/// The cache of resolved addresses is cleared when it holds more than this. A guess.
const MOST_CACHED: usize = 1024;

/// The kernel's table has megabytes, so only what was asked for is kept.
pub struct Symbols<Table = File> {
    /// `/proc/kallsyms`. It shows addresses if it was opened with CAP_SYSLOG.
    table: Table,
    /// The code of the scheduler and of the sleeping primitives. Empty if addresses are hidden.
    scheduler: Option<Range<u64>>,
    names: BTreeMap<u64, String>,
}

impl<Table: Read + Seek> Symbols<Table> {
    pub fn new(table: Table) -> Self {
        Self { table, scheduler: None, names: BTreeMap::new() }
    }

    /// For each stack, the first function beyond the scheduler.
    pub fn wait_sites(&mut self, stacks: &[Option<Stack>]) -> Vec<Option<String>> {
        let mut addresses: Vec<_> =
            stacks.iter().flatten().flat_map(|stack| stack.frames).collect();
        let is_hidden = self.scheduler.as_ref().is_some_and(Range::is_empty);
        if !is_hidden && addresses.iter().any(|address| !self.names.contains_key(address)) {
            addresses.sort_unstable();
            addresses.dedup();
            self.look_up(&addresses);
        }
        stacks.iter().map(|stack| self.wait_site(stack.as_ref()?)).collect()
    }

    fn wait_site(&self, stack: &Stack) -> Option<String> {
        let scheduler = self.scheduler.as_ref()?;
        let from_scheduler = stack.frames.iter().skip_while(|frame| !scheduler.contains(frame));
        let site = from_scheduler.into_iter().find(|frame| !scheduler.contains(frame))?;
        self.names.get(site).filter(|name| !name.is_empty()).cloned()
    }

    /// `addresses` are sorted. The table is not, where it lists modules.
    fn look_up(&mut self, addresses: &[u64]) -> Option<()> {
        self.table.rewind().ok()?;
        let (mut scheduler, mut nearest) = (0..0, vec![(0, String::new()); addresses.len()]);
        for line in BufReader::new(&mut self.table).lines().map_while(Result::ok) {
            let mut words = line.split_ascii_whitespace();
            let (Some(Ok(start)), Some(name)) =
                (words.next().map(|hex| u64::from_str_radix(hex, 16)), words.nth(1))
            else {
                continue;
            };
            match name {
                "__sched_text_start" => scheduler.start = start,
                "__sched_text_end" => scheduler.end = start,
                _ => {}
            }
            // A return address lies after the start of its function.
            let above = &mut nearest[addresses.partition_point(|&address| address <= start)..];
            if let Some(next) = above.first_mut().filter(|(known, _)| *known < start) {
                *next = (start, name.to_owned());
            }
        }
        if self.names.len() > MOST_CACHED {
            self.names.clear();
        }
        // An address with no symbol since the one before is in the same function.
        let mut function = String::new();
        for (&address, (_, name)) in addresses.iter().zip(nearest) {
            function = if name.is_empty() { function } else { name };
            self.names.insert(address, function.clone());
        }
        self.scheduler = Some(scheduler);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn stack(innermost: &[u64]) -> Option<Stack> {
        let frames = std::array::from_fn(|depth| innermost.get(depth).copied().unwrap_or(0));
        Some(Stack { since_ns: 1, frames })
    }

    #[test]
    fn the_site_is_the_first_function_beyond_the_scheduler() {
        let table = "100 T bpf_trace_run4\n200 t percpu_rwsem_wait\n300 T __sched_text_start\n\
            300 t __schedule\n380 T schedule\n400 T __sched_text_end\n\
            900 t nfs_read\t[nfs]\n800 t rpc_wait\t[sunrpc]\n";
        let sites = Symbols::new(Cursor::new(table)).wait_sites(&[
            stack(&[0x110, 0x310, 0x390, 0x220, 0x210]),
            stack(&[0x110, 0x310, 0x810, 0x910]),
            stack(&[0x110, 0x310]),
            None,
        ]);
        assert_eq!(sites, [Some("percpu_rwsem_wait".into()), Some("rpc_wait".into()), None, None]);
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        let table = "0 T __sched_text_start\n0 T __sched_text_end\n0 t percpu_rwsem_wait\n";
        assert_eq!(Symbols::new(Cursor::new(table)).wait_sites(&[stack(&[0x310, 0x210])]), [None]);
    }
}
