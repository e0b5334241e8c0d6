//! What follows for a suite from its format and its driver.

use opwatch_model::Kind;
use opwatch_model::config::{CorpusSource, KeyError, Project, Suite, require};
use opwatch_model::plan::Rules;

use super::descriptor::{FormatDescriptor, Method, Rows, Scripts};
use super::{reference, table};
use crate::drivers;
use crate::tool::commands::Commands;

pub trait SuiteExt {
    /// The kind of the cases, for the formats that a driver runs.
    fn kind(&self) -> Kind;

    /// Whether its tests are judged by a harness of their own.
    fn is_report(&self) -> bool;

    /// Whether its results only come from uploads, so that nothing can run it.
    fn is_imported(&self) -> bool;

    /// Whether its files list inputs and whole answers, so that they can be read with no tool.
    fn has_rows(&self) -> bool;

    /// Whether several runs of it may overlap.
    fn is_concurrent(&self) -> bool;

    /// What the planner needs to know.
    fn rules(&self, project: &Project) -> Rules;

    /// A table suite that puts rows of a kind to this suite's tool, if the tool can take them.
    fn asking(&self, name: &str, kind: Kind) -> Option<Suite>;
}

impl SuiteExt for Suite {
    fn kind(&self) -> Kind {
        let of_format = || super::of(self).ok()?.rows()?.usual_kind;
        let of_driver = || Some(drivers::of(self).ok()?.kinds[0]);
        // A simulator refuses an instruction by failing to execute it.
        let named = self.kind.filter(|&kind| kind != Kind::Reject || of_driver() != Some(Kind::Execute));
        named.or_else(of_format).or_else(of_driver).unwrap_or(Kind::Encode)
    }

    fn is_report(&self) -> bool {
        super::of(self).is_ok_and(|format| matches!(format.method, Method::Command(_)))
    }

    fn is_imported(&self) -> bool {
        self.is_report() && self.command.is_none()
    }

    fn has_rows(&self) -> bool {
        self.generate.is_none() && super::of(self).is_ok_and(|format| format.rows().is_some())
    }

    fn is_concurrent(&self) -> bool {
        self.has_rows()
            && drivers::of(self).and_then(|own| (own.open)(self, self.kind())).is_ok_and(|own| own.is_concurrent())
    }

    fn rules(&self, project: &Project) -> Rules {
        let in_tree = matches!(self.corpus, CorpusSource::Tree { pin: None, .. });
        let can_borrow = !self.is_report() && !self.is_by_reference();
        let corpus_in_tree = in_tree && can_borrow;
        Rules { corpus_in_tree, can_borrow, absent_is_deleted: corpus_in_tree, ..project.rules() }
    }

    fn asking(&self, name: &str, kind: Kind) -> Option<Suite> {
        let driver = match super::of(self).ok()?.instructions() {
            Some(instructions) => instructions.driver,
            None => drivers::of(self).ok().filter(|_| (self.kind() == Kind::Execute) == (kind == Kind::Execute))?,
        };
        let turned = !driver.one_command && Commands::own_direction(kind) != Commands::own_direction(self.kind());
        let (command, inverse) = if turned { (&self.inverse, &self.command) } else { (&self.command, &self.inverse) };
        let suite = Suite {
            kind: Some(kind),
            driver: Some(driver.name.into()),
            command: command.clone(),
            inverse: inverse.clone(),
            answer: self.answer.clone().filter(|_| !turned),
            args: self.args.clone(),
            tools: self.tools.clone(),
            build: self.build.clone(),
            env: self.env.clone(),
            labels: self.labels.clone(),
            timeout: self.timeout,
            ..table::suite(name, "")
        };
        check_suite(&suite, true).is_ok().then_some(suite)
    }
}

fn listed(names: Vec<&str>) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ")
}

/// Holds a suite to what its format and its driver take.
pub fn check_suite(suite: &Suite, has_corpus: bool) -> Result<(), KeyError> {
    let format = super::of(suite).map_err(|error| ("format", error.to_string()))?;
    let driver = suite.driver.as_ref().map(|_| drivers::of(suite)).transpose();
    let driver = driver.map_err(|error| ("driver", error.to_string()))?;
    require(!suite.explore || !suite.is_by_reference(), "explore", || "`explore` needs a `corpus`".into())?;
    require(!suite.explore || suite.asking("", Kind::Decode).is_some(), "explore", || {
        let formats = listed(super::names(|format| format.instructions().is_some()));
        format!("`explore` needs a tool that decodes: format {formats}, or a driver with a decoder")
    })?;
    require(!suite.is_by_reference() || !suite.references.is_empty() && !has_corpus, "format", || {
        "missing field `format`; only a suite with a `reference` and no `corpus` may leave it out".into()
    })?;
    let is_taken = |key| format.options.contains(&key) || driver.is_some_and(|own| own.options.contains(&key));
    require(suite.answer.is_none() || is_taken("answer"), "answer", || {
        let drivers = listed(drivers::names(|own| own.options.contains(&"answer")));
        let formats = listed(super::names(|own| own.options.contains(&"answer")));
        format!("`answer` applies only to driver {drivers} and format {formats}")
    })?;
    require(suite.generate.is_none() || format.rows().is_some(), "generate", || {
        format!("`generate` applies only to format {}", listed(super::names(|own| own.rows().is_some())))
    })?;
    require(suite.generate.is_none() || suite.include.is_empty() && suite.exclude.is_empty(), "generate", || {
        "`generate` chooses its own files, so leave `include` and `exclude` out".into()
    })?;
    require(suite.variants.is_empty() || format.rows().is_some() || is_taken("variants"), "variants", || {
        format!("format `{}` takes no `variants`", format.name)
    })?;
    require(suite.args.is_empty() || suite.kind() == Kind::Execute, "args", || {
        "`args` applies only to kind `execute`".into()
    })?;
    for (key, given) in [
        ("results", suite.results.is_some()),
        ("substitutions", !suite.substitutions.is_empty()),
        ("features", !suite.features.is_empty()),
        ("ignore", !suite.ignore.is_empty()),
    ] {
        let takes = |format: &FormatDescriptor| format.options.contains(&key);
        require(!given || takes(format), key, || {
            format!("`{key}` applies only to format {}", listed(super::names(takes)))
        })?;
    }
    match &format.method {
        Method::Reference => return check_rows(suite, &reference::ROWS).and_then(|()| reference::check(suite)),
        Method::Command(_) => {
            reference::check(suite)?;
            for (key, given) in [("driver", suite.driver.is_some()), ("shards", suite.shards.is_some())] {
                require(!given, key, || format!("`{key}` applies only to formats other than `{}`", format.name))?;
            }
            require(suite.command.is_some() || format.options.contains(&"results"), "command", || {
                format!("format `{}` needs a `command`", format.name)
            })?;
            return require(suite.results.is_none() || suite.command.is_some(), "results", || {
                format!("`results` applies only to format `{}` with a `command`", format.name)
            });
        }
        Method::Scripts(Scripts { placeholder: Some(placeholder), .. }) => {
            require(suite.driver.is_none(), "driver", || format!("format `{}` takes no `driver`", format.name))?;
            require(suite.command.as_ref().is_some_and(|command| command.contains(placeholder)), "command", || {
                format!("format `{}` needs a `command` that holds {placeholder}", format.name)
            })?
        }
        Method::Scripts(_) => require(suite.command.is_none(), "command", || {
            format!("files of format `{}` name their own commands; use `tools`", format.name)
        })?,
        Method::Rows(rows) => check_rows(suite, rows)?,
    }
    reference::check(suite)?;
    require(has_corpus || suite.generate.is_some(), "corpus", || "missing field `corpus`".into())
}

fn check_rows(suite: &Suite, rows: &Rows) -> Result<(), KeyError> {
    let (driver, kind) = (drivers::of(suite).map_err(|error| ("driver", error.to_string()))?, suite.kind());
    let (name, kinds) = (driver.name, || driver.kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", "));
    let implied = !driver.kinds.contains(&Kind::Roundtrip) || rows.usual_kind.is_some();
    require(suite.kind.is_some() || implied, "kind", || format!("the suite needs a `kind`: {}", kinds()))?;
    require(driver.kinds.contains(&kind), "kind", || format!("driver `{name}` takes only the kinds {}", kinds()))?;
    require(rows.kinds.contains(&kind), "format", || {
        let formats = super::names(|format| format.rows().is_some_and(|rows| rows.kinds.contains(&kind)));
        format!("kind `{kind}` needs format {}", listed(formats))
    })?;
    require(!driver.needs_command || suite.command.is_some(), "command", || {
        format!("driver `{name}` needs a `command`")
    })?;
    let lacking = driver.placeholders.iter().find(|own| suite.command.iter().any(|command| !command.contains(**own)));
    require(lacking.is_none(), "command", || {
        format!("driver `{name}` needs {} in its `command`", lacking.unwrap_or(&""))
    })?;
    require(!(driver.needs_command && suite.inverse.is_none() && kind == Kind::Roundtrip), "kind", || {
        "a round trip needs the decoder in `command` and the encoder in `inverse`".into()
    })
}

#[cfg(test)]
mod tests {
    use opwatch_model::config::Source;

    #[test]
    fn a_key_that_the_format_or_the_driver_does_not_take_is_named_with_its_line() {
        let good = "[[project]]\nname = 'toy'\nrepo = 'r'\n[[project.suite]]\nname = 's'\nkind = 'encode'\n\
                    format = 'table'\ncorpus.dir = 'c'\ndriver = 'lines'\ncommand = './asm'\n";
        let parse = |text: String| Source { file: "o".into(), text }.parse("/".as_ref(), super::check_suite).map(drop);
        parse(good.into()).unwrap();
        for (from, to, message) in [
            ("'table'", "'tabel'", "o:7: there is no format `tabel`; the formats are table, listing"),
            ("'lines'", "'line'", "o:9: there is no driver `line`; the drivers are lines, maxas"),
            ("driver = 'lines'", "", "o:4: format `table` needs a `driver`"),
            ("command = './asm'", "", "o:4: driver `lines` needs a `command`"),
            ("corpus.dir = 'c'", "", "o:4: missing field `corpus`"),
            ("kind = 'encode'", "", "o:4: the suite needs a `kind`"),
            ("'table'", "'report'", "o:9: `driver` applies only to formats other than `report`"),
            ("'table'", "'lit'", "o:10: files of format `lit` name their own commands"),
            ("'lines'", "'unicorn'", "o:6: driver `unicorn` takes only the kinds execute"),
            (
                "'encode'\nformat = 'table'",
                "'execute'\nformat = 'listing'",
                "o:7: kind `execute` needs format `table` or `steps`",
            ),
            ("'encode'", "'roundtrip'", "o:6: a round trip needs the decoder"),
            ("kind", "answer = 'x'\nkind", "o:6: `answer` applies only to driver `exec`"),
            ("kind", "features = ['x']\nkind", "o:6: `features` applies only to format `lit` or `offload`"),
            ("kind", "ignore = ['q']\nkind", "o:6: `ignore` applies only to format `steps`"),
            ("kind", "generate = 'ls'\ninclude = ['a']\nkind", "o:6: `generate` chooses its own files"),
            ("kind", "variants.'../a' = 'x'\nkind", "o:6: the keys of `variants` are folders"),
            ("'lines'", "'file'", "o:10: driver `file` needs {source} in its `command`"),
            ("'table'", "'golden'", "o:9: format `golden` takes no `driver`"),
            ("format = 'table'", "", "o:4: missing field `format`"),
            ("format = 'table'", "reference.driver = 'gnu'", "o:4: missing field `format`"),
            ("kind", "reference = 'gnu'\nkind", "o:6: invalid type: string \"gnu\", expected a table"),
            ("kind", "reference = [{ drivr = 'gnu' }]\nkind", "o:6: unknown field `drivr`"),
            ("kind", "reference.driver = 'gas'\nkind", "o:6: in `reference`, there is no driver `gas`"),
            ("kind", "reference.driver = 'qemu'\nkind", "o:6: in `reference`, driver `qemu` takes only"),
            ("kind", "reference.driver = 'lines'\nkind", "o:6: in `reference`, driver `lines` needs a `command`"),
            ("kind", "reference = { driver = 'lines', command = 'as' }\nkind", "o:6: the reference `as` can't decode"),
            ("kind", "audit_budget = 5\nkind", "o:6: `audit_budget` takes"),
            ("kind", "explore = true\nkind", "o:6: `explore` needs a tool that decodes"),
        ] {
            let error = parse(good.replace(from, to)).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
