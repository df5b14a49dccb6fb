//! Runs an admitted call's command in its container, and sees it to its end.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;

use super::admit::{self, Admitted};
use super::builder::Prepared;
use super::call::{Call, Stdin};
use super::caller::{Caller, Remote};
use super::network::{self, Network, Proxy};
use super::runtimes::Runtime;
use super::site::Site;
use super::spool::Spool;
use super::tracker::{Meter, Tap, Tracked, Tracker};
use crate::gate::{Ending, Flow};
use crate::label::Label;
use crate::store::Store;
use crate::view::Tripwire;

const FIRST_DISK_CHECK: Duration = Duration::from_millis(250);
/// Measuring the staged tree may take one part in this many of the time.
const DISK_CHECK_THRIFT: u32 = 30;

pub(super) struct Execution<'a> {
    pub call: &'a Call,
    pub admitted: Admitted,
    pub runtime: &'a Runtime,
    pub site: &'a Site,
    pub store: &'a Arc<Store>,
}

impl Execution<'_> {
    pub fn run(mut self, prepared: &mut Prepared, caller: Caller) -> io::Result<(Tracked, Ending)> {
        // No landing could outwait a job.
        let _running = (!caller.party.is_job())
            .then(|| self.store.lock_running())
            .transpose()?;
        let watch = self.site.index.watch()?;
        let (stdout, stdout_writer) = self.tap(prepared, "stdout")?;
        let (stderr, stderr_writer) = self.tap(prepared, "stderr")?;
        let mut tracked = Tracked {
            id: prepared.id.clone(),
            flow: Flow::new(
                self.site.policy.clone(),
                admit::above_ceiling(self.call, self.site),
            ),
            charge: None,
            taps: [stdout, stderr],
            meter: self.meter(),
            listener: caller.listener,
            relay: caller.relay,
            watch: watch.clone(),
            others_watches: Vec::new(),
            network: Network::default(),
            mounts: self.site.layout.views.clone(),
        };
        for (trip, history) in &self.admitted.starting_labels {
            tracked.flow.raise(trip.clone(), history);
        }
        for (trip, history) in self.runtime.unseen_reads(&watch, &self.site.layout.views) {
            tracked.flow.raise(trip, &history);
        }
        tracked.charge_if_crossed();
        let tracker = caller.party.track(tracked);
        prepared
            .staging
            .arm(&watch, &(tracker.clone() as Arc<dyn Tripwire>))?;
        let listener = (prepared.container.network.proxy.take()).filter(|_| !caller.is_offline);
        let open = |listener| network::open(listener, &tracker, self.site.policy.clone());
        let (variables, proxy) = listener.map(open).transpose()?.unzip();
        // First, so that the policy's and the call's own have the last word.
        (self.admitted.command.env).splice(..0, variables.unwrap_or_default());

        (self.runtime).take_over(
            &mut self.admitted.command,
            &prepared.id,
            self.site,
            self.store,
        );
        self.admitted.command.has_input |= caller.stdin.is_some();
        let stdin = self.feed_stdin(caller.stdin)?;
        let stdio = [stdin.as_fd(), stdout_writer.as_fd(), stderr_writer.as_fd()];
        match caller.remote.as_ref().is_some_and(Remote::is_cancelled) {
            true => prepared.container.signal(Signal::SIGKILL),
            false => prepared.container.start(&self.admitted.command, stdio)?,
        }
        drop((stdin, stdout_writer, stderr_writer));
        caller.party.announce(prepared, &tracker);
        let timed_out = self.attend(prepared, &tracker, proxy, caller.remote.as_ref())?;

        let exit = prepared.container.wait();
        let ending = Ending {
            status: exit.status,
            timed_out,
            cancelled: caller.remote.as_ref().is_some_and(Remote::is_cancelled),
            out_of_memory: exit.out_of_memory,
            left_processes: exit.left_processes,
        };
        Ok((tracker.finish().ok_or(io::ErrorKind::NotFound)?, ending))
    }

    fn tap(&self, prepared: &Prepared, name: &str) -> io::Result<(Tap, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let limit = self.site.policy.limits.withheld_mib << 20;
        let tap = Tap {
            pipe: Some(Arc::new(reader)),
            spool: Spool::new(prepared.staging.path.join(name), limit),
        };
        Ok((tap, writer))
    }

    fn meter(&self) -> Option<Meter> {
        let (conversation, (channel, bits)) =
            self.call.conversation.clone().zip(self.call.price)?;
        let (policy, store) = (self.site.policy.clone(), self.store.clone());
        let charge = move |shown: &Label| {
            let rules = policy
                .releases
                .iter()
                .filter(|rule| rule.channel == channel);
            let mut rules = rules.filter(|rule| policy.release_admits(rule, shown));
            rules.find_map(|rule| {
                let charged = store.charge(&conversation, rule, bits);
                (charged.inspect_err(|error| tracing::error!(%error, "a budget failed"))).ok()?
            })
        };
        Some((channel, Box::new(charge)))
    }

    /// Always a pipe: a descriptor of the real source could be opened again for writing.
    fn feed_stdin(&self, own: Option<Box<dyn Read + Send>>) -> io::Result<PipeReader> {
        let (reader, mut writer) = io::pipe()?;
        let mut source: Box<dyn Read + Send> = match (&self.call.stdin, &self.admitted.stdin, own) {
            (Stdin::Bytes(bytes), ..) if bytes.len() <= libc::PIPE_BUF => {
                return writer.write_all(bytes).map(|()| reader);
            }
            (Stdin::Bytes(bytes), ..) => Box::new(io::Cursor::new(bytes.clone())),
            (_, Some(handle), _) => match File::open(self.store.data(&handle.handle)) {
                Ok(file) => Box::new(file),
                // Nothing is stored for empty data, and a failure here could tell that apart.
                Err(_) => return Ok(reader),
            },
            (_, None, Some(own)) => own,
            (_, None, None) => return Ok(reader),
        };
        // It ends with an error when the command stops reading, which is the command's business.
        let feeder = std::thread::Builder::new().name("stdin".into());
        feeder.spawn(move || io::copy(&mut source, &mut writer))?;
        Ok(reader)
    }

    /// Reads output until the command ends or is ended, and says whether it ran out of time.
    fn attend(
        &self,
        prepared: &Prepared,
        tracker: &Tracker,
        mut proxy: Option<Proxy>,
        remote: Option<&Remote>,
    ) -> io::Result<bool> {
        let container = &prepared.container;
        let deadline = Instant::now() + self.admitted.timeout;
        let mut next_disk_check = Instant::now() + FIRST_DISK_CHECK;
        loop {
            let pipes = tracker.with(|tracked| tracked.taps.each_ref().map(|tap| tap.pipe.clone()));
            let pipes = pipes.unwrap_or_default();
            let [stdout, stderr] = pipes
                .each_ref()
                .map(|pipe| pipe.as_deref().map(AsFd::as_fd));
            let watched = [
                stdout,
                stderr,
                Some(container.ending()),
                remote.map(Remote::bell),
                proxy.as_ref().map(|proxy| proxy.listener.as_fd()),
            ];
            let [stdout, stderr, ending, bell, knock] =
                wait(watched, deadline.min(next_disk_check))?;
            if !ending.is_empty() {
                return Ok(false);
            }
            if let Some(proxy) = proxy.take_if(|_| !knock.is_empty()) {
                proxy.serve();
            }
            tracker.with(|tracked| {
                tracked.drain();
                for (tap, events) in tracked.taps.iter_mut().zip([stdout, stderr]) {
                    // The command can open a pipe again by `/proc`, but only while it holds it.
                    tap.pipe.take_if(|_| events == PollFlags::POLLHUP);
                }
            });
            for signal in remote
                .filter(|_| !bell.is_empty())
                .map_or_else(Vec::new, Remote::take_signals)
            {
                container.signal(signal);
            }
            let now = Instant::now();
            if now >= deadline {
                container.signal(Signal::SIGKILL);
                return Ok(true);
            }
            if now >= next_disk_check {
                if prepared.staging.exceeds(self.site.quota()).is_some() {
                    container.signal(Signal::SIGKILL);
                }
                next_disk_check = now + FIRST_DISK_CHECK.max(now.elapsed() * DISK_CHECK_THRIFT);
            }
        }
    }
}

/// The events on each descriptor, once there are any or `until` has come.
fn wait<const N: usize>(
    fds: [Option<std::os::fd::BorrowedFd>; N],
    until: Instant,
) -> io::Result<[PollFlags; N]> {
    let present = fds.iter().flatten();
    let mut polled: Vec<_> = present
        .map(|&fd| PollFd::new(fd, PollFlags::POLLIN))
        .collect();
    let left = until.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
    match poll(
        &mut polled,
        PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX),
    ) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(errno) => return Err(errno.into()),
    }
    let mut events = polled.iter().map(PollFd::revents);
    Ok(fds.map(|fd| {
        fd.and_then(|_| events.next()?)
            .unwrap_or(PollFlags::empty())
    }))
}
