//! Work that is bound by the clock, and work that is bound by memory.

use std::fs;
use std::hint::black_box;
use std::path::Path;

use anyhow::Context;

/// The work of one trial. It is the same on every machine, so that times can be compared.
pub const ADDITIONS: u64 = 1 << 23;
pub const LOADS: u64 = 1 << 16;

/// The cache to outgrow where the kernel names none.
const UNKNOWN_CACHE: usize = 64 << 20;

pub fn add(count: u64) {
    let mut sum = 0u64;
    for term in 0..black_box(count) {
        // The rotation leaves no closed form, and makes each addition wait for the last.
        sum = sum.rotate_left(1).wrapping_add(term);
    }
    black_box(sum);
}

/// Two cache lines, since CPUs fetch them in pairs.
#[repr(align(128))]
struct Cell {
    next: usize,
}

/// One long cycle of cells in a scattered order. Each load gives the address of the next, so
/// they cannot be prefetched or overlapped, and a cell has been evicted before its turn returns.
pub struct Maze {
    cells: Vec<Cell>,
    at: usize,
}

impl Maze {
    pub fn beyond_the_cache() -> anyhow::Result<Self> {
        let cache = largest_cache(Path::new("/sys/devices/system/cpu"));
        Self::new(8 * cache.unwrap_or(UNKNOWN_CACHE))
    }

    fn new(bytes: usize) -> anyhow::Result<Self> {
        let count = bytes / size_of::<Cell>();
        let mut cells = Vec::new();
        cells.try_reserve_exact(count).with_context(|| {
            format!("cannot get the {} MiB that it takes to miss the cache", bytes >> 20)
        })?;
        // A congruential generator visits every number below a power of two once in its period.
        let mask = count.next_power_of_two() - 1;
        let step =
            |cell: &usize| Some(cell.wrapping_mul(1_664_525).wrapping_add(1_013_904_223) & mask);
        let next = |cell| std::iter::successors(step(&cell), step).find(|&next| next < count);
        cells.extend((0..count).filter_map(next).map(|next| Cell { next }));
        Ok(Self { cells, at: 0 })
    }

    pub fn walk(&mut self, loads: u64) {
        self.at = self.walk_from(self.at, loads);
    }

    /// Returns the cell that it ends at. Several threads can share a maze this way.
    pub fn walk_from(&self, start: usize, loads: u64) -> usize {
        black_box((0..loads).fold(start % self.cells.len(), |at, _| self.cells[at].next))
    }
}

/// The bytes in the largest cache of any CPU.
fn largest_cache(cpus: &Path) -> Option<usize> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let caches = entries(cpus).flat_map(|cpu| entries(&cpu.path().join("cache")));
    let sizes = caches.filter_map(|cache| fs::read_to_string(cache.path().join("size")).ok());
    let kibibytes = sizes.filter_map(|size| size.trim().strip_suffix('K')?.parse::<usize>().ok());
    kibibytes.max().filter(|&most| most > 0).map(|most| most << 10)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_walk_visits_every_cell_before_it_repeats_and_keeps_no_stride() {
        for count in [4096, 4097, 6000] {
            let mut maze = Maze::new(count * size_of::<Cell>()).unwrap();
            let (mut seen, mut strides) = (HashSet::new(), HashSet::new());
            while seen.insert(maze.at) {
                let from = maze.at;
                maze.walk(1);
                strides.insert(maze.at.wrapping_sub(from));
            }
            assert_eq!(seen.len(), count);
            assert!(strides.len() > count / 8, "{} strides among {count}", strides.len());
        }
    }

    #[test]
    fn the_cache_to_miss_is_the_largest_of_any_cpu() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(largest_cache(root.path()), None);
        for (cache, size) in [("cpu0/cache/index3", "32768K\n"), ("cpu8/cache/index3", "98304K\n")]
        {
            fs::create_dir_all(root.path().join(cache)).unwrap();
            fs::write(root.path().join(cache).join("size"), size).unwrap();
        }
        assert_eq!(largest_cache(root.path()), Some(96 << 20));
    }
}
