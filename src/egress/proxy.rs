//! Takes each connection from its request to its end.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, shutdown};

use super::body::Body;
use super::request::Request;
use super::{Outbound, Ticket, Wait, Warden, upstream};

/// For one container.
const MOST_AT_ONCE: usize = 256;
/// One more waits this long for another to end, which those idle in a client's pool never do.
const TIME_TO_FIND_ROOM: Duration = Duration::from_secs(5);
const TIME_TO_READ_A_REFUSAL: Duration = Duration::from_secs(5);

/// A status line and its explanation.
struct Rejection(&'static str, String);

/// Serves `listener` until it is shut down.
pub fn serve(listener: Arc<TcpListener>, warden: Arc<dyn Warden>) -> io::Result<()> {
    let accept = move |listener: &TcpListener| {
        let (vacate, vacancies) = mpsc::channel();
        (0..MOST_AT_ONCE).try_for_each(|_| vacate.send(()).map_err(io::Error::other))?;
        let mut patience = TIME_TO_FIND_ROOM;
        for client in listener.incoming() {
            let client = client?;
            if vacancies.recv_timeout(patience).is_err() {
                patience = Duration::ZERO;
                let reason = format!("a call may have {MOST_AT_ONCE} connections at once");
                let _ = reject(&client, &Rejection("503 Service Unavailable", reason));
                continue;
            }
            patience = TIME_TO_FIND_ROOM;
            let (vacate, warden) = (vacate.clone(), warden.clone());
            let attend = move |client| {
                attend(&Arc::new(client), &*warden);
                vacate.send(())
            };
            named("connection").spawn(move || attend(client))?;
        }
        io::Result::Ok(())
    };
    let serve = move || {
        let _ = accept(&listener);
        // After a failure, the command is refused rather than left waiting.
        shutdown(listener.as_raw_fd(), socket::Shutdown::Both)
    };
    named("proxy").spawn(serve).map(drop)
}

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.into())
}

fn attend(client: &Arc<TcpStream>, warden: &dyn Warden) {
    let outcome = Request::read(&**client)
        .map_err(|problem| Rejection("400 Bad Request", problem.into()))
        .and_then(|request| {
            let ticket = (warden.admit(&request.host, request.port)).map_err(forbidden)?;
            let carried = carry(client, &request, warden, ticket);
            warden.close(ticket);
            carried
        });
    if let Err(rejection) = outcome {
        let _ = reject(client, &rejection);
    }
}

fn forbidden(reason: String) -> Rejection {
    Rejection("403 Forbidden", reason)
}

fn reject(mut client: &TcpStream, Rejection(status, reason): &Rejection) -> io::Result<()> {
    let body = format!("flowlock: {reason}\n");
    let length = body.len();
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n\
         Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
    client.write_all(response.as_bytes())?;
    client.shutdown(Shutdown::Write)?;
    // Closing with the request's body unread would reset the connection, and lose the response.
    client.set_read_timeout(Some(TIME_TO_READ_A_REFUSAL))?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

fn carry(
    client: &Arc<TcpStream>,
    request: &Request,
    warden: &dyn Warden,
    ticket: Ticket,
) -> Result<(), Rejection> {
    let unreachable = |error: io::Error| {
        let (host, port, cause) = (&request.host, request.port, error.to_string());
        let reason = format!("cannot reach `{host}:{port}`: {}", cause.to_lowercase());
        Rejection("502 Bad Gateway", reason)
    };
    let (host, mut first) = match upstream::proxy_for(request) {
        Some(proxy) => upstream::connect_through(&proxy, request).map_err(unreachable)?,
        None => {
            let addresses = upstream::resolve(&request.host).map_err(unreachable)?;
            // These very addresses are used, so a second answer for the name changes nothing.
            let addresses = warden.choose(ticket, &addresses).map_err(forbidden)?;
            let host = upstream::connect(&addresses, request.port).map_err(unreachable)?;
            let head = (!request.is_tunnel()).then(|| request.head(None));
            (host, head.unwrap_or_default())
        }
    };
    let (host, mut body) = (Arc::new(host), request.body);
    first.extend(&request.early[..body.take(&request.early)]);
    let _ = (client.set_nodelay(true), host.set_nodelay(true));
    let sockets = (client.clone(), host.clone());
    warden.adopt(ticket, Outbound::new(sockets, body, first));
    if request.is_tunnel() {
        let _ = (&**client).write_all(b"HTTP/1.1 200 Connection established\r\n\r\n");
    }
    thread::scope(|scope| {
        let sender = named("sender").spawn_scoped(scope, || send(client, &host, warden, ticket));
        let received = sender.and_then(|_| receive(client, &host, warden, ticket));
        // With the request whole and the reply over, it matters not when the client hangs up.
        if received.is_err() || body == Body::OVER {
            warden.close(ticket);
        }
    });
    Ok(())
}

fn send(client: &TcpStream, host: &TcpStream, warden: &dyn Warden, ticket: Ticket) {
    while let Some(wait) = warden.forward(ticket) {
        let awaited = match wait {
            Wait::ForCommand => PollFd::new(client.as_fd(), PollFlags::POLLIN),
            Wait::ForHost => PollFd::new(host.as_fd(), PollFlags::POLLOUT),
        };
        // A cut wakes this too.
        let _ = poll(&mut [awaited], PollTimeout::NONE);
    }
}

fn receive(
    mut client: &TcpStream,
    mut host: &TcpStream,
    warden: &dyn Warden,
    ticket: Ticket,
) -> io::Result<()> {
    let mut bytes = vec![0; 64 * 1024];
    loop {
        match host.read(&mut bytes) {
            Ok(0) => return client.shutdown(Shutdown::Write),
            Ok(count) if warden.receive(ticket, count) => client.write_all(&bytes[..count])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}
