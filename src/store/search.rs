//! Finds records without reading the whole log.
//!
//! The index is a file of its own, derived from the log. Whoever searches brings it up to date
//! first, so a call's commit neither writes to it nor waits for it.

use std::fs::File;
use std::ops::{ControlFlow, RangeInclusive};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::{Link, Record, Result, Store, Term};

/// Records start in one order and are logged in another, so times are kept for spans of records.
pub(super) const SPAN: i64 = 1024;
const BATCH: u32 = 4096;
const WAIT_FOR_OTHER_INDEXERS: Duration = Duration::from_secs(120);

const TABLES: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS terms (term TEXT, seq INTEGER, PRIMARY KEY (term, seq)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS spans (span INTEGER PRIMARY KEY, earliest INTEGER, latest INTEGER);
    CREATE TABLE IF NOT EXISTS progress (seq INTEGER, hash BLOB);
    PRAGMA user_version = 1;";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

#[derive(Clone, Debug)]
pub struct Query {
    /// A record must have them all.
    pub terms: Vec<Term>,
    pub time_ms: RangeInclusive<i64>,
    pub seq: RangeInclusive<i64>,
    pub order: Order,
}

impl Query {
    pub const ALWAYS: RangeInclusive<i64> = i64::MIN..=i64::MAX;

    pub fn new(terms: Vec<Term>, order: Order) -> Self {
        Self {
            terms,
            time_ms: Self::ALWAYS,
            seq: 1..=i64::MAX,
            order,
        }
    }
}

pub struct Search<'a> {
    store: &'a Store,
    pub(super) index: Connection,
}

impl Store {
    pub fn search_file(&self) -> PathBuf {
        self.directory.join("search-1.db")
    }

    /// Visits each matching record, concealed, with its number.
    pub fn find(
        &self,
        query: &Query,
        mut visit: impl FnMut(i64, Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut seq = *query.seq.start()..=self.last_seq()?.min(*query.seq.end());
        let needs_index = !query.terms.is_empty() || query.time_ms != Query::ALWAYS;
        let search = needs_index.then(|| self.search()).transpose()?;
        if let Some(search) = search.as_ref().filter(|_| query.time_ms != Query::ALWAYS) {
            let (first, last) = search.spanning(&query.time_ms)?;
            seq = first.max(*seq.start())..=last.min(*seq.end());
        }
        let (mut next, step) = match query.order {
            Order::OldestFirst => (*seq.start(), 1),
            Order::NewestFirst => (*seq.end(), -1),
        };
        loop {
            let found = match &search {
                Some(search) => search.nearest_with_all(query, next)?,
                None => Some(next),
            };
            let Some(found) = found.filter(|found| seq.contains(found)) else {
                return Ok(());
            };
            if let Some(record) = self.link(found)?.map(|link| link.record()).transpose()?
                && query.time_ms.contains(&record.time_ms())
                && visit(found, record.concealed()).is_break()
            {
                return Ok(());
            }
            next = found + step;
        }
    }

    /// The index, up to date.
    pub fn search(&self) -> Result<Search<'_>> {
        let mut search = Search::open(self)?;
        let last = self.last_seq()?;
        while search.progress_if_sound()?.is_none_or(|done| done < last) && search.extend()? {}
        Ok(search)
    }
}

impl<'a> Search<'a> {
    pub(super) fn open(store: &'a Store) -> Result<Self> {
        let path = store.search_file();
        let mut private = File::options();
        let _ = private.write(true).create_new(true).mode(0o600).open(&path);
        let index = Connection::open(path)?;
        index.busy_timeout(WAIT_FOR_OTHER_INDEXERS)?;
        index.pragma_update(None, "synchronous", "NORMAL")?;
        if index.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? == 0 {
            // Switching the journal mode fails rather than waits when two processes try at once.
            let alone = File::open(&store.directory)?;
            alone.lock()?;
            index.execute_batch(TABLES)?;
        }
        Ok(Self { store, index })
    }

    pub fn count(&self, term: &Term) -> Result<u64> {
        let count = "SELECT count(*) FROM terms WHERE term = ?";
        let count: i64 = self.index.query_row(count, [&term.0], |row| row.get(0))?;
        Ok(count as u64)
    }

    fn progress_if_sound(&self) -> Result<Option<i64>> {
        progress_if_sound(&self.index, self.store)
    }

    /// Indexes one more batch, and says whether there was one.
    fn extend(&mut self) -> Result<bool> {
        let index = (self.index).transaction_with_behavior(TransactionBehavior::Immediate)?;
        let done = progress_if_sound(&index, self.store)?;
        if done.is_none() {
            index.execute_batch("DELETE FROM terms; DELETE FROM spans; DELETE FROM progress")?;
        }
        let links = self.store.links_after(done.unwrap_or_default(), BATCH)?;
        for link in &links {
            file(&index, link)?;
        }
        if let Some(last) = links.last() {
            index.execute("DELETE FROM progress", [])?;
            index.execute("INSERT INTO progress VALUES (?, ?)", (last.seq, last.hash))?;
        }
        index.commit()?;
        Ok(!links.is_empty())
    }

    /// The first and last records that may lie in a period.
    fn spanning(&self, time_ms: &RangeInclusive<i64>) -> Result<(i64, i64)> {
        let (first, last): (i64, i64) = self.index.query_row(
            "SELECT coalesce(min(span), 0), coalesce(max(span), -1) FROM spans
             WHERE latest >= ? AND earliest <= ?",
            (time_ms.start(), time_ms.end()),
            |row| row.try_into(),
        )?;
        Ok((first * SPAN, (last + 1) * SPAN - 1))
    }

    /// Each term in turn moves the candidate to its own nearest record, until none does.
    fn nearest_with_all(&self, query: &Query, mut candidate: i64) -> Result<Option<i64>> {
        let mut nearest = self.index.prepare_cached(match query.order {
            Order::OldestFirst => "SELECT min(seq) FROM terms WHERE term = ? AND seq >= ?",
            Order::NewestFirst => "SELECT max(seq) FROM terms WHERE term = ? AND seq <= ?",
        })?;
        let mut agreeing = 0;
        for term in query.terms.iter().cycle() {
            let Some(seq) = nearest.query_row((&term.0, candidate), |row| row.get(0))? else {
                return Ok(None);
            };
            agreeing = if seq == candidate { agreeing + 1 } else { 1 };
            candidate = seq;
            if agreeing == query.terms.len() {
                break;
            }
        }
        Ok(Some(candidate))
    }
}

/// The last record indexed, and its hash.
pub(super) fn progress(index: &Connection) -> Result<Option<(i64, [u8; 32])>> {
    let mut query = index.prepare_cached("SELECT seq, hash FROM progress")?;
    Ok(query.query_row([], |row| row.try_into()).optional()?)
}

/// Nothing if the index is empty, or was made from another log.
fn progress_if_sound(index: &Connection, store: &Store) -> Result<Option<i64>> {
    let Some((seq, hash)) = progress(index)? else {
        return Ok(None);
    };
    let is_sound = store.link(seq)?.is_some_and(|link| link.hash == hash);
    Ok(is_sound.then_some(seq))
}

fn file(index: &Connection, link: &Link) -> Result<()> {
    let record = link.record()?.concealed();
    let mut insert = index.prepare_cached("INSERT OR IGNORE INTO terms VALUES (?, ?)")?;
    for term in record.terms() {
        insert.execute((term.0, link.seq))?;
    }
    let mut widen = index.prepare_cached(
        "INSERT INTO spans VALUES (?1, ?2, ?2)
         ON CONFLICT DO UPDATE SET earliest = min(earliest, ?2), latest = max(latest, ?2)",
    )?;
    widen.execute((link.seq / SPAN, record.time_ms()))?;
    Ok(())
}
