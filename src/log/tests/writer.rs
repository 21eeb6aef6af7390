//! The writer's promises about files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use seeker_log::*;

pub fn description(delta: &str) -> Description {
    let options = vec![("delta".into(), delta.into())];
    Description { origin: Origin::Governed, started: Duration::ZERO, domains: vec![], options }
}

pub fn options(folder: &Path) -> WriterOptions {
    let flush = Duration::from_secs(1);
    let prefix = folder.join("log_");
    WriterOptions { prefix, flush, limits: None, wait_for_disk: true, reader_uid: None }
}

pub fn start(options: WriterOptions) -> Writer {
    Writer::create(options, description("4")).unwrap()
}

pub fn records(path: &Path) -> Vec<Record> {
    Reader::new(fs::File::open(path).unwrap()).map(|entry| entry.unwrap().record).collect()
}

pub fn pid(tid: u32, name: &str) -> Record {
    Record::Pid(Pid { tid, name: name.into() })
}

pub fn state(ms: u64) -> Record {
    Record::State(State { cpu: 0, state: 1, ms })
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

const T0: Duration = Duration::ZERO;

#[test]
fn a_missing_folder_is_made_and_the_first_file_decodes_at_once() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("a/b");
    let path = start(options(&folder)).status().path.unwrap();
    assert_eq!(path, folder.join("log_0"));
    assert_eq!(records(&path), [Record::Description(description("4"))]);
    assert_eq!((mode(&folder), mode(&path)), (0o755, 0o600));
}

#[test]
fn nothing_is_overwritten_and_no_link_in_the_folder_is_followed() {
    let root = tempfile::tempdir().unwrap();
    let at = |name| root.path().join(name);
    fs::write(at("log_7"), "mine").unwrap();
    symlink(at("victim"), at("log_8")).unwrap();
    let mut writer = start(options(root.path()));
    symlink(at("victim"), at("log_10")).unwrap();
    writer.rotate();
    assert_eq!(writer.status().path, Some(at("log_11")));
    assert_eq!(writer.finish().files, [at("log_9"), at("log_11")]);
    assert_eq!(fs::read(at("log_7")).unwrap(), b"mine");
    assert!(!at("victim").exists());
}

#[test]
fn a_folder_is_refused_if_others_can_swap_its_files() {
    for (bits, accepted) in [(0o777, false), (0o757, false), (0o1777, true), (0o755, true)] {
        let root = tempfile::tempdir().unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(bits)).unwrap();
        let made = Writer::create(options(root.path()), description("4"));
        assert_eq!(made.is_ok(), accepted, "{bits:o}");
        assert_eq!(root.path().join("log_0").exists(), accepted, "{bits:o}");
    }
}

#[test]
fn the_owners_own_link_to_a_folder_is_followed_but_not_for_ever() {
    let root = tempfile::tempdir().unwrap();
    let at = |name| root.path().join(name);
    fs::create_dir(at("real")).unwrap();
    symlink(at("real"), at("link")).unwrap();
    start(options(&at("link"))).finish();
    assert!(at("real/log_0").exists());
    symlink("loop", at("loop")).unwrap();
    assert!(Writer::create(options(&at("loop")), description("4")).is_err());
}

#[test]
fn each_file_repeats_the_latest_description_and_the_live_names() {
    let root = tempfile::tempdir().unwrap();
    let mut writer = start(options(root.path()));
    let changed = Record::Description(description("2"));
    for record in [pid(1, "old"), pid(2, "gone"), changed.clone(), Record::Exit { tid: 2 }] {
        writer.push(T0, &record);
    }
    writer.suspend();
    assert_eq!(writer.status().path, None);
    writer.push(T0, &pid(1, "new"));
    writer.push(T0, &state(1));
    writer.rotate();
    writer.push(T0, &state(2));
    let status = writer.finish();
    assert_eq!(records(&status.files[0]).len(), 5);
    assert_eq!(records(&status.files[1]), [changed, pid(1, "new"), state(2)]);
    assert_eq!((status.dropped, status.error), (0, None));
}

#[test]
fn the_cap_holds_and_deletes_only_seekers_oldest_logs() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("log_0"), vec![b'x'; 50_000]).unwrap();
    let limits = Some(Limits { file_bytes: 4000, total_bytes: 20_000 });
    let mut writer = start(WriterOptions { limits, ..options(root.path()) });
    writer.push(T0, &pid(1, "lasting"));
    for n in 0..20_000 {
        writer.push(Duration::from_millis(n), &state(n));
    }
    let files = writer.finish().files;
    let sizes: Vec<_> = files.iter().map(|file| fs::metadata(file).unwrap().len()).collect();
    assert!(sizes.iter().all(|&size| size <= 4000), "{sizes:?}");
    assert!((12_000..=20_000).contains(&sizes.iter().sum::<u64>()), "{sizes:?}");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), files.len() + 1);
    assert!(root.path().join("log_0").exists());

    let mut kept = Vec::new();
    for file in files {
        let records = records(&file);
        assert_eq!(records[..2], [Record::Description(description("4")), pid(1, "lasting")]);
        kept.extend_from_slice(&records[2..]);
    }
    assert_eq!(kept, (20_000 - kept.len() as u64..20_000).map(state).collect::<Vec<_>>());
}
