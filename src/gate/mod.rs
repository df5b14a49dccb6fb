//! Decides what leaves an execution. Pure: no I/O, no clock, no panic.
//!
//! Bytes come in as [`Captured`], which no response can hold. Only this module makes a [`Segment`].
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing
    )
)]

mod excerpt;
mod facts;
mod flow;
mod job;
mod notes;
mod response;
pub mod result;
mod traffic;
mod verdict;

pub use facts::{Cause, Charge, Ending, FilesOutcome, HoldReason, Status, Stream, Trip};
pub use flow::{Captured, Flow, MOST_TRIPS, Released};
pub use job::{JobReport, JobStatus};
pub use response::{Disclosure, ExitReport, FilesPolicy, FilesReport, Handles, Response};
pub use response::{Segment, StreamReport};
pub use traffic::{Carriage, Connections, Denial};
pub use verdict::{Decision, Verdict};
