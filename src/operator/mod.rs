//! What an operator can ask and do. The command line and the console both come here.
//!
//! Only [`Operator::reveal`] and [`Operator::diff`] return withheld data, and each commits its
//! record first.

mod failure;

use std::path::Path;
use std::sync::Arc;

use crate::store::Store;
pub use failure::{Failure, Result};

pub struct Operator {
    store: Arc<Store>,
}

impl Operator {
    /// Refuses a directory that holds no state: a mistyped path must not pass for a clean log.
    pub fn open(state: &Path) -> Result<Self> {
        if !state.join("flowlock.db").exists() {
            return Err(Failure::NoLog(state.display().to_string()));
        }
        Self::open_or_create(state)
    }

    pub fn open_or_create(state: &Path) -> Result<Self> {
        let store = Arc::new(Store::open(state)?);
        Ok(Self { store })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }
}
