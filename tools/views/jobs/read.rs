//! Reads the reports that `packaging/slurm/hook` writes.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, ensure};
use seeker_control::{Covers, Mode};
use seeker_core::Pairs;
use seeker_log::Name;
use seeker_toolkit::warn;
use serde::Deserialize;

/// A real report is about 1 KiB.
const MAX_BYTES: u64 = 64 << 10;
/// Far beyond any job's seconds or joules, and small enough that no sum overflows.
const MAX_FIGURE: f64 = 1e18;
/// The end of the year 9999, where the calendar's formatter stops.
const LAST_SECOND: u64 = 253_402_300_799;

/// The files read at once, since on a shared file system each one waits for its server.
const READERS: usize = 8;

/// One job on one node. Reports of the first release lack most of the optional fields.
#[derive(Debug, Deserialize)]
pub struct Report {
    pub cluster: Option<String>,
    pub job: u64,
    pub node: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub mode: Option<Mode>,
    pub ended_unix_seconds: Option<u64>,
    pub wall_seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub cgroup_cpu_seconds: Option<f64>,
    pub waiting: Option<f64>,
    pub estimated_joules: Option<f64>,
    pub cap_delay_seconds: Option<f64>,
    pub audit: Option<Sums>,
    pub saving_covers: Option<Covers>,
}

#[derive(Debug, Deserialize)]
pub struct Sums {
    #[serde(default)]
    pub sums: Pairs,
}

fn read(path: &Path) -> Result<Report> {
    // Opening a pipe would wait for ever.
    ensure!(path.metadata()?.is_file(), "it is not a file");
    let mut bytes = Vec::with_capacity(4 << 10);
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of 64 KiB");
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let report: Report = serde_json::from_slice(text)?;
    let figures = [
        report.wall_seconds,
        report.cpu_seconds,
        report.cgroup_cpu_seconds,
        report.estimated_joules,
        report.cap_delay_seconds,
    ];
    ensure!(
        figures.iter().flatten().all(|figure| (0.0..MAX_FIGURE).contains(figure))
            && report.waiting.is_none_or(|share| (0.0..=1.0).contains(&share))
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

/// In order of cluster, job and node, with each of those once.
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
    let newest_first = |a: &Report, b: &Report| b.ended_unix_seconds.cmp(&a.ended_unix_seconds);
    reports.sort_by(|a, b| a.place().cmp(&b.place()).then_with(|| newest_first(a, b)));
    reports.dedup_by(|a, b| a.place() == b.place());
    let simulated = reports.iter().filter(|report| report.mode == Some(Mode::Simulating)).count();
    for (count, what) in [
        (private, "reports of other users were skipped; use sudo to include them"),
        (found - reports.len(), "repeated reports were skipped; the latest of each counts"),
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

impl Report {
    fn place(&self) -> (&Option<String>, u64, &str) {
        (&self.cluster, self.job, &self.node)
    }
}
