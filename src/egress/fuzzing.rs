use std::io::Read;

use proptest::prelude::*;

use super::body::{Body, Chunk};
use super::request::Request;
use crate::fuzz::{damaged_text, fuzz};

const REQUESTS: [&str; 4] = [
    "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\nhello",
    "GET http://user@A.test:81/p?q=1 HTTP/1.1\r\nHost: b.test\r\nAccept: */*\r\n\r\n",
    "PUT http://[::1]/p HTTP/1.0\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\nabGET /",
    "POST http://a.test:8080 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
];

#[test]
fn the_next_hop_reads_the_host_and_the_length_that_were_judged() {
    let inputs = (damaged_text(&REQUESTS), any::<prop::sample::Index>());
    fuzz(8000, inputs, |(text, cut)| {
        let (front, back) = text.as_bytes().split_at(cut.index(text.len() + 1));
        let Ok(request) = Request::read(front.chain(back)) else {
            return false;
        };
        let sent = request.head(Some(""));
        let again = Request::read(&*sent).unwrap();
        assert_eq!((&again.host, again.port), (&request.host, request.port));
        assert_eq!((again.body, again.early.len()), (request.body, 0));
        assert_eq!(again.head(Some("")), sent);

        let direct = request.head(None);
        let mut headers = [httparse::EMPTY_HEADER; 140];
        let mut head = httparse::Request::new(&mut headers);
        assert_eq!(head.parse(&direct).unwrap().unwrap(), direct.len());
        let count = |names: &[&str]| {
            let given = head.headers.iter().map(|it| it.name.to_ascii_lowercase());
            given.filter(|name| names.contains(&&**name)).count()
        };
        assert_eq!(count(&["host"]), 1);
        assert!(count(&["content-length", "transfer-encoding"]) <= 1);
        assert!(request.is_tunnel() || head.path.unwrap().starts_with('/'));
        true
    });
}

#[test]
fn a_port_that_is_out_of_range_is_not_taken_for_the_default() {
    let read = |url| Request::read(format!("GET {url} HTTP/1.1\r\n\r\n").as_bytes());
    for url in ["http://a.test:65616/", "http://[::1]:x/"] {
        assert!(read(url).is_err(), "{url}");
    }
    for url in ["http://a.test:/", "http://u:p@[::1]/"] {
        assert_eq!(read(url).unwrap().port, 80, "{url}");
    }
}

/// Where a chunked body ends for a server, if it is whole.
fn end_for_a_server(bytes: &[u8]) -> Option<usize> {
    let mut end = 0;
    loop {
        let httparse::Status::Complete((line, size)) =
            httparse::parse_chunk_size(bytes.get(end..)?).ok()?
        else {
            return None;
        };
        end = (end + line).checked_add(usize::try_from(size).ok()?)?;
        bytes.get(end..)?.strip_prefix(b"\r\n")?;
        end += 2;
        if size == 0 {
            return Some(end);
        }
    }
}

#[test]
fn no_byte_is_forwarded_past_where_a_server_ends_a_chunked_body() {
    let bodies = damaged_text(&[
        "2\r\nab\r\nA\r\n0\r\n\r\n56789\r\n0\r\n\r\nGET / HTTP/1.1\r\n\r\n",
        "0\r\n\r\n1\r\na\r\n0\r\n\r\n",
    ]);
    fuzz(8000, (bodies, 1..9_usize), |(text, step)| {
        let taken = |step| {
            let mut body = Body::Chunked(Chunk::Start);
            let pieces = text.as_bytes().chunks(step);
            pieces.map(|piece| body.take(piece)).sum::<usize>()
        };
        assert_eq!(taken(step), taken(usize::MAX));
        let end = end_for_a_server(text.as_bytes());
        assert!(end.is_none_or(|end| taken(step) <= end));
        end.is_some()
    });
}
