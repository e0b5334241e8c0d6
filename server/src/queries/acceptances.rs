//! The new answers that people have accepted.

use super::{Page, Reader, Window};
use crate::error::Result;
use crate::store;
use crate::store::acceptances::{Acceptance, Subject};

/// Newest first.
pub async fn list(reader: &mut Reader<'_>, window: Window) -> Result<Page<Acceptance>> {
    let all = store::acceptances::list(&mut reader.db, reader.project.id).await?;
    reader.app.pager.cut(window, all, |own| own.id)
}

/// Those that were given on one gate or regression, newest first.
pub async fn of(reader: &mut Reader<'_>, subject: Subject) -> Result<Vec<Acceptance>> {
    let mut all = store::acceptances::list(&mut reader.db, reader.project.id).await?;
    all.retain(|own| own.subject() == Some(subject));
    Ok(all)
}
