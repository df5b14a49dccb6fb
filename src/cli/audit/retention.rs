//! `audit retention` and `audit prune`.

use std::time::Duration;

use clap::Args;
use miette::Result;
use serde_json::json;

use crate::cli::terminal::{self, field};
use crate::cli::units::{self, count};
use crate::operator::{Failure, Operator, Reason};
use crate::store::Retention;

const UNLIMITED: &str = "unlimited";

#[derive(Args)]
pub struct Limits {
    /// How long to keep data, as in `7d`, or `unlimited`
    #[arg(long, value_name = "SPAN", value_parser = age)]
    max_age: Option<Limit>,
    /// How much data to keep for each label, as in `2GiB`, or `unlimited`
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<Limit>,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

#[derive(Clone, Copy)]
struct Limit(Option<i64>);

fn limit(text: &str, parse: impl Fn(&str) -> Option<i64>) -> Option<Limit> {
    match text.trim() {
        text if text.eq_ignore_ascii_case(UNLIMITED) => Some(Limit(None)),
        text => Some(Limit(Some(parse(text)?))),
    }
}

fn age(text: &str) -> Result<Limit, &'static str> {
    let seconds = |text: &str| {
        humantime::parse_duration(text)
            .ok()?
            .as_secs()
            .try_into()
            .ok()
    };
    limit(text, seconds).ok_or("expected a span such as `12h` or `7d`, or `unlimited`")
}

fn size(text: &str) -> Result<Limit, &'static str> {
    limit(text, units::parse_size).ok_or("expected a size such as `500MiB`, or `unlimited`")
}

impl Limits {
    /// The stored limits, with these in their place.
    fn over_stored(&self, operator: &Operator) -> Result<Retention> {
        let stored = operator.store().retention().map_err(Failure::from)?;
        Ok(Retention {
            age_seconds: self.max_age.map_or(stored.age_seconds, |limit| limit.0),
            bytes_per_label: self.max_size.map_or(stored.bytes_per_label, |it| it.0),
        })
    }

    pub fn prune(self, operator: &Operator, json: bool) -> Result<()> {
        let retention = self.over_stored(operator)?;
        let expired = operator.prune(retention, self.reason.as_ref())?;
        let (handles, size) = (count(expired.handles, "handle"), units::size(expired.bytes));
        match json {
            true => terminal::json(&expired),
            false => terminal::line(format!("{handles} expired, with {size} of data")),
        }
    }

    pub fn names_a_limit(&self) -> bool {
        self.max_age.is_some() || self.max_size.is_some()
    }

    pub fn set(self, operator: &Operator, json: bool) -> Result<()> {
        let retention = self.over_stored(operator)?;
        if self.names_a_limit() {
            operator.set_retention(retention, self.reason.as_ref())?;
        }
        let (handles, bytes) = operator.store().kept().map_err(Failure::from)?;
        if json {
            let mut report = json!(retention);
            report["kept"] = json!({"handles": handles, "bytes": bytes});
            return terminal::json(&report);
        }
        let age = retention.age_seconds.map(|seconds| {
            humantime::format_duration(Duration::from_secs(seconds as u64)).to_string()
        });
        let size = retention.bytes_per_label;
        let size = size.map(|bytes| format!("{} for each label", units::size(bytes as u64)));
        field("max age", [age.unwrap_or(UNLIMITED.into())])?;
        field("max size", [size.unwrap_or(UNLIMITED.into())])?;
        field(
            "kept",
            [format!(
                "{}, behind {}",
                units::size(bytes),
                count(handles, "handle")
            )],
        )
    }
}
