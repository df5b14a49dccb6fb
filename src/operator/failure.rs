//! Why an operator's request was not carried out. No message names a withheld path.

use crate::store::StoreError;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Failure {
    #[error("there is no audit log in `{0}`")]
    #[diagnostic(help("give `--state` the directory that the calls used"))]
    NoLog(String),
    #[error("cannot use the state directory: {0}")]
    #[diagnostic(help("`flowlock audit verify` tells whether it is damaged"))]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
