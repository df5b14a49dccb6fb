//! A front door's hold on a call while it runs.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::Signal;

use super::party::Party;
use crate::diagnostic::Diagnostic;
use crate::gate::{Released, Stream};
use crate::locked;

/// Gets released output as it comes. After an error, the command finds that stream closed.
pub type Listener = Box<dyn FnMut(Stream, Released) -> io::Result<()> + Send>;

pub type Relay = Box<dyn FnMut(Stream, &[u8]) -> io::Result<()> + Send>;

#[derive(Default)]
pub struct Caller {
    pub remote: Option<Remote>,
    pub listener: Option<Listener>,
    /// Passed through to the command, unless the request gives it a stdin.
    pub stdin: Option<Box<dyn Read + Send>>,
    /// No proxy, whatever hosts the policy lists.
    pub is_offline: bool,
    pub party: Party,
    /// Gets all output, withheld or not. It is for a harness that does the withholding itself.
    pub relay: Option<Relay>,
    /// To be recorded, and answered, with the call.
    pub notes: Vec<Diagnostic>,
}

impl Caller {
    /// The call is cancelled when the second value is dropped, as it is when a client goes away.
    pub fn cancelled_on_drop(remote: Remote) -> (Self, impl Send) {
        struct Cancel(Remote);
        impl Drop for Cancel {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }
        let caller = Self {
            remote: Some(remote.clone()),
            ..Self::default()
        };
        (caller, Cancel(remote))
    }
}

/// Cancels or signals a call from another thread.
#[derive(Clone)]
pub struct Remote(Arc<Wire>);

struct Wire {
    bell: EventFd,
    signals: Mutex<Vec<Signal>>,
    is_cancelled: AtomicBool,
}

impl Remote {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(Wire {
            bell: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
            signals: Mutex::default(),
            is_cancelled: AtomicBool::new(false),
        })))
    }

    /// Ends the call. Its changes are held, as nobody will learn of them.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::SeqCst);
        self.signal(Signal::SIGKILL);
    }

    pub fn signal(&self, signal: Signal) {
        locked(&self.0.signals).push(signal);
        // It fails only when the bell has been rung 2^64 times.
        let _ = self.0.bell.write(1);
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::SeqCst)
    }

    pub(super) fn take_signals(&self) -> Vec<Signal> {
        let _ = self.0.bell.read();
        std::mem::take(&mut locked(&self.0.signals))
    }

    /// Readable while a signal waits.
    pub(super) fn bell(&self) -> BorrowedFd<'_> {
        self.0.bell.as_fd()
    }
}
