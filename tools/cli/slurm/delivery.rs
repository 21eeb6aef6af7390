//! Puts reports where their owners can read them, and nobody but root can change them.
//!
//! A report stays the writer's own, and an ACL lets the job's owner in. So that works where root
//! is squashed too, as long as the squashed user may write to the folder.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{XattrFlags, fsetxattr};
use seeker_control::{JobReport, UNHELD, stored};
use seeker_toolkit::warn;

use super::facts::Slurm;
use super::settings::Settings;

/// As in `linux/posix_acl_xattr.h`: a version, and then each entry's tag, rights and id.
fn posix_acl(reader: u32) -> Vec<u8> {
    const NO_ID: u32 = u32::MAX;
    const READ: u16 = 4;
    let [owner, user, group, mask, other]: [u16; 5] = [0x01, 0x02, 0x04, 0x10, 0x20];
    let entries = [
        (owner, READ, NO_ID),
        (user, READ, reader),
        (group, 0, NO_ID),
        (mask, READ, NO_ID),
        (other, 0, NO_ID),
    ];
    let bytes = |(tag, rights, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    [2_u32.to_le_bytes().to_vec(), entries.map(bytes).concat()].concat()
}

/// As in RFC 7530, in XDR: a count, and then each entry's type, flags, rights and name.
fn nfs4_acl(reader: u32) -> Vec<u8> {
    const ALLOW: u32 = 0;
    /// To read its data, named attributes, attributes and ACL, and to synchronise.
    const READ: u32 = 0x1 | 0x8 | 0x80 | 0x2_0000 | 0x10_0000;
    let entry = |who: &str| {
        let mut bytes = [ALLOW, 0, READ, who.len() as u32].map(u32::to_be_bytes).concat();
        bytes.extend(who.bytes());
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    };
    [2_u32.to_be_bytes().to_vec(), entry("OWNER@"), entry(&reader.to_string())].concat()
}

fn let_read(file: &File, uid: u32) -> io::Result<()> {
    let set = |name, acl: Vec<u8>| fsetxattr(file, name, &acl, XattrFlags::empty());
    let posix = set("system.posix_acl_access", posix_acl(uid));
    Ok(posix.or_else(|_| set("system.nfs4_acl", nfs4_acl(uid)))?)
}

/// An NFS server refuses to make a folder where the client may not, even if it is there already.
fn provide(folder: &Path, mode: u32) -> io::Result<()> {
    if folder.is_dir() {
        Ok(())
    } else {
        DirBuilder::new().recursive(true).mode(mode).create(folder)
    }
}

fn deliver(report: &JobReport, reports: &Path) -> io::Result<()> {
    let node = report.node.replace('/', "_");
    provide(reports, 0o755)?;
    let (folder, name) = match report.job {
        Some(job) => (reports.to_owned(), format!("{job}.{node}")),
        None => {
            provide(&reports.join(UNHELD), 0o700)?;
            let day = seeker_views::jobs::date(report.ended_unix_seconds.unwrap_or(0));
            (reports.join(UNHELD), format!("{day}.{node}.{}", report.run.unwrap_or(0)))
        }
    };
    let mut draft = tempfile::Builder::new().prefix(".draft").tempfile_in(&folder)?;
    draft.write_all(&serde_json::to_vec_pretty(report)?)?;
    draft.write_all(b"\n")?;
    draft.as_file().set_permissions(Permissions::from_mode(0o400))?;
    if let Some(Err(error)) = report.uid.map(|uid| let_read(draft.as_file(), uid)) {
        warn(format_args!(
            "seeker: warning: only root can read the report {name}, since {} takes no ACL: {error}",
            folder.display()
        ));
    }
    draft.as_file().sync_all()?;
    // The latest run has the plain name, and earlier ones are numbered.
    let path = folder.join(format!("{name}.json"));
    if report.job.is_some() && path.exists() {
        let mut earlier = (1..).map(|number| folder.join(format!("{name}.{number}.json")));
        fs::rename(&path, earlier.find(|it| !it.exists()).expect("numbers do not run out"))?;
    }
    Ok(draft.persist(path).map(drop)?)
}

/// Puts the figures of all the job's nodes so far in its AdminComment. The last node's are whole.
fn tell_sacct(report: &JobReport, job: u64, reports: &Path, slurm: &Slurm) -> Result<()> {
    let lock = File::options().create(true).append(true).mode(0o600).open(reports.join(".lock"))?;
    lock.lock()?;
    let is_its = |file: &PathBuf| {
        file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&format!("{job}.")))
    };
    let files: Vec<_> = stored::list(reports).into_iter().filter(is_its).collect();
    let comment = format!("AdminComment={}", seeker_views::jobs::latest_line(&files)?);
    let (job, cluster) = (format!("jobid={job}"), report.cluster.as_ref());
    let cluster = cluster.map(|cluster| format!("cluster={cluster}"));
    let mut words = vec!["sacctmgr", "-Qi", "modify", "job", "where", &job];
    words.extend(cluster.as_deref().into_iter().chain(["set", &comment]));
    slurm.ask(5, &words).map(drop).context("sacctmgr failed")
}

pub fn deliver_all(outbox: &Path, settings: &Settings, slurm: &Slurm) -> Result<()> {
    let (reports, mut delivered) = (&settings.reports, Vec::new());
    let lock = File::open(outbox)?;
    lock.lock()?;
    for file in stored::list(outbox) {
        let Ok(Some(report)) = stored::read::<JobReport>(&file) else { continue };
        deliver(&report, reports).with_context(|| {
            format!(
                "cannot write to {}; the reports wait for the next job's end",
                reports.display()
            )
        })?;
        fs::remove_file(file)?;
        delivered.push(report);
    }
    drop(lock);
    for report in delivered.iter().filter(|_| settings.sacct) {
        report.job.map(|job| tell_sacct(report, job, reports, slurm)).transpose()?;
    }
    Ok(())
}
