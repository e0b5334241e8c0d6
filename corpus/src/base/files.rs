//! Reading and editing a corpus's files.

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
        let file = std::fs::File::open(&self.path).with_context(|| format!("can't read {}", self.path.display()))?;
        self.check_size(file.metadata()?.len())?;
        self.read(file)
    }

    fn check_size(&self, size: u64) -> Result<()> {
        ensure!(size <= FILE_BYTES, "{} is over the limit of {} MiB", self.path.display(), FILE_BYTES >> 20);
        Ok(())
    }

    /// Reads up to the limit, since a pipe, a device or a packed file has no length to ask for.
    fn read(&self, from: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        from.take(FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format!("can't read {}", self.path.display()))?;
        self.check_size(bytes.len() as u64)?;
        Ok(bytes)
    }

    /// The file's text, with every line ending in `\n`. A `.gz` file is unpacked.
    pub fn text(&self) -> Result<String> {
        let bytes = self.bytes()?;
        if self.path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("gz")) {
            return Ok(text_of(&bytes));
        }
        Ok(text_of(&self.read(flate2::read::MultiGzDecoder::new(&bytes[..]))?))
    }
}

/// A file's contents as text, with every line ending in `\n`.
pub fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Changes a file's contents and keeps its encoding. `change` sees ASCII as ASCII, and no byte order mark.
pub fn edit<E>(bytes: &[u8], change: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    let (mark, body) = bytes.split_at(mark);
    if encoding == encoding_rs::UTF_8 {
        return Ok([mark, &change(body)?].concat());
    }
    let changed = change(encoding.decode_without_bom_handling(body).0.as_bytes())?;
    let unit = if encoding == encoding_rs::UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
    Ok(mark.iter().copied().chain(String::from_utf8_lossy(&changed).encode_utf16().flat_map(unit)).collect())
}
