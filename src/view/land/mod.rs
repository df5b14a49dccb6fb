//! Moves staged changes to the host, or aside under a handle.

mod compare;
mod hold;
mod journal;
mod landing;
mod piecemeal;
mod plan;

pub(super) use journal::has_open_journal;
pub use journal::{Recovered, undo_interrupted};
pub use landing::{Landing, LandingLabels};
pub use plan::{ChangeKind, Hold, Plan, Rules};
