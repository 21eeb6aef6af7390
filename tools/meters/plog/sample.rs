//! A line of a plog log.

use std::time::SystemTime;

use nix::unistd::{SysconfVar, sysconf};
use seeker_core::Tid;

use crate::kernel::LocalTime;
use crate::procs::{Procs, numbers, values};

const COLUMNS: [(&str, usize); 12] = [
    ("Date", 5),
    ("Time", 0),
    ("CPU", 8),
    ("Threads", 7),
    ("Virtual", 10),
    ("Resident", 10),
    ("Share", 5),
    ("PSS", 10),
    ("Dat+Stck", 10),
    ("Prv&Writ", 10),
    ("MinFlt", 9),
    ("MajFlt", 6),
];

fn line(fields: [&str; 12]) -> String {
    // One space parts the date from the time, so the pair is padded as one.
    let mut line = format!("{:<11}", format!("{:<5} {}", fields[0], fields[1]));
    for (field, (_, width)) in fields.iter().zip(COLUMNS).skip(2) {
        line += &format!(" {field:>width$}");
    }
    line + "\n"
}

pub fn header() -> String {
    line(COLUMNS.map(|(name, _)| name))
}

fn cpu_time(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        _ => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

fn size(kib: u64) -> String {
    if kib < 4096 { format!("{kib}k") } else { format!("{:.2}M", kib as f64 / 1024.0) }
}

fn percent(part: u64, whole: u64) -> Option<String> {
    (whole > 0).then(|| format!("{:.0}%", part as f64 * 100.0 / whole as f64))
}

/// In KiB.
fn private_writable(maps: &[u8]) -> u64 {
    let bytes = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let [_, b'w', _, b'p', ..] = rest.as_bytes() else { return None };
        let (start, end) = range.split_once('-')?;
        u64::from_str_radix(end, 16).ok()?.checked_sub(u64::from_str_radix(start, 16).ok()?)
    };
    String::from_utf8_lossy(maps).lines().filter_map(bytes).sum::<u64>() / 1024
}

/// None if the process has no memory left to describe.
pub fn take(procs: &Procs, pid: Tid) -> Option<String> {
    let (stat, now) = (procs.stat(pid)?, LocalTime::of(SystemTime::now())?);
    // Once the first thread has ended, only the others show the memory.
    let other = || procs.threads(pid).find(|&tid| tid != pid);
    let thread = if stat.ended { other()? } else { pid };
    let page_kib = sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64 / 1024;
    let statm = String::from_utf8(procs.file(thread, "statm")?).ok()?;
    let statm: Vec<_> = numbers(&statm).map(|pages| pages.saturating_mul(page_kib)).collect();
    let &[virtual_size, resident, file_backed, _, _, data, ..] = &statm[..] else { return None };

    let smaps = procs.file(thread, "smaps_rollup").or_else(|| procs.file(thread, "smaps"));
    let sum = |key| values(smaps.as_deref()?, key).reduce(u64::saturating_add);
    let shared = || percent(sum("Shared_Clean:")? + sum("Shared_Dirty:")?, sum("Rss:")?);
    let pss = smaps.as_ref().map(|_| sum("Pss:").map_or("n/a".into(), size));
    let private = procs.file(thread, "maps").map(|maps| size(private_writable(&maps)));
    Some(line([
        &format!("{:02}-{:02}", now.day, now.month),
        &format!("{}:{:02}", now.hour, now.minute),
        &cpu_time(stat.cpu_time.duration().as_secs()),
        &stat.threads.to_string(),
        &size(virtual_size),
        &size(resident),
        &shared().or_else(|| percent(file_backed, resident)).unwrap_or("n/a".into()),
        &pss.unwrap_or_default(),
        &size(data),
        &private.unwrap_or_default(),
        &stat.minor_faults.to_string(),
        &stat.major_faults.to_string(),
    ]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_change_form_where_plog_changes_them() {
        let times = [0, 59, 60, 3599, 3600, 90061].map(cpu_time);
        assert_eq!(times, ["0s", "59s", "1:00", "59:59", "1:00:00", "25:01:01"]);
        assert_eq!([0, 4095, 4096, 1_234_567].map(size), ["0k", "4095k", "4.00M", "1205.63M"]);
    }
}
