//! Reads the reports that `seeker slurm` writes.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, ensure};
use seeker_control::{JobReport as Report, Mode, UNHELD};
use seeker_core::Pairs;
use seeker_log::Name;
use seeker_toolkit::warn;

/// A real report is about 1 KiB.
const MAX_BYTES: u64 = 64 << 10;
/// Far beyond any job's seconds or joules, and small enough that no sum overflows.
const MAX_FIGURE: f64 = 1e18;
/// The end of the year 9999, where the calendar's formatter stops.
pub const LAST_SECOND: u64 = 253_402_300_799;

/// The files read at once, since on a shared file system each one waits for its server.
const READERS: usize = 8;

/// Whether no number in the sums is so large that pooling them could overflow. They hold squares.
fn is_possible(sums: Pairs) -> bool {
    fn is_small(value: &serde_json::Value) -> bool {
        match value {
            serde_json::Value::Object(fields) => fields.values().all(is_small),
            serde_json::Value::Array(items) => items.iter().all(is_small),
            _ if value.is_u64() => value.as_u64() <= Some(u32::MAX.into()),
            _ => value.as_f64().is_none_or(|number| number.abs() < MAX_FIGURE * MAX_FIGURE),
        }
    }
    serde_json::to_value(sums).is_ok_and(|sums| is_small(&sums))
}

fn read(path: &Path) -> Result<Report> {
    // Opening a pipe would wait for ever.
    ensure!(path.metadata()?.is_file(), "it is not a file");
    let mut bytes = Vec::with_capacity(4 << 10);
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of 64 KiB");
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let report: Report = serde_json::from_slice(text)?;
    ensure!(
        report.version <= Some(Report::VERSION),
        "it is from a later release of seeker, which can read it"
    );
    ensure!(report.job.is_some() != report.unheld, "it names no job");
    let figures = [
        report.wall_seconds,
        report.unmetered_seconds,
        report.gpu_joules,
        report.cpu_seconds,
        report.cgroup_cpu_seconds,
        report.estimated_joules,
        report.cap_delay_seconds,
    ];
    ensure!(
        figures.iter().flatten().all(|figure| (0.0..MAX_FIGURE).contains(figure))
            && report.waiting.is_none_or(|share| (0.0..=1.0).contains(&share))
            && report.audit.as_ref().is_none_or(|audit| is_possible(audit.sums))
            && report.ended_unix_seconds <= Some(LAST_SECOND),
        "it has an impossible figure"
    );
    Ok(report)
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files =
        path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")));
    // Only root may look there.
    files.extend(seeker_control::stored::list(&path.join(UNHELD)));
    Ok(files)
}

fn read_all(files: &[PathBuf]) -> Vec<Result<Report>> {
    thread::scope(|scope| {
        let shares = files.chunks(files.len().div_ceil(READERS).max(1));
        let readers: Vec<_> = shares
            .map(|share| {
                scope.spawn(move || share.iter().map(|file| read(file)).collect::<Vec<_>>())
            })
            .collect();
        readers
            .into_iter()
            .flat_map(|reader| reader.join().expect("reading never panics"))
            .collect()
    })
}

/// In order of cluster, job and end, with each once.
pub fn reports(paths: &[PathBuf]) -> Result<Vec<Report>> {
    let (mut reports, mut private) = (Vec::new(), 0);
    for path in paths {
        let files = files(path).with_context(|| format!("cannot read {}", path.display()))?;
        for (file, outcome) in files.iter().zip(read_all(&files)) {
            match outcome {
                Ok(report) => reports.push(report),
                Err(error)
                    if error.downcast_ref().map(io::Error::kind)
                        == Some(ErrorKind::PermissionDenied) =>
                {
                    private += 1
                }
                Err(error) => {
                    let (file, why) =
                        (Name(file.as_os_str().as_bytes().into()), Name::from(&*error.to_string()));
                    warn(format_args!("seeker jobs: skipped {file}: {why}"));
                }
            }
        }
    }
    let found = reports.len();
    reports.sort_by(|a, b| {
        (identity(a), b.ended_unix_seconds).cmp(&(identity(b), a.ended_unix_seconds))
    });
    reports.dedup_by(|a, b| identity(a) == identity(b));
    reports.sort_by(|a, b| {
        (&a.cluster, a.job, a.ended_unix_seconds).cmp(&(&b.cluster, b.job, b.ended_unix_seconds))
    });
    let simulated = reports.iter().filter(|report| report.mode == Some(Mode::Simulating)).count();
    for (count, what) in [
        (private, "reports of other users were skipped; use sudo to include them"),
        (found - reports.len(), "repeated reports were skipped"),
        (simulated, "reports are from a simulated machine, so their figures are not measured"),
    ] {
        if count > 0 {
            warn(format_args!("seeker jobs: {count} {what}"));
        }
    }
    ensure!(
        !reports.is_empty(),
        "no report was found; name the folder that holds the files JOB.NODE.json"
    );
    Ok(reports)
}

/// What a copy of a report shares with it. A day's unheld energy is reported again as it grows.
fn identity(report: &Report) -> impl Ord {
    let time = match (report.unheld, report.run) {
        (true, _) => report.ended_unix_seconds.map(|ended| ended / super::DAY_SECONDS),
        (false, Some(_)) => None,
        (false, None) => report.ended_unix_seconds,
    };
    (&report.cluster, report.job, &report.node, report.run, time)
}
