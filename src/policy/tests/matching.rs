use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::policy::{HostPattern, PathSet};

/// Those of `paths`, separated by spaces, that pass `test`.
fn passing(patterns: &[&str], test: fn(&PathSet, &Path) -> bool, paths: &str) -> String {
    let set = PathSet::new(patterns).unwrap();
    Vec::from_iter(paths.split(' ').filter(|path| test(&set, Path::new(path)))).join(" ")
}

#[test]
fn a_directory_is_not_among_its_own_contents() {
    assert_eq!(
        passing(&["/a/**"], PathSet::matches, "/ /a /a/b /a/b/c /ab"),
        "/a/b /a/b/c"
    );
    assert_eq!(
        passing(&["/a/**"], PathSet::contains_all_beneath, "/ /a /a/b /ab"),
        "/a /a/b"
    );
    assert_eq!(
        passing(&["/a/*"], PathSet::contains_all_beneath, "/ /a /a/b"),
        ""
    );
}

#[test]
fn an_exclusion_wins_wherever_it_stands() {
    let patterns = ["!/a/open/**", "/a/**", "!**/*.md"];
    assert_eq!(
        passing(
            &patterns,
            PathSet::matches,
            "/a/x /a/x.md /a/open /a/open/x"
        ),
        "/a/x /a/open"
    );
    assert_eq!(
        passing(&patterns, PathSet::may_match_beneath, "/ /a /a/open /b"),
        "/ /a"
    );
    assert_eq!(
        passing(&patterns, PathSet::contains_all_beneath, "/a /a/open"),
        "/a"
    );
    assert_eq!(
        passing(&patterns[..2], PathSet::may_exclude_beneath, "/a /a/shut"),
        "/a"
    );
}

#[test]
fn a_pattern_leads_through_the_names_that_it_spells_out() {
    let paths = "/ /w /w/x /w/.git /w/x/.git /w/x/.git/hooks /w/.git/hooks/h";
    assert_eq!(
        passing(&["/w/**/.git/hooks/**"], PathSet::leads_through, paths),
        "/w /w/.git /w/x/.git /w/x/.git/hooks"
    );
}

#[test]
fn a_pattern_is_anchored_by_its_literal_prefix() {
    assert_eq!(
        passing(
            &["/a/b/*/c"],
            PathSet::is_anchored_in,
            "/ /a /a/b /a/b/x /b"
        ),
        "/ /a /a/b"
    );
    assert_eq!(passing(&["**/.env"], PathSet::is_anchored_in, "/ /a"), "/");
}

#[test]
fn odd_bytes_in_a_name_do_not_escape_a_pattern() {
    let path = Path::new(OsStr::from_bytes(b"/w/\xff\n/a\n\xfe.key"));
    for pattern in ["/w/**/*.key", "/w/*/a*.k[e]y", "**/???.{key,pem}"] {
        assert!(PathSet::new([pattern]).unwrap().matches(path), "{pattern}");
    }
}

#[test]
fn deeply_nested_braces_do_not_panic() {
    let pattern = format!("/{}{}", "{a,b".repeat(50), "}".repeat(50));
    assert!(PathSet::new([pattern]).map_or(true, |set| set.matches(Path::new("/a"))));
}

#[test]
fn a_host_pattern_matches_whole_names_and_one_port() {
    let host =
        |pattern: &str, name, port| pattern.parse::<HostPattern>().unwrap().matches(name, port);
    assert!(host("Example.org:443", "example.ORG.", 443) && host("[::1]:80", "[0:0::1]", 80));
    assert!(host("*.example.org:443", "a.b.example.org", 443));
    assert!(
        !host("example.org:443", "example.org", 80)
            && !host("example.org:443", "a.example.org", 443)
    );
    for name in [
        "example.org",
        "badexample.org",
        ".example.org",
        "a/.example.org",
    ] {
        assert!(!host("*.example.org:443", name, 443), "{name}");
    }
    for text in [
        "*:443",
        "a.*.org:443",
        "a:0",
        "::1:80",
        "https://a:443",
        "*.0.0.1:80",
    ] {
        assert!(text.parse::<HostPattern>().is_err(), "{text}");
    }
}

fn joined(parts: Vec<&'static str>) -> impl Strategy<Value = String> {
    vec(select(parts), 1..5).prop_map(|parts| format!("/{}", parts.join("/")))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn matching_by_component_agrees_with_globset(
        pattern in joined(vec!["**", "**", "*", "a", "ab", "a*", "*b", "a*a", "?b", "{a,b}", "[ab]*", "a\\*"]),
        paths in vec(joined(vec!["a", "b", "ab", "aa", "a*", ".b"]), 30),
    ) {
        let whole = globset::GlobBuilder::new(&pattern).literal_separator(true).build().unwrap().compile_matcher();
        let set = PathSet::new([&pattern]).unwrap();
        for path in paths.iter().map(Path::new) {
            let matches = set.matches(path);
            prop_assert_eq!(matches, whole.is_match(path), "{:?}", path);
            for dir in path.ancestors().skip(1) {
                prop_assert!(set.may_match_beneath(dir) || !matches);
                prop_assert!(!set.contains_all_beneath(dir) || matches);
            }
        }
    }
}
