use serde_json::{Value, json};

use super::{assert_says, job, run};
use crate::pattern::protocol::Outcome;

fn outcome(statements: &str) -> Outcome {
    let body = format!("export default pattern(() => computed(() => {{ {statements} }}));");
    run(job(&body, json!({})))
}

#[track_caller]
fn value(statements: &str) -> Value {
    outcome(statements).value()
}

#[test]
fn a_url_is_parsed_as_a_browser_would() {
    let statements = "const url = new URL('../b c?q=1+2&q=%C3%A9#top', 'HTTPS://me@Bücher.example:443/x/y/z');
        return [url, url.hostname, url.origin, url.searchParams.getAll('q'), url.searchParams.get('no'),
          URL.canParse('/relative'), URL.parse('nothing')];";
    let host = "xn--bcher-kva.example";
    let href = format!("https://me@{host}/x/b%20c?q=1+2&q=%C3%A9#top");
    let origin = format!("https://{host}");
    assert_eq!(
        value(statements),
        json!([href, host, origin, ["1 2", "é"], null, false, null])
    );
}

#[test]
fn a_url_and_its_query_follow_each_other() {
    let statements = "const url = new URL('http://a.example/?z=1&k=2&z=3'), query = url.searchParams, seen = [];
        query.set('z', 'x y'); query.append('b', '&'); query.delete('k'); seen.push(url.search);
        query.sort(); url.port = '81'; url.port = 'none'; seen.push(`${url}`);
        url.search = 'n=1';
        return [...seen, [...query], String(new URLSearchParams({ a: 1 })), new URLSearchParams('?a&b').size];";
    assert_eq!(
        value(statements),
        json!([
            "?z=x+y&b=%26",
            "http://a.example:81/?b=%26&z=x+y",
            [["n", "1"]],
            "a=1",
            2
        ])
    );
}

#[test]
fn text_goes_to_base64_and_back() {
    let statements = r"const encoded = btoa(String.fromCharCode(...new TextEncoder().encode('é😀\0')));
        const decode = (bytes) => new TextDecoder().decode(bytes);
        return [encoded, decode(Uint8Array.from(atob(encoded), (it) => it.charCodeAt(0))), atob(' YW\nI'),
          decode(new Uint8Array([0, 0xef, 0xbb, 0xbf, 97, 0xff]).subarray(1)), atob(btoa('x'.repeat(70000))).length];";
    assert_eq!(
        value(statements),
        json!(["w6nwn5iAAA==", "é😀\0", "ab", "a\u{fffd}", 70000])
    );
}

#[test]
fn a_clone_is_deep_and_keeps_its_shape() {
    let statements = "const row = { n: 1 }, all = { rows: [row, row], at: new Date(5), by: new Map([['k', new Set([row])]]) };
        all.self = all;
        const copy = structuredClone(all);
        copy.rows[0].n = 2;
        return [row.n, copy.rows[1].n, copy.self === copy, copy.at.getTime(), [...copy.by.get('k')]];";
    assert_eq!(value(statements), json!([1, 2, true, 5, [{ "n": 2 }]]));
}

#[test]
fn what_cannot_be_converted_throws() {
    for (statement, complaint) in [
        ("new URL('no scheme')", "line 1: TypeError: Invalid URL"),
        ("new URLSearchParams([['alone']])", "a name and a value"),
        ("atob('a')", "not base64"),
        ("btoa('€')", "Latin-1"),
        ("new TextDecoder('utf-16le')", "`utf-16le`"),
        (
            "new TextDecoder('UTF-8', { fatal: true }).decode(new Uint8Array([255]))",
            "not UTF-8",
        ),
        ("structuredClone({ run() {} })", "cannot be cloned"),
    ] {
        assert_says(&outcome(statement).failure(), complaint);
    }
}
