//! Keeps the threat model from naming a test that has been renamed or removed.

use std::fs;
use std::path::Path;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn each_promise_names_tests_and_all_of_them_exist() {
    let page = read("docs/threat-model.md");
    let promises = Vec::from_iter(
        page.split("\n### ")
            .filter(|part| part.contains("| Held by |")),
    );
    assert_eq!(promises.len(), 5);
    for promise in promises {
        let quoted = || promise.split('`').skip(1).step_by(2);
        let tests = Vec::from_iter(quoted().filter_map(|name| name.split_once("::")));
        assert!(!tests.is_empty());
        for (module, test) in tests {
            let source = read(&format!("integration/{module}.rs"));
            assert!(source.contains(&format!("fn {test}(")), "{module}::{test}");
        }
        for scenario in quoted().filter_map(|name| name.strip_prefix("soak.sh ")) {
            let listed = read("scripts/soak/__main__.py").contains(&format!("\"{scenario}\":"));
            assert!(listed, "{scenario}");
        }
    }
}
