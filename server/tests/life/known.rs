//! Short lives in which features meet, each lived with every kind of corpus.

use super::steps::Edit::*;
use super::steps::Landing;
use super::steps::Step::*;
use super::world::{CorpusKind, Mishap, Typo};
use super::{Turn, broken_promise};
use crate::Database;

async fn keeps_the_promises(turns: &[Turn]) {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::own(&folder.path().join("data"), None).await.unwrap();
    for kind in [CorpusKind::Outside, CorpusKind::InTree, CorpusKind::InputsAlone] {
        if let Some((error, account)) = broken_promise(&database, kind, turns, false).await {
            panic!("{kind:?}: {error:#}\n{account}");
        }
    }
    database.close().await;
}

/// A step that is followed by `=> N` has only so many jobs done after it.
macro_rules! lives {
    ($($name:ident: [$($step:expr $(=> $jobs:literal)?),* $(,)?];)*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        async fn $name() {
            keeps_the_promises(&[$(($step, None$(.or(Some($jobs)))?)),*]).await;
        }
    )*};
}

lives! {
    a_mistyped_config_takes_no_fix_back:
        [Push(0, vec![Break(3), Fix(3)]), Mistype(Typo::Flag), Push(0, vec![Idle]), CorrectConfig];
    a_merged_break_is_found_across_a_move_under_a_mistyped_config: [
        Push(1, vec![Unbuildable, Idle, Fix(0)]), Mistype(Typo::Flag), MoveToCmake, CorrectConfig,
        Push(1, vec![Break(2)]), MergeDev(false),
    ];
    a_regression_follows_the_cells_of_its_culprit: [
        Push(1, vec![Break(5)]) => 3, Push(0, vec![Fix(1), Fix(6)]) => 0, Mistype(Typo::Flag), CorrectConfig,
        ChangeEnvironment,
    ];
    a_squash_of_two_culprits_keeps_the_triage_of_each:
        [Merge(0, vec![Break(1), Break(2)]), Triage(0), Triage(1), ForcePush(1, false), Push(0, vec![Idle])];
    a_new_case_of_a_triaged_culprit_is_new: [Push(0, vec![BreakTwo(1)]), Triage(0), ToggleCase(7)];
    a_stall_is_not_taken_for_a_mistyped_config:
        [Mishap(Mishap::Stall), MoveToCmake => 3, Push(1, vec![Idle; 3])];
    a_merged_regression_is_not_revived_by_its_lost_commits:
        [Toolchain(Some(5)), Push(0, vec![Unbuildable, Fix(3), Break(0)]), ForcePush(2, true)];
    another_branchs_recipe_makes_no_typo_of_a_run: [
        Push(1, vec![Idle]) => 0, Push(0, vec![Break(4), Idle]), Toolchain(Some(0)), MoveToCmake, ToggleCase(2),
        Request(3, false, Landing::Rebase), Push(0, vec![Break(5)]), ToggleCase(1), Push(1, vec![Idle, Fix(0)]),
        Request(7, false, Landing::Squash),
    ];
    two_mistyped_configs_that_agree_join_no_other: [
        Mistype(Typo::Flag), Push(0, vec![Fix(3), Fix(6), BreakTwo(0), Idle, Fix(2), Idle, Revert]) => 2,
        EditBuild => 3, Request(2, true, Landing::Merge), Push(0, vec![Idle, Fix(5), Idle]), CorrectConfig => 2,
        Accept(3),
    ];
    a_new_case_is_followed_on_each_branch_that_fails_it: [
        Request(7, true, Landing::Squash), Push(1, vec![Idle, Fix(7)]), Push(1, vec![Revert]),
        Push(0, vec![Idle, Idle]), ToggleCase(7),
    ];
    a_commit_that_is_run_under_todays_tool_bears_on_the_next: [
        Push(0, vec![BreakTwo(0)]), Request(0, false, Landing::Merge), ForcePush(4, true) => 0,
        Push(0, vec![BreakTwo(2)]), Accept(6), Push(1, vec![Fix(5), Fix(0), Idle]), Mishap(Mishap::Stall),
        MergeDev(false), Request(2, true, Landing::Merge) => 0, ChangeEnvironment,
    ];
    a_rewritten_culprit_is_not_lost_behind_an_older_break: [
        Push(0, vec![Break(5), Idle, Unbuildable]) => 3, Merge(2, vec![Fix(5)]), Push(0, vec![Fix(2)]) => 2,
        Request(5, false, Landing::Squash), Triage(7) => 2, ForcePush(2, true), ForcePush(2, false),
    ];
    a_case_that_broke_again_while_it_was_out_of_the_corpus_is_followed: [
        Push(1, vec![Unbuildable, Idle]), Request(7, false, Landing::Rebase) => 2, MergeDev(false) => 3,
        ToggleCase(7), ForcePush(7, true) => 3, ToggleCase(7), Request(7, true, Landing::Merge), Mistype(Typo::Build),
        ToggleCase(7), Push(0, vec![Fix(3), Unbuildable, Idle]), CorrectConfig,
    ];
}
