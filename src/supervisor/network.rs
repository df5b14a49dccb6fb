//! Keeps an execution's connections in step with its label.
//!
//! Bytes are taken from the command, judged and sent in one step under the tracker's lock, and a
//! rise in the label cuts connections before that lock is let go.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};

use nix::sys::socket::{Shutdown, shutdown};

use super::tracker::{Tracked, Tracker};
use crate::egress::{self, Outbound, Ticket, Wait, Warden};
use crate::gate::{Carriage, Connections, Denial, Flow};
use crate::policy::{NetworkSink, Policy, Route};

const OVER: &str = "the connection was cut off";

#[derive(Default)]
pub(super) struct Network {
    listener: Option<Arc<TcpListener>>,
    links: BTreeMap<Ticket, Link>,
    issued: Ticket,
}

struct Link {
    record: Connections,
    port: u16,
    /// That of the name, then those of any internal addresses that it leads to.
    rules: Vec<NetworkSink>,
    outbound: Option<Outbound>,
    /// How many stages the label had when this was last judged.
    judged: usize,
    /// Its own reply took the label above its ceiling. That is still read, until more is sent.
    only_listens: bool,
}

/// A proxy that is listening. Most commands never connect, so it has no thread until one does.
pub(super) struct Proxy {
    pub listener: Arc<TcpListener>,
    customs: Customs,
}

impl Proxy {
    /// A failure refuses the connection and not the call: connecting may depend on withheld data.
    pub fn serve(self) {
        if let Err(error) = egress::serve(self.listener.clone(), Arc::new(self.customs)) {
            tracing::error!(%error, "the proxy could not be started");
            let _ = shutdown(self.listener.as_raw_fd(), Shutdown::Both);
        }
    }
}

/// Opens the proxy, and returns the variables that name it.
pub(super) fn open(
    listener: TcpListener,
    tracker: &Arc<Tracker>,
    policy: Arc<Policy>,
) -> io::Result<(Vec<(String, String)>, Proxy)> {
    let variables = egress::settings::proxy_variables(listener.local_addr()?, &policy);
    let listener = Arc::new(listener);
    tracker.with(|tracked| tracked.network.listener = Some(listener.clone()));
    let tracker = Arc::downgrade(tracker);
    let customs = Customs { tracker, policy };
    Ok((variables, Proxy { listener, customs }))
}

impl Network {
    /// Cuts the connections that the label no longer fits.
    pub fn enforce(&mut self, flow: &mut Flow) {
        let stages = flow.history().stages().len();
        self.links.retain(|_, link| {
            let has_risen = std::mem::replace(&mut link.judged, stages) != stages;
            let speaks = link.only_listens && link.outbound.iter().any(Outbound::has_unsent);
            let is_due = has_risen || speaks;
            let closed = (link.rules.iter()).find(|rule| is_due && !flow.may_send(rule));
            (closed.map(|rule| flow.deny(link.record.clone(), &Denial::Cut(rule)))).is_none()
        });
    }

    pub fn close_all(&mut self, flow: &mut Flow) {
        for link in std::mem::take(self).links.values() {
            flow.record(link.record.clone());
        }
    }

    fn each(&mut self, only: Option<Ticket>) -> impl Iterator<Item = &mut Link> {
        let range = only.map_or(0..=Ticket::MAX, |ticket| ticket..=ticket);
        self.links.range_mut(range).map(|(_, link)| link)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        if let Some(listener) = &self.listener {
            // This ends the thread that waits on it.
            let _ = shutdown(listener.as_raw_fd(), Shutdown::Both);
        }
    }
}

impl Tracked {
    /// Sends on what the command has written to one connection, or to all of them.
    pub fn forward(&mut self, only: Option<Ticket>) {
        let outbounds = self.network.each(only).flat_map(|link| &mut link.outbound);
        if outbounds.map(Outbound::capture).count() == 0 {
            return;
        }
        // After capturing: these bytes may come from a file that appeared a moment ago.
        self.take_appeared();
        self.network.enforce(&mut self.flow);
        for link in self.network.each(only) {
            let sent = link.outbound.as_mut().map_or(0, Outbound::flush);
            link.record.sent_bytes += sent as u64;
            if sent > 0 {
                link.note_if_unenforced(&self.flow);
            }
        }
    }

    fn deny(&mut self, ticket: Ticket, denial: &Denial) -> String {
        let link = self.network.links.remove(&ticket);
        link.map_or(OVER.into(), |link| self.flow.deny(link.record, denial))
    }

    fn admit(&mut self, host: &str, port: u16, policy: &Policy) -> Result<Ticket, String> {
        self.take_appeared();
        let mut record = Connections::to(host, port);
        let Some(rule) = policy.network_for(host, port) else {
            return Err(self.flow.deny(record, &Denial::Unlisted));
        };
        record.rule = Some(rule.id.clone());
        if let Err(denial) = self.flow.may_connect(rule) {
            return Err(self.flow.deny(record, &denial));
        }
        let link = Link {
            record,
            port,
            rules: vec![rule.clone()],
            outbound: None,
            judged: self.flow.history().stages().len(),
            only_listens: false,
        };
        self.network.issued += 1;
        self.network.links.insert(self.network.issued, link);
        Ok(self.network.issued)
    }

    fn choose(
        &mut self,
        ticket: Ticket,
        addresses: &[IpAddr],
        policy: &Policy,
    ) -> Result<Vec<IpAddr>, String> {
        let link = self.network.links.get_mut(&ticket).ok_or(OVER)?;
        let (named, mut chosen, mut denial) = (link.rules[0].clone(), Vec::new(), None);
        for &address in addresses {
            let rule = match policy.route_to(address, link.port) {
                Route::Public => {
                    chosen.push(address);
                    continue;
                }
                Route::Listed(rule) => Ok(rule),
                Route::Refused => Err(Denial::InternalAddress(&named, address)),
            };
            match rule.and_then(|rule| self.flow.may_connect(rule).map(|()| rule)) {
                Ok(rule) => {
                    link.rules
                        .extend((rule.id != named.id).then(|| rule.clone()));
                    chosen.push(address);
                }
                Err(new) => denial = denial.or(Some(new)),
            }
        }
        match denial.filter(|_| chosen.is_empty()) {
            Some(denial) => Err(self.deny(ticket, &denial)),
            None => Ok(chosen),
        }
    }

    /// Raises the label by that of a connection's reply.
    fn meet_reply(&mut self, ticket: Ticket) {
        // The pipes have just been drained, which may have raised it for another reason.
        self.network.enforce(&mut self.flow);
        let Some(link) = self.network.links.get_mut(&ticket) else {
            return;
        };
        let destination = &link.record.destination;
        let refused = (link.rules.iter()).find(|rule| !self.flow.meet_reply(destination, rule));
        if let Some(rule) = refused.cloned() {
            self.deny(ticket, &Denial::ReplyAboveCeiling(&rule));
            return;
        }
        link.judged = self.flow.history().stages().len();
        link.only_listens = !link.rules.iter().all(|rule| self.flow.may_send(rule));
    }
}

impl Link {
    fn note_if_unenforced(&mut self, flow: &Flow) {
        if (self.rules.iter()).any(|rule| flow.excess_for(rule).is_some()) {
            self.record.outcome = Carriage::WouldDeny;
        }
    }
}

/// Answers the proxy's questions for as long as the execution lasts.
struct Customs {
    tracker: Weak<Tracker>,
    policy: Arc<Policy>,
}

impl Customs {
    fn with<T>(&self, action: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        self.tracker.upgrade()?.with(action)
    }

    fn with_link<T>(&self, ticket: Ticket, action: impl FnOnce(&mut Link) -> T) -> Option<T> {
        self.with(|tracked| tracked.network.links.get_mut(&ticket).map(action))?
    }
}

impl Warden for Customs {
    fn admit(&self, host: &str, port: u16) -> Result<Ticket, String> {
        (self.with(|tracked| tracked.admit(host, port, &self.policy))).ok_or(OVER)?
    }

    fn choose(&self, ticket: Ticket, addresses: &[IpAddr]) -> Result<Vec<IpAddr>, String> {
        (self.with(|tracked| tracked.choose(ticket, addresses, &self.policy))).ok_or(OVER)?
    }

    fn adopt(&self, ticket: Ticket, outbound: Outbound) {
        self.with_link(ticket, |link| {
            link.record.outcome = Carriage::Carried;
            link.outbound = Some(outbound);
        });
    }

    fn forward(&self, ticket: Ticket) -> Option<Wait> {
        self.with(|tracked| {
            tracked.forward(Some(ticket));
            tracked
                .network
                .links
                .get(&ticket)?
                .outbound
                .as_ref()?
                .next()
        })?
    }

    fn receive(&self, ticket: Ticket, count: usize) -> bool {
        let is_first = self.with_link(ticket, |link| link.record.received_bytes == 0);
        if let (Some(true), Some(tracker)) = (is_first, self.tracker.upgrade()) {
            tracker.rise(|tracked| tracked.meet_reply(ticket));
        }
        (self.with_link(ticket, |link| link.record.received_bytes += count as u64)).is_some()
    }

    fn close(&self, ticket: Ticket) {
        self.with(|tracked| {
            let link = tracked.network.links.remove(&ticket);
            link.map(|link| tracked.flow.record(link.record))
        });
    }
}
