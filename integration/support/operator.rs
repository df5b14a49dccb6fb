//! An operator at the command line.

use serde_json::Value;

use super::{Project, text};

impl Project {
    /// The stdout of `flowlock WORDS`, which must succeed. No word may hold a space.
    #[track_caller]
    pub fn ask(&self, words: &str) -> String {
        let output = self.flowlock(&Vec::from_iter(words.split(' '))).output();
        let output = output.unwrap();
        assert!(output.status.success(), "`{words}` failed: {output:?}");
        text(&output.stdout)
    }

    /// Each line of what `--json` prints.
    #[track_caller]
    pub fn ask_lines(&self, words: &str) -> Vec<Value> {
        let output = self.ask(&format!("{words} --json"));
        Vec::from_iter(output.lines().map(|it| serde_json::from_str(it).unwrap()))
    }

    #[track_caller]
    pub fn ask_json(&self, words: &str) -> Value {
        let [value] = self.ask_lines(words).try_into().unwrap();
        value
    }

    /// The complaint of a command that must fail and print nothing else, on one line.
    #[track_caller]
    pub fn ask_in_vain(&self, words: &str) -> String {
        let output = self.flowlock(&Vec::from_iter(words.split(' '))).output();
        let output = output.unwrap();
        assert!(!output.status.success(), "`{words}` worked: {output:?}");
        assert_eq!(text(&output.stdout), "");
        let complaint = text(&output.stderr).replace('│', "");
        Vec::from_iter(complaint.split_whitespace()).join(" ")
    }

    /// What has been recorded outside calls, oldest first.
    pub fn events(&self) -> Vec<Value> {
        let mut records = self.ask_lines("audit export --events");
        records.retain(|record| record["kind"] == "event");
        records
    }
}

/// The `id` of a response or a record.
#[track_caller]
pub fn id(value: &Value) -> &str {
    value["id"].as_str().unwrap()
}

/// The value of one key in each of `values`.
pub fn column<'a>(values: impl IntoIterator<Item = &'a Value>, key: &str) -> Value {
    values.into_iter().map(|value| value[key].clone()).collect()
}
