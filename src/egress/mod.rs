//! A container's only way out: an HTTP and `CONNECT` proxy on its own loopback.
//!
//! It decides nothing. A [`Warden`] is asked before each step that anyone outside could notice.

mod body;
#[cfg(test)]
mod fuzzing;
mod outbound;
mod proxy;
mod request;
pub mod settings;
mod upstream;

use std::net::IpAddr;

pub use outbound::{Outbound, Wait};
pub use proxy::serve;

/// Names one connection to its warden.
pub type Ticket = u64;

/// An error is the text that the command gets with a 403.
pub trait Warden: Send + Sync {
    /// Before the name is resolved.
    fn admit(&self, host: &str, port: u16) -> Result<Ticket, String>;
    /// Which of the host's addresses may be connected to.
    fn choose(&self, ticket: Ticket, addresses: &[IpAddr]) -> Result<Vec<IpAddr>, String>;
    /// Takes over the sending half of a connection, and with it the means to cut both.
    fn adopt(&self, ticket: Ticket, outbound: Outbound);
    /// Forwards what the command has written. `None` once there will be no more.
    fn forward(&self, ticket: Ticket) -> Option<Wait>;
    /// Whether the command may have `count` more bytes from the host.
    fn receive(&self, ticket: Ticket, count: usize) -> bool;
    fn close(&self, ticket: Ticket);
}
