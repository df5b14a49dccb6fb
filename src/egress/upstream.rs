//! Reaches a host, directly or through the proxy that flowlock's own environment names.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::LazyLock;
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::request::Request;

const PATIENCE: Duration = Duration::from_secs(30);
/// For an address that has others after it.
const SHORT_PATIENCE: Duration = Duration::from_secs(3);
const LARGEST_HEAD: usize = 16 * 1024;

static HOST_PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// A proxy's idea of loopback is another machine, so those hosts are never passed on.
pub(super) fn proxy_for(request: &Request) -> Option<Intercept> {
    let is_loopback = |address: &IpAddr| address.to_canonical().is_loopback();
    if known_addresses(&request.host).iter().any(is_loopback) {
        return None;
    }
    let scheme = if request.is_tunnel() { "https" } else { "http" };
    let url = format!("{scheme}://{}:{}", request.host, request.port);
    HOST_PROXIES.intercept(&url.parse().ok()?)
}

/// What a host stands for without asking anyone.
fn known_addresses(host: &str) -> Vec<IpAddr> {
    let name = host.trim_end_matches('.');
    if name.rsplit('.').next() == Some("localhost") {
        return vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    }
    Vec::from_iter(name.trim_matches(['[', ']']).parse())
}

pub(super) fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    match known_addresses(host) {
        known if !known.is_empty() => Ok(known),
        _ => Ok(((host, 0).to_socket_addrs()?.map(|found| found.ip())).collect()),
    }
}

pub(super) fn connect(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::HostUnreachable.into());
    for (index, &address) in addresses.iter().enumerate() {
        let is_last = index + 1 == addresses.len();
        let patience = if is_last { PATIENCE } else { SHORT_PATIENCE };
        outcome = TcpStream::connect_timeout(&SocketAddr::new(address, port), patience);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// The connection, and the head that is still to be sent on it.
pub(super) fn connect_through(
    proxy: &Intercept,
    request: &Request,
) -> io::Result<(TcpStream, Vec<u8>)> {
    let uri = proxy.uri();
    if uri.scheme_str() != Some("http") {
        let problem = "the host's own proxy is not an `http://` one, the only kind supported";
        return Err(io::Error::other(problem));
    }
    let addresses = resolve(uri.host().unwrap_or_default())?;
    let mut stream = connect(&addresses, uri.port_u16().unwrap_or(80))?;
    let credentials = proxy.basic_auth().and_then(|value| value.to_str().ok());
    let extra = credentials.map(|value| format!("Proxy-Authorization: {value}\r\n"));
    let head = request.head(Some(&extra.unwrap_or_default()));
    if !request.is_tunnel() {
        return Ok((stream, head));
    }
    stream.write_all(&head)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let status = read_status(&mut stream)?;
    stream.set_read_timeout(None)?;
    match status {
        200..300 => Ok((stream, Vec::new())),
        _ => Err(io::Error::other(format!(
            "the host's own proxy answered {status}"
        ))),
    }
}

/// A byte at a time, because what follows the head belongs to the tunnel.
fn read_status(stream: &mut TcpStream) -> io::Result<u16> {
    let mut head = Vec::new();
    while !(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n")) && head.len() < LARGEST_HEAD {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        head.extend(byte);
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    let is_whole = response.parse(&head).is_ok_and(|head| head.is_complete());
    (response.code.filter(|_| is_whole))
        .ok_or_else(|| io::Error::other("the host's own proxy did not answer in HTTP"))
}
