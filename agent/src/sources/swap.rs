//! Swap on zram lives in RAM, so it frees less than meminfo promises.

use std::path::Path;

use crate::sample::{Memory, units::Bytes};

/// What a page compresses to, until enough have been stored to tell.
const USUAL_SHARE: f64 = 1.0 / 3.0;
const ENOUGH: Bytes = Bytes::mib(16);

/// `swaps` is the text of `/proc/swaps`.
pub fn correct(memory: &mut Memory, swaps: &str, sys_block: &Path) {
    for line in swaps.lines() {
        let [path, _, size, used, ..] = line.split_ascii_whitespace().collect::<Vec<_>>()[..]
        else {
            continue;
        };
        // Seen from another mount namespace, the path may lack its `/dev`.
        let Some(name) = path.rsplit('/').next().filter(|name| name.starts_with("zram")) else {
            continue;
        };
        let stat =
            std::fs::read_to_string(sys_block.join(name).join("mm_stat")).unwrap_or_default();
        let field = |index| Bytes(stat.split_ascii_whitespace().nth(index).map_or(0, number));
        let (stored, taken) = (field(0), field(2));
        let share = if stored >= ENOUGH { taken.share_of(stored).min(1.0) } else { USUAL_SHARE };
        let unused = Bytes::kib(number(size)) - Bytes::kib(number(used));
        memory.swap_free = memory.swap_free - unused * share;
        // Its pages look like the kernel's own, but their owners hold them as swap.
        memory.breakdown.kernel = memory.breakdown.kernel - taken;
    }
}

fn number(word: &str) -> u64 {
    word.parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_swap_on_zram_counts_for_what_it_saves() {
        let sys_block = tempfile::tempdir().unwrap();
        std::fs::create_dir(sys_block.path().join("zram0")).unwrap();
        let stat = format!(" {} 1 {} 0 0 0 0\n", 200 << 20, 50 << 20);
        std::fs::write(sys_block.path().join("zram0/mm_stat"), stat).unwrap();
        let swaps = "Filename\tType\tSize\tUsed\tPriority\n\
            /dev/zram0 partition\t614400\t204800\t100\n/swap file\t102400\t0\t-2\n";
        let mut memory = Memory { swap_free: Bytes::mib(500), ..Memory::default() };
        memory.breakdown.kernel = Bytes::mib(80);
        correct(&mut memory, swaps, sys_block.path());
        assert_eq!((memory.swap_free, memory.breakdown.kernel), (Bytes::mib(400), Bytes::mib(30)));
    }
}
