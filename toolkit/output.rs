//! Output files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

/// A buffered file that replaces its target at `commit`. Dropped sooner, it leaves no trace.
///
/// `-` is standard output. That, a device or a pipe is written directly.
#[derive(Debug)]
pub struct OutputFile {
    file: BufWriter<File>,
    draft: Option<TempPath>,
    target: PathBuf,
}

impl OutputFile {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let direct = |file| Self { file: BufWriter::new(file), draft: None, target: path.into() };
        // Replacing the file behind a redirection would lose what else was sent to it.
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(direct(io::stdout().as_fd().try_clone_to_owned()?.into()));
        }
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return File::options().write(true).open(path).map(direct);
        }
        let target =
            if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
        let folder = target.parent().unwrap_or(&target);
        // Asked first, because a failure below would name the draft and not the folder.
        fs::metadata(folder)?;
        let (file, draft) = tempfile::Builder::new()
            .prefix(".seeker-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?
            .into_parts();
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        Ok(Self { file: BufWriter::with_capacity(64 << 10, file), draft: Some(draft), target })
    }

    /// The unfinished file, for a library that wants a path. `None` for a device or a pipe.
    pub fn draft(&self) -> Option<&Path> {
        self.draft.as_deref()
    }

    pub fn commit(mut self) -> Result<()> {
        let mut finish = || {
            self.file.flush()?;
            let Some(draft) = self.draft.take() else { return Ok(()) };
            self.file.get_ref().sync_data()?;
            draft.persist(&self.target).map_err(|failure| failure.error)
        };
        finish().with_context(|| format!("cannot write {}", self.target.display()))
    }

    fn name_failure(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.target.display()))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| self.name_failure(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|error| self.name_failure(error))
    }
}

/// Replaces `path` with `contents`, or else leaves it as it was.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut file = OutputFile::create(path)?;
    file.write_all(contents.as_ref())?;
    file.commit()
}

#[test]
fn a_good_file_is_replaced_only_by_a_whole_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    fs::write(&path, "good").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    let mut abandoned = OutputFile::create(&path).unwrap();
    abandoned.write_all(&[b'x'; 200_000]).unwrap();
    drop(abandoned);
    assert_eq!(fs::read(&path).unwrap(), b"good");
    write_file(&path, "better").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"better");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
