//! How an execution stands to background jobs: whether it is one, and whether it joins one.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, Weak};

use super::builder::Prepared;
use super::circle::Circle;
use super::tracker::{Tracked, Tracker};
use crate::locked;
use crate::sandbox::{Loopback, Sharing, Views};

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
    /// Of each job that runs here.
    views: Arc<Mutex<Vec<Weak<Views>>>>,
}

pub(super) struct Started {
    pub id: String,
    pub tracker: Arc<Tracker>,
    pub venue: Option<Venue>,
}

impl Venue {
    /// So that a server answers a call with the files that the call itself sees.
    pub fn refresh_views(&self) {
        let refresh = |views: Arc<Views>| views.refresh();
        locked(&self.views).retain(|views| views.upgrade().map(refresh).is_some());
    }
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
        if let Some(venue) = &self.joins {
            venue.refresh_views();
        }
        let circle = self.joins.as_ref().map(|venue| venue.circle.clone());
        Tracker::new(tracked, circle.unwrap_or_default())
    }

    pub(super) fn announce(&self, prepared: &Prepared, tracker: &Arc<Tracker>) {
        let Some(job) = &self.job else { return };
        let own = prepared.container.network.loopback.clone();
        let own = own.map(|loopback| Venue {
            circle: tracker.circle(),
            loopback,
            views: Arc::default(),
        });
        let venue = self.joins.clone().or(own);
        if let Some(venue) = &venue {
            locked(&venue.views).push(Arc::downgrade(&prepared.container.views));
        }
        // The receiver waits for this.
        let _ = job.send(Started {
            id: prepared.id.clone(),
            tracker: tracker.clone(),
            venue,
        });
    }
}
