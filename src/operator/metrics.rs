//! The counts in Prometheus's text format. They tell of withheld data, so no caller may reach them.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::stats::Toll;
use super::{Operator, Result, Stats};
use crate::store::Fate;

#[derive(Default)]
struct Page(String);

impl Page {
    fn describe(&mut self, name: &str, help: &str) {
        let kind = match name.ends_with("_total") {
            true => "counter",
            false => "gauge",
        };
        self.0 += &format!("# HELP flowlock_{name} {help}\n# TYPE flowlock_{name} {kind}\n");
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.describe(name, help);
        self.0 += &format!("flowlock_{name} {value}\n");
    }

    fn by(&mut self, key: &str, name: &str, help: &str, values: &BTreeMap<String, u64>) {
        self.describe(name, help);
        for (text, value) in values {
            let text = (text.replace('\\', r"\\").replace('"', "\\\"")).replace('\n', r"\n");
            self.0 += &format!("flowlock_{name}{{{key}=\"{text}\"}} {value}\n");
        }
    }

    fn tolls(&mut self, name: &str, verb: &str, tolls: &BTreeMap<String, Toll>) {
        let mut each = |unit: &str, what: &str, value: fn(&Toll) -> u64| {
            let values = tolls.iter().map(|(rule, toll)| (rule.clone(), value(toll)));
            let help = format!("{what} that a rule {verb}.");
            self.by(
                "rule",
                &format!("{name}_{unit}_total"),
                &help,
                &values.collect(),
            );
        };
        each("calls", "Calls", |toll| toll.calls);
        each("bytes", "Bytes of output", |toll| toll.bytes);
    }
}

impl Operator {
    pub fn metrics(&self, stats: &Stats) -> Result<String> {
        let mut page = Page::default();
        let count = |fate: Fate| {
            (
                fate.to_string(),
                stats.verdicts.get(&fate).map_or(0, |n| *n),
            )
        };
        let verdicts = Fate::ALL.map(count).into();
        for (key, name, help, values) in [
            ("verdict", "calls", "Calls.", &verdicts),
            (
                "code",
                "refusals",
                "Calls that did not run.",
                &stats.refusals,
            ),
            (
                "reason",
                "holds",
                "Calls whose files were held.",
                &stats.holds,
            ),
            (
                "outcome",
                "connections",
                "Connections asked for.",
                &stats.connections,
            ),
            (
                "action",
                "events",
                "Acts of operators and of flowlock.",
                &stats.events,
            ),
        ] {
            page.by(key, &format!("{name}_total"), help, values);
        }
        let (handles, bytes) = self.store.kept()?;
        for (name, help, value) in [
            ("ran_total", "Calls that ran.", stats.ran),
            (
                "visible_total",
                "Calls that the caller saw whole.",
                stats.visible,
            ),
            ("succeeded_total", "Calls that ended well.", stats.succeeded),
            ("kept_handles", "Handles that have data.", handles),
            (
                "kept_bytes",
                "The size of withheld output and held files.",
                bytes,
            ),
        ] {
            page.one(name, help, value);
        }
        let seconds = stats.duration_ms as f64 / 1000.0;
        page.one(
            "run_seconds_total",
            "Time taken by calls that ran.",
            seconds,
        );
        page.tolls("withheld", "withheld", &stats.withheld);
        page.tolls(
            "would_withhold",
            "would have withheld",
            &stats.would_withhold,
        );
        Ok(page.0)
    }
}
