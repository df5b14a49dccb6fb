//! Lets the index keep its labels in the store.

use std::io;
use std::sync::Arc;

use crate::mark::{Cursor, LabelNews, Pin};
use crate::store::Store;
use crate::view::Ledger;

pub(crate) struct StoreLedger(pub Arc<Store>);

impl Ledger for StoreLedger {
    fn news(&self, since: Cursor) -> io::Result<LabelNews> {
        Ok(self.0.label_news(since)?)
    }

    fn pin(&self, pins: &[Pin]) -> io::Result<()> {
        Ok(self.0.write(|store| store.add_labels(&[], pins))?)
    }

    fn withdraw(&self, landing: &str) -> io::Result<()> {
        Ok(self.0.write(|store| store.withdraw_labels(landing))?)
    }
}
