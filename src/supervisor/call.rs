//! A call as the sequence sees it, whichever tool it came for.

use std::collections::BTreeMap;

use crate::gate::Trip;
use crate::label::{History, Label};
use crate::policy::{AboveCeiling, ReleaseChannel};
use crate::sandbox::Program;
use crate::store::Tool;

pub(super) struct Call {
    pub tool: Tool,
    /// What the audit log shows as the command.
    pub description: String,
    pub program: Program,
    pub cwd: Option<String>,
    pub env: BTreeMap<String, String>,
    pub timeout_ms: Option<u64>,
    pub stdin: Stdin,
    /// Handles of held files.
    pub with: Vec<String>,
    pub conversation: Option<String>,
    pub labels: Label,
    /// The labels of whatever else the tool gives the program.
    pub inherited: Vec<(Trip, History)>,
    pub above_ceiling: Option<AboveCeiling>,
    pub runtime: Option<String>,
    /// What a `[[release]]` rule would charge for this call's answer, and on which channel.
    pub price: Option<(ReleaseChannel, f64)>,
    /// If not, its changes are discarded.
    pub may_change_files: bool,
}

pub(super) enum Stdin {
    /// The caller's own, if it has one.
    Unset,
    Bytes(Vec<u8>),
    Handle(String),
}
