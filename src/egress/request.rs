//! Reads what a client asks of the proxy, and words it again for the next hop.

use std::io::Read;

use http::uri::{Authority, Uri};

use super::body::{Body, Chunk};

const LARGEST_HEAD: usize = 64 * 1024;
const MOST_HEADERS: usize = 128;

/// For this hop only, or written afresh.
const DROPPED: [&str; 8] = [
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

pub(super) struct Request {
    /// In lower case. An IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
    pub body: Body,
    /// What came in after the head.
    pub early: Vec<u8>,
    method: String,
    uri: Uri,
    version: u8,
    headers: Vec<u8>,
}

impl Request {
    /// An error is the text that the client gets with a 400.
    pub fn read(mut client: impl Read) -> Result<Self, &'static str> {
        let (mut bytes, mut chunk) = (Vec::new(), [0; 4096]);
        while bytes.len() < LARGEST_HEAD {
            let count = client.read(&mut chunk).ok().filter(|&count| count > 0);
            let new = &chunk[..count.ok_or("the request is incomplete")?];
            bytes.extend(new);
            if !new.contains(&b'\n') {
                continue;
            }
            let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut head = httparse::Request::new(&mut headers);
            let parsed = head.parse(&bytes).or(Err("the request is not HTTP/1"))?;
            if let httparse::Status::Complete(length) = parsed {
                return Self::new(&head, &bytes[length..]);
            }
        }
        Err("the request's head is over the limit of 64 KiB")
    }

    fn new(head: &httparse::Request, early: &[u8]) -> Result<Self, &'static str> {
        const TARGET: &str = "expected `CONNECT host:port`, or a URL that starts with `http://`";
        let method = head.method.unwrap_or_default();
        let uri: Uri = head.path.unwrap_or_default().parse().or(Err(TARGET))?;
        let (port, body) = match (method, uri.scheme_str()) {
            ("CONNECT", None) => (uri.port_u16().ok_or(TARGET)?, Body::Endless),
            ("CONNECT", _) => return Err(TARGET),
            (_, Some("http")) => (http_port(&uri).ok_or(TARGET)?, framing(head.headers)?),
            _ => return Err(TARGET),
        };
        // Without the user name before it, a host may be empty or have half a pair of brackets.
        let stands_alone = |host: &&str| host.parse().is_ok_and(|it: Authority| it.host() == *host);
        let host = uri.host().filter(stands_alone);
        let mut headers = Vec::new();
        for header in head.headers.iter() {
            if !DROPPED.contains(&&*header.name.to_ascii_lowercase()) {
                headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        match body {
            Body::Chunked(_) => headers.extend(b"Transfer-Encoding: chunked\r\n"),
            Body::OVER if matches!(method, "GET" | "HEAD") => {}
            Body::Length(length) => headers.extend(format!("Content-Length: {length}\r\n").bytes()),
            Body::Endless => {}
        }
        Ok(Self {
            host: host.ok_or(TARGET)?.to_ascii_lowercase(),
            port,
            body,
            early: early.into(),
            method: method.into(),
            version: head.version.unwrap_or_default(),
            uri,
            headers,
        })
    }

    pub fn is_tunnel(&self) -> bool {
        self.body == Body::Endless
    }

    /// The head for the host itself, or for a proxy that takes these extra header lines.
    pub fn head(&self, for_proxy: Option<&str>) -> Vec<u8> {
        let (method, version, host, port) = (&self.method, self.version, &self.host, self.port);
        let extra = for_proxy.unwrap_or_default();
        if self.is_tunnel() {
            let head = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
            return format!("{head}{extra}\r\n").into();
        }
        let authority = match port {
            80 => host.clone(),
            _ => format!("{host}:{port}"),
        };
        let origin = for_proxy.map_or(String::new(), |_| format!("http://{authority}"));
        let query = (self.uri.query()).map_or(String::new(), |query| format!("?{query}"));
        let head = format!(
            "{method} {origin}{}{query} HTTP/1.{version}\r\n\
             Host: {authority}\r\nConnection: close\r\n{extra}",
            self.uri.path()
        );
        [head.as_bytes(), &self.headers, b"\r\n"].concat()
    }
}

/// `Uri` reports a port that it cannot read as no port.
fn http_port(uri: &Uri) -> Option<u16> {
    let authority = uri.authority()?;
    let (_, after_user) = (authority.as_str().rsplit_once('@')).unwrap_or(("", authority.as_str()));
    let is_unstated = after_user.trim_end_matches(':') == authority.host();
    uri.port_u16().or(is_unstated.then_some(80))
}

fn framing(headers: &[httparse::Header]) -> Result<Body, &'static str> {
    let values = |name| {
        let named = (headers.iter()).filter(|header| header.name.eq_ignore_ascii_case(name));
        Vec::from_iter(named.map(|header| String::from_utf8_lossy(header.value)))
    };
    let body = match (&*values("content-length"), &*values("transfer-encoding")) {
        ([], []) => Some(Body::OVER),
        ([length], []) => length.parse().ok().map(Body::Length),
        ([], [coding]) if coding.eq_ignore_ascii_case("chunked") => {
            Some(Body::Chunked(Chunk::Start))
        }
        _ => None,
    };
    body.ok_or("the length of the request's body is ambiguous")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_header_always_names_the_host_that_was_judged() {
        let text = "GET http://user@A.test:81?q HTTP/1.1\r\nhost: b.test\r\nAccept: */*\r\n\
            Proxy-Connection: keep-alive\r\n\r\nmore";
        let request = Request::read(text.as_bytes()).unwrap();
        assert_eq!((&*request.host, request.port), ("a.test", 81));
        assert_eq!(request.early, b"more");
        let head =
            "GET /?q HTTP/1.1\r\nHost: a.test:81\r\nConnection: close\r\nAccept: */*\r\n\r\n";
        assert_eq!(request.head(None), head.as_bytes());
    }

    #[test]
    fn what_is_not_a_plain_proxy_request_is_refused() {
        for head in [
            "GET / HTTP/1.1",
            "GET https://a.test/ HTTP/1.1",
            "CONNECT a.test HTTP/1.1",
            "SSH-2.0-OpenSSH",
            "PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
            "PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
            &format!(
                "GET http://a.test/ HTTP/1.1\r\nA: {}",
                "a".repeat(LARGEST_HEAD)
            ),
        ] {
            let text = format!("{head}\r\n\r\n");
            assert!(Request::read(text.as_bytes()).is_err(), "{head}");
        }
    }
}
