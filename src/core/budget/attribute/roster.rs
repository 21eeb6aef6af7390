//! The payers, and where each is expected to run.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use crate::budget::latency::Load;
use crate::budget::measure::Correction;
use crate::budget::model::Response;
use crate::budget::payer::{Kind, Payer, PayerId};
use crate::budget::terms::Terms;
use crate::{CoreKind, Moment, Seconds, TaskId};

/// Work that takes less of a CPU than this has its budget of elapsed time, which no clock can pass.
/// Otherwise interrupts and kernel workers would keep every clock fast.
const LIGHT: f64 = 0.02;
/// Work that has come twice is expected for this many of its gaps.
const VISIT_GAPS: f64 = 4.0;
/// A service is expected for this long at least.
const SERVICE_WAIT: Seconds = Seconds(2.0);
/// How long a pool or a job is remembered without running. Work with a strict budget is expected as long.
pub const LONGEST_ABSENCE: Seconds = Seconds(60.0);
/// The most pools that one clock tells apart. The rest count as brief work.
const MOST_POOLS: usize = 32;

/// The share of the elapsed time below which work on these terms cannot pass its budget.
pub fn light_share(terms: &Terms) -> f64 {
    if terms.is_strict { 0.0 } else { LIGHT.min(terms.budget.fraction() + LIGHT / 4.0) }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Thread {
    pub terms: Terms,
    /// Kernel threads are not.
    pub is_movable: bool,
    pub payer: Option<PayerId>,
    /// Followed only under a latency budget.
    pub load: Load,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Pool {
    group: u64,
    pub payer: PayerId,
    /// When its first and its last visit ended, and for how long the last would not be light work.
    visits: Option<(Moment, Moment, Seconds)>,
    pub expected_until: Moment,
}

impl Pool {
    /// Notes a cycle in which it ran for long enough to count.
    fn visit(&mut self, payer: &Payer, now: Moment) {
        let (first, last, reach) = self.visits.unwrap_or((now, now, Seconds::ZERO));
        self.visits = Some((first, now, payer.cycle.ran / LIGHT));
        let (gap, age) = (Seconds::from(now - last), Seconds::from(now - first));
        let wait = match payer.kind {
            _ if payer.terms.is_strict => (gap * VISIT_GAPS).max(LONGEST_ABSENCE),
            // A tail is made by one request in a hundred.
            Kind::Pool if payer.terms.is_service() => {
                (age * VISIT_GAPS).clamp(SERVICE_WAIT, LONGEST_ABSENCE)
            }
            // Every task begins as brief work, and one that came once says nothing of more.
            _ if gap > reach => Seconds::ZERO,
            _ => (gap * VISIT_GAPS).min(SERVICE_WAIT.max(gap * 2.0)),
        };
        self.expected_until = self.expected_until.max(now + wait.into());
    }
}

#[derive(Debug, Default)]
pub struct Roster {
    pub payers: Vec<Payer>,
    free: Vec<PayerId>,
    /// Those that ran in this cycle, are expected to, or have something to settle.
    active: Vec<PayerId>,
    /// By task.
    pub threads: Vec<Thread>,
    /// By domain, and then those of all the spare clocks together.
    pub pools: Vec<Vec<Pool>>,
    /// By group, the best that is known of any of its pools, and on which kind of core.
    known: BTreeMap<u64, (Response, Option<CoreKind>)>,
    /// The share of late delay that a new payer starts from.
    pub late: Correction,
}

impl Roster {
    fn enrol(&mut self, kind: Kind, terms: Terms) -> PayerId {
        let id = self.free.pop().unwrap_or(PayerId(self.payers.len()));
        self.payers.resize_with(self.payers.len().max(id.0 + 1), Payer::default);
        self[id] = Payer { kind, late: self.late, ..Payer::default() };
        self[id].set_terms(terms);
        id
    }

    pub fn payer_of(&mut self, task: TaskId) -> PayerId {
        let Thread { terms, payer, .. } = self.threads[task.0];
        let payer = payer.unwrap_or_else(|| self.enrol(Kind::Thread(task), terms));
        self[payer].thread = Some(task);
        *self.threads[task.0].payer.insert(payer)
    }

    /// The payer of a pool in one `place` of [`Self::pools`].
    pub fn pool(&mut self, place: usize, kind: Kind, terms: Terms) -> PayerId {
        let group = if kind == Kind::Brief { u64::from(terms.is_strict) } else { terms.group };
        let Some(&Pool { payer: id, .. }) = self.pools[place].iter().find(|it| it.group == group)
        else {
            if self.pools[place].len() >= MOST_POOLS && kind == Kind::Pool {
                return self.pool(place, Kind::Brief, terms);
            }
            let payer = self.enrol(kind, terms);
            self.teach(payer);
            self.pools[place].push(Pool { group, payer, ..Pool::default() });
            return payer;
        };
        let payer = &mut self[id];
        let is_in_use = payer.is_planned || payer.cycle.ran > Seconds::ZERO;
        let terms = if is_in_use { payer.terms.and(terms) } else { terms };
        if kind == Kind::Brief && terms.budget != payer.terms.budget {
            payer.set_terms(terms);
        }
        id
    }

    /// A service that the kernel has moved is still the same program. So a pool that has not been
    /// measured takes what is known of its group on another clock.
    fn teach(&mut self, id: PayerId) {
        let is_ignorant = self[id].kind == Kind::Pool && !self[id].response.is_known();
        let group = self[id].terms.group;
        let fits = |kind| self[id].core_kind.is_none_or(|own| Some(own) == kind);
        if is_ignorant && let Some(known) = self.known.get(&group).filter(|it| fits(it.1)) {
            (self[id].response, self[id].core_kind) = known.clone();
        }
    }

    /// Starts afresh on a machine of so many `domains`. The threads keep their accounts.
    pub fn adapt(&mut self, domains: usize) {
        self.clear_pools(|_| true);
        self.pools.resize(domains + 1, Vec::new());
        self.each_active(|_, payer| {
            payer.settle_unmeasured();
            payer.is_planned = false;
        });
        self.retire();
    }

    pub fn activate(&mut self, id: PayerId) {
        if !std::mem::replace(&mut self[id].is_active, true) {
            self.active.push(id);
        }
    }

    /// Its place is free once the cycle has closed, since a job may refer to it until then.
    pub fn dismiss(&mut self, id: PayerId) {
        self.activate(id);
        (self[id].is_gone, self[id].is_planned) = (true, false);
    }

    pub fn clear_pools(&mut self, is_unwanted: impl Fn(&Payer) -> bool) {
        let mut pools = std::mem::take(&mut self.pools);
        for place in &mut pools {
            place.retain(|pool| {
                let is_kept = !is_unwanted(&self[pool.payer]);
                if !is_kept {
                    self.dismiss(pool.payer);
                }
                is_kept
            });
        }
        self.pools = pools;
    }

    /// Finds who is expected in the next cycle, after one of this `length`.
    pub fn review(&mut self, length: Seconds, now: Moment) {
        self.each_active(|_, payer| {
            payer.is_planned =
                payer.cycle.ran > length * light_share(&payer.terms).max(LIGHT / 4.0);
        });
        let spare = self.pools.len() - 1;
        for (place, pools) in self.pools.iter_mut().enumerate() {
            pools.retain_mut(|pool| {
                let payer = &mut self.payers[pool.payer.0];
                let is_service = payer.kind == Kind::Pool && payer.terms.is_service();
                if payer.cycle.ran
                    > length * if is_service { 0.0 } else { light_share(&payer.terms) }
                {
                    pool.visit(payer, now);
                } else if payer.kind == Kind::Brief {
                    payer.account.release();
                }
                let is_measured = payer.kind == Kind::Pool && payer.is_planned;
                payer.is_planned = place != spare && (now < pool.expected_until || is_measured);
                let is_kept = payer.is_active || now < pool.expected_until + LONGEST_ABSENCE.into();
                self.free.extend((!is_kept).then_some(pool.payer));
                is_kept
            });
        }
        self.share_knowledge();
    }

    fn share_knowledge(&mut self) {
        self.known.values_mut().for_each(|(response, _)| response.probes = 0);
        for payer in self.pools.iter().flatten().map(|pool| &self.payers[pool.payer.0]) {
            if payer.response.is_known() {
                let best = self.known.entry(payer.terms.group).or_default();
                if payer.response.probes > best.0.probes {
                    *best = (payer.response.clone(), payer.core_kind);
                }
            }
        }
        self.known.retain(|_, (response, _)| response.is_known());
        (0..self.active.len()).for_each(|at| self.teach(self.active[at]));
    }

    /// Drops from the active payers those that have no more to do.
    pub fn retire(&mut self) {
        self.active.retain(|&id| {
            let payer = &mut self.payers[id.0];
            let has_more = payer.is_planned || payer.account.open().time > Seconds::ZERO;
            payer.is_active = has_more && !payer.is_gone;
            self.free.extend(payer.is_gone.then_some(id));
            payer.is_active
        });
    }

    pub fn each_active(&mut self, mut change: impl FnMut(PayerId, &mut Payer)) {
        for &id in &self.active {
            if !self.payers[id.0].is_gone {
                change(id, &mut self.payers[id.0]);
            }
        }
    }

    pub fn each_planned(&mut self, mut change: impl FnMut(&mut Payer)) {
        self.each_active(|_, payer| {
            if payer.is_planned {
                change(payer)
            }
        });
    }

    /// The job that has most of the running, if one has: Boyer and Moore's vote.
    pub fn main_job(&self) -> u64 {
        let threads = self.planned().filter(|payer| payer.kind != Kind::Brief);
        let vote = |(job, lead): (u64, f64), payer: &Payer| match payer.terms.job.id {
            own if own == job => (job, lead + payer.share),
            own if payer.share > lead => (own, payer.share - lead),
            _ => (job, lead - payer.share),
        };
        threads.fold((0, 0.0), vote).0
    }

    pub fn planned(&self) -> impl Iterator<Item = &Payer> {
        self.active.iter().map(|&id| &self[id]).filter(|payer| payer.is_planned)
    }
}

impl Index<PayerId> for Roster {
    type Output = Payer;
    fn index(&self, id: PayerId) -> &Payer {
        &self.payers[id.0]
    }
}

impl IndexMut<PayerId> for Roster {
    fn index_mut(&mut self, id: PayerId) -> &mut Payer {
        &mut self.payers[id.0]
    }
}
