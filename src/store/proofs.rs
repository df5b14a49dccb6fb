//! Registered runtimes, and what each was proved on.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Result, Store, Transaction};

/// Every claim of the manifest passed its canary, with this binary.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    pub name: String,
    /// `None` for a built-in manifest.
    pub manifest: Option<PathBuf>,
    pub program: PathBuf,
    pub fingerprint: String,
}

impl Store {
    pub fn proofs(&self) -> Result<Vec<Proof>> {
        let connection = self.read();
        let mut query = connection.prepare_cached("SELECT proof FROM proofs ORDER BY name")?;
        let rows = query.query_map([], |row| row.get::<_, String>(0))?;
        rows.map(|row| Ok(serde_json::from_str(&row?)?)).collect()
    }
}

impl Transaction<'_> {
    pub fn set_proof(&self, name: &str, proof: Option<&Proof>) -> Result<()> {
        self.0
            .execute("DELETE FROM proofs WHERE name = ?", [name])?;
        if let Some(proof) = proof {
            let proof = serde_json::to_string(proof)?;
            self.0
                .execute("INSERT INTO proofs VALUES (?, ?)", (name, proof))?;
        }
        Ok(())
    }
}
