//! Output for operators. It quotes commands, so nothing in it may instruct a terminal.

use std::io::{self, Write};

use miette::{IntoDiagnostic, Result};
use serde::Serialize;

/// Controls, and the marks that reorder or break a line.
fn is_instruction(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn spell_out(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        match is_instruction(character) && character != '\t' {
            true => shown.push_str(&spell(character)),
            false => shown.push(character),
        }
    }
    shown + "\n"
}

/// One line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string(value).into_diagnostic()?;
    let escaped = spell_out(&text, |character| {
        format!("\\u{:04x}", u32::from(character))
    });
    raw(escaped.as_bytes())
}

/// One line, whatever `text` holds.
pub fn line(text: impl AsRef<str>) -> Result<()> {
    let escape = |character: char| character.escape_default().to_string();
    raw(spell_out(text.as_ref(), escape).as_bytes())
}

/// A reader that has seen enough, such as `head`, ends the program without a fuss.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        result => result.into_diagnostic(),
    }
}
