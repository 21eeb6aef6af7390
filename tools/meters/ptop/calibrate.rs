//! `seeker ptop calibrate`: measures the parameters that can be measured.

use std::fmt::Write as _;
use std::fs;
use std::hint::black_box;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use seeker_linux::meters::EnergyMeter;
use seeker_toolkit::OutputFile;

use super::survey::package_and_dram;
use crate::procs::Procs;
use crate::ticker;

/// The busiest that a machine may be while its idle power is measured.
const QUIET_LOAD: f64 = 0.1;
/// A word in each stretch this long is touched, so that no prefetch of a neighbour helps.
const STRIDE: usize = 256 / size_of::<usize>();
const MOST_DISK_MB: usize = 512;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  seeker ptop calibrate --disk /var/tmp -o /etc/seeker/ptop.toml"
)]
pub struct Options {
    /// How long each measurement takes
    #[arg(long, value_name = "TIME", value_parser = ticker::seconds, default_value = "3s")]
    duration: Duration,
    /// Also time the disk under this folder, with a temporary file of up to 512 MB
    #[arg(long, value_name = "DIR")]
    disk: Option<PathBuf>,
    /// Write to this file and not to standard output
    #[arg(long, short, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// Read /sys and /proc under this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    sysroot: PathBuf,
}

fn number(path: PathBuf) -> Option<f64> {
    let text = fs::read_to_string(path).ok()?;
    text.trim().trim_end_matches('K').parse().ok().filter(|&number| number > 0.0)
}

/// The power of the packages and of DRAM while `threads` threads repeat `work`.
fn power(
    meter: &mut EnergyMeter,
    time: Duration,
    threads: usize,
    work: impl Fn(usize) + Sync,
) -> [Option<f64>; 2] {
    let (stop, work) = (&AtomicBool::new(false), &work);
    let pause = meter.longest_wait().unwrap_or(time).min(time);
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || {
                while !stop.load(Ordering::Relaxed) {
                    work(thread);
                }
            });
        }
        package_and_dram(meter);
        let start = Instant::now();
        while start.elapsed() < time {
            meter.keep_up();
            std::thread::sleep(pause.min(time.saturating_sub(start.elapsed())));
        }
        let (used, time) = (package_and_dram(meter), start.elapsed());
        stop.store(true, Ordering::Relaxed);
        used.map(|used| Some(used?.over(time)?.0))
    })
}

/// The idle and the greatest power, of the packages and of DRAM.
fn draws(options: &Options, memory: &[usize]) -> Result<[Result<[f64; 2]>; 2]> {
    let mut meter = EnergyMeter::open(&options.sysroot)?;
    let procs = Procs::new(&options.sysroot);
    let load = || procs.load().context("cannot read the load from /proc/stat");
    let ((cpus, before), time) = (load()?, options.duration);
    let idle = power(&mut meter, time, 0, |_| {});
    let busy = load()?.1.saturating_sub(before).div_duration_f64(time) / cpus.len() as f64;
    ensure!(busy <= QUIET_LOAD, "the machine was {:.0}% busy; try when it is quiet", busy * 100.0);

    let [computing, _] = power(&mut meter, time, cpus.len(), |_| {
        black_box((0..100_000).fold([1.0f64; 8], |x, _| black_box(x).map(|x| x * 0.999 + 0.001)));
    });
    let streaming = idle[1].and_then(|_| {
        let sweep = |thread| {
            let part = memory.iter().skip(memory.len() / cpus.len() * thread);
            black_box(part.step_by(8).fold(0, |sum, word| sum ^ word));
        };
        power(&mut meter, time, cpus.len(), sweep)[1]
    });
    let range = |idle: Option<f64>, most: Option<f64>| {
        let (idle, most) = idle.zip(most).context("no energy counter for it")?;
        ensure!(most > idle + 0.01, "work did not raise its power");
        Ok([idle, most])
    };
    Ok([range(idle[0], computing), range(idle[1], streaming)])
}

/// Memory several times the size of the caches, linked into one ring in random order.
fn ring(caches: &Path) -> Vec<usize> {
    let sizes = (0..8).filter_map(|level| number(caches.join(format!("index{level}/size"))));
    let bytes = (sizes.fold(0.0, f64::max) as usize).clamp(16 << 10, 256 << 10) * 4096;
    let mut order: Vec<_> = (0..bytes / size_of::<usize>()).step_by(STRIDE).collect();
    fastrand::shuffle(&mut order);
    let mut memory = vec![0; order.len() * STRIDE];
    for (&from, &to) in order.iter().zip(order.iter().cycle().skip(1)) {
        memory[from] = to;
    }
    memory
}

fn miss_latency_ns(ring: &[usize], time: Duration) -> f64 {
    let (start, mut place, mut steps) = (Instant::now(), 0, 0.0);
    while steps == 0.0 || start.elapsed() < time {
        place = black_box((0..10_000).fold(place, |place, _| ring[place]));
        steps += 10_000.0;
    }
    start.elapsed().as_secs_f64() * 1e9 / steps
}

/// Megabytes a second, read and written.
fn disk_speeds(folder: &Path, time: Duration) -> Result<[f64; 2]> {
    ensure!(statfs(folder)?.filesystem_type() != TMPFS_MAGIC, "it is in memory; name a disk");
    let mut file = tempfile::tempfile_in(folder)?;
    let mut megabyte = vec![0; 1_000_000];
    fastrand::fill(&mut megabyte);
    let (start, mut count) = (Instant::now(), 0);
    while count == 0 || (count < MOST_DISK_MB && start.elapsed() < time) {
        (0..16).try_for_each(|_| file.write_all(&megabyte))?;
        file.sync_data()?;
        count += 16;
    }
    let writing = start.elapsed();
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    file.rewind()?;
    let start = Instant::now();
    (0..count).try_for_each(|_| file.read_exact(&mut megabyte))?;
    Ok([start.elapsed(), writing].map(|time| count as f64 / time.as_secs_f64()))
}

/// The speed of the fastest link that is hardware.
fn link_mb_per_s(sysroot: &Path) -> Option<f64> {
    let links = fs::read_dir(sysroot.join("sys/class/net")).ok()?.flatten().map(|link| link.path());
    let real = links.filter(|link| link.join("device").exists());
    real.filter_map(|link| number(link.join("speed"))).reduce(f64::max).map(|mbit| mbit / 8.0)
}

fn put<const N: usize>(text: &mut String, keys: [&str; N], values: Result<[f64; N]>) {
    let _ = match values {
        Ok(values) => keys.iter().zip(values).try_for_each(|(k, v)| writeln!(text, "{k} = {v:.3}")),
        Err(why) => {
            let line = format!("{}: not measured: {why:#}", keys.join(", "));
            note!("{line}");
            writeln!(text, "# {}", seeker_log::Name::from(&*line))
        }
    };
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut output = OutputFile::create(&options.output)?;
    let disk = options.disk.as_ref().map(|folder| {
        disk_speeds(folder, options.duration).with_context(|| format!("cannot time {folder:?}"))
    });
    let disk = disk.transpose()?.context("name a folder with --disk");
    let caches = options.sysroot.join("sys/devices/system/cpu/cpu0/cache");
    let memory = ring(&caches);
    let latency = miss_latency_ns(&memory, options.duration);
    let [cpu, dram] = draws(options, &memory)
        .unwrap_or_else(|why| [Err(why), Err(anyhow!("they need what the CPU's power needs"))]);
    let line = number(caches.join("index0/coherency_line_size")).context("sysfs lacks it");
    let link = link_mb_per_s(&options.sysroot).context("no link states its speed");

    let mut text =
        "# Measured by `seeker ptop calibrate`. What is absent keeps its default.\n".into();
    put(&mut text, ["cpu_idle_watts", "cpu_max_watts"], cpu);
    put(&mut text, ["memory_idle_watts", "memory_max_watts"], dram);
    put(&mut text, ["miss_latency_ns"], Ok([latency]));
    put(&mut text, ["cache_line_bytes"], line.map(|bytes| [bytes]));
    put(&mut text, ["disk_read_mb_per_s", "disk_write_mb_per_s"], disk);
    put(&mut text, ["network_mb_per_s"], link.map(|speed| [speed]));
    text += "# From data sheets: disk_read_watts, disk_write_watts, \
             network_receive_watts, network_send_watts\n";
    output.write_all(text.as_bytes())?;
    output.commit()?;
    Ok(ExitCode::SUCCESS)
}
