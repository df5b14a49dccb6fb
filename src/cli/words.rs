//! A command as the audit log shows it.

use std::ffi::OsString;

pub fn shell_line(argv: &[OsString]) -> String {
    Vec::from_iter(argv.iter().map(|word| shell_word(&word.to_string_lossy()))).join(" ")
}

fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@%+,".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
