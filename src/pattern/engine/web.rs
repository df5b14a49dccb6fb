//! The parsers behind `URL`, `URLSearchParams` and `TextDecoder`. Each is a function of its
//! arguments alone.

use std::collections::BTreeMap;

use rquickjs::{Ctx, Function, Object};
use url::{Url, form_urlencoded, quirks};

/// What `prelude/types.d.ts` calls `Parsers`.
pub fn parsers<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
    let parsers = Object::new(ctx.clone())?;
    parsers.set("readUrl", Function::new(ctx.clone(), read_url)?)?;
    parsers.set("editUrl", Function::new(ctx.clone(), edit_url)?)?;
    parsers.set("readQuery", Function::new(ctx.clone(), read_query)?)?;
    parsers.set("writeQuery", Function::new(ctx.clone(), write_query)?)?;
    parsers.set("readUtf8", Function::new(ctx.clone(), read_utf8)?)?;
    Ok(parsers)
}

type Parts = BTreeMap<&'static str, String>;

fn parts(url: &Url) -> Parts {
    let origin = quirks::origin(url);
    let parts = [
        ("href", quirks::href(url)),
        ("origin", &origin),
        ("protocol", quirks::protocol(url)),
        ("username", quirks::username(url)),
        ("password", quirks::password(url)),
        ("host", quirks::host(url)),
        ("hostname", quirks::hostname(url)),
        ("port", quirks::port(url)),
        ("pathname", quirks::pathname(url)),
        ("search", quirks::search(url)),
        ("hash", quirks::hash(url)),
    ];
    parts.map(|(name, text)| (name, text.to_owned())).into()
}

fn read_url(text: String, base: Option<String>) -> Option<Parts> {
    let base = base.as_deref().map(Url::parse).transpose().ok()?;
    let url = Url::options().base_url(base.as_ref()).parse(&text).ok()?;
    Some(parts(&url))
}

fn edit_url(href: String, part: String, text: String) -> Option<Parts> {
    let mut url = Url::parse(&href).ok()?;
    // The standard has a setter ignore what it cannot use, except for `href`.
    match part.as_str() {
        "href" => quirks::set_href(&mut url, &text).ok()?,
        "protocol" => _ = quirks::set_protocol(&mut url, &text),
        "username" => _ = quirks::set_username(&mut url, &text),
        "password" => _ = quirks::set_password(&mut url, &text),
        "host" => _ = quirks::set_host(&mut url, &text),
        "hostname" => _ = quirks::set_hostname(&mut url, &text),
        "port" => _ = quirks::set_port(&mut url, &text),
        "pathname" => quirks::set_pathname(&mut url, &text),
        "search" => quirks::set_search(&mut url, &text),
        "hash" => quirks::set_hash(&mut url, &text),
        _ => return None,
    }
    Some(parts(&url))
}

fn read_query(text: String) -> Vec<Vec<String>> {
    let pairs = form_urlencoded::parse(text.as_bytes()).into_owned();
    pairs.map(|(name, value)| vec![name, value]).collect()
}

fn write_query(pairs: Vec<Vec<String>>) -> String {
    let pairs = (pairs.iter()).filter_map(|pair| Some((pair.first()?, pair.get(1)?)));
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(pairs).finish()
}

/// `binary` has one character for each byte.
fn read_utf8(binary: String, is_fatal: bool) -> Option<String> {
    let bytes: Vec<u8> = binary.chars().map(|byte| byte as u8).collect();
    if is_fatal {
        return String::from_utf8(bytes).ok();
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
