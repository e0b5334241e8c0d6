//! The Python adapters that ship inside the binary.

use anyhow::Result;
use include_dir::{Dir, include_dir};

static ADAPTERS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../adapters");

/// Installs what format `offload` needs, into the folder that is its argument.
pub const INSTALL_OFFLOAD: &str = include_str!("../../../adapters/offload/install.sh");

/// The exit status by which an adapter says that its simulator or device is missing.
pub const UNAVAILABLE: i32 = 69;

/// Writes the adapters into a temporary folder. `python3 FOLDER MODULE` then starts one.
pub fn unpack() -> Result<tempfile::TempDir> {
    let dir = tempfile::tempdir()?;
    ADAPTERS.extract(dir.path())?;
    Ok(dir)
}
