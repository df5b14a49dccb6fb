//! How an execution stands to background jobs: whether it is one, and whether it joins one.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use super::builder::Prepared;
use super::circle::Circle;
use super::tracker::{Tracked, Tracker};
use crate::sandbox::{Loopback, Sharing};

/// By default, neither.
#[derive(Default)]
pub struct Party {
    pub(super) joins: Option<Venue>,
    /// Told when the job's command has started.
    pub(super) job: Option<Sender<Started>>,
}

/// What those who join a job share with it.
#[derive(Clone)]
pub(super) struct Venue {
    circle: Arc<Mutex<Circle>>,
    loopback: Arc<Loopback>,
}

pub(super) struct Started {
    pub id: String,
    pub tracker: Arc<Tracker>,
    pub venue: Option<Venue>,
}

impl Party {
    pub(super) fn is_job(&self) -> bool {
        self.job.is_some()
    }

    pub(super) fn sharing(&self) -> Sharing {
        match (&self.joins, self.is_job()) {
            (Some(venue), _) => Sharing::Joins(venue.loopback.clone()),
            (None, true) => Sharing::Offers,
            (None, false) => Sharing::None,
        }
    }

    pub(super) fn track(&self, tracked: Tracked) -> Arc<Tracker> {
        let circle = self.joins.as_ref().map(|venue| venue.circle.clone());
        Tracker::new(tracked, circle.unwrap_or_default())
    }

    pub(super) fn announce(&self, prepared: &Prepared, tracker: &Arc<Tracker>) {
        let Some(job) = &self.job else { return };
        let own = prepared.container.network.loopback.clone();
        let own = own.map(|loopback| Venue {
            circle: tracker.circle(),
            loopback,
        });
        // The receiver waits for this.
        let _ = job.send(Started {
            id: prepared.id.clone(),
            tracker: tracker.clone(),
            venue: self.joins.clone().or(own),
        });
    }
}
