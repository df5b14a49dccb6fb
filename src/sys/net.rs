//! The container's own network.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use super::check;

pub fn raise_loopback() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    // SAFETY: ifreq holds only integers and raw pointers, for which zeroes are valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: SIOCSIFFLAGS reads one ifreq, and `request` is one.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) })?;
    Ok(())
}

/// Keeps this process and its children from reaching any abstract Unix socket but their own.
/// It fails before Linux 6.12, and where Landlock is off.
pub fn scope_abstract_sockets() -> io::Result<()> {
    const ABSTRACT_UNIX_SOCKET: u64 = 1;
    // The kernel's `landlock_ruleset_attr`: file access, network access, scopes.
    let attributes = [0, 0, ABSTRACT_UNIX_SOCKET];
    let (create, size) = (libc::SYS_landlock_create_ruleset, size_of_val(&attributes));
    // SAFETY: the call reads `size` bytes, which is all of `attributes`.
    let fd = check(unsafe { libc::syscall(create, attributes.as_ptr(), size, 0) })?;
    // SAFETY: the kernel has just made `fd`, and nothing else knows it.
    let ruleset = unsafe { OwnedFd::from_raw_fd(fd as _) };
    // SAFETY: the call takes two integers.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
    Ok(())
}
