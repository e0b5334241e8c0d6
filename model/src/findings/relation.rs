//! Telling that a culprit is an earlier culprit again.

use crate::base::named::named;

named! {
    /// How a regression's culprit relates to an earlier regression.
    pub enum Relation {
        /// The earlier culprit was applied again, after a revert.
        Reland,
        /// The earlier culprit was copied to another branch.
        CherryPick,
        /// It reverts the earlier regression's fix.
        RevertedFix,
    }
}

/// What is compared of a commit.
#[derive(Clone, Debug, Default)]
pub struct Patch {
    pub sha: String,
    pub message: String,
    /// `git patch-id`, where the commit has a diff.
    pub id: Option<String>,
}

impl Patch {
    fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// Whether the message names `other` on a line with one of the words.
    fn cites(&self, other: &Self, words: &[&str]) -> bool {
        self.message.lines().any(|line| {
            let names =
                line.split(|c: char| !c.is_ascii_hexdigit()).any(|hex| hex.len() >= 7 && other.sha.starts_with(hex));
            let quotes = !other.subject().is_empty() && line.contains(&format!("\"{}\"", other.subject()));
            (names || quotes) && words.iter().any(|word| line.to_lowercase().contains(word))
        })
    }

    pub fn reverts(&self, other: &Self) -> bool {
        self.cites(other, &["revert"])
    }

    /// Whether the message says that this commit is a copy of `other`.
    pub fn cites_as_origin(&self, other: &Self) -> bool {
        self.cites(other, &["cherry", "reland", "re-land", "reappl", "recommit", "backport"])
    }

    fn repeats(&self, other: &Self) -> bool {
        self.id.is_some() && self.id == other.id || self.cites_as_origin(other)
    }
}

/// Relates `culprit` to an earlier regression's culprit and fix. `descends` says whether the
/// earlier culprit is among its ancestors.
pub fn relate(culprit: &Patch, earlier: &Patch, fix: Option<&Patch>, descends: bool) -> Option<Relation> {
    let undone_fix = fix.filter(|fix| culprit.reverts(fix));
    if culprit.repeats(earlier) || undone_fix.is_some_and(|fix| fix.reverts(earlier)) {
        Some(if descends { Relation::Reland } else { Relation::CherryPick })
    } else {
        undone_fix.map(|_| Relation::RevertedFix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(digit: &str, message: &str) -> Patch {
        Patch { sha: digit.repeat(40), message: message.into(), id: Some(digit.into()) }
    }

    #[test]
    fn messages_and_patch_ids_both_link() {
        let first = patch("a", "Pack fields");
        let revert = patch("b", "Revert \"Pack fields\"");
        let fix = patch("c", "Restore a bit");
        let again = patch("d", "Again\n\nThis reverts commit bbbbbbbbbb.");
        assert_eq!(relate(&again, &first, Some(&revert), true), Some(Relation::Reland));
        assert_eq!(
            relate(&patch("e", "This reverts commit ccccccc."), &first, Some(&fix), true),
            Some(Relation::RevertedFix)
        );
        let copy = Patch { id: first.id.clone(), ..patch("f", "Other words") };
        assert_eq!(relate(&copy, &first, None, false), Some(Relation::CherryPick));
        assert_eq!(relate(&patch("f", "Follow up aaaaaaa"), &first, Some(&fix), true), None);
    }
}
