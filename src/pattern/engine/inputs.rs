//! Fetches what the references in a job's inputs stand for.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::pattern::protocol::{Content, Job};

/// The position of a reference among the job's, and why it has no value.
pub type Unusable = (usize, String);

pub struct Fetched {
    pub text: String,
    pub is_json: bool,
}

/// Finds a missing file without opening any, so that the mistake can still be reported when
/// another of the files is above the caller's ceiling.
pub fn check(job: &Job) -> Result<(), Unusable> {
    for (index, reference) in job.references.iter().enumerate() {
        if let Content::File(path) = &reference.content {
            require_file(&Path::new(&job.directory).join(path))
                .map_err(|reason| (index, unreadable(path, &reason)))?;
        }
    }
    Ok(())
}

pub fn fetch(job: Job) -> Result<Vec<Fetched>, Unusable> {
    let limit = job.limits.input_bytes;
    let mut total = 0;
    let mut fetch_one = |content| {
        let (text, is_json) = match content {
            Content::Text(text) => (text, false),
            Content::Json(text) => (text, true),
            Content::Unusable(reason) => return Err(reason),
            Content::File(path) => {
                let text = read_text(&Path::new(&job.directory).join(&path), limit)
                    .map_err(|reason| unreadable(&path, &reason))?;
                (text, path.to_ascii_lowercase().ends_with(".json"))
            }
        };
        total += text.len();
        if total > limit {
            return Err(format!("takes the inputs over {limit} bytes"));
        }
        Ok(Fetched { text, is_json })
    };
    (job.references.into_iter().enumerate())
        .map(|(index, reference)| fetch_one(reference.content).map_err(|reason| (index, reason)))
        .collect()
}

/// Reads a regular file exactly as it is. Fails with the reason.
pub fn read_text(path: &Path, limit: usize) -> Result<String, String> {
    require_file(path)?;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(describe)?;
    if bytes.len() > limit {
        return Err(format!("it is over {limit} bytes"));
    }
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text".to_owned())
}

fn require_file(path: &Path) -> Result<(), String> {
    let is_file = fs::metadata(path).map_err(describe)?.is_file();
    (is_file.then_some(())).ok_or_else(|| "it is not a regular file".to_owned())
}

fn describe(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file".to_owned(),
        kind => kind.to_string(),
    }
}

fn unreadable(path: &str, reason: &str) -> String {
    format!("cannot be read from `{path}`: {reason}")
}
