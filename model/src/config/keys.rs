//! The keys under which builds and answers are kept.
//!
//! Each names the settings that can change an answer, and no other. Timeouts, limits, caches, labels,
//! shards and names are in none, so editing them loses nothing.

use serde_json::{Value, json};

use super::{CorpusSource, Recipe, Suite};
use crate::base::digest::digest_hex;

/// Digests the settings that every key has, and those of the optional ones that are set.
fn key_of<const N: usize>(always: Value, optional: [(&str, Value); N]) -> String {
    let is_set = |value: &Value| !value.is_null() && *value != json!([]) && *value != json!({});
    let set = optional.iter().filter(|(_, value)| is_set(value)).map(|named| json!(named).to_string());
    digest_hex([always.to_string()].into_iter().chain(set))
}

impl Recipe {
    /// With a commit, it names a build.
    pub fn key(&self) -> String {
        let Self { build, prebuilt, sandbox, env, mounts, network, submodules, keep, .. } = self;
        let always = json!(["build 1", build, prebuilt, sandbox, env, mounts, network, submodules, keep]);
        key_of(always, [("glue", json!(self.glue)), ("skips_lfs", json!(self.skips_lfs.then_some(true)))])
    }
}

impl Suite {
    /// Names the way in which the tool is asked.
    pub fn key(&self) -> String {
        let Self { driver, command, inverse, args, answer, tools, env, substitutions, features, results, .. } = self;
        let invocation = json!([driver, command, inverse, args, answer, tools, env, substitutions, features, results]);
        let reading = json!([self.format, self.kind, self.variant, self.answers, self.round_trips]);
        // The files of a corpus outside the commit have a key of their own, with `include` and `exclude`.
        let files = match &self.corpus {
            CorpusSource::Tree { path, pin: None } => json!([path, self.include, self.exclude]),
            _ => json!(null),
        };
        let optional = [
            ("generate", json!(self.generate)),
            ("variants", json!(self.variants)),
            ("ignore", json!(self.ignore)),
            // A reference has no say in a corpus's cases.
            ("reference", json!(self.is_by_reference().then_some(&self.references))),
        ];
        key_of(json!(["invocation 1", invocation, reading, files]), optional)
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Source;

    const CONFIG: &str = "[[project]]\nname = 'toy'\nrepo = 'r'\nbuild = 'make'\n[[project.suite]]\nname = 's'\n\
                          format = 'table'\ncorpus.dir = 'c'\ndriver = 'lines'\ncommand = './asm'\n";

    fn keys(from: &str, to: &str) -> [String; 2] {
        let source = Source { file: "o".into(), text: CONFIG.replace(from, to) };
        let project = source.parse("/".as_ref(), |_, _| Ok(())).unwrap().projects.remove(0);
        [project.recipe(&project.suites[0]).key(), project.suites[0].key()]
    }

    #[test]
    fn the_keys_stay_as_they_were_released() {
        assert_eq!(keys("toy", "toy"), ["1fb40afb0deda663bdbea9f153e9f14f", "8971eb8a4955b1f1edabd9e9175f01b8"]);
    }

    #[test]
    fn only_what_can_change_an_answer_changes_a_key() {
        for (from, to, changes) in [
            (
                "'s'",
                "'t'\ntimeout = '1s'\nsuite_timeout = '9s'\nlabels = ['gpu']\nshards = 2\ngate = false",
                [false; 2],
            ),
            ("'make'", "'make'\nincremental = true\ncaches = ['CCACHE_DIR']\nlimits.memory_mib = 512", [false; 2]),
            ("dir = 'c'", "dir = 'd'", [false; 2]),
            ("'s'", "'s'\nreference.driver = 'gnu'\naudit_budget = 9", [false; 2]),
            ("'make'", "'make'\nlfs = false", [true, false]),
            ("'make'", "'ninja'", [true, false]),
            ("'make'", "'make'\nenv.CC = 'clang'", [true, false]),
            ("'./asm'", "'./asm -O'", [false, true]),
            ("'s'", "'s'\nvariant = 'v2'", [false, true]),
            ("'s'", "'s'\ngenerate = 'cat *'", [false, true]),
            ("'s'", "'s'\nvariants.old = 'v1'", [false, true]),
            ("'s'", "'s'\nignore = ['q']", [false, true]),
        ] {
            let (old, new) = (keys("toy", "toy"), keys(from, to));
            assert_eq!([old[0] != new[0], old[1] != new[1]], changes, "{to}");
        }
    }
}
