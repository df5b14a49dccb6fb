//! Keeps an execution's label in step with its output.
//!
//! The guard's threads and the thread that reads the pipes meet here, under one lock. A trip first
//! drains the pipes under the old label, and only then lets the read go on.

use std::io::{PipeReader, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::caller::{Listener, Relay};
use super::circle::{Circle, Seat};
use super::network::Network;
use super::spool::Spool;
use crate::gate::{Captured, Cause, Charge, Flow, Stream, Trip};
use crate::label::Label;
use crate::locked;
use crate::mark::{Mark, Origin, Reach};
use crate::policy::{AboveCeiling, ReleaseChannel};
use crate::view::{Access, Mount, Passage, Touch, Tripwire, Watch};

/// Charges a budget when its channel is first withheld, given the label then shown.
pub(super) type Meter = (
    ReleaseChannel,
    Box<dyn FnOnce(&Label) -> Option<Charge> + Send>,
);

/// Empty once the execution is over.
pub(super) struct Tracker {
    circle: Arc<Mutex<Circle>>,
    seat: Seat,
}

pub(super) struct Tracked {
    pub id: String,
    pub flow: Flow,
    pub charge: Option<Charge>,
    /// By [`Stream::BOTH`].
    pub taps: [Tap; 2],
    pub meter: Option<Meter>,
    pub listener: Option<Listener>,
    pub relay: Option<Relay>,
    pub watch: Watch,
    /// Of the rest of its circle.
    pub others_watches: Vec<Watch>,
    pub network: Network,
    pub mounts: Vec<Mount>,
}

pub(super) struct Tap {
    /// Does not block. `None` once closed.
    pub pipe: Option<Arc<PipeReader>>,
    pub spool: Spool,
}

impl Tracker {
    pub fn new(tracked: Tracked, circle: Arc<Mutex<Circle>>) -> Arc<Self> {
        let seat = locked(&circle).enter(tracked);
        Arc::new(Self { circle, seat })
    }

    pub fn circle(&self) -> Arc<Mutex<Circle>> {
        self.circle.clone()
    }

    pub fn with<T>(&self, action: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        locked(&self.circle).act(self.seat, action)
    }

    /// For an action that may raise the label: all that was written before goes out first.
    pub fn rise<T>(&self, action: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        let mut circle = locked(&self.circle);
        circle.drain();
        circle.act(self.seat, action)
    }

    /// Takes the last of the output, once every process has gone.
    pub fn finish(&self) -> Option<Tracked> {
        let mut circle = locked(&self.circle);
        circle.drain();
        circle.act(self.seat, Tracked::take_appeared);
        circle.leave(self.seat)
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        locked(&self.circle).leave(self.seat);
    }
}

impl Tracked {
    /// Takes what is in the pipes now, and no more: a writer may never stop.
    pub fn drain(&mut self) {
        let chunks = self.taps.each_ref().map(|tap| {
            let mut pipe = tap.pipe.as_deref()?;
            let mut chunk = vec![0; crate::sys::unread_bytes(pipe).ok().filter(|&n| n > 0)?];
            let count = pipe.read(&mut chunk).ok()?;
            chunk.truncate(count);
            Some(chunk)
        });
        if chunks.iter().all(Option::is_none) {
            return;
        }
        // After capturing: these bytes may come from a file that appeared a moment ago.
        self.take_appeared();
        for ((stream, tap), chunk) in Stream::BOTH.into_iter().zip(&mut self.taps).zip(chunks) {
            let Some(chunk) = chunk else { continue };
            tap.spool.push(&chunk);
            if (self.relay.as_mut()).is_some_and(|relay| relay(stream, &chunk).is_err()) {
                tap.pipe = None;
            }
            let released = self.flow.pass(stream, Captured::new(&chunk));
            if let Some((released, listener)) = released.zip(self.listener.as_mut())
                && listener(stream, released).is_err()
            {
                tap.pipe = None;
            }
        }
    }

    pub fn take_appeared(&mut self) {
        let watches = std::iter::once(&self.watch).chain(&self.others_watches);
        for (host, mark) in watches.flat_map(Watch::appeared) {
            let guest = self.mounts.iter().find_map(|mount| mount.to_guest(&host));
            let cause = guest.as_ref().map_or(Cause::Failure, |_| Cause::Appeared);
            self.flow
                .raise(trip(cause, guest.as_deref(), &mark), &mark.history);
        }
        self.charge_if_crossed();
    }

    /// At the crossing, so that nothing after it decides which of two calls gets the last bit.
    pub fn charge_if_crossed(&mut self) {
        let due = (self.meter.as_ref()).and_then(|(channel, _)| self.flow.to_pay_for(*channel));
        if let Some(label) = due
            && let Some((_, charge)) = self.meter.take()
        {
            self.charge = charge(label);
        }
    }
}

impl Tripwire for Tracker {
    fn passage(&self, mark: &Mark) -> Passage {
        let treatment = self.with(|tracked| tracked.flow.treatment(&mark.history));
        treatment.map_or(Passage::Refused, passage)
    }

    fn trip(&self, Touch { access, path, mark }: Touch) -> Passage {
        let cause = match access {
            Access::Open => Cause::Open,
            Access::Lookup => Cause::Lookup,
            Access::List => Cause::List,
        };
        let public = match mark.reach {
            Reach::Name => path.parent(),
            Reach::Content | Reach::Inside => Some(&*path),
        };
        let mut trip = trip(cause, Some(&path), mark);
        trip.public_path = public.map(|path| path.display().to_string());
        let treatment = self.rise(|tracked| {
            let treatment = tracked.flow.meet(trip, &mark.history);
            tracked.charge_if_crossed();
            treatment
        });
        treatment.map_or(Passage::Refused, passage)
    }
}

pub(crate) fn passage(treatment: AboveCeiling) -> Passage {
    match treatment {
        AboveCeiling::Track => Passage::Open,
        AboveCeiling::Refuse => Passage::Refused,
        AboveCeiling::Mask => Passage::Masked,
    }
}

pub(super) fn trip(cause: Cause, path: Option<&Path>, mark: &Mark) -> Trip {
    let mut trip = Trip::new(cause, mark.origin.rule());
    trip.path = path.map(|path| path.display().to_string());
    if let Origin::Landing(execution) = &mark.origin {
        trip.from = Some(execution.clone());
    }
    trip
}
