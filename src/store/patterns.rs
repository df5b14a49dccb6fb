//! Pattern sources, each under the hash of its text and with the label that it came with.

use rusqlite::OptionalExtension;
use sha2::{Digest, Sha256};

use super::{Result, Store};
use crate::label::History;

pub struct StoredPattern {
    pub source: String,
    pub history: History,
}

impl Store {
    /// Returns the source's id. The first label stays: a later one could neither be allowed to
    /// lower it, nor to change what earlier callers get.
    pub fn keep_pattern(&self, source: &str, history: &History) -> Result<String> {
        let id = hex::encode(Sha256::digest(source));
        let connection = self.read();
        let mut known = connection.prepare_cached("SELECT 1 FROM patterns WHERE id = ?")?;
        if !known.exists([&id])? {
            (connection.prepare_cached("INSERT OR IGNORE INTO patterns VALUES (?, ?, ?)")?)
                .execute((&id, source, serde_json::to_string(history)?))?;
        }
        Ok(id)
    }

    pub fn pattern(&self, id: &str) -> Result<Option<StoredPattern>> {
        let connection = self.read();
        let mut query =
            connection.prepare_cached("SELECT source, history FROM patterns WHERE id = ?")?;
        let row: Option<(String, String)> =
            query.query_row([id], |row| row.try_into()).optional()?;
        let Some((source, history)) = row else {
            return Ok(None);
        };
        let history = serde_json::from_str(&history)?;
        Ok(Some(StoredPattern { source, history }))
    }
}
