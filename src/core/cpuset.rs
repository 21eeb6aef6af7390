//! Sets of CPUs, written as the kernel writes them: `0-3,8`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// CPU numbers lie below this, the largest `NR_CPUS` that Linux can be built with.
pub const MAX_CPUS: u32 = 8192;

/// The kernel's number for a logical CPU. The numbers in use may have gaps.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Default,
)]
pub struct CpuId(pub u32);

impl CpuId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for CpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A bit per CPU. The last word is never zero, so equal sets compare equal.
#[derive(Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CpuSet(Vec<u64>);

impl CpuSet {
    pub fn insert(&mut self, cpu: CpuId) {
        let word = cpu.index() / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (cpu.0 % 64);
    }

    pub fn remove(&mut self, cpu: CpuId) {
        if let Some(word) = self.0.get_mut(cpu.index() / 64) {
            *word &= !(1 << (cpu.0 % 64));
            self.trim();
        }
    }

    pub fn contains(&self, cpu: CpuId) -> bool {
        self.0.get(cpu.index() / 64).is_some_and(|word| word >> (cpu.0 % 64) & 1 == 1)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<CpuId> {
        self.iter().next()
    }

    /// One more than the highest CPU number: the length of a table indexed by CPU.
    pub fn end(&self) -> usize {
        self.0.last().map_or(0, |last| self.0.len() * 64 - last.leading_zeros() as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = CpuId> + '_ {
        self.0.iter().zip((0..).step_by(64)).flat_map(|(&word, base): (&u64, u32)| {
            let nonzero = |rest: u64| (rest != 0).then_some(rest);
            std::iter::successors(nonzero(word), move |rest| nonzero(rest & (rest - 1)))
                .map(move |rest| CpuId(base + rest.trailing_zeros()))
        })
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(a, b)| a & b != 0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| a & !b == 0)
    }

    /// Adds the CPUs of `other`.
    pub fn unite(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a |= b);
    }

    /// Keeps only the CPUs that are in `other` too.
    pub fn intersect(&mut self, other: &Self) {
        self.0.truncate(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a &= b);
        self.trim();
    }

    /// Removes the CPUs of `other`.
    pub fn subtract(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a &= !b);
        self.trim();
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.intersect(other);
        both
    }

    fn trim(&mut self) {
        while self.0.last() == Some(&0) {
            self.0.pop();
        }
    }
}

// By hand, because a derived `clone_from` allocates.
impl Clone for CpuSet {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }

    fn clone_from(&mut self, source: &Self) {
        self.0.clone_from(&source.0);
    }
}

impl FromIterator<CpuId> for CpuSet {
    fn from_iter<I: IntoIterator<Item = CpuId>>(cpus: I) -> Self {
        let mut set = Self::default();
        cpus.into_iter().for_each(|cpu| set.insert(cpu));
        set
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a CPU or a rising range of CPUs from 0 to {last}; write a list like 0-3,8", last = MAX_CPUS - 1)]
pub struct BadCpuList(String);

impl FromStr for CpuSet {
    type Err = BadCpuList;

    /// Takes commas or spaces between items, since sysfs uses both.
    fn from_str(text: &str) -> Result<Self, BadCpuList> {
        let mut set = Self::default();
        let separator = |c: char| c == ',' || c == '\0' || c.is_whitespace();
        for item in text.split(separator).filter(|item| !item.is_empty()) {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (first.parse::<u32>(), last.parse::<u32>()) {
                (Ok(first), Ok(last)) if first <= last && last < MAX_CPUS => {
                    (first..=last).for_each(|cpu| set.insert(CpuId(cpu)));
                }
                _ => return Err(BadCpuList(item.to_owned())),
            }
        }
        Ok(set)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut ranges = Vec::new();
        let mut cpus = self.iter().peekable();
        while let Some(first) = cpus.next() {
            let mut last = first;
            while let Some(next) = cpus.next_if(|next| next.0 == last.0 + 1) {
                last = next;
            }
            ranges.push(if first == last { first.to_string() } else { format!("{first}-{last}") });
        }
        f.pad(&ranges.join(","))
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

impl TryFrom<String> for CpuSet {
    type Error = BadCpuList;
    fn try_from(text: String) -> Result<Self, BadCpuList> {
        text.parse()
    }
}

impl From<CpuSet> for String {
    fn from(set: CpuSet) -> Self {
        set.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    fn set<'a>(cpus: impl IntoIterator<Item = &'a u32>) -> CpuSet {
        cpus.into_iter().map(|&cpu| CpuId(cpu)).collect()
    }

    #[test]
    fn lists_are_written_and_refused_as_the_kernel_does() {
        assert_eq!("0 1 2 3 8 \n".parse::<CpuSet>().unwrap().to_string(), "0-3,8");
        for text in ["3-1", "a", "-1", "1-", "8192", "0-99999999999"] {
            assert!(text.parse::<CpuSet>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(256))]
        #[test]
        fn it_behaves_as_a_set(a in btree_set(0..200u32, 0..30), b in btree_set(0..200u32, 0..30)) {
            let (x, y) = (set(&a), set(&b));
            prop_assert_eq!(x.iter().map(|cpu| cpu.0).collect::<BTreeSet<_>>(), a.clone());
            prop_assert_eq!(x.to_string().parse(), Ok(x.clone()));
            prop_assert_eq!(x.end(), a.last().map_or(0, |&last| last as usize + 1));
            prop_assert_eq!(x.intersection(&y), set(a.intersection(&b)));
            prop_assert_eq!(x.intersects(&y), !a.is_disjoint(&b));
            prop_assert_eq!(x.is_subset(&y), a.is_subset(&b));
            let (mut union, mut difference) = (x.clone(), x);
            union.unite(&y);
            difference.subtract(&y);
            prop_assert_eq!(union, set(a.union(&b)));
            prop_assert_eq!(difference, set(a.difference(&b)));
        }
    }
}
