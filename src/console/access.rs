//! Who may use the console. Any local process can reach its port, and so can any page in the
//! operator's browser.

use std::io;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::Problem;

const SHORTEST_TOKEN: usize = 16;

const HEADERS: [(&str, &str); 6] = [
    // With no trusted types, the browser refuses to parse any string of the page's as markup.
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Only a digest is kept, so the time that a comparison takes tells nothing of the text.
#[derive(Clone, PartialEq)]
pub struct Token([u8; 32]);

impl Token {
    /// With its text.
    pub fn random() -> io::Result<(Self, String)> {
        let text = crate::store::random_id()?;
        Ok((Self::of(&text), text))
    }

    fn of(text: &str) -> Self {
        Self(Sha256::digest(text).into())
    }

    /// Never from a cookie, which a browser would also send to every other port of this host.
    fn offered(headers: &HeaderMap) -> Option<Self> {
        let (scheme, text) = only(headers, header::AUTHORIZATION)?.split_once(' ')?;
        (scheme.eq_ignore_ascii_case("bearer")).then(|| Self::of(text.trim()))
    }
}

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        match text.len() >= SHORTEST_TOKEN && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => Ok(Self::of(text)),
            false => Err(format!(
                "expected one word of at least {SHORTEST_TOKEN} ASCII characters"
            )),
        }
    }
}

pub struct Tokens {
    pub operator: Token,
    /// Opens the metrics and nothing else.
    pub scraper: Option<Token>,
}

pub(super) async fn operators_only(
    State(tokens): State<Arc<Tokens>>,
    request: Request,
    next: Next,
) -> Response {
    match Token::offered(request.headers()) {
        Some(token) if token == tokens.operator => next.run(request).await,
        _ => {
            let problem = Problem::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong")
                .with_help("open the address that `flowlock console` printed when it last started");
            ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
        }
    }
}

pub(super) async fn scrapers_too(
    tokens: State<Arc<Tokens>>,
    request: Request,
    next: Next,
) -> Response {
    match Token::offered(request.headers()) {
        token @ Some(_) if token == tokens.scraper => next.run(request).await,
        _ => operators_only(tokens, request, next).await,
    }
}

pub(super) async fn same_site_only(request: Request, next: Next) -> Response {
    let mut response = match objection(request.headers()) {
        Some(message) => Problem::new(StatusCode::FORBIDDEN, message).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

fn objection(headers: &HeaderMap) -> Option<&'static str> {
    let Some(host) = only(headers, header::HOST).filter(|host| names_loopback(host)) else {
        return Some("the console answers only as `localhost` or a loopback address");
    };
    let is_ours = |origin: &HeaderValue| *origin == format!("http://{host}");
    (!headers.get_all(header::ORIGIN).iter().all(is_ours))
        .then_some("the console answers no page but its own")
}

/// Any other name could be one that a stranger's DNS points here. Any port may be a tunnel's.
fn names_loopback(host: &str) -> bool {
    let authority = Authority::from_str(host).ok();
    (authority.filter(|_| !host.contains('@'))).is_some_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.is_loopback())
    })
}

/// Nothing if the header is repeated.
fn only(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).iter();
    let value = values.next()?.to_str().ok()?;
    values.next().is_none().then_some(value)
}
