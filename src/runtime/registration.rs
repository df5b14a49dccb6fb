//! The flags with which `flowlock-oci` is registered with Docker, and what is wrong with them.

use std::path::{Path, PathBuf};

use crate::diagnostic::{Code, Diagnostic};

#[derive(Clone, Debug, Default)]
pub struct Registration {
    pub cfc: bool,
    pub context_dir: Option<PathBuf>,
    pub result_dir: Option<PathBuf>,
}

const LABELS_LOST: &str =
    "input labels would be written and never read, while the run looks enforced";
const OUTPUT_LOST: &str = "the harness would find no result, and deny every output";

impl Registration {
    pub const CONTEXT_FLAG: &str = "--cfc-invocation-context-dir";
    pub const RESULT_FLAG: &str = "--cfc-result-dir";

    /// gVisor and the harness take one dash for two.
    pub fn respell(word: &str) -> String {
        match word.starts_with("-cfc") {
            true => format!("-{word}"),
            false => word.into(),
        }
    }

    /// Docker passes the arguments through a shell, so the harness trusts only plain ones.
    pub fn unsafe_argument(arguments: &[String]) -> Option<Diagnostic> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._/=:,-".contains(letter);
        let word = arguments.iter().find(|word| !word.chars().all(is_plain))?;
        let lost = "the harness would refuse every enforcing call";
        let refusal = Diagnostic::refusal(
            Code::RegistrationUnsafe,
            format!("the argument `{word}` has a character that a shell could misread: {lost}"),
            "use only ASCII letters, digits and `._/=:,-` in `runtimeArgs`, and reload Docker",
        );
        Some(refusal.with("lost", [lost]))
    }

    pub fn from_arguments(arguments: &[String]) -> Self {
        let switch = arguments
            .iter()
            .rfind(|word| *word == "--cfc" || word.starts_with("--cfc="));
        Self {
            cfc: switch.is_some_and(|word| word == "--cfc" || word == "--cfc=true"),
            context_dir: Self::value_of(arguments, Self::CONTEXT_FLAG),
            result_dir: Self::value_of(arguments, Self::RESULT_FLAG),
        }
    }

    /// After `=`, or as the next word. The last one given counts.
    pub fn value_of(arguments: &[String], flag: &str) -> Option<PathBuf> {
        let value_at = |(index, word): (usize, &String)| match word.strip_prefix(flag)? {
            "" => Some(
                arguments
                    .get(index + 1)
                    .filter(|next| !next.starts_with("--"))?
                    .into(),
            ),
            rest => Some(rest.strip_prefix('=')?.into()),
        };
        arguments.iter().enumerate().rev().find_map(value_at)
    }

    /// `arguments` with `--cfc` and these directories, and otherwise as they were.
    pub fn correct(&self, arguments: &[String]) -> Vec<String> {
        let mut corrected = vec!["--cfc".to_owned()];
        let directories = [
            (
                Self::CONTEXT_FLAG,
                &self.context_dir,
                "/var/lib/cf-harness/contexts",
            ),
            (
                Self::RESULT_FLAG,
                &self.result_dir,
                "/var/lib/cf-harness/results",
            ),
        ];
        let mut taken = None;
        for (flag, wanted, otherwise) in directories {
            let had = Self::value_of(arguments, flag)
                .filter(|had| had.is_absolute() && Some(had) != taken.as_ref());
            let directory = taken.insert(wanted.clone().or(had).unwrap_or(otherwise.into()));
            corrected.push(format!("{flag}={}", directory.display()));
        }
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next() {
            match word.split('=').next().unwrap_or_default() {
                Self::CONTEXT_FLAG | Self::RESULT_FLAG if !word.contains('=') => {
                    _ = words.next_if(|next| !next.starts_with("--"))
                }
                Self::CONTEXT_FLAG | Self::RESULT_FLAG | "--cfc" => {}
                _ => corrected.push(word.clone()),
            }
        }
        corrected
    }

    /// `harness` holds the directories that the harness uses, as far as they are known.
    pub fn faults(&self, harness: &Self) -> Vec<Diagnostic> {
        let untracked = (!self.cfc).then(|| {
            let lost = format!("{LABELS_LOST}; {OUTPUT_LOST}");
            fault(
                Code::CfcFlagMissing,
                "the runtime is registered without `--cfc`",
                "--cfc",
                "--cfc",
                &lost,
            )
        });
        let context = directory_fault(
            (Self::CONTEXT_FLAG, LABELS_LOST),
            [Code::ContextDirMissing, Code::ContextDirMismatch],
            [&self.context_dir, &harness.context_dir],
        );
        let result = directory_fault(
            (Self::RESULT_FLAG, OUTPUT_LOST),
            [Code::ResultDirMissing, Code::ResultDirMismatch],
            [&self.result_dir, &harness.result_dir],
        );
        let shared = (self.context_dir.as_deref().zip(self.result_dir.as_deref()))
            .filter(|(context, result)| is_same(context, result))
            .map(|_| {
                let message = "contexts and results share one directory, and so one file name";
                let lost = "each result would overwrite its context";
                let flag = format!("{}=ANOTHER-DIR", Self::RESULT_FLAG);
                fault(
                    Code::ResultDirMismatch,
                    message,
                    Self::RESULT_FLAG,
                    &flag,
                    lost,
                )
            });
        [untracked, context, result.or(shared)]
            .into_iter()
            .flatten()
            .collect()
    }
}

fn directory_fault(
    (flag, lost): (&str, &str),
    [missing, mismatch]: [Code; 2],
    [registered, wanted]: [&Option<PathBuf>; 2],
) -> Option<Diagnostic> {
    let registered = registered
        .as_deref()
        .filter(|path| !path.as_os_str().is_empty());
    let (code, message) = match (registered, wanted) {
        (None, _) => (
            missing,
            format!("the runtime is registered without `{flag}`"),
        ),
        (Some(path), _) if path.is_relative() => (
            mismatch,
            format!(
                "`{flag}` is the relative path `{}`, which Docker reads from elsewhere",
                path.display()
            ),
        ),
        (Some(path), Some(wanted)) if !is_same(path, wanted) => (
            mismatch,
            format!(
                "`{flag}` is `{}`, but the harness uses `{}`",
                path.display(),
                wanted.display()
            ),
        ),
        _ => return None,
    };
    let wanted = wanted.as_deref().unwrap_or(Path::new("DIR")).display();
    Some(fault(
        code,
        &message,
        flag,
        &format!("{flag}={wanted}"),
        lost,
    ))
}

fn fault(code: Code, message: &str, missing: &str, flag: &str, lost: &str) -> Diagnostic {
    let fix = format!(
        "put `{flag}` in the runtime's `runtimeArgs` in Docker's `daemon.json`, and reload Docker"
    );
    let refusal = Diagnostic::refusal(code, format!("{message}: {lost}"), fix);
    refusal.with("missing", [missing]).with("lost", [lost])
}

fn is_same(one: &Path, other: &Path) -> bool {
    one == other
        || one
            .canonicalize()
            .is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
