//! Other programs that write to cpufreq. There is no lock, so seeker steps aside.
//!
//! Nothing here waits. A policy's writes are held back while another program's are under way, and
//! those are judged at a later tick, when they have settled.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use seeker_core::{Khz, Moment};

use super::clocks::Clocks;
use super::limit::{NO_LIMIT, ROUNDING};
use super::policy::read_khz;
use super::restore::put_back;
use super::saved::{Released, Saved, Shown, excuse_refused_writes, file_of};
use super::take::{Control, Held};
use super::watch::{Burst, SETTLE};
use super::{GOVERNOR, MAX_FREQ, MIN_FREQ, SETSPEED, USERSPACE, own};
use crate::journal::{Entry, Journal, Key, Outcome};
use crate::sysfs;

/// Floors and ungoverned policies seldom change unannounced, so only one check in this many reads them.
const THOROUGH_CHECK: u32 = 5;

impl Clocks {
    /// Hears of other programs' writes, and judges those that have settled. Call it at every tick.
    pub fn listen(&mut self, journal: &mut Journal, now: Moment) {
        self.watch.hear_writes();
        if self.watch.bursts.is_empty() {
            return;
        }
        self.hear_reads();
        for dir in self.watch.bursts.keys().cloned().collect::<Vec<_>>() {
            let offline = sysfs::read::<u32>(dir.join(MIN_FREQ)).is_err_and(|why| why.is_offline());
            let Some(burst) = self.watch.bursts.get_mut(&dir) else { continue };
            // An offline policy refuses writes, and shows what they did only when it is back.
            if *burst.doubtful.get_or_insert(offline) && offline {
                excuse_refused_writes(&dir, journal);
            }
            if offline {
                burst.wait_again();
            } else if burst.has_settled()
                && let Some(burst) = self.watch.bursts.remove(&dir)
            {
                self.judge(&dir, burst, journal, now);
            }
        }
    }

    /// How soon to `listen` again, if writes are waiting to be judged.
    pub fn longest_wait(&self) -> Option<Duration> {
        (!self.watch.bursts.is_empty()).then_some(SETTLE)
    }

    /// Notes which of seeker's values others have read. Call it before those values change.
    pub(super) fn hear_reads(&mut self) {
        let reads: HashSet<_> = self.watch.reads().collect();
        if reads.is_empty() {
            return;
        }
        let was_read = |held: &&mut Held| reads.contains(&(&held.policy.dir, held.shown_in()));
        self.held.iter_mut().filter(was_read).for_each(Held::note_read);
        for (dir, value) in self.released.iter_mut().filter(|(_, value)| value.is_shown) {
            if reads.contains(&(dir, file_of(&value.entry))) {
                value.read = Some(Instant::now());
            }
        }
    }

    fn judge(&mut self, dir: &Path, mut burst: Burst, journal: &mut Journal, now: Moment) {
        let at = self.held.iter().position(|held| held.policy.dir == dir && !held.lost);
        // A policy that has vanished is given up at the next write.
        let Ok(shown) = Shown::read(dir) else { return };
        let mut read = at.map(|at| self.held[at].read_by_others()).unwrap_or_default();
        let is_doubtful = burst.doubtful == Some(true);
        let cap_writes = at.map_or(1, |at| self.held[at].cap_writes(&burst));
        if let Some(Entry::Ceiling { ours, .. }) = journal.get(&Key::Ceiling(dir.to_owned())) {
            let refused = cap_writes == 0 || is_doubtful;
            let undone = cap_writes > 1 && read.contains(&shown.cap);
            if refused && ours.contains(&shown.cap) || undone {
                burst.remove(MAX_FREQ);
            }
        }
        if burst.wrote(MAX_FREQ) {
            self.requests.remove(dir);
        }
        let mut saved = Saved::of(journal.get(&Key::Saved(dir.to_owned())));
        let mut released = self.released.remove(dir).and_then(Released::if_just_read);
        released.take_if(|entry| saved.has(file_of(entry)));
        // A file that was written twice may hold that value again already.
        if let Some(entry) = released.take_if(|entry| burst.events(file_of(entry)) > 2) {
            saved.add(entry, true);
        }
        let wrote_governor = burst.wrote(GOVERNOR) && !burst.ends_with_a_speed();
        let written_back: Vec<_> = [(MAX_FREQ, burst.wrote(MAX_FREQ)), (GOVERNOR, wrote_governor)]
            .into_iter()
            .filter_map(|(file, wrote)| {
                saved.take(file, &shown, |value| wrote && !(value.showing && is_doubtful))
            })
            .collect();
        // One job has ended and the next has begun: that one saved what the first wrote back.
        if cap_writes > 1 && saved.has(MAX_FREQ) {
            read.clear();
        }
        match at {
            Some(at) => {
                let conflict = conflict(&self.held[at], &burst, &shown);
                let Some(file) = conflict.or(written_back.first().map(file_of)) else {
                    released.into_iter().for_each(|entry| saved.add(entry, false));
                    saved.into_entry(dir, &shown).into_iter().for_each(|it| journal.record(it));
                    return self.carry_on(at, burst, journal);
                };
                let held = &mut self.held[at];
                held.lost = true;
                let cause = format!("another program wrote {}", dir.join(file).display());
                self.backoffs.add(&held.policy, &cause, now);
                self.stale = true;
            }
            None => {
                self.backoffs.heard(dir, now);
                self.stale |= self.postponed || self.fixed.iter().any(|policy| policy.dir == dir);
            }
        }
        saved.age(|file| burst.wrote(file));
        if let Some(entry) = released {
            let overwritten = burst.wrote(file_of(&entry));
            saved.add(entry, overwritten);
        }
        let undo = hand_over(dir, &burst, shown, &read, saved, written_back, journal);
        self.undo(dir, &undo, journal);
    }

    /// Goes on governing a policy, unless its floor has moved.
    fn carry_on(&mut self, at: usize, mut burst: Burst, journal: &mut Journal) {
        let held = &mut self.held[at];
        let hides_floor = held.control != Control::Userspace && held.due().is_some();
        if burst.wrote(MIN_FREQ) && hides_floor && !burst.lifted {
            let dir = held.policy.dir.clone();
            // If the journal cannot be written, the next change of speed reports it.
            _ = self.write(&[(at, None)], journal);
            burst.lifted = true;
            burst.wait_again();
            self.watch.bursts.entry(dir).or_insert(burst).add(MIN_FREQ);
            return;
        }
        self.stale |= burst.wrote(MIN_FREQ) && held.follow_floor();
        let wanted = held.due();
        _ = self.write(&[(at, wanted)], journal);
    }

    /// Restores entries whose files are known to hold seeker's values.
    fn undo(&mut self, dir: &Path, entries: &[Entry], journal: &mut Journal) {
        // A full disk must not stand in the way of restoring.
        _ = journal.commit();
        // If the other program is writing again, the entries wait until that has been judged.
        if self.watch.is_disturbed(dir) {
            return;
        }
        let restore =
            |entry: &Entry| (entry.key(), put_back(entry).unwrap_or_else(Outcome::failed));
        self.notices.extend(journal.conclude(entries.iter().map(restore).collect()).failed);
    }

    /// Looks for what `listen` cannot hear: the kernel's own limits, and writes from containers.
    pub fn check(&mut self, journal: &mut Journal, now: Moment) {
        let expired = self.backoffs.expire(now);
        self.stale |= !expired.is_empty();
        self.notices.extend(expired);
        self.checks += 1;
        let thorough = self.checks.is_multiple_of(THOROUGH_CHECK);
        let mut written: Vec<(PathBuf, &str)> = Vec::new();
        for &at in self.domains.iter().flat_map(|(_, members)| members) {
            let held = &mut self.held[at];
            if held.lost || self.watch.bursts.contains_key(&held.policy.dir) {
                continue;
            }
            match held.unannounced_write(journal) {
                Some(file) => {
                    // Its reads went unheard too.
                    held.note_read();
                    written.push((held.policy.dir.clone(), file));
                }
                None if held.control == Control::Userspace => {
                    let cap = read_khz(held.policy.dir.join(MAX_FREQ));
                    self.stale |= cap.is_some() && cap != held.policy.cap;
                }
                None => {}
            }
            self.stale |= thorough && held.follow_floor();
        }
        for (dir, file) in written {
            let burst = self.watch.bursts.entry(dir).or_insert_with(Burst::new);
            burst.doubtful = Some(true);
            burst.add(file);
        }
        self.stale |= thorough && self.fixed.iter().any(has_another_governor);
    }
}

fn has_another_governor(policy: &super::Policy) -> bool {
    own::read(policy.dir.join(GOVERNOR)).is_ok_and(|found| Some(found) != policy.governor)
}

/// The file, if any, in which a burst has made a choice that seeker must not override.
fn conflict(held: &Held, burst: &Burst, shown: &Shown) -> Option<&'static str> {
    let (governor, cap, speed) = match held.control {
        Control::Userspace => (
            shown.governor != USERSPACE,
            burst.wrote(MAX_FREQ) && Some(shown.cap) != held.policy.cap,
            burst.ends_with_a_speed(),
        ),
        // The file holds one request for all of user space, so even seeker's own value is now theirs.
        Control::Ceiling { .. } => (
            Some(&shown.governor) != held.policy.governor.as_ref(),
            burst.wrote(MAX_FREQ),
            burst.wrote(SETSPEED) && shown.governor == USERSPACE,
        ),
    };
    let files = [(GOVERNOR, governor), (MAX_FREQ, cap), (SETSPEED, speed)];
    files.into_iter().find(|&(_, conflicts)| conflicts).map(|(file, _)| file)
}

/// Brings the journal up to date with a burst, and returns the entries to restore now.
/// `read` holds the values of seeker's that the program may have read before it wrote.
fn hand_over(
    dir: &Path,
    burst: &Burst,
    mut shown: Shown,
    read: &[Khz],
    mut saved: Saved,
    written_back: Vec<Entry>,
    journal: &mut Journal,
) -> Vec<Entry> {
    let keys = [Key::Ceiling(dir.to_owned()), Key::Governor(dir.to_owned())];
    for key in &keys {
        let Some(mut entry) = journal.get(key).cloned() else { continue };
        let theirs = match &mut entry {
            Entry::Ceiling { ours, .. } => {
                *ours = read.to_vec();
                // Written alone and then again, a value is a cap that is being kept up.
                ours.retain(|&khz| khz != shown.cap || !burst.wrote_only(MAX_FREQ));
                burst.wrote(MAX_FREQ)
            }
            // A speed needs `userspace`, so whoever sets one has chosen that governor or found it there.
            _ => {
                let relied_on = burst.wrote(GOVERNOR) || !read.is_empty();
                shown.governor != USERSPACE || burst.ends_with_a_speed() && relied_on
            }
        };
        if !read.is_empty() {
            saved.add(entry, theirs);
        }
        if theirs {
            journal.remove(key);
        }
    }
    written_back.into_iter().for_each(|entry| journal.record(entry));
    let undo: Vec<_> = keys.iter().filter_map(|key| journal.get(key).cloned()).collect();
    undo.iter().for_each(|entry| shown.restore(entry));
    match saved.into_entry(dir, &shown) {
        Some(entry) => journal.record(entry),
        None => journal.remove(&Key::Saved(dir.to_owned())),
    }
    undo
}

impl Held {
    /// The file, if any, that holds something other than what seeker left there.
    fn unannounced_write(&mut self, journal: &mut Journal) -> Option<&'static str> {
        if self.control == Control::Userspace {
            // Under any other governor this reads "<unsupported>".
            let speed = self.file.read::<String>().ok()?;
            return speed.parse::<u32>().is_err().then_some(GOVERNOR);
        }
        if has_another_governor(&self.policy) {
            return Some(GOVERNOR);
        }
        let found = Khz(self.file.read().ok()?);
        let lifted = self.written == NO_LIMIT || self.earlier == Some(NO_LIMIT);
        if !lifted && self.ours().all(|ours| found.0 > ours.0 + ROUNDING.0) {
            return Some(MAX_FREQ);
        }
        if self.ours().next() == Some(found) && self.earlier.take().is_some() {
            self.journal(journal);
        }
        None
    }

    /// How many values a burst has written to the ceiling. A shell first truncates the file, which
    /// is an event too, and the only one if the value is refused.
    fn cap_writes(&mut self, burst: &Burst) -> u32 {
        let before = std::mem::replace(&mut self.truncated, self.file.modified());
        let events = burst.events(MAX_FREQ);
        match self.control {
            Control::Userspace => events.min(1),
            Control::Ceiling { .. } if self.truncated == before => events,
            Control::Ceiling { .. } => events / 2,
        }
    }

    /// Reads the floor again, and returns whether it has moved.
    fn follow_floor(&mut self) -> bool {
        let Some(floor) = read_khz(self.policy.dir.join(MIN_FREQ)) else { return false };
        // A cap drags the floor that is shown down with it, so a floor at the cap may be higher.
        let cap = match self.control {
            Control::Userspace => self.policy.cap,
            Control::Ceiling { .. } => self.file.read().ok().map(Khz),
        };
        let moved = match self.policy.floor {
            Some(known) => floor > known || floor < known && Some(floor) < cap,
            None => true,
        };
        if moved {
            self.policy.floor = Some(floor);
        }
        moved
    }
}
