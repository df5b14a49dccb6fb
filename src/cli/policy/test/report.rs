//! The results of a test run, as text, JSON or JUnit XML.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::cli::policy::count;
use crate::label::printable;
use crate::policy::suite::Difference;

#[derive(Default, Serialize)]
pub struct Report {
    pub cases: Vec<Case>,
    pub coverage: Vec<Coverage>,
}

#[derive(Serialize)]
pub struct Case {
    pub file: String,
    pub line: usize,
    pub name: String,
    pub passed: bool,
    pub differences: Vec<Difference>,
}

/// The rules of one policy that did and did not take part in a passing case.
#[derive(Serialize)]
pub struct Coverage {
    pub policy: String,
    pub covered: BTreeSet<String>,
    pub uncovered: BTreeSet<String>,
}

impl Report {
    pub fn failed(&self) -> usize {
        self.cases.iter().filter(|case| !case.passed).count()
    }

    pub fn is_covered(&self) -> bool {
        self.coverage
            .iter()
            .all(|coverage| coverage.uncovered.is_empty())
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for case in self.cases.iter().filter(|case| !case.passed) {
            lines.push(format!("FAIL {}:{}: {}", case.file, case.line, case.name));
            lines.extend(case.explanation());
            lines.push(String::new());
        }
        for Coverage {
            policy,
            covered,
            uncovered,
        } in &self.coverage
        {
            let all = count(covered.len() + uncovered.len(), "rule");
            lines.push(format!("{policy}: {} of {all} covered", covered.len()));
            lines.extend(
                uncovered
                    .iter()
                    .map(|rule| format!("  not covered: {rule}")),
            );
        }
        lines.push(format!(
            "{} passed, {} failed",
            self.cases.len() - self.failed(),
            self.failed()
        ));
        lines
    }

    pub fn junit(&self) -> String {
        let totals = |cases: &[Case]| {
            let failures = cases.iter().filter(|case| !case.passed).count();
            format!("tests=\"{}\" failures=\"{failures}\"", cases.len())
        };
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n",
            totals(&self.cases)
        );
        for cases in self.cases.chunk_by(|a, b| a.file == b.file) {
            let file = escape(&cases[0].file);
            xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(cases));
            for case in cases {
                let (name, line) = (escape(&case.name), case.line);
                xml += &format!(
                    "    <testcase name=\"{name}\" classname=\"{file}\" file=\"{file}\" line=\"{line}\""
                );
                xml += &match case.differences.first() {
                    None => "/>\n".to_owned(),
                    Some(first) => format!(
                        "><failure message=\"{} differs\">{}</failure></testcase>\n",
                        escape(&first.what),
                        Vec::from_iter(case.explanation().map(|line| escape(&line))).join("\n"),
                    ),
                };
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

impl Case {
    fn explanation(&self) -> impl Iterator<Item = String> {
        self.differences.iter().flat_map(
            |Difference {
                 what,
                 expected,
                 actual,
             }| {
                [
                    format!("  {what}"),
                    format!("    expected: {expected}"),
                    format!("    actual:   {actual}"),
                ]
            },
        )
    }
}

fn escape(text: &str) -> String {
    (printable(text).replace('&', "&amp;").replace('<', "&lt;"))
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
