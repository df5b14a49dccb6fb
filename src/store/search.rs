//! Finds records without reading the whole log.
//!
//! The index is a file of its own, derived from the log. Whoever searches brings it up to date
//! first, so a call's commit neither writes to it nor waits for it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::ops::{ControlFlow, RangeInclusive};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior};

use super::members::{Members, SPAN};
use super::{Link, Record, Result, Store, Term};
use crate::label::Atom;

const BATCH: u32 = 4096;
const WAIT_FOR_OTHER_INDEXERS: Duration = Duration::from_secs(120);

/// Both are kept by spans of records: terms, so that two common ones which seldom meet are compared
/// a span at a time; and times, since calls start in one order and are logged in another.
const TABLES: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS terms (term TEXT, span INTEGER, members BLOB, PRIMARY KEY (term, span))
        WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS spans (span INTEGER PRIMARY KEY, earliest INTEGER, latest INTEGER);
    CREATE TABLE IF NOT EXISTS progress (seq INTEGER, hash BLOB);
    PRAGMA user_version = 1;";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

impl Order {
    fn take(self, numbers: &mut impl DoubleEndedIterator<Item = i64>) -> Option<i64> {
        match self {
            Self::OldestFirst => numbers.next(),
            Self::NewestFirst => numbers.next_back(),
        }
    }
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
        let mut spans = seq.start() / SPAN..=seq.end() / SPAN;
        while let Some((span, members)) = match &search {
            Some(search) => search.take_span_with_all(query, &mut spans)?,
            None => (query.order.take(&mut spans)).map(|span| (span, Members::ALL)),
        } {
            let found = members.seqs(span).filter(|found| seq.contains(found));
            let mut found = Vec::from_iter(found).into_iter();
            while let Some(found) = query.order.take(&mut found) {
                if let Some(record) = self.link(found)?.map(|link| link.record()).transpose()?
                    && query.time_ms.contains(&record.time_ms())
                    && visit(found, record.concealed()).is_break()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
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
        let mut query = (self.index).prepare("SELECT members FROM terms WHERE term = ?")?;
        let count = |row: &Row| Ok(Members(row.get(0)?).seqs(0).count() as u64);
        Ok((query.query_map([&term.0], count)?).sum::<rusqlite::Result<_>>()?)
    }

    /// Some of the words that are atoms, or types of atoms, in any record's label.
    pub fn label_words(&self, most: u32) -> Result<Vec<Atom>> {
        let mut query = self.index.prepare(
            "SELECT DISTINCT term FROM terms WHERE term > ?1 || '\"' AND term < ?1 || '#' LIMIT ?2",
        )?;
        let terms = query.query_map((Term::LABEL, most), |row| row.get::<_, String>(0))?;
        (terms.map(|term| Ok(serde_json::from_str(&term?[Term::LABEL.len()..])?))).collect()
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
        for span in links.chunk_by(|one, next| one.seq / SPAN == next.seq / SPAN) {
            file(&index, span)?;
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

    /// Takes spans until one has records with every term. A term skips the spans that lack it.
    fn take_span_with_all(
        &self,
        query: &Query,
        spans: &mut RangeInclusive<i64>,
    ) -> Result<Option<(i64, Members)>> {
        // Else each look-up would take and release a lock.
        let _reading = self.index.unchecked_transaction()?;
        let mut nearest = self.index.prepare_cached(match query.order {
            Order::OldestFirst => {
                "SELECT span, members FROM terms WHERE term = ? AND span >= ? ORDER BY span"
            }
            Order::NewestFirst => {
                "SELECT span, members FROM terms WHERE term = ? AND span <= ? ORDER BY span DESC"
            }
        })?;
        'spans: while let Some(span) = query.order.take(spans) {
            let mut common = Members::ALL;
            for term in &query.terms {
                let found = nearest.query_row((&term.0, span), |row| row.try_into());
                match found.optional()? {
                    None => return Ok(None),
                    Some((at, members)) if at == span => common = common.and(Members(members)),
                    Some((at, _)) => {
                        *spans = match query.order {
                            Order::OldestFirst => at..=*spans.end(),
                            Order::NewestFirst => *spans.start()..=at,
                        };
                        continue 'spans;
                    }
                }
            }
            if common != Members::NONE {
                return Ok(Some((span, common)));
            }
        }
        Ok(None)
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

/// `links` lie in one span.
fn file(index: &Connection, links: &[Link]) -> Result<()> {
    let (span, mut terms) = (links[0].seq / SPAN, BTreeMap::new());
    let mut filed =
        index.prepare_cached("SELECT members FROM terms WHERE term = ? AND span = ?")?;
    let (mut earliest, mut latest) = (i64::MAX, i64::MIN);
    for link in links {
        let record = link.record()?.concealed();
        (earliest, latest) = (earliest.min(record.time_ms()), latest.max(record.time_ms()));
        for term in record.terms() {
            let members = match terms.entry(term) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let filed = filed.query_row((&new.key().0, span), |row| row.get(0));
                    new.insert(filed.optional()?.map_or(Members::NONE, Members))
                }
            };
            members.insert(link.seq);
        }
    }
    let mut replace = index.prepare_cached("REPLACE INTO terms VALUES (?, ?, ?)")?;
    for (term, members) in terms {
        replace.execute((term.0, span, members.0))?;
    }
    let widen = "INSERT INTO spans VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET earliest = min(earliest, ?2), latest = max(latest, ?3)";
    index.execute(widen, (span, earliest, latest))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::store::Event;

    const LAST: i64 = 4 * SPAN + 7;
    type Has = fn(i64) -> bool;
    const ATOMS: [(&str, Has); 5] = [
        ("even", |seq| seq % 2 == 0),
        ("odd", |seq| seq % 2 == 1),
        ("rare", |seq| seq % 1500 == 0 || seq == 1),
        ("edge", |seq| (seq + 1) % SPAN < 2),
        ("absent", |_| false),
    ];

    /// Out of order, as those of overlapping calls are.
    fn time_of(seq: i64) -> i64 {
        seq - seq % 7 * 30
    }

    fn append(store: &Store, seqs: RangeInclusive<i64>) {
        let event = |seq| {
            let atoms = ATOMS.iter().filter(|(_, has)| has(seq)).map(|it| it.0);
            let details = json!({"label": {"confidentiality": Vec::from_iter(atoms)}});
            let mut event = Event::now("test", details).unwrap();
            event.time_ms = time_of(seq);
            Record::Event(event)
        };
        let append = |log: &crate::store::Transaction| {
            (seqs.map(event)).try_for_each(|event| log.append(&event))
        };
        store.write(append).unwrap();
    }

    #[test]
    fn a_search_across_spans_finds_what_a_scan_would() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path()).unwrap();
        for seqs in [1..=5, 6..=SPAN + 300, SPAN + 301..=LAST] {
            append(&store, seqs);
            store.search().unwrap();
        }
        assert_eq!(store.verify(None).unwrap().findings, []);
        let windows = [
            (1..=i64::MAX, Query::ALWAYS),
            (SPAN..=3 * SPAN - 1, Query::ALWAYS),
            (2..=LAST, 1000..=2900),
            (LAST + 1..=i64::MAX, Query::ALWAYS),
        ];
        let choices: [&[usize]; 8] = [&[], &[2], &[4], &[0, 1], &[0, 2], &[2, 1], &[3, 1], &[3, 2]];
        for (seq, time_ms) in &windows {
            for (choice, order) in choices.iter().flat_map(|choice| {
                [Order::OldestFirst, Order::NewestFirst].map(|order| (*choice, order))
            }) {
                let term = |&atom: &usize| Term::label(&Atom::new(&ATOMS[atom].0.into()));
                let mut query = Query::new(choice.iter().map(term).collect(), order);
                (query.seq, query.time_ms) = (seq.clone(), time_ms.clone());
                let mut found = Vec::new();
                let note = |seq, _| {
                    found.push(seq);
                    ControlFlow::Continue(())
                };
                store.find(&query, note).unwrap();
                let mut scanned = Vec::from_iter((1..=LAST).filter(|it| {
                    let has_all = choice.iter().all(|&atom| ATOMS[atom].1(*it));
                    has_all && seq.contains(it) && time_ms.contains(&time_of(*it))
                }));
                if order == Order::NewestFirst {
                    scanned.reverse();
                }
                assert_eq!(found, scanned, "{query:?}");
            }
        }
    }
}
