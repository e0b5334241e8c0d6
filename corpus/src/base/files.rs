//! Reading a corpus's files.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

/// The largest corpus file.
pub const FILE_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct File {
    pub path: PathBuf,
    /// The path within the corpus.
    pub name: Arc<str>,
}

impl File {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let context = || format!("can't read {}", self.path.display());
        let file = std::fs::File::open(&self.path).with_context(context)?;
        let too_large = || format!("{} is over the limit of {} MiB", self.path.display(), FILE_BYTES >> 20);
        ensure!(file.metadata()?.len() <= FILE_BYTES, too_large());
        let mut bytes = Vec::new();
        // A pipe or a device has no length to ask for.
        file.take(FILE_BYTES + 1).read_to_end(&mut bytes).with_context(context)?;
        ensure!(bytes.len() as u64 <= FILE_BYTES, too_large());
        Ok(bytes)
    }

    /// The file's text, with every line ending in `\n`.
    pub fn text(&self) -> Result<String> {
        let text = encoding_rs::UTF_8.decode(&self.bytes()?).0.replace("\r\n", "\n");
        Ok(text.replace('\r', "\n"))
    }
}
