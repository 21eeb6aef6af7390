//! Any number of files that grow side by side, with one open at a time and bounded buffers.
//!
//! They grow in a hidden folder and are renamed at the end. So a failed run replaces nothing, and
//! a link that someone has put in the output folder is replaced and not followed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// As many as Linux has thread ids.
const MAX_FILES: usize = 1 << 22;
/// A buffer is written out at this size.
const ONE_BUFFER: usize = 120 << 10;

#[derive(Clone, Copy, Debug)]
pub struct FileId(u32);

pub struct Files {
    folder: PathBuf,
    drafts: TempDir,
    buffers: Vec<Vec<u8>>,
    /// The buffers' capacities, summed.
    held: usize,
}

impl Files {
    pub fn new(folder: &Path) -> Result<Self> {
        let drafts = fs::create_dir_all(folder)
            .and_then(|()| tempfile::Builder::new().prefix(".seeker-").tempdir_in(folder))
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self { folder: folder.into(), drafts, buffers: Vec::new(), held: 0 })
    }

    pub fn add(&mut self) -> Result<FileId> {
        let id = self.buffers.len();
        ensure!(id < MAX_FILES, "the log has more tasks and CPUs than the limit of {MAX_FILES}");
        self.buffers.push(Vec::new());
        Ok(FileId(id as u32))
    }

    /// When the buffers reach this size together, all are written out. It grows with the number
    /// of files, or each would be opened for ever fewer lines.
    #[inline]
    fn room(&self) -> usize {
        ((32 << 20) + self.buffers.len() * 2048).min(512 << 20)
    }

    /// Adds the line that `fill` writes, and its newline.
    #[inline]
    pub fn line(&mut self, id: FileId, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let buffer = &mut self.buffers[id.0 as usize];
        let capacity = buffer.capacity();
        fill(buffer);
        buffer.push(b'\n');
        self.held += buffer.capacity() - capacity;
        if buffer.len() < ONE_BUFFER && self.held < self.room() {
            return Ok(());
        }
        self.spill(id).with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    fn spill(&mut self, id: FileId) -> io::Result<()> {
        self.append(id)?;
        if self.held >= self.room() {
            for index in 0..self.buffers.len() {
                if !self.buffers[index].is_empty() {
                    self.append(FileId(index as u32))?;
                }
                self.buffers[index] = Vec::new();
            }
            self.held = 0;
        }
        Ok(())
    }

    fn append(&mut self, id: FileId) -> io::Result<PathBuf> {
        let (draft, buffer) =
            (self.drafts.path().join(id.0.to_string()), &mut self.buffers[id.0 as usize]);
        File::options().append(true).create(true).open(&draft)?.write_all(buffer)?;
        buffer.clear();
        Ok(draft)
    }

    /// Gives files their names, which hold no slash, once all are whole. The others are dropped.
    pub fn commit(mut self, names: &[(FileId, String)]) -> Result<()> {
        let folder = self.folder.clone();
        let failure = |name| format!("cannot write {}", folder.join(name).display());
        for (id, name) in names {
            self.append(*id).with_context(|| failure(name))?;
        }
        for (id, name) in names {
            let draft = self.drafts.path().join(id.0.to_string());
            fs::rename(draft, folder.join(name)).with_context(|| failure(name))?;
        }
        Ok(())
    }
}

#[test]
fn buffers_stay_within_their_room_and_lose_no_line() {
    let folder = tempfile::tempdir().unwrap();
    let mut files = Files::new(folder.path()).unwrap();
    let names: Vec<_> = (0..400).map(|n| (files.add().unwrap(), format!("f{n}"))).collect();
    for round in [b'a', b'b'] {
        for (id, _) in &names {
            files.line(*id, |out| out.extend_from_slice(&[round; 50_000])).unwrap();
            assert!(files.buffers.iter().map(Vec::capacity).sum::<usize>() < files.room());
        }
    }
    files.commit(&names).unwrap();
    let whole = format!("{}\n{}\n", "a".repeat(50_000), "b".repeat(50_000));
    assert!(
        names
            .iter()
            .all(|(_, name)| fs::read(folder.path().join(name)).unwrap() == whole.as_bytes())
    );
}
