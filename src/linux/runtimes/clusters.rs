//! Where one process's samples cluster, and what the code there was found to do.
//!
//! A spin loop is a few instructions, so waiting of any weight hits one address again and again.
//! Only such addresses are judged, and each once.

use std::ops::Range;

use foldhash::HashMap;

use super::code::Verdict;

/// An address is a cluster if it has so many of a batch of samples. One with a tenth of them is
/// then found in a batch or two, and one with a hundredth after some 250.
const CLUSTER: usize = 4;
const BATCH: usize = 64;
/// With more verdicts than this, those of work are forgotten.
const MOST_VERDICTS: usize = 1024;
/// The most addresses that are taken for waiting, and the most that wait to be judged.
const MOST_WAITS: usize = 256;

/// It holds addresses, so it has no `Debug`.
#[derive(Default)]
pub struct Clusters {
    verdicts: HashMap<u64, Verdict>,
    /// The low halves of the addresses that have no verdict.
    batch: Vec<u32>,
    /// The samples in the batch, judged ones included.
    samples: usize,
    unjudged: Vec<u64>,
}

fn is_wait(verdict: Verdict) -> bool {
    !matches!(verdict, Verdict::Work | Verdict::Arithmetic)
}

impl Clusters {
    /// Takes in a sample, and gives the verdict on its address if there is one. One that `is_doubted`
    /// is judged even if it is in no cluster.
    pub fn see(&mut self, address: u64, is_doubted: bool) -> Option<Verdict> {
        self.samples += 1;
        if self.samples > BATCH {
            self.samples = 1;
            self.batch.clear();
        }
        if let Some(&verdict) = self.verdicts.get(&address) {
            return Some(verdict);
        }
        self.batch.push(address as u32);
        let hits = self.batch.iter().filter(|&&other| other == address as u32).count();
        if (is_doubted || hits >= CLUSTER)
            && self.unjudged.len() < MOST_WAITS
            && !self.unjudged.contains(&address)
        {
            self.unjudged.push(address);
        }
        None
    }

    pub fn has_unjudged(&self) -> bool {
        !self.unjudged.is_empty()
    }

    fn waits(&self) -> impl Iterator<Item = u64> {
        self.verdicts.iter().filter(|&(_, &verdict)| is_wait(verdict)).map(|(&address, _)| address)
    }

    /// The new clusters, and every wait, since other code may have taken its place.
    pub fn take_questions(&mut self) -> Vec<u64> {
        let mut questions = std::mem::take(&mut self.unjudged);
        questions.extend(self.waits());
        questions
    }

    pub fn learn(&mut self, verdicts: Vec<(u64, Verdict)>) {
        if self.verdicts.len() > MOST_VERDICTS {
            self.verdicts.retain(|_, verdict| is_wait(*verdict));
        }
        let mut room = MOST_WAITS.saturating_sub(self.waits().count());
        for (address, verdict) in verdicts {
            self.unjudged.retain(|&other| other != address);
            let known = self.verdicts.entry(address).or_insert(Verdict::Work);
            if is_wait(verdict) && !is_wait(*known) {
                let Some(left) = room.checked_sub(1) else { continue };
                room = left;
            }
            *known = verdict;
        }
    }

    /// Whether a thread was seen to spin or to yield.
    pub fn has_spun(&self) -> bool {
        self.verdicts.values().any(|verdict| matches!(verdict, Verdict::Spin | Verdict::Yield))
    }

    /// Whether most of the addresses that were judged in this code do arithmetic.
    pub fn computes(&self, code: &Range<u64>) -> bool {
        let inside = self.verdicts.iter().filter(|(address, _)| code.contains(address));
        let arithmetic = inside.clone().filter(|(_, verdict)| **verdict == Verdict::Arithmetic);
        let arithmetic = arithmetic.count();
        arithmetic >= CLUSTER && 2 * arithmetic > inside.count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenth_of_the_samples_is_a_cluster_and_scattered_work_is_never_asked_about() {
        let mut clusters = Clusters::default();
        for n in 0..100_000 {
            clusters.see(if n % 10 == 0 { 7 } else { 100 + n % 31 }, false);
        }
        assert_eq!(clusters.take_questions(), [7]);
        clusters.learn(vec![(7, Verdict::Spin)]);
        assert_eq!((clusters.see(7, false), clusters.has_unjudged()), (Some(Verdict::Spin), false));
    }

    #[test]
    fn a_wait_is_judged_again_so_that_new_code_at_its_address_is_work() {
        let mut clusters = Clusters::default();
        clusters.learn(vec![(7, Verdict::Spin), (8, Verdict::Work)]);
        assert_eq!(clusters.take_questions(), [7]);
        clusters.learn(vec![(7, Verdict::Work)]);
        assert_eq!((clusters.see(7, false), clusters.has_spun()), (Some(Verdict::Work), false));
    }

    #[test]
    fn a_program_that_keeps_making_code_takes_bounded_memory() {
        let mut clusters = Clusters::default();
        for address in 0..20_000 {
            (0..2 * CLUSTER).for_each(|_| _ = clusters.see(address, false));
            if address % 100 == 0 {
                let verdict = |at| (at, if at % 2 == 0 { Verdict::Spin } else { Verdict::Work });
                let questions = clusters.take_questions();
                clusters.learn(questions.into_iter().map(verdict).collect());
            }
        }
        assert_eq!(clusters.waits().count(), MOST_WAITS);
        assert!(clusters.verdicts.len() <= MOST_VERDICTS + 2 * MOST_WAITS);
    }
}
