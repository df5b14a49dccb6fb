//! Seeded random scripts: against a twin with another secret, and against a plain shell.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::{Project, without_ids};

const SECRETS: [&str; 2] = ["0quartz", "1walnut"];

const POLICY: &str = "
    [[source]]\nid = 'dotenv'\npaths = ['/workspace/**/.env']\nconfidentiality = ['secret']
    [[source]]\nid = 'vault'\npaths = ['/workspace/vault/**']\nconfidentiality = ['vault']\nnames = 'labelled'
    [[source]]\nid = 'notes'\npaths = ['/workspace/notes']\nconfidentiality = ['internal']
    [sinks.model]\nceiling = ['internal']
    [sinks.workspace]\nprotect = ['/workspace/hook']
    [limits]\noutputKiB = 1\nstagedFiles = 100\nwithheldMiB = 1";

/// Everything about a tree but its times.
const LISTING: &str =
    "find . -printf '%p %y %m %l' \\( -type f -printf ' %s %n' -o -true \\) -printf '\\n' | sort";

fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Config::default()
    }
}

fn statement() -> impl Strategy<Value = String> {
    let effect = select(vec![
        "echo out",
        "echo err >&2",
        "exit 3",
        "kill -9 $$",
        "seq 999",
        "head -c 2000000 /dev/zero",
        "touch made",
        "rm -f public",
        "mkdir -p d/e",
        "mv d moved",
        "chmod 700 d",
        "echo x > hook",
        "touch $(seq 200)",
        "cat notes",
        "ls",
        "ls vault",
        "cat public copy",
        "(sleep 9 &)",
        "cat",
        "cp .env copy",
        "touch \"$(cat .env)\"",
        "cat .env",
        "base64 d/.env >&2",
        "ln .env hard",
        "wc -c .env",
        "cd vault",
        "cat vault/*",
        "mv .env d/",
        "find . -type f | sort",
        "rm -rf d",
    ]);
    let test = select(vec![
        "grep -qs ^1 .env",
        "grep -qs ^0 d/.env",
        "test -e vault/1walnut",
        "grep -qs ^1",
        "true",
    ]);
    prop_oneof![
        2 => effect.clone().prop_map(String::from),
        1 => (test, effect.clone(), effect).prop_map(|(test, then, or)| format!("if {test}; then {then}; else {or}; fi")),
    ]
}

/// A script, its `aboveCeiling`, and which of the last call's handles it is given.
fn call() -> impl Strategy<Value = (String, &'static str, u8)> {
    let script = prop::collection::vec(statement(), 1..5).prop_map(|lines| lines.join("; "));
    (
        script,
        select(vec!["track", "track", "track", "refuse", "mask"]),
        0..6u8,
    )
}

fn play(calls: &[(String, &str, u8)], secret: &str) -> (Vec<Value>, String) {
    let project = Project::new().with_policy(POLICY).after(&format!(
        "mkdir d vault; echo {secret} | tee .env d/.env vault/{secret}; echo hello > public; echo plan > notes"
    ));
    let (daemon, mut responses) = (project.serve(), Vec::<Value>::new());
    for (script, above_ceiling, passed_on) in calls {
        let mut request =
            json!({"command": script, "aboveCeiling": above_ceiling, "conversation": "c"});
        let handle = |part: &str| responses.last()?[part].get("handle").cloned();
        match (passed_on, handle("stdout"), handle("files")) {
            (0, Some(handle), _) => request["stdin"] = json!({"$handle": handle}),
            (1, _, Some(handle)) => request["with"] = json!([handle]),
            _ => {}
        }
        responses.push(daemon.call(request));
    }
    let listing = project.host(&format!("{LISTING} | grep -v ^./vault/"));
    (responses.iter().map(without_ids).collect(), listing)
}

fn file_operation() -> impl Strategy<Value = String> {
    let path = || {
        select(vec![
            "a", "b", "d", "e", "d/a", "d/e", "d/e/f", "e/d", "ro", "ro/a", "n/m",
        ])
    };
    let template = select(vec![
        "echo {2} > {1}",
        "echo more >> {1}",
        "mkdir -p {1}",
        "rm -f {1}",
        "rm -rf {1}",
        "rmdir {1}",
        "ln -s nowhere {1}",
        "chmod 750 {1}",
        "chmod 555 {1}",
        "chmod u+w {1}",
        "rm -rf c; cp -r {1} c && mv -T c {2}",
        "perl -e 'rename \"{1}\", \"{2}\" or die'",
        "echo new > t; mv -f t {1}",
        "truncate -s 2 {1}",
        "rm -f {1}; echo linked > {1} && ln {1} {2}",
        // Links lead only downwards: the plain shell would follow any other out of its directory.
        "ln -sT {1} {2}",
        "touch -hd 2001-02-03 {1}",
        "rm -rf {1}; mkdir {1}",
        "mv {1} aside && { mv -T {2} {1}; mv -T aside {2}; }; rm -rf aside",
        "mkdir {1}; mkfifo {1}/pipe",
        "echo odd > {1}/$'-\\n\\xff *'",
        "sed -i s/old/edited/ {1}",
        "printf x | dd of={1} seek=9 conv=notrunc",
        "chmod 1777 {1}",
    ]);
    (template, path(), path())
        .prop_map(|(template, one, two)| template.replace("{1}", one).replace("{2}", two))
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn nothing_withheld_shows(calls in prop::collection::vec(call(), 2..6)) {
        let [one, other] = SECRETS.map(|secret| play(&calls, secret));
        let told = json!(one.0).to_string();
        prop_assert!(!told.contains(SECRETS[0]));
        prop_assert_eq!(one, other);
    }

    #[test]
    fn landing_matches_a_plain_shell(
        operations in prop::collection::vec(file_operation(), 4..24),
        is_state_elsewhere: bool,
    ) {
        let setup = "mkdir -p d/e ro; echo old | tee a d/a d/e/f ro/a; echo s3cret > .env; chmod 555 ro
            find . -exec touch -d 2000-01-02 {} +";
        let [mut sandboxed, plain] = [(); 2].map(|()| Project::new().after(setup));
        let memory = tempfile::tempdir_in("/dev/shm").unwrap();
        if is_state_elsewhere {
            sandboxed.state = memory.path().join("state");
        }
        let script: String = operations.iter().map(|line| format!("({line}) 2>/dev/null; echo $?\n")).collect();
        std::fs::write(plain.path("script"), &script).unwrap();
        // Root in a container has no capabilities, so root on the host must do without them too.
        let powerless = "[ $UID != 0 ] || drop='setpriv --bounding-set=-all --inh-caps=-all'";
        let expected = plain.host(&format!("{powerless}; $drop bash ../script"));
        let response = sandboxed.call(&[], &script);
        prop_assert_eq!(crate::support::stdout(&response), expected);
        prop_assert_eq!(&response["files"]["policy"], "landed");
        let old_times = "find . ! -newermt 2002-01-01 -printf '%p %TF\\n' | sort";
        let contents = format!("{LISTING}; {old_times}; grep -ra . . | sort");
        prop_assert_eq!(sandboxed.host(&contents), plain.host(&contents));
    }
}
