//! JUnit XML, with the statuses that lit, pytest, nextest, ctest and surefire put in it.

use std::sync::Arc;

use opwatch_model::Status;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::{Entry, Group, LABEL_BYTES, Results, Test, kept, lit, naming};
use crate::base::row::LineError;

const MAX_DEPTH: usize = 100;

/// The most that is read of a failure's text.
const MESSAGE_BYTES: usize = 64 << 10;

/// An element that has not been closed yet.
enum Open {
    Suite(Arc<Group>),
    Case(Case),
    Result(Child),
    Other,
}

struct Case {
    test: Test,
    /// Its `status` attribute, or its `result` if that says more.
    status: String,
    worst: Option<(u8, Option<Status>, Child)>,
}

/// A `failure`, `error` or `skipped`.
struct Child {
    tag: &'static str,
    kind: String,
    message: String,
    text: String,
}

/// The values of some attributes. One that is missing is empty.
fn attributes<const N: usize>(element: &BytesStart, names: [&str; N]) -> Result<[String; N], String> {
    let mut values = names.map(|_| String::new());
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute.map_err(|error| error.to_string())?;
        if let Some(at) = names.iter().position(|name| name.as_bytes() == attribute.key.as_ref()) {
            // Harnesses write references that XML forbids, such as `&#0;`, into their messages.
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            values[at] = value.unwrap_or_else(|_| String::from_utf8_lossy(&attribute.value)).into_owned();
        }
    }
    Ok(values)
}

impl Case {
    fn new(element: &BytesStart, suite: &Arc<Group>, line: u32) -> Result<Self, String> {
        let [name, class, file, own_line, status, result] =
            attributes(element, ["name", "classname", "file", "line", "status", "result"])?;
        let (name, class) = (name.trim(), kept(class.trim(), LABEL_BYTES));
        let mut test = Test::new(suite, name, line, "passed", Some(Status::Pass));
        if !class.is_empty() {
            let subject = naming::stem(&class).or(class.rsplit(['.', ':', '/']).next()).unwrap_or_default().to_owned();
            test.group = Arc::new(Group { subject, ..Group::default() });
            if class != name {
                (test.own, test.name) = (class.len() + " :: ".len(), format!("{class} :: {}", test.name));
            }
        }
        if !file.is_empty() {
            (test.file, test.line) = (Some(kept(&file, LABEL_BYTES).into()), own_line.parse().unwrap_or(1));
        }
        Ok(Self { test, status: if result == "skipped" { result } else { status.to_lowercase() }, worst: None })
    }

    fn add(&mut self, child: Child) {
        let (kind, message) = (&*child.kind, &*child.message);
        let status = match child.tag {
            "skipped" if kind == "pytest.xfail" => Some(Status::Xfail),
            "skipped" if message.starts_with("Test not selected") || message == "User interrupt" => None,
            "skipped" if self.status == "disabled" || self.status == "notrun" && !message.starts_with("SKIP_") => None,
            "skipped" => Some(Status::Unsupported),
            "error" if kind == "execution failure" => None,
            _ if kind.starts_with("test abort") => Some(Status::Crash),
            _ if kind == "test timeout" || child.tag == "failure" && message == "Timeout" => Some(Status::Timeout),
            _ if [message, child.text.trim_start()].iter().any(|text| text.starts_with("[XPASS(strict)]")) => {
                Some(Status::Xpass)
            }
            _ => Some(Status::Fail),
        };
        let rank = u8::from(child.tag != "skipped") + u8::from(status.is_some_and(Status::failing));
        if self.worst.as_ref().is_none_or(|(worst, ..)| rank > *worst) {
            self.worst = Some((rank, status, child));
        }
    }

    /// Whether it is no test, but a harness's word that some tests could not be loaded.
    fn stands_for_others(&self) -> bool {
        let Some((_, Some(Status::Fail), Child { message, text, .. })) = &self.worst else { return false };
        let (name, said) =
            (&self.test.name, |words| message.starts_with(words) || text.trim_start().starts_with(words));
        said("collection failure")
            || [name, message].iter().any(|text| text.contains("Test suite failed to run"))
            || name.contains("loader._FailedTest")
            || ["initializationError", "[build failed]", "[setup failed]"].iter().any(|end| name.ends_with(end))
    }

    fn finish(self) -> Test {
        let (native, status, cause) = match (self.worst, &*self.status) {
            (Some((_, status, Child { tag, message, text, .. })), _) => {
                (tag, status, lit::cause_in(if message.trim().is_empty() { &text } else { &message }))
            }
            (None, "disabled" | "notrun") => ("disabled", None, String::new()),
            (None, "skipped") => ("skipped", Some(Status::Unsupported), String::new()),
            (None, "fail" | "failed" | "error" | "errored") => ("failure", Some(Status::Fail), String::new()),
            (None, _) => return self.test,
        };
        Test { native, status, cause, ..self.test }
    }
}

fn start(element: &BytesStart, open: &[Open], line: u32) -> Result<Open, String> {
    let name = element.local_name();
    let name = String::from_utf8_lossy(name.as_ref());
    let result = ["failure", "error", "skipped"].into_iter().find(|tag| *tag == name);
    let suite = || open.iter().rev().find_map(|outer| if let Open::Suite(group) = outer { Some(group) } else { None });
    Ok(match (&*name, open.last(), result) {
        _ if open.len() == MAX_DEPTH => return Err(format!("elements nest over the limit of {MAX_DEPTH} deep")),
        ("testsuites", ..) => Open::Other,
        ("testsuite", ..) => {
            let [name] = attributes(element, ["name"])?.map(|name| kept(name.trim(), LABEL_BYTES));
            Open::Suite(Arc::new(Group { context: name.clone(), subject: name, ..Group::default() }))
        }
        ("Site", None, _) => return Err("this is ctest's Test.xml, not JUnit; use `ctest --output-junit`".into()),
        (root, None, _) => return Err(format!("the root of JUnit XML is <testsuites> or <testsuite>, not <{root}>")),
        ("testcase", ..) => Open::Case(Case::new(element, &suite().cloned().unwrap_or_default(), line)?),
        (_, Some(Open::Case(_)), Some(tag)) | (_, Some(Open::Suite(_)), Some(tag @ "error")) => {
            let [kind, message] = attributes(element, ["type", "message"])?;
            Open::Result(Child { tag, kind, message, text: String::new() })
        }
        _ => Open::Other,
    })
}

fn add_text(open: &mut [Open], more: &str) -> Result<(), String> {
    match open.last_mut() {
        Some(Open::Result(Child { text, .. })) => {
            text.push_str(&more[..more.floor_char_boundary(MESSAGE_BYTES - text.len())])
        }
        None if !more.trim().trim_matches('\u{feff}').is_empty() => {
            return Err("text stands outside the root element".into());
        }
        _ => {}
    }
    Ok(())
}

pub fn read(text: &str, results: &mut Results) -> Result<(), LineError> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut line, mut counted, mut rooted) = (Vec::new(), 1, 0, false);
    loop {
        let position = (reader.buffer_position() as usize).clamp(counted, text.len());
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..position]).count() as u32;
        counted = position;
        let fault = |cause| LineError(line, cause);
        let event = reader.read_event().map_err(|error| match error {
            quick_xml::Error::Syntax(_) if reader.buffer_position() as usize >= text.len() => {
                fault(format!("the XML is cut short: {error}"))
            }
            _ => fault(format!("the XML is malformed: {error}")),
        })?;
        match event {
            Event::Start(element) => {
                open.push(start(&element, &open, line).map_err(fault)?);
                rooted = true;
            }
            Event::End(_) => match (open.pop(), open.last_mut()) {
                (Some(Open::Case(case)), _) => {
                    if case.stands_for_others() {
                        results.incomplete =
                            Some(format!("{} could not be loaded", kept(&case.test.name, LABEL_BYTES)));
                    }
                    results.push(line, Entry::Test(case.finish()))?
                }
                (Some(Open::Result(_)), Some(Open::Suite(suite))) => {
                    results.incomplete = Some(format!("the suite {:?} has an error outside its tests", suite.context));
                }
                (Some(Open::Result(child)), Some(Open::Case(case))) => {
                    if child.tag == "skipped" && child.message == "User interrupt" {
                        results.incomplete = Some("the run was interrupted".into());
                    }
                    case.add(child);
                }
                _ => {}
            },
            Event::Text(text) => add_text(&mut open, &String::from_utf8_lossy(&text)).map_err(fault)?,
            Event::CData(text) => add_text(&mut open, &String::from_utf8_lossy(&text)).map_err(fault)?,
            Event::GeneralRef(name) => {
                let reference = format!("&{};", String::from_utf8_lossy(&name));
                let resolved = quick_xml::escape::unescape(&reference);
                add_text(&mut open, resolved.as_deref().unwrap_or(&reference)).map_err(fault)?;
            }
            Event::DocType(_) => return Err(fault("a DOCTYPE is not read, since it can define entities".into())),
            Event::Eof if open.is_empty() && rooted => return Ok(()),
            Event::Eof => return Err(fault("the XML is cut short: it ends before its root element does".into())),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{outline, refusal};

    #[test]
    fn each_harness_has_its_statuses_read() {
        for (attributes, children, status) in [
            ("", "<flakyFailure/><system-out><failure/></system-out>", "pass"),
            ("", "<skipped/><error/><rerunFailure/>", "fail"),
            ("", "<failure type='test abort (leaked)'/>", "crash"),
            ("", "<failure type='test timeout'/>", "timeout"),
            ("", "<error type='execution failure'/>", "not-run"),
            ("", "<failure>[XPASS(strict)] x</failure>", "xpass"),
            ("", "<skipped type='pytest.xfail'/>", "xfail"),
            ("", "<skipped message='Test not selected (--filter)'/>", "not-run"),
            ("", "<skipped message='&#0;'/>", "unsupported"),
            ("status='fail'", "<failure message='Timeout'/>", "timeout"),
            ("status='fail'", "", "fail"),
            ("status='disabled'", "", "not-run"),
            ("status='notrun'", "<skipped message='Unable to find executable'/>", "not-run"),
            ("status='notrun'", "<skipped message='SKIP_RETURN_CODE=77'/>", "unsupported"),
            ("status='run' result='skipped'", "", "unsupported"),
        ] {
            let text = format!(
                "<testsuite><testcase classname='c' name='a&lt;' {attributes}>{children}</testcase></testsuite>"
            );
            assert_eq!(outline(&text).0, [format!("{status} c :: a<")], "{text}");
        }
    }

    #[test]
    fn a_file_whose_tests_could_not_be_loaded_is_incomplete() {
        for (inside, incomplete) in [
            ("<testcase name='test_isa'><error message='collection failure'/></testcase>", true),
            ("<testcase classname='unittest.loader._FailedTest' name='isa'><error/></testcase>", true),
            ("<testcase classname='IsaTest' name='initializationError'><error/></testcase>", true),
            ("<testcase classname='isa' name='[build failed]'><error/></testcase>", true),
            ("<testcase name='Test suite failed to run'><failure/></testcase>", true),
            ("<error message='no fixture'/><testcase name='add'/>", true),
            ("<testcase name='add'><error message='failed on setup'/></testcase>", false),
        ] {
            assert_eq!(!outline(&format!("<testsuite>{inside}</testsuite>")).1.is_empty(), incomplete, "{inside}");
        }
    }

    #[test]
    fn a_case_with_no_class_is_known_by_its_suite() {
        let suite = |name| {
            format!(
                "<testsuite name='{name}'>\n<testcase name='t'><failure>a &amp; <![CDATA[b]]></failure></testcase></testsuite>"
            )
        };
        let case_results = super::super::read((suite("x") + &suite("y")).as_bytes(), "r").unwrap().case_results();
        let seen: Vec<_> = case_results
            .iter()
            .map(|one| (&*one.case.context, &*one.outcome.observed, one.locations[0].line))
            .collect();
        assert_eq!(seen, [("x", "failure: a & b", 2), ("y", "failure: a & b", 3)]);
    }

    #[test]
    fn a_file_cut_anywhere_is_refused() {
        let text = "<?xml version='1.0'?>\n<testsuites><testsuite><testcase name='a'><failure><![CDATA[x]]>&lt;</failure></testcase></testsuite></testsuites>";
        assert_eq!(outline(text).0, ["fail a"]);
        (1..text.len()).for_each(|end| assert!(refusal(&text[..end]).contains("the XML is"), "{end}"));
    }

    #[test]
    fn other_xml_is_refused_with_the_cause() {
        for (text, cause) in [
            ("<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite/>", "r:1: a DOCTYPE is not read"),
            ("\n<Site/>", "r:2: this is ctest's Test.xml"),
            ("<test-run/>", "not <test-run>"),
            ("<testsuite></testsuites>", "malformed"),
            ("<testsuite/>done", "outside the root"),
            (&"<testsuite>".repeat(101), "limit of 100 deep"),
        ] {
            assert!(refusal(text).contains(cause), "{}", refusal(text));
        }
    }
}
