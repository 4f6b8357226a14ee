//! A file that the user has named for a command's result.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// It is opened before the work, so that a bad path is reported at once. If the work fails, an old file stays as it was,
/// and a new one goes again.
pub struct OutputFile {
    path: PathBuf,
    is_new: bool,
}

impl OutputFile {
    /// A new file gets the permissions in `mode` that the umask allows.
    pub fn open(path: &Path, mode: u32) -> Result<Self> {
        let file = Self { path: path.to_owned(), is_new: fs::symlink_metadata(path).is_err() };
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(mode)
            .open(path)
            .with_context(|| file.complaint())?;
        Ok(file)
    }

    pub fn write(mut self, content: impl AsRef<[u8]>) -> Result<()> {
        fs::write(&self.path, content).with_context(|| self.complaint())?;
        self.is_new = false;
        Ok(())
    }

    fn complaint(&self) -> String {
        format!(
            "cannot write {}; name a file in a folder that you can write to",
            self.path.display()
        )
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if self.is_new {
            let _ = fs::remove_file(&self.path);
        }
    }
}
