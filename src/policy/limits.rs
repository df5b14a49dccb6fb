//! What one call, and all calls together, may use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{At, Document, PolicyError};

/// Defines the limits from one table: each with its key, its default and its range.
macro_rules! limits {
    ($($(#[$doc:meta])* $field:ident: $type:ty, $key:literal = $default:literal in $min:literal..=$max:literal;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        pub struct Limits {
            $($(#[$doc])* #[serde(rename = $key)] pub $field: $type,)+
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        /// What one call, and all calls together, may use.
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a `[limits]` table")]
        pub(super) struct LimitsTable {
            $(
                $(#[$doc])*
                #[serde(rename = $key)]
                #[schemars(range(min = $min, max = $max), extend("default" = $default))]
                $field: Option<At<i64>>,
            )+
        }

        impl LimitsTable {
            fn each(&self, document: &Document) -> Result<Limits, PolicyError> {
                Ok(Limits {
                    $($field: match &self.$field {
                        Some(value) => within(document, $key, value, $min, $max)?,
                        None => $default,
                    },)+
                })
            }
        }
    };
}

limits! {
    /// Milliseconds that a call may take, unless it says otherwise.
    timeout_ms: u64, "timeoutMs" = 120_000 in 1..=604_800_000;
    /// The most milliseconds that a call may ask for.
    max_timeout_ms: u64, "maxTimeoutMs" = 3_600_000 in 1..=604_800_000;
    /// Memory for one call.
    memory_mib: u64, "memoryMiB" = 4096 in 16..=16_777_216;
    /// Processes and threads in one call.
    processes: u64, "processes" = 1024 in 4..=4_194_304;
    /// The size of one call's file changes.
    staged_mib: u64, "stagedMiB" = 8192 in 1..=16_777_216;
    /// The number of files that one call may change.
    staged_files: u64, "stagedFiles" = 500_000 in 1..=100_000_000;
    /// The size of `/tmp`.
    tmp_mib: u64, "tmpMiB" = 2048 in 1..=16_777_216;
    /// Released output kept for each stream: its head and its tail.
    output_kib: u64, "outputKiB" = 1024 in 1..=1_048_576;
    /// Withheld bytes kept behind a handle.
    withheld_mib: u64, "withheldMiB" = 64 in 1..=512;
    /// Calls that run at once.
    concurrent: usize, "concurrent" = 16 in 1..=4096;
    /// Calls that may wait for their turn.
    queued: usize, "queued" = 64 in 0..=65_536;
}

impl LimitsTable {
    pub(super) fn compile(&self, document: &Document) -> Result<Limits, PolicyError> {
        let mut limits = self.each(document)?;
        // A stated limit moves the other's default; only two stated limits can disagree.
        match (&self.timeout_ms, &self.max_timeout_ms) {
            _ if limits.timeout_ms <= limits.max_timeout_ms => {}
            (Some(timeout), Some(_)) => {
                let error = document.error(timeout.span(), "`timeoutMs` is above `maxTimeoutMs`");
                return Err(error.with_help("lower the one or raise the other"));
            }
            (Some(_), None) => limits.max_timeout_ms = limits.timeout_ms,
            (None, _) => limits.timeout_ms = limits.max_timeout_ms,
        }
        Ok(limits)
    }
}

fn within<T: TryFrom<i64>>(
    document: &Document,
    key: &str,
    value: &At<i64>,
    min: i64,
    max: i64,
) -> Result<T, PolicyError> {
    let number = **value;
    let checked = T::try_from(number)
        .ok()
        .filter(|_| (min..=max).contains(&number));
    checked.ok_or_else(|| {
        let error = document.error(value.span(), format!("`{key} = {number}` is out of range"));
        error.with_help(format!("use a number from {min} to {max}"))
    })
}
